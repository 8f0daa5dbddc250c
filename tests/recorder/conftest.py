import pytest

from tests.recorder.rig import Rig
from wirewitness.recorder.trust import ensure_ca


@pytest.fixture(scope="session")
def ca_dir(tmp_path_factory):
    return ensure_ca(tmp_path_factory.mktemp("ca")).parent


@pytest.fixture(params=["splice", "hooks"])
def rig(request, tmp_path, ca_dir):
    """Every test that takes this runs on both routes."""
    with Rig(tmp_path, ca_dir, request.param) as rig:
        yield rig


@pytest.fixture
def fast(tmp_path, ca_dir):
    """The default route alone."""
    with Rig(tmp_path, ca_dir, "splice") as rig:
        yield rig
