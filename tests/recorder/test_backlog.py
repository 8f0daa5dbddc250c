import random
import threading
import weakref

import pytest

from tests.recorder.servers import WAIT, until
from wirewitness.recorder.storing import backlog
from wirewitness.recorder.storing.backlog import BATCH_SIZE, BULK_SIZE, Backlog


class Desk:
    """A backlog whose work only leaves a trace."""

    def __init__(self):
        self.done, self.committed, self.failures = [], [], []
        self.backlog = Backlog(self.commit, self.failures.append)

    def commit(self):
        self.committed = self.done.copy()

    def add(self, value, size=0):
        self.backlog.defer(lambda _, it: self.done.append(it), value, size)

    def close(self):
        self.backlog.close(lambda *_: self.done.append("last"))


class Payload:
    pass


@pytest.fixture
def desk():
    made = Desk()
    yield made
    made.close()


@pytest.fixture
def endless_interval(monkeypatch):
    monkeypatch.setattr(backlog, "INTERVAL", 3600)


def test_work_is_committed_though_nothing_follows_it(desk):
    for count in (1, 2):
        desk.add("event", 100)
        until(lambda count=count: len(desk.committed) == count)


def test_an_upload_does_not_wait_for_the_interval(endless_interval, desk):
    desk.add("head", 100)
    desk.add("body", BULK_SIZE + 1)
    until(lambda: desk.committed == ["head", "body"])


@pytest.mark.parametrize("seed", range(5))
def test_work_of_any_size_is_done_once_and_in_order(endless_interval, desk, seed):
    sizes = random.Random(seed).choices([0, 200, BULK_SIZE + 1, BATCH_SIZE + 1], k=2000)
    for number, size in enumerate(sizes):
        desk.add(number, size)
    desk.close()
    assert (desk.committed, desk.failures) == ([*range(2000), "last"], [])


def test_traffic_waits_while_two_full_batches_are_undone(desk):
    for number in range(200):
        desk.add(number, BATCH_SIZE // 4 + 1)
        assert number - len(desk.done) <= 8


def test_after_a_failure_no_work_is_done_and_none_waits(endless_interval, desk):
    desk.add("before")
    desk.backlog.later(divmod, 1, 0)
    for _ in range(5):
        desk.add("after", BATCH_SIZE + 1)
    desk.close()
    assert desk.done == ["before"]
    assert [type(each) for each in desk.failures] == [ZeroDivisionError]


def test_stopping_an_idle_backlog_is_told_at_once(endless_interval, desk):
    first = KeyError()
    desk.backlog.stop(first)
    desk.backlog.stop(ValueError())
    until(lambda: desk.failures == [first])


def test_a_disk_that_hangs_does_not_fill_the_memory(desk, monkeypatch):
    monkeypatch.setattr(backlog, "PATIENCE", 0.01)
    thaw, held = threading.Event(), weakref.WeakSet()
    desk.backlog.later(thaw.wait, WAIT)
    for _ in range(50):
        held.add(payload := Payload())
        desk.add(payload, BATCH_SIZE + 1)
    assert len(held) <= 3
    thaw.set()
    desk.close()
    assert [type(each) for each in desk.failures] == [TimeoutError]
