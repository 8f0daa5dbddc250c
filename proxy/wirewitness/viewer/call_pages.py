"""The pages of one call, and the difference between two."""

from flask import Response, abort, g, request

from wirewitness import diff
from wirewitness.basics.errors import UserError
from wirewitness.capture import Call
from wirewitness.viewer import breakdown, findings
from wirewitness.viewer.sources import CaptureSource, Source
from wirewitness.viewer.web import pages, recorded, render, slice_of, source_at

MESSAGES, EVENTS = 50, 200  # How many come at once.


def _call(number: int) -> Call:
    shown = recorded()
    return shown.capture.call(number) if 1 <= number <= shown.total else abort(404)


@pages.get("/calls/<int:number>")
def call(number: int) -> str:
    shown = _call(number)
    return render("call", call=shown, breakdown=breakdown.breakdown_of(shown, shown.stream()))


@pages.get("/calls/<int:number>/news")
def news(number: int) -> str:
    """Show what has changed since the previous call, and what that did to the cache."""
    shown, run = _call(number), recorded()
    step = run.step(number) or abort(404)
    earlier = diff.predecessor(step)
    changes = diff.compare_calls(_call(earlier.number), shown, successive=True) if earlier else None
    known = changes.prefix.new if changes and changes.prefix else 0
    filling = run.filling(shown)
    return render(
        "news",
        call=shown,
        before=earlier and earlier.number,
        holder=step.follows.number if shown.prompt.continues and step.follows else None,
        diff=changes,
        fresh=list(enumerate(shown.prompt.messages, 1))[known:],
        usage=shown.reply.usage,
        filling=filling,
        largest=breakdown.largest_items(shown.prompt, filling),
    )


@pages.get("/calls/<int:number>/curl")
def curl(number: int) -> Response:
    """Where there can be no command, the answer is the reason, which the page shows."""
    from wirewitness import replay  # It brings an HTTP client, which no other page needs.

    try:
        command = replay.curl(replay.recorded(recorded().capture, _call(number).number))
    except UserError as error:
        return Response(str(error), 422, mimetype="text/plain")
    return Response(command + "\n", mimetype="text/plain")


@pages.get("/diff", endpoint="diff")
def difference() -> str:
    """Compare call `a` of the capture `in_a` with call `b` of `in_b`, or else the first two."""
    total = recorded().total
    sources = [source_at(request.args.get(f"in_{side}", g.source.key, int)) for side in "ab"]
    numbers = [request.args.get("a", 1, int), request.args.get("b", min(2, total), int)]
    calls = list(map(_call_in, sources, numbers))
    changes = None
    if calls[0] and calls[1]:
        successive = sources[0] is sources[1] and numbers[0] < numbers[1]
        changes = diff.compare_calls(calls[0], calls[1], successive=successive)
    sides = list(zip("ab", sources, numbers, calls, strict=True))
    page = slice_of(len(changes.messages) if changes else 0, MESSAGES)
    return render("diff", diff=changes, sides=sides, page=page)


def _call_in(source: Source, number: int) -> Call | None:
    capture = source.dialogue().capture if isinstance(source, CaptureSource) else abort(404)
    return capture.call(number) if 1 <= number <= len(capture) else None


@pages.get("/calls/<int:number>/history")
def history(number: int) -> str:
    shown = _call(number)
    page = slice_of(len(shown.prompt.messages), MESSAGES)
    return render("history", call=shown, page=page, messages=page.of(shown.prompt.messages))


@pages.get("/calls/<int:number>/request", endpoint="request")
def raw_request(number: int) -> str:
    shown = _call(number)
    return render("request", call=shown, body=breakdown.as_text(shown.request_body))


@pages.get("/calls/<int:number>/events")
def events(number: int) -> str:
    """`lost` names a part of the reply, whose missing spans are traced to their events."""
    shown, lost = _call(number), set[int]()
    if (index := request.args.get("lost", type=int)) is not None:
        own = [it for it in recorded().audit.findings if (it.call, it.index) == (number, index)]
        lost = findings.frames_of(own)
    every = breakdown.events_of(shown.stream())
    page = slice_of(len(every), EVENTS, min(lost, default=0) - 20)
    body = "" if every else breakdown.as_text(shown.response_body)
    return render("events", call=shown, page=page, events=page.of(every), lost=lost, body=body)


@pages.get("/calls/<int:number>/body/<any(request, response):side>")
def body(number: int, side: str) -> tuple[bytes, dict[str, str]]:
    """Send the exact bytes as a download, so that a browser never interprets them."""
    shown = _call(number)
    return shown.request_body if side == "request" else shown.response_body, {
        "Content-Type": "application/octet-stream",
        "Content-Disposition": f"attachment; filename=call-{number}-{side}.txt",
    }
