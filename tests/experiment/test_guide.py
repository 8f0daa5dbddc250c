"""The guide's commands, as written, with the real pi. A scripted model answers on loopback."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from scripts import install_agents
from tests.agents import real
from tests.support import ROOT
from tests.trials import recording
from wirewitness import experiment
from wirewitness.experiment.spec import read_spec

GUIDE = (ROOT / "docs/investigation.md").read_text(encoding="utf-8")
STEPS = [
    step.split("\n", 1)
    for block in re.findall(r"```console\n(.*?)```", GUIDE, re.DOTALL)
    for step in re.split(r"(?m)^\$ ", block)[1:]
]


def pattern(shown):
    """What the guide shows, with any figures, any spacing and anything at each ellipsis."""
    words = [re.sub(r"\d[\d,]*", r"[\\d,]+", re.escape(word)) for word in shown.split()]
    return r"\s*".join(words).replace("…", ".*?")


@pytest.mark.skipif(not shutil.which("sh"), reason="needs sh")
def test_the_guide_leads_from_short_thinking_to_its_cause(tmp_path, private_home):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    folders = [Path(real.program("pi")).parent, Path(sys.executable).parent]
    path = os.pathsep.join([*map(str, folders), install_agents.search_path(os.environ["PATH"])])
    script = "".join(f"{command} >{n}.txt 2>&1\n" for n, (command, _) in enumerate(STEPS))
    with real.loopback_only():
        subprocess.run(
            [sys.executable, "examples/rehearsal.py", "sh", "-c", script],
            cwd=tmp_path,
            env={"HOME": str(private_home), "PATH": path, "LANG": "C.UTF-8"},
            stdin=subprocess.DEVNULL,
            check=True,
        )
    for number, (command, shown) in enumerate(STEPS):
        output = (tmp_path / f"{number}.txt").read_text(encoding="utf-8")
        assert re.search(pattern(shown), output, re.DOTALL), f"{command}\n{output}"
        assert "Error:" not in output
    levels = experiment.load(tmp_path / "levels")
    (group,) = levels.same_requests
    assert [name.config for name in group] == ["minimal", "low", "medium", "high"]
    assert [cell.sent["thinking"]["enable_thinking"] for cell in levels.cells] == [True] * 4 + [
        False
    ]


def test_the_spec_in_the_reference_is_valid(tmp_path):
    recording(tmp_path).path.rename(tmp_path / "agent")
    page = (ROOT / "docs/experiments.md").read_text(encoding="utf-8")
    (tmp_path / "spec.toml").write_text(re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1])
    ((a, b),) = read_spec(tmp_path / "spec.toml").families[0]
    assert (a.config, b.config) == ("budget 1024", "budget 8192")
