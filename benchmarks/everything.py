"""Every command, the Python API and the viewer's pages, on captures of 6, 600 and 6,000 calls.

Each cell is one fresh process: wall time in seconds and peak resident memory in MB, with bytecode
cached as it is after an install. Runs under a second are the best of three. A server is timed until
it says that it is ready; a page from its request to its last byte, on a server that has served
nothing yet, so the audit or the pass that the page needs is included. Commands that send go to the
built-in provider. The traffic is benchmarks.traffic's, with a seed that nothing was tuned on.

`--other-version` names another wirewitness executable, such as the last release's, with a Python
beside it. It gets a column next to each of ours, with a dash for a page that it lacks.

    python -m benchmarks.everything [--dialect NAME]… [--calls N]… [--only TEXT]
                                    [--other-version PROGRAM]
"""

import argparse
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPConnection
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

from benchmarks import traffic
from wirewitness.model import Reply, Text, Thinking
from wirewitness.playback import Provider

SEED = 2027
OURS = Path(sys.executable).with_name("wirewitness")
SPEC = '[[config]]\nname = "full"\n[[config]]\nname = "bare"\nsystem = false\ntools = false\n'
COMMANDS = [
    "ls {folder}",
    "show {capture}",
    "show {capture} --json",
    "show {last}",
    "stats {capture}",
    "stats {transcripts}",
    "audit {capture} {transcripts}",
    "audit {capture} {transcripts} --agent generic",
    "audit {capture} --wire-only",
    "diff {first} {last}",
    "diff {capture}",
    "diff {capture} {capture}",
    "watch {capture} --json",
    "replay {last} {send}",
    "ablate {last} {send}",
    "experiment {spec} --from {last} {send}",
    *(f"export {{capture}} -f {name} -o {{out}}" for name in ("har", "jsonl", "parquet", "otlp")),
    "export {capture} -f files -o {out}",
    "export {capture} -f html -o {out} --transcript {transcripts}",
]
API = {
    "open, the last call": "(c := w.open(p)).call(len(c)).prompt",
    "every reply": "[call.reply.usage for call in w.open(p)]",
    "audit": "w.audit(p, t)",
    "watch": "sum(1 for _ in w.watch(p))",
}
PAGES = [
    "",
    "calls/{calls}",
    "calls/{calls}/events",
    "diff?a=1&b={calls}",
    "audit",
    "context",
    "stats",
    "calls?q=import",
]
ALONE = ["--help", "demo", "run -- true", "probe --check text -- true"]


@dataclass(frozen=True)
class Job:
    name: str
    command: list[str]
    ready: str | None = None  # What a server prints once it listens.
    page: str | None = None

    def measure(self, scratch: Path) -> tuple[float | None, float]:
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir()
        env = os.environ | {"HOME": str(scratch.parent), "WIREWITNESS_CAPTURES": str(scratch)}
        env |= {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(scratch.parent / "pyc")}
        output = subprocess.PIPE if self.ready else subprocess.DEVNULL
        began = time.perf_counter()
        with subprocess.Popen(
            self.command, env=env, stdout=output, stderr=output, text=True
        ) as process:
            if self.ready:
                seconds = self._serve(process, began)
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
        if not self.ready:
            seconds = time.perf_counter() - began
            assert process.returncode in (0, 1, 3), (
                f"{self.command} ended with {process.returncode}"
            )
        return seconds, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)

    def _serve(self, process: subprocess.Popen[str], began: float) -> float | None:
        lines = process.stderr if self.page is None else process.stdout
        try:
            found = next(found for line in lines if (found := re.search(self.ready, line)))
            return time.perf_counter() - began if self.page is None else self._fetch(found[0])
        finally:
            os.kill(process.pid, signal.SIGTERM)

    def _fetch(self, address: str) -> float | None:
        """Return the seconds that the page takes, or None if another version lacks it."""
        url, began = urlsplit(address), time.perf_counter()
        with closing(HTTPConnection(url.netloc)) as connection:
            connection.request("GET", f"{url.path}1/{self.page}")
            response = connection.getresponse()
            response.read()
        if response.status == 404 and self.command[0] != str(OURS):
            return None
        assert response.status == 200, f"{self.name} answered {response.status}"
        return time.perf_counter() - began


def jobs_without_capture(program: Path) -> Iterator[Job]:
    for line in ALONE:
        yield Job(line, [str(program), *line.split()])
    yield Job("record", [str(program), "record", "--port", "0"], "Recording on")


def jobs(program: Path, folder: Path, calls: int, scratch: Path, provider: str) -> Iterator[Job]:
    tool, python = str(program), str(program.with_name(Path(sys.executable).name))
    capture, transcripts = folder / "capture", folder / "transcripts"
    (folder / "spec.toml").write_text(SPEC)
    words = {
        "folder": folder,
        "capture": capture,
        "transcripts": transcripts,
        "out": scratch / "out",
    }
    words |= {"first": f"{capture}:1", "last": f"{capture}:{calls}", "spec": folder / "spec.toml"}
    for template in COMMANDS:
        command = template.replace("{send}", f"--url {provider} --yes").split()
        name = re.sub(r" (-o |--transcript )?\{(send|out|folder)\}|[{}]", "", template)
        yield Job(name, [tool, *(word.format(**words) for word in command)])
    yield Job("playback capture", [tool, "playback", str(capture), "--port", "0"], "Recording on")
    for name, code in API.items():
        script = f"import sys, wirewitness as w; _, p, t = sys.argv; {code}"
        yield Job(f"API: {name}", [python, "-c", script, str(capture), str(transcripts)])
    view = [tool, "view", str(capture), str(transcripts), "--port", "0", "--no-open"]
    for page in PAGES:
        yield Job(
            f"view /{page.format(calls='N')}", view, r"http://[^/]+/\w+/", page.format(calls=calls)
        )


def cell(job: Job, scratch: Path, apart: ProcessPoolExecutor) -> str:
    """Measured from a small process, since a child's peak memory starts at its parent's."""
    runs = [apart.submit(job.measure, scratch).result()]
    if runs[0][0] is None:
        return "–"
    if runs[0][0] < 1:
        runs += [apart.submit(job.measure, scratch).result() for _ in range(2)]
    return "{:.2f} s, {:.0f} MB".format(*min(runs))


def table(title: str, columns: dict[str, list[Job]], only: str, *how) -> None:
    print(f"\n| {title} | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    for row in zip(*columns.values(), strict=True):
        if only in row[0].name:
            print(f"| {row[0].name} | {' | '.join(cell(job, *how) for job in row)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dialect", action="append", choices=traffic.DIALECTS)
    parser.add_argument("--calls", action="append", type=int)
    parser.add_argument("--only", default="", help="only the rows with this in their name")
    parser.add_argument("--other-version", type=Path, metavar="PROGRAM")
    options = parser.parse_args()
    programs = {"": OURS}
    if options.other_version:
        programs[", other version"] = options.other_version.absolute()
    with (
        TemporaryDirectory() as name,
        ProcessPoolExecutor(1, get_context("spawn")) as apart,
        Provider(
            lambda request: Reply((Thinking("Hm. " * request.number), Text("Yes.")))
        ) as provider,
    ):
        scratch = Path(name, "scratch")
        columns = {f"alone{label}": [*jobs_without_capture(it)] for label, it in programs.items()}
        for alone in columns.values():
            alone[1].measure(scratch)  # Fills the bytecode cache and makes the CA.
        table("no capture", columns, options.only, scratch, apart)
        for dialect in options.dialect or traffic.DIALECTS:
            columns = {}
            for calls in options.calls or traffic.SIZES:
                folder = Path(name, dialect, str(calls))
                traffic.write(folder, calls, dialect, SEED)
                for label, program in programs.items():
                    own = jobs(program, folder, calls, scratch, provider.url)
                    columns[f"{calls:,} calls{label}"] = list(own)
            table(dialect, columns, options.only, scratch, apart)


if __name__ == "__main__":
    main()
