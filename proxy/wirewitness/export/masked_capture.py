"""A capture as it is handed on. Every format reads this, so every format is masked alike."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from wirewitness.capture import Call, Capture
from wirewitness.capture.exchange import About
from wirewitness.capture.masking import with_bodies, with_masked_reply
from wirewitness.export import keys
from wirewitness.secrets import by_pattern, known
from wirewitness.secrets.known import Secrets

if TYPE_CHECKING:  # The formats that hold no audit start sooner without the auditor.
    from wirewitness.auditor import Audit


class MaskedCapture(Capture):
    """This has all of a capture's calls, or `only` one, without their keys.

    The keys are gathered first and then masked by value. An agent may have glued a key to other
    words or cut off its prefix, and then only the whole key, in another call, gives it away.
    """

    def __init__(
        self,
        source: Capture,
        only: int | None = None,
        *,
        mask: bool = True,
        transcripts: Sequence[Path] = (),
    ) -> None:
        """Without `transcripts`, the audit is against the run's own."""
        self.source, self.path, self.only = source, source.path, only
        self.masked_calls: set[int] = set()
        self.masks, self.transcripts = mask, transcripts
        self._secrets = Secrets(known.of_this_process() if mask else ())
        self._gatherer, self._gathered = keys.KeyGatherer(source, self._secrets), not mask

    @property
    def secrets(self) -> Secrets:
        if not self._gathered:
            with self.unmasked_calls():
                pass
        return self._secrets

    @contextmanager
    def unmasked_calls(self, *, for_page: bool = False) -> Iterator[Iterator[Call]]:
        """Lend the source's calls and gather their keys meanwhile, to save a second reading.

        The HTML page needs each call's times. It shows the raw events of only a few calls, which
        it gets from `searched_calls`, so the others' are not searched. And it audits in this
        block, which leaves a core free for the search.
        """
        calls = islice(self.source, self.only) if self.only else self.source.decoded(timed=for_page)
        if self.masks:
            with self._gatherer.watching(calls, events=not for_page, deferred=for_page) as watched:
                yield watched
        else:
            yield calls
        self._gathered = True

    def searched_calls(self, numbers: Sequence[int]) -> Iterator[Call]:
        """Learn the keys in these calls' raw events now. The calls are masked as they are taken."""
        calls = deque(map(self.source.call, numbers))
        if self.masks:
            self._gatherer.read_events(calls)
        return (self._masked(calls.popleft()) for _ in numbers)  # No request stays in memory.

    @cached_property
    def audit(self) -> "Audit":
        """Audit the source, since a transcript has the keys unmasked. Its texts need `clean`."""
        from wirewitness import agents, auditor
        from wirewitness.conversation import StepReader

        if self._gathered or self.only is not None:
            return auditor.audit_run(self.source, self.transcripts)
        reader = StepReader(agents.of_command(self.source.about.command))
        with self.unmasked_calls() as calls:
            steps = [reader.add(call) for call in calls if call.dialect]
            return auditor.audit_run(self.source, self.transcripts, steps=steps)

    @property
    def about(self) -> About:
        about = self.source.about
        return replace(
            about, command=tuple(map(self.clean, by_pattern.mask_command(about.command)))
        )

    def __len__(self) -> int:
        return len(self.source)

    def __iter__(self) -> Iterator[Call]:
        calls = self.source if self.only is None else [self.source.call(self.only)]
        return map(self._masked, calls)

    def _call(self, number: int) -> Call:
        return self._masked(self.source.call(number))

    def clean(self, text: str) -> str:
        """Mask text that comes from elsewhere, such as a transcript."""
        secrets = self.secrets
        if self.masks:
            self._gatherer.read(text)
        return secrets.mask(text)

    def _masked(self, call: Call) -> Call:
        if not self.masks:
            return call
        call = self._with_masked_head(call)
        masked, request = call, self.secrets.mask_request(call.request_body)
        if request != call.request_body:
            masked = with_bodies(call, request, call.body_reads(), call.head.interrupt)
        masked = with_masked_reply(masked, self.secrets)
        if masked is not call:
            self.masked_calls.add(call.number)
        return masked

    def _with_masked_head(self, call: Call) -> Call:
        """The recorder has masked it already, but perhaps knowing fewer keys than we do."""
        head, secrets = call.head, self.secrets
        url, sent = secrets.mask_url(head.url), secrets.mask_headers(head.request_headers)
        received = secrets.mask_headers(head.response_headers)
        if (url, sent, received) == (head.url, head.request_headers, head.response_headers):
            return call
        exchange = replace(call.exchange, url=url, request_headers=sent, response_headers=received)
        return Call(call.number, exchange)
