"""Make the small runs of real agents that tests/agents/test_contract.py reads.

    python scripts/install_agents.py
    python -m scripts.keep_runs          # all of them
    python -m scripts.keep_runs pi       # one

Each is the tool loop of `try_agents`: its calls as a HAR file, the files that the agent saved, and
what it printed where that is an event stream. An agent's own prompts and tool descriptions are not
ours to publish, so all prose but ours is taken out, and the run's folder becomes /home/user.
"""

import argparse
import json
import platform
import re
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

from scripts import install_agents
from tests.agents import real
from tests.agents.recipes import RECIPES
from tests.support import ROOT, wirewitness
from wirewitness import agents
from wirewitness.agents.database import MAGIC, open_database
from wirewitness.agents.reader import DatabaseReader
from wirewitness.basics import jsonio
from wirewitness.capture import open_capture

RUNS = ROOT / "tests" / "agents" / "runs"
# Our own words, and the line by which a profile knows a request for a title.
_OURS = re.compile(
    "what is cheapest|Crème|抹茶|The menu is a|I'll open it|€ is less than|^Generate a.* title for"
)
_DEFINITION = {"description", "input_schema", "inputSchema", "parameters", "parametersJsonSchema"}
_SENTENCE = 3  # A line with so many spaces is prose.
_PARAGRAPH = 200  # And so is a text of this length, unless it has no spaces at all.


class Scrubber:
    def __init__(self, home: Path) -> None:
        self._names = {
            str(home): "/home/user",
            re.sub(r"\W|_", "-", str(home)): "-home-user",
            str(home).replace("/", "-"): "-home-user",
            str(home).removeprefix("/"): "home/user",
            str(install_agents.HOME): "/opt/agents",
            str(ROOT): "/opt/wirewitness",
            platform.release(): "6.0.0",
        }

    def renamed(self, text: str) -> str:
        for old, new in self._names.items():
            text = text.replace(old, new)
        return text

    def value(self, value):
        """The same JSON, also inside strings, without the prose that isn't ours."""
        if isinstance(value, list):
            return [self.value(item) for item in value]
        if isinstance(value, dict):
            dropped = _DEFINITION if "name" in value else ()
            return {self.renamed(k): self.value(v) for k, v in value.items() if k not in dropped}
        if not isinstance(value, str):
            return value
        if isinstance(inner := jsonio.loads_or_none(value), dict | list):
            scrubbed = self.value(inner)
            return value if scrubbed == inner else jsonio.dumps(scrubbed).decode()
        return self.text(value)

    def text(self, text: str) -> str:
        if len(text) > _PARAGRAPH and " " in text and not _OURS.search(text):
            tag = re.match(r"<[\w-]+>", text)  # Readers tell an agent's notes by it.
            return f"{tag[0] if tag else ''}…"
        lines = self.renamed(text).split("\n")
        kept = [line for line in lines if line.count(" ") < _SENTENCE or _OURS.search(line)]
        return "\n".join(kept) if kept else "…"

    def file(self, source: Path, target: Path) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        data = source.read_bytes()
        if data.startswith(MAGIC):
            self._database(source, target)
        elif source.suffix == ".md":
            _write(target, self.text(data.decode()))
        elif source.suffix == ".json":
            _write(target, _dumps(self.value(json.loads(data))))
        else:
            records = filter(None, map(jsonio.loads_or_none, data.splitlines()))
            _write(target, "".join(_dumps(self.value(record)) for record in records))

    def _database(self, source: Path, target: Path) -> None:
        """Only the tables that have something of the run, or by which a reader knows the file."""
        readers = [reader for agent in agents.all_agents() for reader in agent.readers]
        with open_database(source) as old, closing(sqlite3.connect(target)) as new, new:
            fitting = [r for r in readers if issubclass(r, DatabaseReader) and r.fits(old)]
            needed = {table for reader in fitting for table in reader.schema}
            new.execute("pragma page_size = 1024")
            for table in old.tables:
                rows = list(old.query(f'select * from "{table}"'))
                if table in needed or (rows and not table.endswith(("migration", "migrations"))):
                    columns = old.query("select name from pragma_table_info(?)", table)
                    names = [f'"{column["name"]}"' for column in columns]
                    new.execute(f'create table "{table}" ({", ".join(names)})')
                    insert = f'insert into "{table}" values ({", ".join("?" for _ in names)})'
                    new.executemany(insert, [self.value(list(row.values())) for row in rows])

    def har(self, capture: Path, target: Path) -> None:
        """The replies are ours, so only their paths change."""
        har = json.loads(wirewitness("export", capture, "-f", "har", "-o", "-").stdout)
        for entry in har["log"]["entries"]:
            sent = [m for m in entry.get("_webSocketMessages", ()) if m["type"] == "send"]
            for message in sent:
                message["data"] = self.value(message["data"])
            if body := entry["request"].get("postData"):
                body["text"] = self.value(body["text"])
        _write(target, self.renamed(_dumps(har)))


def _dumps(value) -> str:
    return json.dumps(value, ensure_ascii=False) + "\n"


def _write(path: Path, text: str) -> None:
    path.write_text(text, encoding="utf-8", newline="\n")


def keep(name: str, scratch: Path) -> None:
    result, kept = real.run(name, scratch / name), RUNS / name
    home, scrubber = result.setup.home, Scrubber(result.setup.home)
    shutil.rmtree(kept, ignore_errors=True)
    for path in map(Path, open_capture(result.capture).about.transcripts):
        scrubber.file(path, kept / "home" / scrubber.renamed(path.relative_to(home).as_posix()))
    agent = agents.named(result.audit["agent"] or "")
    if agent and agent.holds("text", "events") and result.events.read_bytes().startswith(b"{"):
        scrubber.file(result.events, kept / "events.jsonl")
    if name == "opencode":
        scrubber.file(_export_of_opencode(result), kept / "export.json")
    scrubber.har(result.capture, kept / "wire.har")
    print(f"{name}: {result.audit['verdict']}", flush=True)


def _export_of_opencode(result: real.Result) -> Path:
    session = json.loads(result.events.read_bytes().splitlines()[0])["sessionID"]
    setup, path = result.setup, result.events.with_name("export.json")
    with real.loopback_only(), path.open("wb") as file:
        command = [setup.command[0], "export", "--pure", session]
        subprocess.run(command, env=setup.env, cwd=setup.cwd, stdout=file, check=True)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", choices=list(RECIPES), metavar="NAME")
    with tempfile.TemporaryDirectory() as scratch:
        for name in parser.parse_args().names or RECIPES:
            keep(name, Path(scratch))


if __name__ == "__main__":
    main()
