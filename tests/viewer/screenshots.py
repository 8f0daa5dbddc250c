"""Makes the pictures in docs/ from the made-up session: python -m tests.viewer.screenshots"""

import os
import shutil
import threading
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import sync_playwright

from tests.support import ROOT
from tests.viewer import story
from wirewitness.capture import open_capture
from wirewitness.capture.exchange import About
from wirewitness.capture.store import Writer
from wirewitness.viewer.library import Library
from wirewitness.viewer.server import Server


def shoot(browser, name, path, page="", scheme="light", height=800, then=None):
    viewport = {"width": 1280, "height": height}
    options = {"viewport": viewport, "color_scheme": scheme, "device_scale_factor": 1.5}
    with Server(Library.of([path]), 0) as server, browser.new_context(**options) as context:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        tab = context.new_page()
        tab.goto(server.url + page)
        tab.wait_for_selector("[data-fill]", state="detached")
        if then:
            tab.locator(then).last.click()
        tab.wait_for_timeout(1500)
        tab.screenshot(path=ROOT / "docs" / "images" / f"viewer-{name}.png")
        server.shutdown()


def stop_in_the_third_call(writer, capture):
    *whole, last = (call.exchange for call in islice(open_capture(capture), 3))
    for exchange in whole:
        writer.add(exchange)
    call = writer.begin(last.started, last.method, last.url, last.request_headers)
    writer.sent(call, last.started, last.request)
    writer.answered(call, last.started, last.status, last.response_headers)
    for time, data in last.reads[:64]:
        writer.received(call, (time, data))
    writer.flush()


def main():
    with TemporaryDirectory() as folder, sync_playwright() as playwright:
        os.environ["HOME"] = folder  # An audit looks for transcripts there.
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        report, ablation = story.write(Path(folder, "nightly-report")), Path(folder, "ablation")
        story.ablation(report, ablation)
        shoot(browser, "audit", report, "1/audit", height=850)
        shoot(browser, "conversation", report, height=1000, then="#call-3 .tool > summary")
        shoot(
            browser,
            "context",
            report,
            "1/context",
            height=900,
            then="#mark-6-cache-break > summary",
        )
        shoot(browser, "call", report, "1/calls/3", "dark", 900)
        shoot(browser, "experiment", ablation, height=780)
        with Writer(live := Path(folder, "live", "nightly-report"), About()) as writer:
            stop_in_the_third_call(writer, report)
            shoot(browser, "live", live, scheme="dark", then=".thought")


if __name__ == "__main__":
    main()
