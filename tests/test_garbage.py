"""The garbage collector's settings are the caller's own again after our work."""

import gc

import pytest

from wirewitness.basics.garbage import young_objects_only


def test_the_settings_come_back_after_an_error():
    before = gc.get_threshold()
    with pytest.raises(ZeroDivisionError), young_objects_only():
        divmod(1, 0)
    assert gc.get_threshold() == before


def test_the_settings_come_back_when_the_first_of_two_threads_ends_first():
    before = gc.get_threshold()
    first, second = young_objects_only(), young_objects_only()
    first.__enter__()
    second.__enter__()
    assert gc.get_threshold() != before
    first.__exit__(None, None, None)
    second.__exit__(None, None, None)
    assert gc.get_threshold() == before
