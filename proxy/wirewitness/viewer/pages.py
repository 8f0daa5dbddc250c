"""The pages of a whole capture or transcript."""

from collections import Counter
from dataclasses import fields

from flask import Response, abort, g, redirect, request
from flask.typing import ResponseReturnValue

from wirewitness.viewer import charts, context_page, findings, search
from wirewitness.viewer.dialogue import CaptureSnapshot
from wirewitness.viewer.sources import ExperimentSource
from wirewitness.viewer.web import dialogue, link, pages, recorded, render, slice_of

FIRST_SCREEN, ROUNDS, ROWS, CARDS, THREADS = 6, 30, 100, 20, 5  # How many come at once.


@pages.get("/")
def conversation() -> ResponseReturnValue:
    if isinstance(g.source, ExperimentSource):
        return redirect(link("experiment"))
    shown = dialogue()
    newest = shown.total - FIRST_SCREEN + 1 if shown.live else 1
    page = slice_of(shown.total, ROUNDS if "first" in request.args else FIRST_SCREEN, newest)
    also = [each for each in request.args.getlist("also", int) if 1 <= each < page.first]
    rounds = [shown.rounds(number, 1)[0] for number in also]  # A live page asks for them again.
    return render("conversation", page=page, rounds=rounds + shown.rounds(page.first, page.size))


@pages.get("/context")
def context() -> str:
    run = recorded()
    page = slice_of(len(run.threads), THREADS)
    pictures = [context_page.picture_of(each, run.audit) for each in page.of(run.threads)]
    return render("context", page=page, pictures=pictures)


@pages.get("/context/<int:number>")
def thread(number: int) -> str:
    """Show the thread that begins with this call, and all of its messages."""
    run = recorded()
    shown = next((it for it in run.threads if it.steps[0].number == number), None) or abort(404)
    page = slice_of(len(shown.lives), ROWS)
    picture = context_page.picture_of(shown, run.audit, page.of(shown.lives))
    return render("context", page=page, pictures=[picture], one=True)


@pages.get("/index_row")
def index_row() -> str:
    g.source.renew_row()
    return render("index_row")


@pages.get("/outline")
def outline() -> str:
    shown = dialogue()
    corrected = isinstance(shown, CaptureSnapshot) and shown.audit and shown.corrected
    return render("outline", rounds=shown.rounds(), corrected=corrected)


@pages.get("/calls")
def calls() -> str:
    query = search.Query(**{it.name: request.args.get(it.name, "") for it in fields(search.Query)})
    rounds = dialogue().rounds()
    found = list(search.search(rounds, query))
    choices = {
        "model": Counter(each.model for each in rounds if each.model),
        "tool": Counter(call.name for each in rounds for call in each.tool_calls.values()),
        "kind": Counter(kind for kind, test in search.KINDS.items() for _ in filter(test, rounds)),
    }
    page = slice_of(len(found), ROWS)
    return render("calls", query=query, page=page, found=page.of(found), choices=choices)


@pages.get("/verdict")
def verdict() -> str:
    audit = recorded().audit
    return render("verdict", audit=audit, unsent=findings.never_reached(audit))


@pages.get("/audit")
def audit() -> str:
    shown, call = recorded(), request.args.get("call", type=int)
    every = findings.ReportEntries(shown.audit, call)
    page = slice_of(len(every.groups), CARDS)
    entries = every.of(page.of(every.groups))
    return render("audit", audit=shown.audit, page=page, entries=entries, only=call)


@pages.get("/stats", endpoint="stats")
def statistics() -> str:
    shown = charts.statistics_of(dialogue().samples, link)
    return render("stats", models=shown.models, charts=shown.charts)


@pages.get("/live")
def live() -> Response:
    recorded()
    return Response(g.source.feed.stream(), mimetype="text/event-stream")
