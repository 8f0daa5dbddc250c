"""A probe of a gateway records both of its sides in each check's capture.

    client ─▶ proxy ─▶ stand-in ─▶ gateway ─▶ proxy ─▶ stand-in, which answers

The proxy sends every model call to the stand-in. That hands the client's calls on to the gateway,
and plays the check for all others. Each check has a proxy of its own, and they all take turns on
one port, which the gateway was given when it started.
"""

import shutil
import socket
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import httpx

from wirewitness import auditor, recorder
from wirewitness.auditor import Audit, Finding
from wirewitness.basics.text import one_line
from wirewitness.capture import open_capture
from wirewitness.launch.survivors import ProxyUsers
from wirewitness.playback import Provider, Request, Response, failure
from wirewitness.playback.connection import Cut
from wirewitness.playback.recorded import NOT_SERVED
from wirewitness.probe import wording, workspace
from wirewitness.probe.checks import PLAIN, Check
from wirewitness.probe.context import Inapplicable, Markers
from wirewitness.probe.gateway import process
from wirewitness.probe.gateway.client import READ_FILE, GatewayClient
from wirewitness.probe.player import Player, why_not
from wirewitness.probe.result import CheckOutcome, Result, Scorecard
from wirewitness.probe.side_calls import PlainRequests
from wirewitness.probe.target import Target

_OF_REQUESTS = ("request", "input", "tool_result", "history")  # Values of Finding.part.


def probe_gateway(
    target: Target, out: Path, checks: Sequence[Check], on_result: Callable[[Result], object]
) -> Scorecard:
    project = workspace.list_project(target, out)
    with (
        recorder.listen(recorder.Settings(out)) as listener,
        workspace.throwaway(target, project) as space,
    ):
        surroundings = _Surroundings(target, listener, space.folder)
        users = ProxyUsers.from_now_on(listener)
        with ExitStack() as stack:
            with surroundings.proxy(surroundings.player(PLAIN), space.root / "start") as (proxy, _):
                variables = recorder.environment(proxy.url, proxy.ca_file, space.env)
                gateway = stack.enter_context(process.running(space, variables, users, out))
                gateway.await_start(target.timeout)
            return _GatewayProbe(surroundings, gateway, out).scorecard(checks, on_result)


@dataclass(frozen=True, slots=True)
class _GatewayRun:
    player: Player
    passed_on: Sequence[Request]  # The gateway's own requests.
    error: str | None  # What the client got in place of its last reply.
    audit: Audit


@dataclass(frozen=True, slots=True)
class _Surroundings:
    """This runs everything around the gateway: its client, the proxy and the stand-in."""

    target: Target
    listener: socket.socket
    folder: Path

    def player(self, check: Check) -> Player:
        player = Player(check, self.target, PlainRequests(()), Markers())
        player.folder = self.folder
        return player

    @contextmanager
    def proxy(self, player: Player, out: Path) -> Iterator[tuple[recorder.Proxy, list[Request]]]:
        """Run a proxy that records in `out`, and yield it with a list of the gateway's requests."""
        address = urlsplit(self.target.gateway).netloc
        passed_on: list[Request] = []

        def script(request: Request) -> Response:
            if request.header("host") == address:
                return _handed_on(request, http)
            passed_on.append(request)
            return player(request)

        with self._http() as http, Provider(script, websocket=False) as provider:
            settings = recorder.Settings(out, stand_in=provider.port)
            with recorder.Proxy(settings, listener=self.listener) as proxy:
                yield proxy, passed_on

    def play(self, check: Check, ask: Callable[[GatewayClient], object], out: Path) -> _GatewayRun:
        player = self.player(check)
        with self.proxy(player, out) as (proxy, passed_on), self._http(proxy.url) as http:
            client = GatewayClient(self.target, http, player.markers.input)
            ask(client)
        audit = auditor.audit(open_capture(out), accept=self.target.accept, wire_only=True)
        return _GatewayRun(player, passed_on, client.error, audit)

    def _http(self, proxy: str | None = None) -> httpx.Client:
        # The gateway is on plain HTTP, and loading the trusted roots takes longer than a check.
        return httpx.Client(proxy=proxy, timeout=self.target.timeout, trust_env=False, verify=False)


def _handed_on(request: Request, http: httpx.Client) -> Response:
    """Send the client's request to the gateway, and relay the response as it comes and ends."""
    url = urlsplit(request.url)._replace(scheme="http").geturl()
    sent = http.build_request(request.method, url, headers=request.headers, content=request.body)
    try:
        response = http.send(sent, stream=True)
    except httpx.HTTPError as error:
        return failure(request, 502, f"The gateway gave no response: {error!r}")

    def chunks() -> Iterator[bytes]:
        try:
            yield from response.iter_bytes()
        except httpx.HTTPError as error:
            raise Cut from error

    headers = tuple(pair for pair in response.headers.multi_items() if pair[0] not in NOT_SERVED)
    return Response(chunks(), response.status_code, headers)


class _GatewayProbe:
    """The plain run shows which dialect the gateway speaks to its provider."""

    def __init__(self, surroundings: _Surroundings, gateway: process.Gateway, out: Path) -> None:
        self._surroundings, self._gateway, self._out = surroundings, gateway, out
        self._target = surroundings.target
        self._thinks = True

    def scorecard(
        self, checks: Sequence[Check], on_result: Callable[[Result], object]
    ) -> Scorecard:
        plain = self._run(PLAIN)
        if not plain.passed_on:  # It may refuse a thinking setting for this model.
            shutil.rmtree(plain.audit.capture)
            self._thinks = False
            plain = self._run(PLAIN)
        results = []
        for check in checks:
            results.append(self._result(check, plain))
            on_result(results[-1])
        opening = plain.passed_on[0] if plain.passed_on else None
        return Scorecard(
            self._target,
            self._out,
            agent="the gateway",
            dialect=opening.dialect.name if opening and opening.dialect else None,
            model=opening.prompt.model if opening else None,
            host=None,
            results=tuple(results),
            advice=() if opening else _troubles(plain),
        )

    def _ask_as_an_agent(self, client: GatewayClient) -> None:
        """A gateway may pass on thinking and tool calls only to a client that asks for them."""
        client.tools = [READ_FILE]
        client.thinks = self._thinks and client.can_think
        client.ask()

    def _run(self, check: Check) -> _GatewayRun:
        return self._surroundings.play(
            check, check.ask or self._ask_as_an_agent, self._out / check.name
        )

    def _result(self, check: Check, plain: _GatewayRun) -> Result:
        if not plain.passed_on:
            return Result(check, "skipped", "the gateway called no model")
        if check is PLAIN:
            return self._judge(plain)
        if plain.error:
            return Result(check, "skipped", "the gateway fails on a plain answer")
        if self._gateway.exit:
            return Result(check, "skipped", "the gateway had exited")
        if not check.ask and (reason := why_not(check, plain.passed_on[0], self._target)):
            return Result(check, "skipped", reason)
        try:
            return self._judge(self._run(check))
        except Inapplicable as inapplicable:
            shutil.rmtree(self._out / check.name)
            return Result(check, "skipped", str(inapplicable))

    def _judge(self, run: _GatewayRun) -> Result:
        check = run.player.check
        error = one_line(run.error, wording.QUOTE_LIMIT) if run.error else None
        losses: tuple[Finding, ...] = ()
        if error and _answered_all(run) and not check.may_fail:
            outcome: CheckOutcome = "crash"
            reason = "it turned a valid reply into an error"
        else:
            losses = _relevant(check.losses_in(run.audit.findings, self._target.accept), check)
            outcome, reason = _outcome(run, losses)
        return Result(check, outcome, reason, run.audit.capture, losses, ("gateway",), error)


def _answered_all(run: _GatewayRun) -> bool:
    """Tell whether the gateway passed on every request of the check, and refused none."""
    context = run.player.context
    return context is not None and not context.skip_reason


def _relevant(findings: Iterable[Finding], check: Check) -> tuple[Finding, ...]:
    """A check of a reply leaves its request to the checks that are about that."""
    return tuple(
        finding
        for finding in findings
        if finding.where == "gateway" and (check.ask or finding.part not in _OF_REQUESTS)
    )


def _outcome(run: _GatewayRun, losses: tuple[Finding, ...]) -> tuple[CheckOutcome, str]:
    context = run.player.context
    if losses:
        return "fail", wording.summary(losses)
    if context is None:
        return "skipped", "the gateway refused the request"
    if context.skip_reason:
        return "skipped", context.skip_reason
    steps = run.audit.steps  # The first is the client's.
    if not all(step.upstream for step in steps if step.host == steps[0].host):
        return "skipped", "the audit could not pair the gateway's two sides"
    if any(not note.cause for note in _relevant(run.audit.notes, run.player.check)):
        return "skipped", "the other side's dialect has no standard field for it"
    return "pass", wording.caveat(run.audit)


def _troubles(plain: _GatewayRun) -> tuple[str, ...]:
    answer = one_line(plain.error or "a success", wording.QUOTE_LIMIT)
    return (
        f"No call of the gateway came through our proxy. It answered with: {answer}",
        "It has to follow HTTPS_PROXY and HTTP_PROXY, and to serve the model that --model names.",
    )
