"""The store and the commands that look at it, on captures of 6, 600 and 6,000 calls.

The first table gives CPU time in this process, the best of three. "zstd alone" unpacks the same
log and does nothing with the bytes. "Slowest call" fetches the request and reply of twelve calls
spread over the capture, each from a fresh open, and gives the worst.

The second gives wall time from the start of a process to its end, the median of nine interleaved
rounds, with bytecode cached as it is after an install.

    python -m benchmarks.reading [DIALECT]
"""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks import traffic
from wirewitness.capture import open_capture
from wirewitness.capture.folder.log import LOG, Cursor, Lane

SCRIPTS = Path(sys.executable).parent


def cpu_ms(work: Callable[[], object]) -> float:
    def once() -> float:
        start = time.process_time()
        work()
        return time.process_time() - start

    return 1000 * min(once() for _ in range(3))


def unpack(path: Path) -> int:
    log = path / LOG
    cursors = (Cursor(log, lane, 0) for lane in (Lane.EVENTS, Lane.REQUESTS))
    return sum(len(data or b"") for it in cursors for _, data in it.read(log.stat().st_size))


def fetch(path: Path, number: int) -> object:
    return open_capture(path).call(number).exchange


def store_row(path: Path, calls: int) -> str:
    spread = range(calls, 0, -max(1, calls // 12 - 1))
    figures = (
        unpack(path) / 1e3,
        sum(file.stat().st_size for file in path.iterdir()) / 1e3,
        cpu_ms(lambda: unpack(path)),
        cpu_ms(lambda: sum(len(call.exchange.request) for call in open_capture(path))),
        max(cpu_ms(partial(fetch, path, number)) for number in spread),
    )
    return f"| {calls:,} | " + " | ".join(f"{figure:,.0f}" for figure in figures) + " |"


def wall_ms(commands: dict[str, list[object]], folder: Path) -> dict[str, float]:
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(folder / "pyc")}
    times: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(10):
        for name, command in commands.items():
            start = time.perf_counter()
            subprocess.run(list(map(str, command)), env=env, check=True, capture_output=True)
            times[name].append(time.perf_counter() - start)
    return {name: 1000 * median(each[1:]) for name, each in times.items()}


def main(dialect: str = "openai-chat") -> None:
    with TemporaryDirectory() as name:
        folder, ours = Path(name), SCRIPTS / "wirewitness"
        paths = {n: traffic.write(folder / str(n), n, dialect).capture for n in traffic.SIZES}
        print(
            "| calls | raw, kB | on disk, kB | zstd alone, ms | every call, ms | slowest call, ms |"
        )
        print("|--:|--:|--:|--:|--:|--:|")
        print(*(store_row(path, calls) for calls, path in paths.items()), sep="\n")
        commands: dict[str, list[object]] = {
            "mitmdump --version": [SCRIPTS / "mitmdump", "--version"],
            "--help": [ours, "--help"],
            "ls": [ours, "ls", paths[6000].parent],
            "show, 6 calls": [ours, "show", paths[6]],
            **{f"show the last of {n:,}": [ours, "show", f"{at}:{n}"] for n, at in paths.items()},
        }
        times = wall_ms(commands, folder)
    print("\n| command | ms | against mitmdump |\n|---|--:|--:|")
    for command, took in times.items():
        print(f"| {command} | {took:.0f} | {took / times['mitmdump --version']:.2f} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
