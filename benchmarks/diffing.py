"""The time and memory that `diff` takes, on seeded traffic and on texts that have little in common.

Each figure is the CPU time of the whole command, start-up included, in a process of its own.
"""

import os
import random
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import traffic
from wirewitness.basics import jsonio
from wirewitness.capture.exchange import About, Exchange
from wirewitness.capture.store import Writer

URL = "https://api.example.com/v1/chat/completions"


def with_system(path: Path, words: int, seed: int) -> Path:
    draw = random.Random(seed)
    text = "".join(f"w{draw.randrange(5000)}" + " \n"[draw.random() < 0.05] for _ in range(words))
    body = jsonio.dumps({"model": "m", "messages": [{"role": "system", "content": text}]})
    with Writer(path, About()) as writer:
        writer.add(Exchange("POST", URL, 0.0, request=body, ending="complete"))
    return path


def row(name: str, *arguments: object) -> None:
    command = [sys.executable, "-m", "wirewitness", "diff", *map(str, arguments)]
    _, status, used = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    assert os.waitstatus_to_exitcode(status) in (0, 1)
    megabytes = used.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    print(f"| {name} | {used.ru_utime + used.ru_stime:.2f} | {megabytes:.0f} |", flush=True)


def main() -> None:
    print("| diff of | CPU seconds | peak MB |\n|---|--:|--:|")
    with TemporaryDirectory() as scratch:
        for calls in (60, 600):
            a, b = (
                traffic.write(Path(scratch, f"{calls}-{n}"), calls, seed=n).capture for n in (1, 2)
            )
            row(f"the last call of {calls} and the one before", f"{a}:{calls}")
            row(f"each of {calls} calls and the one before", a)
            row(f"two unrelated captures of {calls} calls", a, b)
        for words in (10_000, 100_000, 1_000_000):
            texts = (with_system(Path(scratch, f"{words}-{n}"), words, n) for n in (1, 2))
            row(f"two unrelated system prompts of {words:,} words", *texts)


if __name__ == "__main__":
    main()
