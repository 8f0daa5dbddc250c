import sys
from pathlib import Path

import pytest

from wirewitness.probe import Subject

CLIENT = Path(__file__).with_name("client.py")


@pytest.fixture
def client(tmp_path):
    """Makes the subject for the small client. It runs in the test's folder."""

    def subject(dialect="chat", *faults, saves="~/chat.jsonl", **fields):
        command = [sys.executable, "-I", str(CLIENT), dialect, str(saves), *faults]
        return Subject(command, **{"transcripts": [Path(saves)], "cwd": tmp_path} | fields)

    return subject
