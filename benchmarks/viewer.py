"""The time to the first screen in Chromium, ours and claude-tap's, on the same traffic.

Every round starts each viewer's server afresh and opens its page in a new browser context. "First
screen" runs from the start of navigation to the frame after the first call's reply is in the page,
on the browser's clock. "Start-up" runs from the start of the server's process until it prints its
URL. Figures are medians of interleaved rounds, with bytecode cached as it is after an install.

claude-tap gets the calls through its own stream reassembler and store, as its proxy would write
them. Its page is opened directly, without the dashboard that frames it, which favours it.

    uv venv tap && uv pip install --python tap claude-tap==0.1.146
    python -m benchmarks.viewer tap/bin/python [ROUNDS] [DIALECT]
"""

import os
import re
import shutil
import socket
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from playwright.sync_api import Browser, sync_playwright

from benchmarks import traffic
from wirewitness.basics import jsonio
from wirewitness.capture import open_capture

SIZES = (6, 600)
INTO_TAP = """
import json, sys
from claude_tap.proxy import _build_record
from claude_tap.sse import SSEReassembler
from claude_tap.trace_store import get_trace_store

store = get_trace_store()
session = store.create_session(client="pi", proxy_mode="forward")
for turn, line in enumerate(sys.stdin, 1):
    path, milliseconds, request, response = json.loads(line)
    reassembler = SSEReassembler(store_events=False)
    reassembler.feed_bytes(response.encode())
    sent = f"req_{turn}", turn, milliseconds, "POST", path, {}, request
    store.append_record(session, _build_record(*sent, 200, {}, reassembler.reconstruct()))
store.finalize_session(session)
print(session)
"""
WATCH = """new MutationObserver((_, observer) => {
  if (!document.querySelector("%s")) return;
  observer.disconnect();
  requestAnimationFrame(() => setTimeout(() => (window.firstScreen = performance.now())));
}).observe(document, { childList: true, subtree: true });"""


@dataclass(frozen=True)
class Viewer:
    name: str
    calls: int
    command: list[str]  # It lacks only the port.
    home: Path
    page: str  # From the URL that it prints.
    reply: str  # A selector.


def environment(home: Path) -> dict[str, str]:
    own = {"HOME": str(home), "PYTHONPYCACHEPREFIX": str(home.parent / "bytecode")}
    return own | {"PATH": os.environ["PATH"], "PYTHONUNBUFFERED": "1"}


def ours(capture: Path, calls: int) -> Viewer:
    command = [sys.executable, "-m", "wirewitness", "view", str(capture), "--no-open", "--port"]
    return Viewer("wirewitness", calls, command, capture.parent, "", ".answer .prose")


def tap(python: str, capture: Path, calls: int) -> Viewer:
    home, pipe = capture.parent, subprocess.PIPE
    command = [python, "-c", INTO_TAP]
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment(home)) as loader:
        for call in open_capture(capture):
            path, took = "/" + call.url.split("/", 3)[3], round(1000 * call.duration)
            line = [path, took, call.request, call.response_body.decode()]
            loader.stdin.write(jsonio.dumps(line) + b"\n")
        session = loader.communicate()[0].decode().strip()
    command = [python, "-m", "claude_tap", "dashboard", "--tap-no-open", "--tap-live-port"]
    page = f"/api/sessions/{session}/html"
    return Viewer("claude-tap", calls, command, home, page, "#detail .section")


def measure(viewer: Viewer, browser: Browser) -> tuple[float, float]:
    """Milliseconds of start-up, and to the first screen."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        command = [*viewer.command, str(free.getsockname()[1])]
    with browser.new_context(viewport={"width": 1360, "height": 860}) as context:
        page = context.new_page()
        page.add_init_script(WATCH % viewer.reply)
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8"}
        started = time.perf_counter()
        server = subprocess.Popen(command, cwd=viewer.home, env=environment(viewer.home), **output)
        try:
            url = next(found[0] for line in server.stdout if (found := re.search(r"http\S+", line)))
            start_up = 1000 * (time.perf_counter() - started)
            page.goto(url + viewer.page, wait_until="commit", timeout=300_000)
            shown = page.wait_for_function("() => window.firstScreen", polling=100, timeout=300_000)
            return start_up, shown.json_value()
        finally:
            server.kill()
            server.communicate()


def main(python: str, rounds: str = "5", dialect: str = "openai-chat") -> None:
    with TemporaryDirectory() as folder, sync_playwright() as playwright:
        viewers = []
        for calls in SIZES:
            capture = traffic.write(Path(folder, str(calls)), calls, dialect).capture
            viewers += [ours(capture, calls), tap(str(Path(python).absolute()), capture, calls)]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        runs = [[measure(each, browser) for each in viewers] for _ in range(int(rounds) + 1)][1:]
    print("| viewer | calls | first screen, ms | start-up, ms |\n| --- | --: | --: | --: |")
    screens = {}
    for viewer, own in zip(viewers, zip(*runs, strict=True), strict=True):
        start_up, screen = map(median, zip(*own, strict=True))
        screens[viewer.name, viewer.calls] = screen
        print(f"| {viewer.name} | {viewer.calls} | {screen:,.0f} | {start_up:,.0f} |")
    large = screens["wirewitness", 600]
    print(f"\nOurs at 600 calls takes {large / screens['wirewitness', 6]:.2f} of its time at 6,")
    print(f"and {large / screens['claude-tap', 600]:.2f} of claude-tap's time at 600.")


if __name__ == "__main__":
    main(*sys.argv[1:])
