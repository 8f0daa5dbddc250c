"""Why a capture is empty or short, in words, each with something to try."""

from collections.abc import Iterable, Iterator
from urllib.parse import urlsplit

from wirewitness.auditor import Audit
from wirewitness.recorder import Diagnosis

SHOWN = 3
BY_BASE_URL = "run `wirewitness record --reverse PROVIDER_URL` and make that its base URL"
FAILED = (
    "The agent failed, so see its own message first. If it lacks a key, `wirewitness probe` runs"
    " it with none."
)


def explain(diagnosis: Diagnosis, audit: Audit | None = None, *, failed: bool = False) -> list[str]:
    """What the user should know of the proxy's side of a run; nothing where all went well."""
    lines = list(_troubles(diagnosis))
    if not audit or audit.verdict == "inconclusive":
        lines += _unreachable(diagnosis)
    if not diagnosis.calls:
        lines += _strangers(diagnosis)
        lines = lines or [_quiet(diagnosis)]
        if failed and not (diagnosis.refused or diagnosis.stopped):
            lines.insert(0, FAILED)
    return lines


def _troubles(diagnosis: Diagnosis) -> Iterator[str]:
    if diagnosis.stopped:
        yield f"Recording stopped before the agent did: {diagnosis.stopped}"
    if diagnosis.refused:
        yield (
            f"The client refused our certificate for {_some(diagnosis.refused)}, so it ignores"
            " SSL_CERT_FILE and NODE_EXTRA_CA_CERTS or pins its own. Point its CA setting at"
            f" DIR/mitmproxy-ca-cert.pem and pass --ca-dir DIR, or {BY_BASE_URL}."
            " If that host serves no model, pass --exclude HOST."
        )


def _unreachable(diagnosis: Diagnosis) -> Iterator[str]:
    if diagnosis.failures:
        yield (
            f"The proxy could not reach {_some(diagnosis.failures)}. Behind a private CA or a"
            " company's proxy, pass --upstream-ca FILE or --upstream-proxy URL."
        )


def _strangers(diagnosis: Diagnosis) -> Iterator[str]:
    if diagnosis.unrecognised:
        busiest = urlsplit(diagnosis.unrecognised.most_common(1)[0][0])
        yield (
            f"The client posted to {_some(diagnosis.unrecognised)}, which we don't recognise as a"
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
