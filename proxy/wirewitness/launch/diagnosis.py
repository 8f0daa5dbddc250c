"""Why a capture is empty or short, in words, each with something to try."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from wirewitness.recorder import Diagnosis

if TYPE_CHECKING:
    from wirewitness.auditor import Audit

SHOWN = 3
BY_BASE_URL = "run `wirewitness record --reverse PROVIDER_URL` and make that its base URL"
FAILED = (
    "The agent failed, so see its own message first. If it lacks a key, `wirewitness probe` runs"
    " it with none."
)


def explain(diagnosis: Diagnosis, audit: Audit | None = None, *, failed: bool = False) -> list[str]:
    """Return what the user should know of the proxy's side of a run, if anything went wrong."""
    lines = list(_troubles(diagnosis))
    if not audit or audit.verdict == "inconclusive":
        lines += _unreachable(diagnosis)
    if not diagnosis.calls:
        lines += _strangers(diagnosis)
        lines = lines or list(_unopened(diagnosis)) or [_quiet(diagnosis)]
        if failed and not (diagnosis.refused or diagnosis.stopped):
            lines.insert(0, FAILED)
    return lines


def _troubles(diagnosis: Diagnosis) -> Iterator[str]:
    if diagnosis.stopped:
        yield f"Recording stopped before the agent did: {diagnosis.stopped}"
    if diagnosis.refused:
        yield (
            f"A client refused our certificate for {_some(diagnosis.refused)}, or left before"
            " it answered. If that host serves no model, pass --exclude HOST. If it does, point the"
            " client's CA setting at DIR/mitmproxy-ca-cert.pem and pass --ca-dir DIR, or"
            f" {BY_BASE_URL}."
        )


def _unreachable(diagnosis: Diagnosis) -> Iterator[str]:
    if diagnosis.failures:
        yield f"The proxy could not reach {_some(diagnosis.failures)}."
    if diagnosis.unverified:
        yield (
            f"The proxy could not verify {_some(diagnosis.unverified)}, so it recorded nothing"
            " there. To trust a private CA or a self-signed certificate, pass --upstream-ca FILE."
        )


def _unopened(diagnosis: Diagnosis) -> Iterator[str]:
    for host, reason in islice(diagnosis.unopened.items(), SHOWN):
        yield f"We passed {host} on unopened, because {reason}."


def _strangers(diagnosis: Diagnosis) -> Iterator[str]:
    if urls := diagnosis.unread or diagnosis.unrecognised:
        busiest = urlsplit(urls.most_common(1)[0][0])
        yield (
            f"The client posted to {_some(urls)}, which we don't recognise as a"
            f" model's API. To store it anyway, pass --include {busiest.netloc}{busiest.path}"
        )


def _quiet(diagnosis: Diagnosis) -> str:
    if diagnosis.connected:
        return (
            "The client used the proxy but called no model. Check that it has a key and a prompt;"
            f" if its model calls go around the proxy, {BY_BASE_URL}."
        )
    return (
        "The client never used the proxy. If it did call a model, it ignores HTTPS_PROXY (as Go"
        f" does for localhost, and any client in a container): {BY_BASE_URL}."
    )


def _some(names: Iterable[str]) -> str:
    listed = list(names)
    more = f" and {len(listed) - SHOWN} more" if listed[SHOWN:] else ""
    return ", ".join(listed[:SHOWN]) + more
