import gzip
import json
import os
import subprocess
from functools import partial

import pytest

from tests.captures import exchange, har, har_entry, stored
from tests.support import WIREWITNESS, cli, linux_only, posix_only, wirewitness
from wirewitness.capture import locate


@pytest.fixture
def log(tmp_path):
    question = {"role": "user", "content": "What is 17*23?"}
    answer = {"role": "assistant", "thinking": "Let me think.", "content": "391"}
    (path := tmp_path / "chat.jsonl").write_text(f"{json.dumps(question)}\n{json.dumps(answer)}\n")
    return path


def test_a_capture_and_a_transcript_may_come_in_either_order(tmp_path, log):
    capture = stored(tmp_path / "capture", exchange())
    right, swapped = cli("audit", capture, log), cli("audit", log, capture)
    assert (right.exit_code, swapped.exit_code, swapped.output) == (0, 0, right.output)


def test_a_transcript_alone_gets_the_command_that_audits_it(log):
    capture = stored(locate.new_capture_path("mine"), exchange())
    result = cli("audit", log)
    assert result.exit_code == 2
    assert f"`wirewitness audit {capture.name} {log}`" in result.stderr


@linux_only
def test_a_file_that_memory_cannot_hold_is_refused_in_one_line(tmp_path):
    resource = pytest.importorskip("resource")
    (bomb := tmp_path / "bomb.har").write_bytes(
        gzip.compress(b'"') + gzip.compress(b" " * 2**24) * 20
    )
    limit = partial(resource.setrlimit, resource.RLIMIT_AS, (2**29, 2**29))
    result = wirewitness("audit", bomb, preexec_fn=limit)
    assert result.returncode == 2
    assert result.stderr == "Error: There is not enough memory for this input.\n"


@posix_only
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_pipe_reads_as_its_file_does(tmp_path, log, pack):
    wire = har(tmp_path / "wire", har_entry())
    for piped, arguments in (wire, ["/dev/stdin", log]), (log, [wire, "/dev/stdin"]):
        data = pack(piped.read_bytes())
        assert wirewitness("audit", *arguments, input=data, stdin=None, text=False).returncode == 0


def test_a_reader_that_leaves_early_does_not_turn_intact_into_a_loss(tmp_path, log):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "wb") as pipe:
        options = {"capture_output": False, "stdout": pipe}
        result = wirewitness("audit", stored(tmp_path / "capture", exchange()), log, **options)
    assert result.returncode == 141


@linux_only
@pytest.mark.parametrize(
    ("redirection", "status", "said"),
    [(">/dev/full", 2, "Error: No space left on device.\n"), (">&-", 0, "")],
)
def test_output_that_cannot_be_written(tmp_path, log, redirection, status, said):
    command = [*WIREWITNESS, "audit", stored(tmp_path / "capture", exchange()), log]
    shell = ["sh", "-c", f'"$@" {redirection}', "sh", *command]
    result = subprocess.run(shell, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stderr) == (status, said)
