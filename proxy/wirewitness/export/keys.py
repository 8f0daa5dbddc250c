"""Gathering the keys that an export must not show, and naming their kinds."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

import orjson

from wirewitness.basics import jsonio
from wirewitness.capture import Call, Capture
from wirewitness.capture.masking import is_aws, texts_of_reply
from wirewitness.export import key_scan
from wirewitness.export.key_scan import CallTexts
from wirewitness.export.side_job import SideJob
from wirewitness.model import Opaque, Part, ToolCall
from wirewitness.secrets import credentials, signs
from wirewitness.secrets.known import SEAM, Secrets, after_shared_start

_PREFIX = re.compile(r"sk-(ant|proj|or)-|[a-z]+_(pat|live)_|[a-z8]+[-_]|ya29\.|A[A-Za-z]{3}")


class KeyGatherer:
    """This teaches `secrets` the strings whose shape, or a name beside them, shows a key.

    A signature or encrypted reasoning may look like a key by chance, and is passed over.
    """

    def __init__(self, source: Capture, secrets: Secrets) -> None:
        self._source, self._secrets = source, secrets
        self._signatures: set[str] = set()

    @contextmanager
    def watching(
        self, calls: Iterable[Call], *, events: bool, deferred: bool
    ) -> Iterator[Iterator[Call]]:
        """Lend some calls of the source. After the block, the keys in all their bodies are known.

        Without `events`, a complete reply of a model is searched only as it is decoded. A
        `deferred` search mostly waits for the last call, and runs beside the rest of the block.
        """
        with SideJob(key_scan.suspects, len(self._source), deferred=deferred) as scan:
            watched = self._sent_to(scan, calls, events)
            yield watched
            for _ in watched:  # The block need not have taken them all.
                pass
            suspects = scan.result()
        for number, shaped in suspects.items():
            self._examine(self._source.call(number), shaped)

    def _sent_to(
        self, scan: SideJob[CallTexts, dict[int, set[str]]], calls: Iterable[Call], events: bool
    ) -> Iterator[Call]:
        """Yield each call before it is sent, so that a reader of prompts can note its new items."""
        requests = _NewBytes()
        for call in calls:
            yield call
            news = requests.of(call)
            scan.send([_texts(call, news, events)])
            # A field such as `api_keys` counts outside the history, as only the whole body shows.
            if call.new_items is None and credentials.has_groups(news):
                self._secrets.learn(credentials.in_body(call.request_body))
        scan.close()

    def read_events(self, calls: Iterable[Call]) -> None:
        """Learn the keys in the raw responses of a few calls."""
        for call in calls:
            for shaped in key_scan.suspects([_texts(call, b"", events=True)]).values():
                self._examine(call, shaped)

    def _examine(self, call: Call, shaped: set[str]) -> None:
        if shaped:
            self._signatures.update(_signatures(call))
            self._learn(shaped)
        arguments = [part.arguments for part in call.reply.parts if isinstance(part, ToolCall)]
        self._secrets.learn(credentials.in_body(jsonio.dumps({"input": arguments})))
        self._secrets.learn(credentials.in_body(call.request_body))

    def read(self, text: str) -> None:
        """Learn the keys of a text that comes from elsewhere."""
        self._learn(credentials.in_text(text))

    def _learn(self, shaped: Iterable[str]) -> None:
        keys = (key for key in shaped if not any(key in it for it in self._signatures))
        self._secrets.learn_shaped(keys)


class _NewBytes:
    """This finds the stretches of a request that no earlier request had."""

    def __init__(self) -> None:
        self._last = b""
        self._hashes: set[int] = set()

    def of(self, call: Call) -> bytes:
        stretches = self._cut(call.request_body) if call.new_items is None else call.new_items
        new = [each for each in stretches if hash(each) not in self._hashes]
        self._hashes.update(map(hash, new))
        return SEAM.join(new)

    def _cut(self, body: bytes) -> list[bytes]:
        rest, self._last = after_shared_start(body, self._last), body
        # The last message ends at a bracket now, and at a comma in the next request.
        return rest.replace(b"}]", SEAM).split(SEAM)


def _texts(call: Call, request: bytes, events: bool) -> CallTexts:
    decoded = as_json(call.reply) if call.dialect else None
    if decoded and not events and call.outcome == "complete":
        return call.number, request, b"", [decoded]
    if decoded and not is_aws(response := call.response_body):
        return call.number, request, response, [decoded]
    response, *joined = texts_of_reply(call)
    return call.number, request, response, joined


def as_json(value: object) -> bytes | None:
    """Return all the texts of a value at once, to be searched. None means that JSON can't."""
    with suppress(orjson.JSONEncodeError):
        return orjson.dumps(value, _as_plain, orjson.OPT_NON_STR_KEYS)
    return None


def _as_plain(value: object) -> object:
    if isinstance(value, tuple):
        return list(value)
    if isinstance(value, float):
        return float(value)
    raise TypeError


def _signatures(call: Call) -> Iterator[str]:
    groups: list[Iterable[Part]] = [call.reply.parts, *call.reply.alternatives]
    groups += [message.parts for message in call.prompt.messages]
    for parts in groups:
        opaque = (part.data for part in parts if isinstance(part, Opaque))
        yield from filter(signs.KEY_SHAPE.search, opaque)


def kinds(keys: Iterable[str]) -> Counter[str]:
    """Count keys by names that give away no more than the prefix which all such keys share."""
    return Counter(sorted(map(_kind, keys)))


def _kind(key: str) -> str:
    if not signs.KEY_SHAPE.fullmatch(key):
        return "credential"
    if key.startswith("-----"):
        return "private key"
    if key.startswith("eyJ"):
        return "JSON Web Token"
    return f"{prefix[0]}…" if (prefix := _PREFIX.match(key)) else "id.secret"
