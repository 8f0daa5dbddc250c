"""Peak memory and CPU time of `stats`, `audit` and `view` on a large HAR file.

The file holds the benchmarks' usual traffic, as a browser would save it, with a key in each
request's headers. A thousand calls make about 550 MB. `view` is measured once it has served the
conversation, the statistics and the audit. It needs Linux or macOS.

    python -m benchmarks.large_har [CALLS]
"""

import os
import re
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

from benchmarks import traffic
from wirewitness.basics import jsonio
from wirewitness.basics.jsonio import Json
from wirewitness.capture import Call, open_capture

KEY = "sk-proj-" + "Zq7Lm2Vx9Rt4Kp8Wn3Yb6Hd1" * 2


def entry(call: Call) -> Json:
    return {
        "startedDateTime": datetime.fromtimestamp(call.head.started, UTC).isoformat(),
        "time": 1000 * (call.duration or 0),
        "request": {
            "method": "POST",
            "url": call.url,
            "headers": [{"name": "Authorization", "value": f"Bearer {KEY}"}],
            "postData": {"text": call.request_body.decode()},
        },
        "response": {"status": 200, "content": {"text": call.response_body.decode()}},
    }


def write_har(capture: Path, path: Path) -> None:
    with path.open("wb") as file:
        file.write(b'{"log": {"version": "1.2", "entries": [')
        for call in open_capture(capture):
            file.write(b",\n" if call.number > 1 else b"\n")
            file.write(jsonio.dumps(entry(call)))
        file.write(b"]}}")


def row(command: str, *arguments: object) -> str:
    argv = [sys.executable, "-m", "wirewitness", command, *map(str, arguments)]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as it:
        if command == "view":
            browse(next(found[0] for line in it.stdout if (found := re.search(r"http\S+", line))))
            it.terminate()
        output = it.stdout.read()
        _, status, usage = os.wait4(it.pid, 0)
    if command != "view" and status:
        raise SystemExit(output)
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return f"| `{command}` | {megabytes:,.0f} | {usage.ru_utime + usage.ru_stime:.1f} |"


def browse(url: str) -> None:
    with httpx.Client(follow_redirects=True, timeout=600, trust_env=False) as client:
        page = client.get(url).raise_for_status()
        for name in ("stats", "audit"):
            link = re.search(rf'href="([^"]*/{name}[^"]*)"', page.text)[1]
            client.get(page.url.join(link)).raise_for_status()


def main(calls: str = "1000") -> None:
    with TemporaryDirectory() as name:
        har = Path(name, "wire.har")
        # A child starts with its parent's peak memory, so the traffic is made in a process apart.
        with ProcessPoolExecutor(1) as pool:
            made = pool.submit(traffic.write, Path(name, "traffic"), int(calls)).result()
            pool.submit(write_har, made.capture, har).result()
        print(f"| {har.stat().st_size / 1e6:,.0f} MB of HAR | peak memory, MB | CPU, s |")
        print("|---|--:|--:|")
        print(row("stats", har))
        print(row("audit", har, made.transcripts))
        print(row("view", har, "--no-open"))


if __name__ == "__main__":
    main(*sys.argv[1:])
