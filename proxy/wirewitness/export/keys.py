"""Gathering the keys that an export must not show, and naming their kinds."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from wirewitness.basics import jsonio
from wirewitness.capture import Call
from wirewitness.capture.masking import texts_of_reply
from wirewitness.model import Opaque, Part, ToolCall
from wirewitness.secrets import credentials
from wirewitness.secrets.known import SEAM, Secrets

_PREFIX = re.compile(r"sk-(ant|proj|or)-|[a-z]+_(pat|live)_|[a-z8]+[-_]|ya29\.|A[A-Za-z]{3}")


def gather(calls: Iterable[Call], secrets: Secrets) -> None:
    """Learn the strings in the calls' bodies that their shape, or a field's name, shows as keys.

    A signature or encrypted reasoning may look like a key by chance, and is passed over.
    """
    signatures: set[str] = set()
    searched: set[int] = set()  # Hashes of the stretches of history that requests repeat.
    for call in calls:
        fresh = [each for each in call.request_body.split(SEAM) if hash(each) not in searched]
        searched.update(map(hash, fresh))
        request = SEAM.join(fresh)
        body, *joined = texts_of_reply(call)
        texts = (_without_repeats(body), request, *joined)
        shaped = {key for text in texts for key in credentials.in_text(text.decode("latin-1"))}
        if shaped - secrets.values:
            signatures.update(_signatures(call))
            secrets.learn_shaped(key for key in shaped if not any(key in it for it in signatures))
        arguments = [part.arguments for part in call.reply.parts if isinstance(part, ToolCall)]
        secrets.learn(credentials.in_body(jsonio.dumps({"input": arguments})))


def _without_repeats(stream: bytes) -> bytes:
    """No key holds a quote, and most of what stands between a stream's quotes is repeated."""
    return b'" "'.join(dict.fromkeys(stream.split(b'"')))


def _signatures(call: Call) -> Iterator[str]:
    groups: list[Iterable[Part]] = [call.reply.parts, *call.reply.alternatives]
    groups += [message.parts for message in call.prompt.messages]
    for parts in groups:
        opaque = (part.data for part in parts if isinstance(part, Opaque))
        yield from filter(credentials.KEY_SHAPE.search, opaque)


def kinds(keys: Iterable[str]) -> Counter[str]:
    """Count keys by names that give away no more than the prefix which all such keys share."""
    return Counter(sorted(map(_kind, keys)))


def _kind(key: str) -> str:
    if not credentials.KEY_SHAPE.fullmatch(key):
        return "credential"
    if key.startswith("-----"):
        return "private key"
    if key.startswith("eyJ"):
        return "JSON Web Token"
    return f"{prefix[0]}…" if (prefix := _PREFIX.match(key)) else "id.secret"
