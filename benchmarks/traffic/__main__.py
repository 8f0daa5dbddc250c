import sys
from pathlib import Path

from benchmarks.traffic import write


def main(folder: str, calls: str = "600", dialect: str = "openai-chat", seed: str = "1") -> None:
    print(*write(Path(folder), int(calls), dialect, int(seed)), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
