import os

import psutil
import pytest

from wirewitness.basics.errors import UserError
from wirewitness.export.side_job import BACKLOG, FEW_CALLS, SideJob


@pytest.mark.parametrize("deferred", [False, True])
@pytest.mark.parametrize("calls", [FEW_CALLS, FEW_CALLS + 1])
def test_the_function_gets_every_item_in_order(calls, deferred):
    with SideJob(list, calls, deferred=deferred) as job:
        job.send([1, b"x" * 300_000])
        job.send([])
        job.send([3])
        job.close()
        assert job.result() == [1, b"x" * 300_000, 3]


def test_a_deferred_job_holds_no_more_than_its_backlog():
    megabytes = BACKLOG >> 20
    with SideJob(all, FEW_CALLS + 1, deferred=True) as job:
        [process] = [it for it in psutil.Process().children() if "side_job" in it.cmdline()[-1]]
        for _ in range(6 * megabytes):
            job.send([b"x" * (1 << 20)])
        assert BACKLOG < process.memory_info().rss < 3 * BACKLOG
        assert job.result() is True


@pytest.mark.parametrize("size", [1, 300_000])
def test_a_process_that_fails_stops_the_export_and_says_why(size):
    with SideJob(os.fspath, FEW_CALLS + 1) as job:
        job.send([b"x" * size])
        with pytest.raises(UserError, match="second process failed: TypeError"):
            job.result()
