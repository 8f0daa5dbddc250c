"""Recording the code that runs in this very process, such as a test."""

import io
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from wirewitness import recorder
from wirewitness.auditor import Audit, report
from wirewitness.basics.errors import UserError
from wirewitness.basics.files import AnyPath
from wirewitness.capture import Capture, locate, open_capture
from wirewitness.launch.diagnosis import explain
from wirewitness.launch.survivors import standby
from wirewitness.launch.verdict import settled_audit, with_problems
from wirewitness.playback import Playback, Provider, Script


class Witness:
    """A recording under way. Asking for its capture or its verdict ends it."""

    def __init__(
        self, settings: recorder.Settings, player: Playback | None, stop: ExitStack
    ) -> None:
        listener = stop.enter_context(recorder.listen(settings))
        stop.enter_context(standby(listener, settings))
        self._proxy = stop.enter_context(recorder.Proxy(settings, listener=listener))
        self._player, self._stop = player, stop
        self.path = settings.out
        self.url = self._proxy.url
        self.ca_file = self._proxy.ca_file
        self.env: Mapping[str, str] = recorder.environment(self.url, self.ca_file, os.environ)
        stop.enter_context(_variables(self.env))

    @property
    def capture(self) -> Capture:
        self._stop.close()
        return open_capture(self.path)

    def audit(
        self, *transcripts: AnyPath, agent: str | None = None, accept: Sequence[str] = ()
    ) -> Audit:
        """Compare the wire with the files or folders that the code saved, and with its requests."""
        paths = [Path(each) for each in transcripts]
        self._stop.close()
        audit, problems = settled_audit(self._proxy.settings, paths, agent, accept=accept)
        if problems:
            raise UserError(" ".join(problems))
        return audit

    def assert_intact(
        self, *transcripts: AnyPath, agent: str | None = None, accept: Sequence[str] = ()
    ) -> Audit:
        """Fail with the report on a loss, on what could not be checked, or on a stray request."""
        __tracebackhide__ = True
        audit = self.audit(*transcripts, agent=agent, accept=accept)
        unmatched = self._player.unmatched if self._player else []
        if audit.verdict == "intact" and not unmatched:
            return audit
        problems = [*unmatched, *explain(self._proxy.diagnosis, audit)]
        report.terminal(with_problems(audit, problems), text := io.StringIO())
        raise AssertionError(f"{text.getvalue()}The capture is in {self.path}")


@contextmanager
def witness(
    *,
    playback: AnyPath | Playback | None = None,
    script: Script | None = None,
    out: AnyPath | None = None,
    **settings: Any,
) -> Iterator[Witness]:
    """Send this process's model calls, and those of its children, through the proxy.

    They go on to the real provider, unless `playback` names a capture or `script` gives replies.
    Clients have to be made inside the block: that is when they read the proxy variables. Other
    keywords are fields of recorder.Settings.
    """
    if playback is not None and script is not None:
        raise UserError("Give either a capture to play back or a script, not both.")
    if isinstance(playback, str | os.PathLike):
        playback = Playback(open_capture(playback))
    provider = None
    if playback:
        provider = playback.provider()
    elif script:
        provider = Provider(script)
    with ExitStack() as stop:
        stand_in = stop.enter_context(provider).port if provider else None
        path = Path(out).absolute() if out else locate.new_capture_path("witness")
        chosen = recorder.Settings(path, cwd=Path.cwd(), stand_in=stand_in, **settings)
        yield Witness(chosen, playback, stop)


@contextmanager
def _variables(values: Mapping[str, str]) -> Iterator[None]:
    """Set environment variables, then put back those alone."""
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            os.environ.pop(name, None)
        os.environ.update(before)
