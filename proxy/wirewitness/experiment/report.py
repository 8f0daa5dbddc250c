"""This writes the files of an experiment's folder."""

import re
from collections.abc import Iterator
from pathlib import Path

from wirewitness.basics import files, jsonio
from wirewitness.basics.text import one_line
from wirewitness.basics.units import number
from wirewitness.experiment import plot, tables
from wirewitness.experiment.results import CONFIGS, SUMMARY, Results
from wirewitness.experiment.trial import MEASURES

REPORT = "results.md"
PLOT = "plot.svg"
_METHOD = (
    "Method: Welch's two-sided t-test on log(1 + size), with Holm's correction. An effect is"
    ' established where the adjusted p is under 0.05. "Not established" does not mean that there'
    " is none. Intervals are not corrected."
)


def write(results: Results, folder: Path) -> None:
    contents = {
        CONFIGS: jsonio.dumps(results.configs_json(), indent=True) + b"\n",
        REPORT: "\n\n".join(_blocks(results)).encode() + b"\n",
        PLOT: plot.svg(results).encode(),
        SUMMARY: jsonio.dumps(results.to_json(), indent=True) + b"\n",
    }
    for name, data in contents.items():
        files.publish(folder / name, data)


def _blocks(results: Results) -> Iterator[str]:
    yield f"# {_plain(results.name)}"
    yield from map(_prose, filter(None, (results.about, results.headline)))
    sentences = [it.sentence for it in results.comparisons]
    yield from _list([*results.findings, *sentences])
    yield f"![Every trial as a dot]({PLOT})"
    for table in (tables.cells(results), tables.comparisons(results), _trials(results)):
        if table.rows:
            yield from (f"## {table.title}", _table(table))
    yield "## Notes"
    yield from _list([*results.notes, _METHOD])


def _trials(results: Results) -> tables.Table:
    rows = [
        [
            results.label(cell.name),
            str(trial.number),
            f"failed: {trial.failure}"
            if trial.failure
            else number(getattr(trial, results.measure)),
            trial.capture + (f":{trial.call}" if trial.call else ""),
        ]
        for cell in results.cells
        for trial in cell.trials
    ]
    unit = MEASURES[results.measure].unit
    return tables.Table("Trials", ["config", ">trial", f">{unit}", "call"], rows)


def _list(sentences: list[str]) -> Iterator[str]:
    if sentences:
        yield "\n".join(f"- {_prose(sentence)}" for sentence in sentences)


def _table(table: tables.Table) -> str:
    rule = ["--:" if heading.startswith(">") else "---" for heading in table.headings]
    head = [heading.lstrip(">") for heading in table.headings]
    rows = [head, rule] + [[_plain(text) for text in row] for row in table.rows]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _plain(text: str) -> str:
    """Make one line of Markdown in which nothing is markup, and no address becomes a link."""
    marks = r"[\\`*_\[\]>|~#&@$]|<(?! )|:(?=//)|(?<=www)\.|^[-+]"
    return re.sub(marks, r"\\\g<0>", one_line(text, 2000))


def _prose(text: str) -> str:
    """Escape a sentence. The backticks around its names turn into quotes."""
    return _plain(re.sub(r"`([^`]*)`", r"“\1”", text))
