"""Recording proxies side by side, against a mock LLM endpoint on loopback.

    uv venv tap && uv pip install --compile-bytecode --python tap claude-tap==0.1.146
    python -m benchmarks.proxyload --claude-tap tap/bin/claude-tap

Every scenario gets a fresh process, the proxies take turns within a round, and each figure is the
median over rounds. Times are those added to the direct run of the same round. CPU is that of the
proxy's whole process tree, deferred work included. A changed byte, or a call missing from our
capture, fails the run. The last column says how many times better we are than the better peer.
The floor is a bare uvloop relay that ends TLS and records nothing; it is no peer. Nor is
`--other-version`, which adds a column for another wirewitness executable, such as the last release.

    HTTP/1.1, HTTP/2, WebSocket   20 connections, each with a stream of 50 events a second
    plain HTTP                    the same without TLS, as to a local model
    reverse                       the same with the proxy as the base URL, and TLS beyond it
    one stream                    the same on one connection, so each event wakes an idle core
    unpaced                       4 streams, as fast as they go
    session                       200 requests of a conversation that grows to 1 MB
"""

import argparse
import asyncio
import random
import signal
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import uvloop

from benchmarks.proxyload.peers import ClaudeTap, Floor, Mitmdump, OtherVersion, Peer, Wirewitness
from benchmarks.proxyload.traffic import conversation, excerpt
from benchmarks.proxyload.wire import Endpoint, Exchange, Http2Link, Link, PlainLink, WebSocketLink

type Metrics = dict[str, float]


def percentiles(name: str, seconds: list[float]) -> Metrics:
    cuts = statistics.quantiles(seconds, n=100, method="inclusive")
    return {f"added {name}, median, µs": cuts[49] * 1e6, f"added {name}, p99, µs": cuts[98] * 1e6}


async def streams(
    kind: type[Link], count: int, events: int, interval: float, peer: Peer, quick: bool
) -> Metrics:
    rng, events = random.Random(2), events // 3 if quick else events
    links = [await peer.connect(kind) for _ in range(count)]
    replies = [kind.events(rng, excerpt(rng, 4 * (events - 1))) for _ in links]
    cpu, began = await peer.settle(), time.perf_counter()
    exchanges = [
        Exchange(kind.body, reply, interval, began + interval * (5 + n / count))
        for n, reply in enumerate(replies)
    ]
    await asyncio.gather(*map(kind.post, links, exchanges))
    wall, total = time.perf_counter() - began, count * events
    metrics = {"CPU per event, µs": (await peer.settle() - cpu) / total * 1e6}
    if not interval:
        return metrics | {"time per event, µs": wall / total * 1e6}
    return percentiles("latency", [t for each in exchanges for t in each.latencies()]) | metrics


async def session(peer: Peer, quick: bool) -> Metrics:
    link, waits = await peer.connect(), []
    cpu = await peer.settle()
    for body, events in conversation(40 if quick else 200, 1_000_000):
        waits.append((await link.post(Exchange(body, events))).first_byte())
        # Stands for a tool call: what a proxy does after a response is not charged to the next.
        await peer.settle(0.01)
    return percentiles("time to first byte", waits) | {
        "CPU per request, µs": (await peer.settle() - cpu) / len(waits) * 1e6,
        "peak memory, MB": peer.peak_memory() / 1e6,
    }


async def start(peer: Peer, quick: bool) -> Metrics:
    waits = []
    for _ in range(11):
        began = time.perf_counter()
        await peer.connect()
        waits.append(time.perf_counter() - began)
    return {
        "until it listens, ms": peer.startup * 1e3,
        "until the first reply, ms": (peer.startup + waits[0]) * 1e3,
        "added time to connect, µs": statistics.median(waits) * 1e6,
    }


SCENARIOS = {
    "HTTP/1.1": partial(streams, Link, 20, 250, 0.02),
    "HTTP/2": partial(streams, Http2Link, 20, 250, 0.02),
    "WebSocket": partial(streams, WebSocketLink, 20, 250, 0.02),
    "plain HTTP": partial(streams, PlainLink, 20, 250, 0.02),
    "reverse": partial(streams, PlainLink, 20, 250, 0.02),
    "one stream": partial(streams, Link, 1, 250, 0.02),
    "unpaced": partial(streams, Link, 4, 8000, 0),
    "session": session,
    "start": start,
}


async def measure(peer: Peer, scenario: str, quick: bool) -> Metrics:
    print(scenario, peer.name, file=sys.stderr)
    peer.endpoint.calls = 0
    peer.reverse = f"https://localhost:{peer.endpoint.port}" if scenario == "reverse" else None
    try:
        async with asyncio.timeout(180), peer.running():
            metrics = await SCENARIOS[scenario](peer, quick)
    except NotImplementedError:  # It does not speak the protocol.
        return {}
    peer.check(peer.endpoint.calls)
    if scenario in ("HTTP/1.1", "session"):
        metrics["disk, kB"] = peer.disk() / 1e3
    return metrics


async def compare(args: argparse.Namespace, root: Path) -> dict[str, Metrics]:
    endpoint, own = Endpoint(root), Path(sys.executable).parent
    server = await asyncio.start_server(endpoint.serve, "127.0.0.1", 0, ssl=endpoint.tls)
    endpoint.port = server.sockets[0].getsockname()[1]
    plain = await asyncio.start_server(endpoint.serve, "127.0.0.1", 0)
    endpoint.plain_port = plain.sockets[0].getsockname()[1]
    programs = {
        Floor: sys.executable,
        Mitmdump: own / "mitmdump",
        ClaudeTap: args.claude_tap,
        OtherVersion: args.other_version,
        Wirewitness: own / "wirewitness",
    }
    direct = Peer(endpoint, root / "direct")
    peers = [
        kind(endpoint, root / kind.name, str(program))
        for kind, program in programs.items()
        if program and kind.name not in args.without
    ]
    for peer in peers:  # The first launch makes a CA and fills caches; it does not count.
        await measure(peer, "start", True)
    samples: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for scenario in list(args.only or SCENARIOS) * args.rounds:
        base = await measure(direct, scenario, args.quick)
        for peer in peers:
            for key, value in (await measure(peer, scenario, args.quick)).items():
                added = value - base[key] if key.startswith("added") else value
                samples[f"{scenario}: {key}"][peer.name].append(added)
    server.close()
    plain.close()
    return {
        line: {name: statistics.median(values) for name, values in row.items()}
        for line, row in samples.items()
    }


def table(results: dict[str, Metrics]) -> Iterator[str]:
    kinds = Floor, Mitmdump, ClaudeTap, OtherVersion, Wirewitness
    names = [kind.name for kind in kinds if any(kind.name in row for row in results.values())]
    yield f"| | {' | '.join(names)} | against the better peer |"
    yield "|---|" + "--:|" * (len(names) + 1)
    for line, row in results.items():
        peers = [row[kind.name] for kind in (Mitmdump, ClaudeTap) if kind.name in row]
        ours, best = row[Wirewitness.name], min(peers, default=0)
        ratio = f"{best / ours:.1f}x" if min(best, ours) > 0 else "–"
        cells = (f"{row[name]:,.0f}" if name in row else "–" for name in names)
        yield f"| {line} | {' | '.join(cells)} | {ratio} |"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--claude-tap", metavar="PROGRAM", help="without it, it is left out")
    parser.add_argument("--other-version", metavar="PROGRAM", help="another wirewitness")
    parser.add_argument(
        "--without", action="append", default=[], choices=["floor", "mitmdump"], help="repeatable"
    )
    parser.add_argument("--only", action="append", choices=SCENARIOS, help="repeatable")
    parser.add_argument("--quick", action="store_true", help="shorter scenarios")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    # A background job ignores SIGINT, and the proxies, which stop on it, would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="proxyload-") as root:
        print("\n".join(table(uvloop.run(compare(args, Path(root))))))


if __name__ == "__main__":
    main()
