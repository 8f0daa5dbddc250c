"""What tests of every layer need: the command line, and the corpus of real recordings."""

import os
import socket
import subprocess
import sys
from contextlib import suppress
from itertools import cycle, islice
from pathlib import Path

import pytest
from click.testing import CliRunner

from wirewitness import dialects
from wirewitness.cli import main

ROOT = Path(__file__).parent.parent
CORPUS = Path(os.environ.get("WIREWITNESS_CORPUS", ROOT.parent / "shared"))
WIREWITNESS = [sys.executable, "-m", "wirewitness"]
ALL_DIALECTS = [dialect.name for dialect in dialects.all_dialects()]
# Those in which a URL and a body are a whole request, with a system prompt and tools.
DIALECTS = [it.name for it in dialects.all_dialects() if it.content and not it.model_header]
NO_CORPUS = f"no corpus of third-party recordings at {CORPUS}; set WIREWITNESS_CORPUS"
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="it needs Linux or macOS")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux")
_WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_PORTS = range(15_000 + 100 * _WORKER, 15_100 + 100 * _WORKER)
_next_ports = cycle(_PORTS)


def free_port():
    """Return a port for a server that starts later.

    Each worker has its own, below those that the system hands out. One of those could go to
    another socket first, such as our own proxy's.
    """
    for port in islice(_next_ports, len(_PORTS)):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise RuntimeError(f"every port in {_PORTS} is in use")


def wirewitness(*arguments, **options):
    """Run the real command in a process of its own."""
    options = {"capture_output": True, "text": True, "stdin": subprocess.DEVNULL} | options
    return subprocess.run([*WIREWITNESS, *map(str, arguments)], check=False, **options)


def cli(*arguments, **options):
    """Run a command in this process."""
    return CliRunner().invoke(main, [*map(str, arguments)], catch_exceptions=False, **options)


def corpus(path):
    """One file or folder of the corpus; the test skips without it."""
    if not (CORPUS / path).exists():
        pytest.skip(NO_CORPUS)
    return CORPUS / path


def corpus_files(pattern):
    """Parameters for every match in the corpus, or one that skips."""
    found = [
        pytest.param(path, id=path.relative_to(CORPUS).as_posix())
        for path in sorted(CORPUS.glob(pattern))
    ]
    return found or [pytest.param(None, marks=pytest.mark.skip(reason=NO_CORPUS))]
