import os

import pytest

from wirewitness.basics.errors import UserError
from wirewitness.export.side_job import FEW_CALLS, SideJob


@pytest.mark.parametrize("calls", [FEW_CALLS, FEW_CALLS + 1])
def test_the_function_gets_every_item_in_order(calls):
    with SideJob(list, calls) as job:
        job.send([1, b"x" * 300_000])
        job.send([3])
        assert job.result() == [1, b"x" * 300_000, 3]


@pytest.mark.parametrize("size", [1, 300_000])
def test_a_process_that_fails_stops_the_export_and_says_why(size):
    with SideJob(os.fspath, FEW_CALLS + 1) as job:
        job.send([b"x" * size])
        with pytest.raises(UserError, match="second process failed: TypeError"):
            job.result()
