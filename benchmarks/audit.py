"""The audit against `json.loads` of the request bodies alone, on the same capture.

Each side runs in a process of its own, and the best of three runs counts. The audit's time is
that of `wirewitness.audit`: opening the capture, unpacking it, reading the transcripts, decoding
and comparing. From 1,000 calls on, a second process decodes the replies: the CPU time and the
memory are those of both. The other side is timed on bodies that are already in memory.
`600 in one` is a single conversation whose requests grow to 1 MB; the others start a new one every
200 calls.

    python -m benchmarks.audit
"""

import json
import os
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import wirewitness
from benchmarks import traffic


def audit(files: traffic.Traffic) -> tuple[float, float, float]:
    import wirewitness.auditor  # Imports are not timed on either side.

    began, worked = time.perf_counter(), sum(os.times()[:4])
    verdict = wirewitness.audit(files.capture, files.transcripts).verdict
    seconds = time.perf_counter() - began
    assert verdict == "intact", verdict
    processes = (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    peak = sum(resource.getrusage(each).ru_maxrss for each in processes)
    return seconds, sum(os.times()[:4]) - worked, peak / (1e6 if sys.platform == "darwin" else 1e3)


def loads(files: traffic.Traffic) -> tuple[float, float]:
    seconds = size = 0.0
    for call in wirewitness.open(files.capture):
        body = call.request_body
        began = time.perf_counter()
        json.loads(body)
        seconds, size = seconds + time.perf_counter() - began, size + len(body)
    return seconds, size / 1e6


def apart(work, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def main() -> None:
    print("| calls | dialect | requests, MB | json.loads, s | audit, s | its CPU, s | peak MB |")
    print("|---|---|--:|--:|--:|--:|--:|")
    rows = [(600, 600, dialect) for dialect in traffic.DIALECTS]
    for calls, length, dialect in [*rows, (600, 200, "openai-chat"), (6000, 200, "openai-chat")]:
        with tempfile.TemporaryDirectory() as folder:
            files = apart(traffic.write, Path(folder), calls, dialect, 7, length)
            baseline, size = min(apart(loads, files) for _ in range(3))
            seconds, cpu, peak = min(apart(audit, files) for _ in range(3))
        name = f"{calls:,} in one" if calls == length else f"{calls:,}"
        figures = f"{size:,.0f} | {baseline:.2f} | {seconds:.2f} | {cpu:.2f}"
        print(f"| {name} | {dialect} | {figures} | {peak:.0f} |", flush=True)


if __name__ == "__main__":
    main()
