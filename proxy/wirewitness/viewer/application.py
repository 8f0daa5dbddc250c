"""The pages, put together. Importing a module of pages adds its routes."""

from flask import Flask, Response, abort, g
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import HTTPException

from wirewitness.basics.errors import UserError
from wirewitness.viewer import call_pages, experiment_pages, pages, rendering, web  # noqa: F401
from wirewitness.viewer.library import Library


def application(library: Library) -> Flask:
    app = Flask(__name__, static_folder=None)
    app.config["LIBRARY"] = library
    app.register_blueprint(web.pages)
    app.add_url_rule("/", view_func=home)
    app.add_url_rule("/all", view_func=index)
    app.add_url_rule("/static/<filename>", view_func=static)
    for kind in (HTTPException, UserError, OSError, RecursionError):
        app.register_error_handler(kind, trouble)
    return app


def home() -> ResponseReturnValue:
    g.source = web.library().home
    return pages.conversation() if g.source else index()


def static(filename: str) -> Response:
    """Serve a script or the style. The address changes with every start, so it may be cached."""
    if filename not in ("style.css", "page.js", "served.js", "live.js"):
        abort(404)
    kind = "text/css" if filename == "style.css" else "text/javascript"
    return Response(
        rendering.asset(filename), mimetype=kind, headers={"Cache-Control": "max-age=86400"}
    )


def index() -> str:
    web.library().look_again()
    return web.render("index")


def trouble(error: Exception) -> ResponseReturnValue:
    g.pop("dialogue", None)
    if isinstance(error, HTTPException):
        return web.render(
            "trouble", heading=error.name, problem=error.description
        ), error.code or 500
    problem = "It is nested too deeply." if isinstance(error, RecursionError) else str(error)
    return web.render("trouble", heading="This cannot be shown", problem=problem), 422
