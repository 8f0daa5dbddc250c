"""This runs the agent on one check, and audits what it saved."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from wirewitness import agents, auditor, recorder
from wirewitness.auditor import Audit
from wirewitness.basics import files
from wirewitness.capture import open_capture
from wirewitness.capture.store import amend
from wirewitness.conversation import read_steps, wire_of
from wirewitness.launch import child, program
from wirewitness.launch.child import Exit
from wirewitness.launch.diagnosis import explain
from wirewitness.launch.survivors import ProxyUsers
from wirewitness.playback import Provider, Request
from wirewitness.probe.originals import Originals, holds
from wirewitness.probe.player import Player
from wirewitness.probe.workspace import SIDECARS, Workspace, files_at, with_sidecars

SAVED = "saved"  # The folder, in a check's capture, with a copy of the transcripts.


@dataclass(frozen=True, slots=True)
class CheckRun:
    player: Player
    ended: Exit
    requests: Sequence[Request]
    problems: Sequence[str]  # Why calls are missing.
    audit: Audit
    outcomes: dict[int, str]  # How each call ended whose reply is the check's own.
    saved: frozenset[Path]  # The transcripts in the workspace, relative to its root.
    saved_in_project: Sequence[Path]  # The user's files of which those are copies, if they exist.
    saved_outside: bool  # It wrote among the user's own files.
    left_trace: bool  # The check's reply can be seen in the bytes of what it saved.


def run_check(
    player: Player,
    commands: Sequence[Sequence[str]],
    space: Workspace,
    originals: Originals,
    out: Path,
    usual: frozenset[Path] = frozenset(),
) -> CheckRun:
    """Run the commands in turn. `out` becomes the capture, with a copy of what the agent saved.

    `usual` are the transcripts of the plain run. If they lack this run's reply, they are evidence.
    """
    markers, target = player.markers, space.target
    player.folder = space.folder
    settings = recorder.Settings(out, command=commands[0], cwd=str(space.folder))
    try:
        ended, requests, diagnosis = _run_commands(player, commands, space, settings)
    finally:
        player.stop()
        outside = originals.take_back(markers.run)
    amend(out, exit_status=ended.status)
    files.write_private(out / "stdout", ended.stdout)
    files.write_private(out / "stderr", ended.stderr)

    inside = _transcripts(space, out, markers.run, usual)
    contents = {file: file.read_bytes() for file in with_sidecars(inside) if file.is_file()}
    audit = _audit(space, out, _keep(contents | outside, space, out))
    left_trace = any(markers.reply.encode() in data for data in (contents | outside).values())
    if not (left_trace or target.transcripts or target.profile.saves):  # It could be anywhere.
        left_trace = any(holds(file, markers.reply) for file in files_at(space.root))
    own = [call for call in open_capture(out) if markers.reply in repr(call.reply)]
    return CheckRun(
        player,
        ended,
        requests,
        problems=explain(diagnosis, audit),
        audit=audit,
        outcomes={call.number: call.outcome for call in own},
        saved=frozenset(file.relative_to(space.root) for file in inside),
        saved_in_project=[
            target.cwd / file.relative_to(space.folder)
            for file in inside
            if file.is_relative_to(space.folder)
        ],
        saved_outside=bool(outside),
        left_trace=left_trace,
    )


def _run_commands(
    player: Player, commands: Sequence[Sequence[str]], space: Workspace, settings: recorder.Settings
) -> tuple[Exit, list[Request], recorder.Diagnosis]:
    """Run the commands behind a proxy, and end every process that has the proxy's address."""
    env, cwd = space.env, str(space.folder)
    with (
        Provider(player, websocket=player.check.websocket) as provider,
        recorder.listen(settings) as listener,
        recorder.Proxy(replace(settings, stand_in=provider.port), listener=listener) as proxy,
    ):
        users = ProxyUsers.from_now_on(listener)
        env |= recorder.environment(proxy.url, proxy.ca_file, env)
        for command in commands:
            argv = program.resolve(space.words(command), env, cwd)
            try:
                ended = child.unattended(argv, env, cwd, space.target.timeout, player.started)
            finally:
                users.end()
            if ended.status:
                break
    return ended, provider.requests, proxy.diagnosis


def _transcripts(space: Workspace, out: Path, marker: str, usual: frozenset[Path]) -> set[Path]:
    """Find the run's transcripts in the workspace, without the caches that lie beside them."""
    target = space.target
    named = [place for path in target.named for place in space.places_of(path)]
    found: set[Path] = set()
    if not named or any(map(Path.is_dir, named)):
        found = set(_search(space, out))
    if named:
        below = {file for place in named for file in files_at(place)}
        found = (found & below) or {file for file in below if holds(file, marker)}
    found.update(named, (space.root / path for path in usual))
    return {file for file in found if file.is_file() and file.is_relative_to(space.root)}


def _search(space: Workspace, out: Path) -> list[Path]:
    capture = open_capture(out)
    steps = read_steps(capture)
    return agents.find_transcripts(
        command=space.words(space.target.command),
        cwd=space.folder,
        env=space.env,
        since=capture.about.started or 0,
        headers=steps[0].exchange.request_headers if steps else (),
        wire=wire_of(steps),
        agent=space.target.agent,
    ).paths


def _keep(contents: dict[Path, bytes], space: Workspace, out: Path) -> list[Path]:
    """Write the files into the capture, and return those that are not a database's sidecars."""
    roots = [space.home, space.folder, space.root, space.target.cwd]
    copies = []
    for file, data in sorted(contents.items()):
        root = next(filter(file.is_relative_to, roots), file.parent)
        copy = out / SAVED / file.relative_to(root)
        copy.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        files.write_private(copy, data)
        copies.append(copy)
    return [copy for copy in copies if not copy.name.endswith(SIDECARS)]


def _audit(space: Workspace, out: Path, transcripts: list[Path]) -> Audit:
    """Audit the copies, as `wirewitness audit` will when it is given the capture."""
    amend(out, transcripts=tuple(path.relative_to(out).as_posix() for path in transcripts))
    capture, target = open_capture(out), space.target
    if not transcripts:
        return auditor.audit(capture, accept=target.accept)
    return auditor.audit_run(capture, agent=target.agent, env=space.env, accept=target.accept)
