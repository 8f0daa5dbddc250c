"""`wirewitness show`: show a capture's timeline, or one call."""

import sys

import click

from wirewitness.basics.errors import UserError
from wirewitness.basics.text import printable
from wirewitness.capture import Call, Capture, locate, open_capture
from wirewitness.cli import output
from wirewitness.cli.output import capture_text


@click.command("show")
@click.argument("spec", metavar="[CAPTURE[:N]]", required=False)
@click.option("--system", is_flag=True, help="The system prompt.")
@click.option("--tools", is_flag=True, help="The tools on offer, with their schemas.")
@click.option("--messages", is_flag=True, help="The whole history in the request.")
@click.option("--thinking", is_flag=True, help="The reply's thinking.")
@click.option("--events", is_flag=True, help="The raw events, with their times.")
@click.option("--headers", is_flag=True, help="The URL and both sides' headers, as stored.")
@click.option("--request", is_flag=True, help="The request's exact bytes.")
@click.option("--response", is_flag=True, help="The response's exact bytes.")
@output.json_option
def command(spec: str | None, request: bool, response: bool, as_json: bool, **asked: bool) -> None:
    """Show a capture's timeline, or one call.

    \b
      wirewitness show                  the newest capture
      wirewitness show 3 --thinking     the thinking of its third call
      wirewitness show run.har:1 --request > request.json

    CAPTURE is a capture folder, a HAR file or a mitmproxy flow file. Without :N, the options
    apply to every call. Exact bytes come with their content encoding removed.
    """
    sections = [name for name, wanted in asked.items() if wanted]
    if [request, response, as_json, bool(sections)].count(True) > 1:
        raise click.UsageError("--request, --response and --json each go with no other option.")
    path, number = locate.resolve(spec)
    capture = open_capture(path)
    if request or response:
        if number is None and len(capture) != 1:
            raise UserError("Exact bytes need one call.", "Add its number, as in CAPTURE:1.")
        _write_body(capture.call(1 if number is None else number), request)
    elif number is not None:
        _show_call(capture.call(number), sections, as_json)
    elif sections or as_json:
        _show_every_call(capture, sections)
    else:
        from wirewitness.cli.output import timeline

        output.page(capture_text.lines(capture, timeline.lines(capture)))


def _show_call(call: Call, sections: list[str], as_json: bool) -> None:
    from wirewitness.cli.output import call_text

    if as_json:
        output.print_json(call.to_json())
    elif sections:
        output.page(call_text.sections([call], sections, titled=len(sections) > 1))
    else:
        output.page(call_text.lines(call))


def _show_every_call(capture: Capture, sections: list[str]) -> None:
    """Print these sections of each call or, if none is named, each call's JSON."""
    from wirewitness.capture import listing
    from wirewitness.cli.output import call_text

    if sections:
        of_request = {"system", "tools", "messages"}.intersection(sections)
        calls = listing.with_prompts(capture) if of_request else capture
        output.page(call_text.sections(calls, sections, titled=True))
    else:
        for value in listing.json_objects(capture):
            output.print_json(value)
    capture_text.warn_of_gaps(capture)


def _write_body(call: Call, request: bool) -> None:
    body = call.request_body if request else call.response_body
    if sys.stdout.isatty():
        output.page([printable(body.decode("utf-8", "backslashreplace").replace("\r\n", "\n"))])
    else:
        click.echo(body, nl=False)
    if (call.exchange if request else call.head).ending == "damaged":
        raise UserError(f"Call {call.number} is damaged, so these may not be all of its bytes.")
