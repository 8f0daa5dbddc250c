"""A real agent's capture is played back to the same agent, in another home and folder."""

import json

import pytest

from tests.agents import real
from tests.support import wirewitness
from wirewitness.capture import open_capture


@pytest.mark.parametrize(("name", "status"), [("pi", 0), ("llm", 1)])
def test_playback_gives_the_recorded_verdict(tmp_path, name, status):
    recorded = real.run(name, tmp_path / "reporter")
    origin = "/".join(open_capture(recorded.capture).call(1).url.split("/")[:3])
    setup = real.prepare(name, tmp_path / "maintainer", origin)
    options = ["--playback", recorded.capture, "--fail-on-loss", "--json"]
    with real.loopback_only():
        done = wirewitness("run", *options, "--", *setup.command, cwd=setup.cwd, env=setup.env)
    again = json.loads(done.stderr.splitlines()[-1])
    assert (done.returncode, again["problems"], again["calls"]) == (status, [], 2)
    assert again["headline"] == recorded.audit["headline"]
