"""`wirewitness export`: hand a capture on."""

import sys
from collections.abc import Iterator
from pathlib import Path

import click

from wirewitness import export
from wirewitness.basics.errors import UserError
from wirewitness.basics.interrupts import like_ctrl_c
from wirewitness.basics.text import count, listed
from wirewitness.capture import locate, open_capture
from wirewitness.cli.options import PATH
from wirewitness.cli.output import say
from wirewitness.export import keys, target
from wirewitness.export.masked_capture import MaskedCapture

_URL = ("http://", "https://")
_LISTED_CALLS = 8


@click.command("export")
@click.argument("capture", metavar="[CAPTURE[:N]]", required=False)
@click.option(
    "-f",
    "--format",
    type=click.Choice(export.FORMATS, case_sensitive=False),
    help="Needed unless PATH ends in the format's name, or is a URL.",
)
@click.option(
    "-o",
    "--out",
    metavar="PATH",
    help="A file, or - for standard output. For files a folder, and for otlp also a URL.",
)
@click.option(
    "--transcript",
    "transcripts",
    metavar="PATH",
    type=PATH,
    multiple=True,
    help="For html, parquet and otlp: audit against this, not the run's own; may repeat.",
)
@click.option("--force", is_flag=True, help="Replace the file if it exists.")
@click.option("--no-mask", is_flag=True, help="Leave keys in the bodies.")
def command(
    capture: str | None,
    format: str | None,
    out: str | None,
    transcripts: tuple[Path, ...],
    force: bool,
    no_mask: bool,
) -> None:
    """Hand a capture on, with the keys in its bodies masked.

    \b
      wirewitness export -o bug.html                 one page for a bug report
      wirewitness export --format files -o calls     0001.request.json, 0001.response.sse, …
      wirewitness export -o wire.har                 for Chrome and mitmproxy
      wirewitness export -o calls.parquet            for DuckDB; or calls.jsonl
      wirewitness export -o http://localhost:4318    OpenTelemetry spans

    Without -o, spans go where the OTEL_EXPORTER_OTLP_* variables say.
    """
    format = format or _format_of(out or "")
    if transcripts and format not in export.AUDITED:
        raise UserError(f"Only {listed(export.AUDITED)} hold an audit, and take --transcript.")
    path, only = locate.resolve(capture)
    masked = MaskedCapture(open_capture(path), only, mask=not no_mask, transcripts=transcripts)
    if not len(masked):
        raise UserError(f"{path} holds no calls, so there is nothing to export.")
    with like_ctrl_c("SIGTERM"):  # Leave no half-written file.
        place = _export(masked, format, out, force)
    calls = count(len(masked), "call") if only is None else f"call {only}"
    for line in (f"Exported {calls} to {place}.", *_notes(masked, format, no_mask)):
        say(line)


def _format_of(out: str) -> str:
    ending = "otlp" if out.startswith(_URL) else Path(out).suffix[1:].lower()
    if ending not in export.FORMATS:
        raise UserError(f"Choose a format with --format: {', '.join(export.FORMATS)}.")
    return ending


def _export(masked: MaskedCapture, format: str, out: str | None, force: bool) -> str:
    module = export.load(format)
    if format == "otlp" and (not out or out.startswith(_URL)):
        return str(module.send(masked, out))
    if not out or out.startswith(_URL) or (out, format) == ("-", "files"):
        raise UserError(f"Name a {'folder' if format == 'files' else 'file'} to write with -o.")
    if out == "-":
        module.write(masked, sys.stdout.buffer)
        return "standard output"
    path = Path(out).expanduser()
    if path.exists() and path.resolve().is_relative_to(masked.path.resolve()):
        raise UserError(f"{path} belongs to the capture itself.", "Choose another name.")
    with target.new_folder(path) if format == "files" else target.new_file(path, force=force) as to:
        module.write(masked, to)
    return out


def _notes(masked: MaskedCapture, format: str, no_mask: bool) -> Iterator[str]:
    if kinds := keys.kinds(masked.secrets.found):
        names = ", ".join(f"{number:,} × {kind}" for kind, number in kinds.items())
        yield f"Masked {count(kinds.total(), 'key')}{_where(sorted(masked.masked_calls))}: {names}"
    else:
        yield "Nothing in the bodies was masked." if no_mask else "Found no key to mask."
    if format == "otlp" and not (otlp := export.load(format)).with_content():
        yield f"Prompts and replies are left out; {otlp.CONTENT}=true adds them."
    if format in export.AUDITED and masked.audit.verdict == "inconclusive":
        yield f"The audit in it is inconclusive: {masked.clean(masked.audit.headline)}"
        if not masked.audit.transcripts:
            yield "Name the agent's saved files with --transcript."
    yield from (f"The capture has a gap: {gap}" for gap in masked.about.gaps)


def _where(calls: list[int]) -> str:
    if not calls:
        return ""
    if len(calls) > _LISTED_CALLS:
        return f" in {count(len(calls), 'call')}, from call {calls[0]} on"
    return f" in {'calls' if len(calls) > 1 else 'call'} {', '.join(map(str, calls))}"
