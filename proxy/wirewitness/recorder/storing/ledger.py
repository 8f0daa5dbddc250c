"""The capture as the recorder sees it. Only the backlog's thread writes to it."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Collection
from contextlib import suppress

from wirewitness.basics.headers import Headers
from wirewitness.basics.text import printable
from wirewitness.capture.exchange import STAND_IN, About, Ending, Traffic
from wirewitness.capture.store import Writer
from wirewitness.recorder import hosts
from wirewitness.recorder.settings import Settings
from wirewitness.recorder.status import Diagnosis, EndedCall
from wirewitness.secrets import by_pattern, credentials, lengths
from wirewitness.secrets.known import Secrets

ROW_LIMIT = 1000  # In each of the capture's tables. What comes later is summed as OTHERS.
OTHERS = "(others)"
SECRET_LIMIT = 500  # Past so many, the credentials of earlier requests are forgotten.
RECOUNT_INTERVAL = 5.0  # Seconds for which a new count of a known host waits to be written.

log = logging.getLogger("wirewitness.recorder")


class Ledger:
    def __init__(
        self, settings: Settings, on_call: Callable[[EndedCall], None] | None = None
    ) -> None:
        self.settings, self.on_call = settings, on_call
        self.diagnosis = Diagnosis()
        self.unfinished: dict[Callable[[float, Ending], None], None] = {}  # In order of arrival.
        self.before_commit: list[Callable[[], None]] = []  # Work that is cheaper in bulk.
        self._hosts: defaultdict[str, Traffic] = defaultdict(lambda: Traffic(0, 0))
        self._recounted: dict[str, Traffic] = {}  # The rows that are still to be written.
        self._recount_due = 0.0
        self._called: set[str] = set()  # The hosts of the calls so far.
        self._gaps: list[str] = []
        self._secrets = Secrets(credentials.in_environment(settings.environ))
        self._lengths: dict[str, bool] = {}  # As the capture has them.
        self._lengths_noted_at = 0, 0  # How many credentials were known then, and how many found.
        about = About(
            started=time.time(),
            mode=_mode(settings),
            command=tuple(map(self._secrets.mask, by_pattern.mask_command(settings.command))),
            cwd=str(settings.cwd) if settings.cwd else None,
        )
        self.writer = Writer(settings.out, about)

    def secrets_with(self, url: str, headers: Headers) -> Secrets:
        """Return every credential that we know, once we have seen this request's head."""
        if len(self._secrets) > SECRET_LIMIT:
            self._note_lengths()
            self._secrets = Secrets(credentials.in_environment(self.settings.environ))
        self._secrets.learn(credentials.in_head(url, headers))
        return self._secrets

    def count(self, host: str, requests: int, size: int) -> None:
        """Note traffic that is not stored."""
        host = _row(host, self._hosts)
        if host not in self._hosts:
            self._recount_due = 0.0
        before = self._hosts[host]
        self._hosts[host] = Traffic(before.requests + requests, before.size + size)
        self._recounted[host] = self._hosts[host]

    def note_unread(self, url: str) -> None:
        """Note a request that looks like a model call, in an API that we cannot read."""
        unread = self.diagnosis.unread
        url = _row(url, unread)
        unread[url] += 1
        self.writer.about(unread={url: unread[url]})

    def note_unopened(self, host: str, reason: str) -> None:
        """Note a tunnel that was passed on unopened, though it may lead to a model."""
        unopened = self.diagnosis.unopened
        host = _row(host, unopened)
        if host not in unopened:
            log.info("Passing %s on unopened: %s.", printable(host), reason)
            unopened[host] = reason
            self.writer.about(unopened={host: reason})

    def note_client(self) -> None:
        self.diagnosis.connected = True

    def note_call(self, url: str) -> None:
        """A host whose calls we record has a client that trusts us."""
        host, _ = hosts.address_of(url)
        self.diagnosis.refused.pop(host, None)
        if len(self._called) < ROW_LIMIT:
            self._called.add(host)

    def note_refusal(self, address: hosts.HostPort) -> None:
        self.count(hosts.name(address), 1, 0)
        host, _ = address
        if host not in self._called and self.diagnosis.refused.note(host):
            log.info("A client of %s broke off our TLS handshake.", printable(host))

    def note_unreachable(self, host: str, reason: str) -> None:
        if self.diagnosis.failures.note(f"{host} ({reason})"):
            log.info("Cannot reach %s: %s.", printable(host), printable(reason))

    def note_unverified(self, host: str, reason: str) -> None:
        if self.diagnosis.unverified.note(f"{host} ({reason})"):
            log.info("Cannot verify %s: %s. See --upstream-ca.", printable(host), printable(reason))

    def gap(self, reason: str) -> None:
        """Say, to the user and to every later audit, that calls may be missing."""
        if reason not in self._gaps:
            log.warning("The capture has a gap: %s.", reason)
            self._gaps.append(reason)
            self.writer.gap(reason)

    def commit(self) -> None:
        for work in self.before_commit:
            work()
        self.before_commit.clear()
        self._note_lengths()
        if self._recounted and time.monotonic() >= self._recount_due:
            self.writer.about(hosts=self._recounted)
            self._recounted, self._recount_due = {}, time.monotonic() + RECOUNT_INTERVAL
        self.writer.flush()

    def _note_lengths(self) -> None:
        counts = len(self._secrets), len(self._secrets.found)
        if counts == self._lengths_noted_at:
            return
        self._lengths_noted_at = counts
        for length, in_body in lengths.table_of(self._secrets).items():
            if self._lengths.get(length) not in (in_body, True):
                self._lengths[length] = in_body
                self.writer.about(credential_lengths={length: in_body})

    def fail(self, error: Exception, *, relaying: bool = True) -> None:
        """Only the kind of a bug is kept, since its message may quote a credential."""
        if isinstance(error, OSError):
            reason = error.strerror or str(error)
        elif isinstance(error, ImportError):
            reason = f"wirewitness is not fully installed ({error})"
        else:
            reason = f"a bug in wirewitness ({type(error).__name__})"
        self.diagnosis.stopped = reason
        bug = None if isinstance(error, OSError | ImportError) else error
        traffic = "Traffic still flows" if relaying else "No traffic passes"
        log.error("RECORDING HAS STOPPED: %s. %s.", reason, traffic, exc_info=bug)
        with suppress(OSError):  # A capture that was never closed reads as having a gap, too.
            self.writer.gap(f"recording stopped early: {reason}")
            self.writer.close()

    def close(self, time: float, _: None) -> None:
        for end in list(self.unfinished):
            end(time, "recorder stopped")
        self._recount_due = 0.0
        self.commit()
        self.writer.close()


def _mode(settings: Settings) -> str:
    if settings.stand_in:
        return STAND_IN
    return "reverse" if settings.reverse else "forward"


def _row(name: str, table: Collection[str]) -> str:
    return name if name in table or len(table) < ROW_LIMIT else OTHERS
