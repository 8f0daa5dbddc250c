"""The `witness` fixture. Pytest loads this in every project, so nothing is imported until use."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from wirewitness.launch.session import Witness


@pytest.fixture
def witness(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Callable[..., "Witness"]]:
    """Record or play back a test's model calls: `wire = witness()`, then `wire.assert_intact(…)`.

    It takes the arguments of `wirewitness.witness`, and stops recording when the test ends.
    """
    from wirewitness.launch import session

    with ExitStack() as recordings:

        def start(**options: Any) -> "Witness":
            options.setdefault("out", tmp_path_factory.mktemp("capture"))
            return recordings.enter_context(session.witness(**options))

        yield start
