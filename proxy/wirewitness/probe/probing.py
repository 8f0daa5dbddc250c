"""A probe makes a plain run to get to know the program, then a run for each check that applies."""

import os
import shlex
import shutil
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from wirewitness import agents
from wirewitness.agents.transcript import GENERIC
from wirewitness.auditor import accepting
from wirewitness.basics.errors import UserError
from wirewitness.basics.files import is_vacant
from wirewitness.capture import open_capture
from wirewitness.launch import program
from wirewitness.probe import wording, workspace
from wirewitness.probe.check_run import CheckRun, run_check
from wirewitness.probe.checks import PLAIN, Check, chosen
from wirewitness.probe.context import NO_TOOL, Markers
from wirewitness.probe.gateway import client
from wirewitness.probe.gateway.probing import probe_gateway
from wirewitness.probe.judging import INCONCLUSIVE, judge
from wirewitness.probe.originals import Originals
from wirewitness.probe.player import CALL_LIMIT, Player, why_not
from wirewitness.probe.result import Result, Scorecard
from wirewitness.probe.side_calls import PlainRequests
from wirewitness.probe.target import Target
from wirewitness.probe.tools import NamedCall

JOBS = min(4, os.cpu_count() or 1)
PROMPT = "{prompt}"


def probe(
    target: Target,
    out: Path,
    names: Sequence[str] = (),
    *,
    jobs: int = JOBS,
    on_result: Callable[[Result], object] = lambda result: None,
) -> Scorecard:
    """Run the checks with these names, or all. `out` gets a capture for each run."""
    checks = chosen(names, gateway=bool(target.gateway))
    validate(target)
    if not is_vacant(out):
        raise UserError(f"{out} is already in use.", "A probe needs a new or empty folder.")
    out.mkdir(mode=0o700, parents=True, exist_ok=True)
    out = out.resolve()
    if target.gateway:
        return probe_gateway(target, out, checks, on_result)
    with Originals(target, out) as originals:
        card = _AgentProbe(target, out, originals).scorecard(checks, jobs, on_result)
    return replace(card, advice=(*card.advice, *originals.warnings))


def validate(target: Target) -> None:
    """Refuse what could not run, before anything is made."""
    program.resolve(target.command, target.env, str(target.cwd))
    workspace.home_files(target)
    accepting.parse(target.accept)
    agents.read_transcripts([], target.agent)  # With no paths, this only checks the name.
    NamedCall.parse(target.tool)
    NamedCall.parse(target.final_tool)
    if target.resume_words and PROMPT not in target.resume_words:
        raise UserError(f"--resume lacks the word {PROMPT}.", f"Try: '{PROMPT} --continue'")
    if target.gateway:
        client.validate(target)


class _AgentProbe:
    """The plain run shows the dialect, the tools, the side calls and where the agent saves."""

    def __init__(self, target: Target, out: Path, originals: Originals) -> None:
        self._target, self._out, self._originals = target, out, originals
        self._project = workspace.list_project(target, out)
        self._players: list[Player] = []
        self._plain_requests = PlainRequests(target.command)
        self._usual_transcripts: frozenset[Path] = frozenset()

    def scorecard(
        self, checks: Sequence[Check], jobs: int, on_result: Callable[[Result], object]
    ) -> Scorecard:
        plain = self._plain_run()
        results = []
        with ThreadPoolExecutor(1 if plain.saved_outside else jobs) as pool:
            try:
                for result in pool.map(lambda check: self._result(check, plain), checks):
                    on_result(result)
                    results.append(result)
            finally:  # Ctrl-C reaches neither the other threads nor the agents.
                pool.shutdown(wait=False, cancel_futures=True)
                for player in self._players:
                    player.stop()
        opening, context = self._plain_requests.opening, plain.player.context
        known = plain.audit.agent if plain.audit.agent != GENERIC else None
        return Scorecard(
            self._target,
            self._out,
            agent=known or "the agent",
            dialect=opening.dialect.name if opening and opening.dialect else None,
            model=opening.prompt.model if opening else None,
            host=context.shapes.host if context else None,
            results=tuple(results),
            advice=(*self._troubles(plain), *_tools(results), *_doubts(results)),
        )

    def _plain_run(self) -> CheckRun:
        """Make the plain run, and again if it shows that runs have to be set up otherwise."""
        plain = self._run(PLAIN)
        capture = open_capture(plain.audit.capture)
        kept = [each.call for each in plain.audit.checks if each.status == "intact"]
        bodies = [capture.call(number).request_body for number in kept]
        self._plain_requests = PlainRequests(self._target.command, plain.requests, bodies)
        self._usual_transcripts = plain.saved
        history = self._project.files & set(workspace.with_sidecars(plain.saved_in_project))
        self._project.files -= history  # The user's own conversations belong in no capture.
        if history or self._plain_requests.has_unknown_side_calls:
            shutil.rmtree(plain.audit.capture)
            return self._run(PLAIN)
        return plain

    def _result(self, check: Check, plain: CheckRun) -> Result:
        if check is PLAIN:
            return judge(plain, plain, self._target)
        if judge(plain, plain, self._target).outcome == "crash":
            return Result(check, "skipped", "the agent crashes on a plain answer")
        if reason := self._why_not(check):
            return Result(check, "skipped", reason)
        return judge(self._run(check), plain, self._target)

    def _why_not(self, check: Check) -> str | None:
        if self._plain_requests.opening is None:
            return "the agent called no model"
        if check.resumes and not self._target.resume_words:
            return "we don't know how this agent resumes (--resume)"
        if (check.prompt or check.resumes) and self._plain_requests.prompt_index is None:
            return "the prompt is not a word of the command"
        return why_not(check, self._plain_requests.opening, self._target)

    def _run(self, check: Check) -> CheckRun:
        markers, plain_requests = Markers(), self._plain_requests
        commands = [self._target.command]
        if check.prompt:
            prompt = check.prompt(markers.input)
            plain_requests = replace(plain_requests, prompt=prompt)
            commands = [self._with_prompt([PROMPT], prompt)]
        elif check.resumes:
            commands.append(
                self._with_prompt(self._target.resume_words, f"Go on, {markers.input}.")
            )
        player = Player(check, self._target, plain_requests, markers)
        self._players.append(player)
        with workspace.throwaway(self._target, self._project) as space:
            out = self._out / check.name
            return run_check(player, commands, space, self._originals, out, self._usual_transcripts)

    def _with_prompt(self, words: Sequence[str], prompt: str) -> list[str]:
        """Return the command with these words, which hold a new prompt, in its prompt's place."""
        command, index = list(self._target.command), self._plain_requests.prompt_index
        assert index
        command[index : index + 1] = [prompt if word == PROMPT else word for word in words]
        return command

    def _troubles(self, plain: CheckRun) -> Iterator[str]:
        ended = plain.ended
        if plain.player.looped:
            yield (
                f"The agent was stopped after {CALL_LIMIT} calls. If it waits for a certain tool"
                " to be called, name that with --final-tool."
            )
        elif ended.timed_out:
            yield "The agent did not end. Have it answer one prompt unattended, or raise --timeout."
        elif ended.status or not plain.requests:
            said = wording.error_in(ended.stderr, ended.stdout) or "nothing"
            yield f"In a plain run the agent exited with status {ended.status}. It said: {said}"
        if not plain.requests:
            yield from (problem.partition(". ")[0].rstrip(".") + "." for problem in plain.problems)
            yield "Its home is empty and its keys are made up: bring its configuration with --copy."
            if names := sorted(path.name for path in self._project.too_large):
                yield f"Too large for its copy of this folder: {', '.join(names)}."
        elif not plain.audit.transcripts and self._target.transcripts:
            yield "A plain run left its reply in no file that --transcript names."
        elif not plain.audit.transcripts:
            yield "A plain run left its reply in no file in its home or its folder."


def _tools(results: Sequence[Result]) -> Iterator[str]:
    if tools := sorted({f"`{result.tool}`" for result in results if result.tool}):
        yield f"The replies called {' and '.join(tools)}, in a throwaway folder."
    if any(result.reason == NO_TOOL for result in results):
        yield "No tool is clearly read-only, so none was called. Name a harmless one with --tool."


def _doubts(results: Sequence[Result]) -> Iterator[str]:
    if doubted := [result for result in results if result.reason == INCONCLUSIVE]:
        names = ", ".join(result.check.name for result in doubted)
        capture = shlex.quote(str(doubted[0].capture))
        yield f"The audit is inconclusive for {names}. To see why: wirewitness audit {capture}"
