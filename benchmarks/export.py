"""The HTML export against the audit of the same capture.

Both are whole commands in fresh processes, timed by the clock, with bytecode cached as it is after
an install. They take turns, and the best of three runs counts. Memory is the highest sum over the
command's processes, read every 50 ms. With a key in the environment, the export also has to look
for that key in all that it shows.

    python -m benchmarks.export [CALLS]
"""

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from benchmarks import traffic

SEED = 2027
KEY = {"OPENAI_API_KEY": "sk-proj-" + "Zq7Lm2Vx9Rt4Kp8Wn3Yb6Hd1"}


def measure(arguments: list[object], env: dict[str, str]) -> tuple[float, float]:
    """Return the seconds and the peak megabytes of one command."""
    command, quiet = [sys.executable, "-m", "wirewitness", *map(str, arguments)], subprocess.DEVNULL
    began, peak = time.perf_counter(), 0
    process = psutil.Popen(command, env=env, stdout=quiet, stderr=quiet)
    while True:
        with suppress(psutil.Error):
            family = [process, *process.children()]
            peak = max(peak, sum(each.memory_info().rss for each in family))
        with suppress(psutil.TimeoutExpired):
            assert process.wait(0.05) == 0, arguments
            return time.perf_counter() - began, peak / 1e6


def main(calls: str = "6000") -> None:
    with TemporaryDirectory() as folder:
        capture, transcripts = traffic.write(Path(folder), int(calls), seed=SEED)
        env = {"HOME": folder, "PYTHONPYCACHEPREFIX": f"{folder}/bytecode"}
        env |= {name: os.environ[name] for name in ("PATH", "SYSTEMROOT") if name in os.environ}
        page = Path(folder, "page.html")
        export = ["export", capture, "-o", page, "--force", "--transcript", transcripts]
        jobs = {
            "audit": (["audit", capture, transcripts], env),
            "export": (export, env),
            "export, with a key in the environment": (export, env | KEY),
        }
        measure(export, env)  # This fills the cache of bytecode.
        rounds = [[measure(*job) for job in jobs.values()] for _ in range(3)]
        size = page.stat().st_size / 1e6
    best = [min(runs) for runs in zip(*rounds, strict=True)]
    print(f"| {int(calls):,} calls | seconds | times the audit | peak MB |\n|---|--:|--:|--:|")
    for name, (seconds, peak) in zip(jobs, best, strict=True):
        print(f"| {name} | {seconds:.2f} | {seconds / best[0][0]:.2f} | {peak:.0f} |")
    print(f"\nThe page has {size:.0f} MB.")


if __name__ == "__main__":
    main(*sys.argv[1:])
