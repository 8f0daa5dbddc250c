"""A trial can be the run of an agent, which goes through the proxy and is audited."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from wirewitness.basics.text import one_line
from wirewitness.capture import Call, open_capture
from wirewitness.experiment.plan import Command
from wirewitness.experiment.trial import Trial, failure_of, is_refusal
from wirewitness.providers import KEY_VARIABLES
from wirewitness.replay.keys import Key
from wirewitness.secrets import by_pattern, signs
from wirewitness.secrets.masks import MASK

if TYPE_CHECKING:  # Most experiments run no agent, and start sooner without the auditor.
    from wirewitness.launch import Child, Run

PLACEHOLDER = "no-key"


class AgentTrial(NamedTuple):
    trial: Trial
    calls: int
    refused: bool  # The provider turned the agent's last request away.


class AgentRunner:
    """This runs agents, from any number of threads."""

    def __init__(self, key_env: str | None, timeout: float) -> None:
        self._key_env, self._timeout = key_env, timeout
        self._children: dict[Path, Child] = {}

    def check(self, command: Command) -> None:
        from wirewitness.launch.program import resolve

        resolve(command.argv, self._environment(command) | dict(command.env), command.cwd)

    def _environment(self, command: Command) -> dict[str, str]:
        """Return the agent's variables. A stand-in gets only the key that is named for it."""
        if command.stand_in is None:
            return dict(os.environ)
        names = KEY_VARIABLES.union(filter(signs.is_secret_header, os.environ))
        key = Key(self._key_env).value() if self._key_env else PLACEHOLDER
        return dict(os.environ) | dict.fromkeys(names, key)

    def run(self, command: Command, trial: Trial, folder: Path) -> AgentTrial:
        from wirewitness import launch, recorder

        def placed(text: str) -> str:
            return text.replace("{dir}", str(folder.absolute()))

        env = self._environment(command) | {name: placed(it) for name, it in command.env.items()}
        transcripts = [Path(command.cwd, placed(command.transcript))] if command.transcript else []
        try:
            run = launch.run(
                [placed(word) for word in command.argv],
                recorder.Settings(folder, cwd=command.cwd, stand_in=command.stand_in),
                env=env,
                transcripts=transcripts,
                agent=command.agent,
                timeout=self._timeout,
                on_start=lambda child: self._children.update({folder: child}),
            )
        finally:
            self._children.pop(folder, None)
        calls = _main_calls(run)
        refused = bool(calls) and is_refusal(calls[-1])
        return AgentTrial(_measured(trial, run, calls, env), run.audit.calls, refused)

    @property
    def running(self) -> bool:
        return bool(self._children)

    def kill(self) -> None:
        for child in self._children.copy().values():
            child.kill()


def _main_calls(run: Run) -> list[Call]:
    capture = open_capture(run.capture)
    main = (it.call for it in run.audit.checks if it.status != "side" and not it.subagent)
    return [call for call in map(capture.call, main) if not call.prompt.purpose]


def _measured(trial: Trial, run: Run, calls: list[Call], env: dict[str, str]) -> Trial:
    """Add the sums over the calls. The agent has repeated a failed one, unless it is the last."""
    whole = [call for call in calls if call is calls[-1] or not failure_of(call)]
    trial = replace(trial, verdict=run.audit.verdict, retries=len(calls) - len(whole))
    if not whole:
        return replace(trial, failure=_why(run, env))
    if run.status or run.timed_out:
        return replace(trial, call=whole[0].number, failure=failure_of(whole[-1]) or _why(run, env))
    return trial.measured(whole)


def _why(run: Run, env: dict[str, str]) -> str:
    if run.timed_out:
        return "the agent ran out of time"
    if not run.status:
        return " ".join(("the agent made no model call.", *run.problems[:1])).rstrip(".")
    said = run.stderr.decode(errors="replace")
    for name, value in env.items():
        if signs.is_secret_header(name) and len(value) >= 4:
            said = said.replace(value, MASK)
    last = by_pattern.mask_text(said)[0].strip().rpartition("\n")[2]
    return f"the agent exited with {run.status}" + (f": {one_line(last, 200)}" if last else "")
