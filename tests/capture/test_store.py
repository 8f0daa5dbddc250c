"""What is written is what is read, while it is written and however large it grows."""

import errno
import os
import random
import stat
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import traffic
from tests.captures import EVENTS, SSE, START, URL, exchange, stored
from tests.support import posix_only
from wirewitness.basics.errors import UserError
from wirewitness.capture import Call, open_capture
from wirewitness.capture.exchange import About, Exchange, Read, Traffic
from wirewitness.capture.folder.appending import Appender
from wirewitness.capture.folder.locks import is_locked
from wirewitness.capture.folder.log import LOG
from wirewitness.capture.store import Writer, amend

times = st.integers(0, 2_000_000_000 * 10**6).map(lambda microseconds: microseconds / 1e6)
headers = st.lists(st.tuples(st.text(), st.text(st.characters())), max_size=3).map(tuple)
exchanges = st.builds(
    Exchange,
    method=st.text(),
    url=st.text(),
    started=times,
    request_headers=headers,
    request=st.binary(),
    status=st.integers(100, 599),
    response_headers=headers,
    reads=st.lists(st.builds(Read, times, st.binary()), max_size=5).map(tuple),
    ended=times,
    ending=st.sampled_from(["complete", "client closed", "server closed", "timeout"]),
    websocket=st.booleans(),
    masked=st.booleans(),
    decoded=st.booleans(),
)


def read(path):
    return [call.exchange for call in open_capture(path)]


@given(st.lists(exchanges, max_size=5))
def test_exchanges_come_back_as_they_were(tmp_path_factory, written):
    assert read(stored(tmp_path_factory.mktemp("capture"), *written)) == written


@given(st.lists(exchanges, max_size=5))
def test_a_stored_call_took_as_long_as_it_did(tmp_path_factory, written):
    calls = open_capture(stored(tmp_path_factory.mktemp("capture"), *written))
    assert [call.duration for call in calls] == [Call(1, each).duration for each in written]


@given(st.randoms(use_true_random=True))
def test_interleaved_calls_come_apart_wherever_the_flushes_fall(tmp_path_factory, chance):
    path = tmp_path_factory.mktemp("capture")
    written = [exchange(request=chance.randbytes(40), url=f"{URL}?{n}") for n in range(4)]

    def steps(writer, it):
        call = writer.begin(it.started, it.method, it.url, it.request_headers)
        yield writer.sent(call, START, it.request[:10])
        yield writer.sent(call, START, it.request[10:])
        yield writer.answered(call, START, it.status, it.response_headers)
        for each in it.reads:
            yield writer.received(call, each)
        writer.end(call, it.ended, it.ending)

    with Writer(path, About()) as writer:
        running = [steps(writer, it) for it in written]
        while running:
            if next(step := chance.choice(running), "done") == "done":
                running.remove(step)
            if chance.random() < 0.3:
                writer.flush()
    assert sorted(read(path), key=lambda it: it.url) == written


def test_a_call_that_outlasts_many_segments_is_whole(tmp_path):
    with Writer(tmp_path, About()) as writer:
        slow = writer.begin(START, "GET", "https://example.com/stream", ())
        for n in range(1200):
            writer.received(slow, (START + n, b"%d" % n))
            writer.add(exchange(request=b"%d" % n))
        writer.end(slow, START, "complete")
    first, *rest = read(tmp_path)
    assert [data for _, data in first.reads] == [it.request for it in rest]
    assert open_capture(tmp_path).call(700).exchange == exchange(request=b"698")


def test_about_is_merged_and_can_be_amended(tmp_path):
    with Writer(tmp_path, About(started=1.0, mode="forward", command=("pi", "é\udcff"))) as writer:
        writer.about(hosts={"a.example": Traffic(1, 2)}, gaps=("A bug stopped it.",))
        writer.flush()
        writer.about(hosts={"a.example": Traffic(2, 9)}, ended=5.0)
    amend(tmp_path, exit_status=3, transcripts=("t.jsonl",))
    assert open_capture(tmp_path).about == About(
        started=1.0,
        ended=5.0,
        mode="forward",
        command=("pi", "é\udcff"),
        exit_status=3,
        transcripts=("t.jsonl",),
        gaps=("A bug stopped it.",),
        hosts={"a.example": Traffic(2, 9)},
    )


@pytest.mark.parametrize("torn", [0, 5])
def test_writing_can_resume_and_a_break_stays_on_record(tmp_path, torn):
    log = stored(tmp_path, exchange(), mode="replay") / "log"
    os.truncate(log, log.stat().st_size - torn)
    (tmp_path / "summary.json").touch()
    with Writer(tmp_path, About(), resume=True) as writer:
        assert writer.add(exchange(request=b"again")) == 2
        assert open_capture(tmp_path).about.live
        with pytest.raises(UserError, match="still being written"):
            Writer(tmp_path, About(), resume=True)
    about = open_capture(tmp_path).about
    assert (about.mode, about.live, len(about.gaps)) == ("replay", False, bool(torn))
    assert read(tmp_path) == [exchange(), exchange(request=b"again")]


def test_a_second_answer_replaces_the_first(tmp_path):
    with Writer(tmp_path, About()) as writer:
        call = writer.begin(START, "POST", URL, ())
        writer.answered(call, START, 200, (("content-encoding", "gzip"),))
        writer.received(call, (START, b"flushed"))
        writer.flush()
        writer.received(call, (START, b"queued"))
        writer.answered(call, START, 200, SSE)
        writer.received(call, (START, b"kept"))
    [found] = read(tmp_path)
    assert (found.response_headers, found.reads) == (SSE, (Read(START, b"kept"),))


def test_a_capture_is_read_while_it_is_written(tmp_path):
    with Writer(tmp_path, About()) as writer:
        writer.add(exchange(EVENTS, ending=None))
        early = open_capture(tmp_path)
        writer.add(exchange())
        assert (early.about.live, early.about.gaps, len(early)) == (True, (), 1)
        assert (early.call(1).outcome, early.call(1).reply.parts[-1].text) == ("in_flight", "391")
    late = open_capture(tmp_path)
    assert (late.about.live, late.about.gaps) == (False, ())
    assert [call.exchange.ending for call in late] == ["recorder stopped", "complete"]


def test_a_child_that_shares_the_open_log_does_not_keep_it_locked(tmp_path):
    log = Appender.create(tmp_path)
    with os.fdopen(os.dup(log.file.fileno()), "rb"):
        log.close()
        assert not is_locked(tmp_path / LOG)


def test_after_a_kill_it_is_not_live_and_has_a_gap(tmp_path):
    script = (
        "import pathlib, sys; from tests.captures import *\n"
        "writer = Writer(pathlib.Path(sys.argv[1]), About()); writer.add(exchange())\n"
        "print(flush=True); sys.stdin.read()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, tmp_path], **pipes) as child:
        child.stdout.readline()
        assert open_capture(tmp_path).about.live
        child.kill()
    about = open_capture(tmp_path).about
    assert not about.live
    assert "killed" in about.gaps[0]
    assert read(tmp_path) == [exchange()]


def test_a_full_disk_raises_once_and_leaves_a_gap(tmp_path):
    resource = pytest.importorskip("resource")
    writer, limits = Writer(tmp_path, About()), resource.getrlimit(resource.RLIMIT_FSIZE)
    writer.add(exchange())
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
    try:
        with pytest.raises(OSError, match=os.strerror(errno.EFBIG)):
            writer.add(exchange(request=os.urandom(2 << 20)))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert open_capture(tmp_path).about.gaps
    writer.add(exchange())
    writer.close()
    amend(tmp_path, exit_status=0)
    about = open_capture(tmp_path).about
    assert (about.exit_status, len(about.gaps), read(tmp_path)) == (0, 1, [exchange()])


@posix_only
def test_files_are_private(tmp_path):
    path = stored(tmp_path / "new", exchange())
    modes = {each.name: stat.S_IMODE(each.stat().st_mode) for each in (path, *path.iterdir())}
    assert modes == {"new": 0o700, "log": 0o600, "index": 0o600}


@pytest.mark.parametrize("name", ["", "notes.txt", "notes.txt/below"])
def test_nothing_is_written_over(tmp_path, name):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(UserError):
        Writer(tmp_path / name, About())
    assert [each.read_text() for each in tmp_path.iterdir()] == ["mine"]


def test_a_growing_conversation_costs_little_and_any_thread_reads_any_call(tmp_path):
    written = [each.exchange for each in traffic.generate(200)]
    assert sum(len(it.request) for it in written) > 95e6
    capture = open_capture(stored(tmp_path, *written))
    assert sum(each.stat().st_size for each in tmp_path.iterdir()) < 700e3
    numbers = random.Random(1).sample(range(1, 201), 12)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda n: capture.call(n).request_body, numbers))
    assert found == [written[n - 1].request for n in numbers]


def test_history_larger_than_the_usual_window_is_stored_once_more_at_most(tmp_path):
    images = random.Random(1).randbytes(12 << 20)
    written = [exchange(request=images + b"%d" % n) for n in range(6)]
    assert read(stored(tmp_path, *written)) == written
    assert (tmp_path / "log").stat().st_size < 2.1 * len(images)


def peak_memory(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_100_mb_request_streams_through(tmp_path):
    block = random.Random(1).randbytes(100_000)

    def upload():
        with Writer(tmp_path, About()) as writer:
            call = writer.begin(START, "POST", URL, ())
            for n in range(1000):
                writer.sent(call, START, b"%03d" % n + block)

    assert peak_memory(upload) < 15e6
    assert read(tmp_path)[0].request == b"".join(b"%03d" % n + block for n in range(1000))


def test_20000_calls_are_written_and_read_in_flat_memory(tmp_path):
    one = exchange()

    def write():
        with Writer(tmp_path, About()) as writer:
            for n in range(20_000):
                writer.add(replace(one, request=b"%d" % n))

    def check():
        for n, call in enumerate(open_capture(tmp_path)):
            assert (call.request_body, call.head.reads) == (b"%d" % n, one.reads)
        assert n == 19_999

    assert peak_memory(write) < 1e6
    assert peak_memory(check) < 5e6
