"""The HTML export against the audit of the same capture.

Both are whole commands in fresh processes, timed by the clock, with bytecode cached as it is after
an install. They take turns, and the mean counts, since single runs differ by a third. Memory is the
highest sum over the command's processes, read every 20 ms in a run of its own: the reading would
take a core from the command. With a key in the environment, the export also has to look for that
key in all that it shows.

    python -m benchmarks.export [CALLS] [ROUNDS] [DIALECT]
"""

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import psutil

from benchmarks import traffic

SEED = 2027
KEY = {"OPENAI_API_KEY": "sk-proj-" + "Zq7Lm2Vx9Rt4Kp8Wn3Yb6Hd1"}


def start(arguments: list[object], env: dict[str, str]) -> psutil.Popen:
    command, quiet = [sys.executable, "-m", "wirewitness", *map(str, arguments)], subprocess.DEVNULL
    return psutil.Popen(command, env=env, stdout=quiet, stderr=quiet)


def seconds(arguments: list[object], env: dict[str, str]) -> float:
    began = time.perf_counter()
    assert start(arguments, env).wait() == 0, arguments
    return time.perf_counter() - began


def peak_megabytes(arguments: list[object], env: dict[str, str]) -> float:
    process, peak = start(arguments, env), 0
    while process.poll() is None:
        with suppress(psutil.Error):
            family = [process, *process.children()]
            peak = max(peak, sum(each.memory_info().rss for each in family))
        time.sleep(0.02)
    assert process.returncode == 0, arguments
    return peak / 1e6


def main(calls: str = "6000", rounds: str = "15", dialect: str = "openai-chat") -> None:
    with TemporaryDirectory() as folder:
        capture, transcripts = traffic.write(Path(folder), int(calls), dialect, seed=SEED)
        env = {"HOME": folder, "PYTHONPYCACHEPREFIX": f"{folder}/bytecode"}
        env |= {name: os.environ[name] for name in ("PATH", "SYSTEMROOT") if name in os.environ}
        page = Path(folder, "page.html")
        export = ["export", capture, "-o", page, "--force", "--transcript", transcripts]
        jobs = {
            "audit": (["audit", capture, transcripts], env),
            "export": (export, env),
            "export, with a key in the environment": (export, env | KEY),
        }
        seconds(export, env)  # This fills the cache of bytecode.
        peaks = [peak_megabytes(*job) for job in jobs.values()]
        turns = [[seconds(*job) for job in jobs.values()] for _ in range(int(rounds))]
        size = page.stat().st_size / 1e6
    times = list(zip(*turns, strict=True))
    print(f"| {int(calls):,} calls | mean s | least to most | times the audit | peak MB |")
    print("|---|--:|--:|--:|--:|")
    for name, own, peak in zip(jobs, times, peaks, strict=True):
        spread, ratio = f"{min(own):.2f}–{max(own):.2f}", fmean(own) / fmean(times[0])
        print(f"| {name} | {fmean(own):.2f} | {spread} | {ratio:.2f} | {peak:.0f} |")
    print(f"\nThe page has {size:.0f} MB.")


if __name__ == "__main__":
    main(*sys.argv[1:])
