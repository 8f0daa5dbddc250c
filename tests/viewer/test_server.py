"""The command, its guards, and what it makes of the paths that it is given."""

import json
import shutil
import signal
import subprocess
from contextlib import contextmanager
from urllib.parse import urlsplit

import httpx
import pytest

from tests import captures
from tests.support import WIREWITNESS, wirewitness
from wirewitness.capture import locate


@contextmanager
def viewing(*arguments):
    command = [*WIREWITNESS, "view", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as it:
        try:
            yield it.stdout.readline().strip()
        finally:
            it.send_signal(signal.SIGINT)
        assert "Traceback" not in it.stderr.read()
    assert it.returncode == 0


def get(url, **options):
    return httpx.get(url, follow_redirects=True, timeout=60, **options)


def test_with_no_path_the_newest_capture_opens_and_the_rest_are_listed(report, tmp_path):
    locate.remember(captures.stored(tmp_path / "older", captures.exchange()))
    locate.remember(report)
    with viewing("--port", 0) as url:
        assert urlsplit(url).hostname == "127.0.0.1"
        assert "The nightly report counts" in get(url).text
        assert "older" in get(url + "all").text


def test_a_call_can_be_named(report):
    with viewing(f"{report}:3", "--port", 0) as url:
        assert "<title>Call 3 " in get(url).text


def test_a_port_that_is_taken_is_one_line(serve, report):
    done = wirewitness("view", report, "--port", urlsplit(serve(report)).port)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "--port" in done.stderr


@pytest.mark.parametrize("name", ["absent", "empty", "broken.har"])
def test_a_bad_path_is_one_line(tmp_path, name):
    (tmp_path / "empty").mkdir()
    (tmp_path / "broken.har").write_text("{")
    done = wirewitness("view", tmp_path / name, "--port", 0, timeout=60)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert name in done.stderr


def test_nothing_is_served_without_the_token(serve, report):
    url = serve(report)
    root = url.rsplit("/", 2)[0]
    for path in ("/", "/1/", "/static/style.css", "/é/1/", f"/{'0' * 32}/1/", url[len(root) : -2]):
        answer = get(root + path)
        assert (answer.status_code, "nightly" in answer.text) == (403, False), path
    assert urlsplit(serve(report)).path != urlsplit(url).path


@pytest.mark.parametrize(
    ("host", "status"),
    [("localhost:9", 200), ("rebound.invalid", 403), ("127.0.0.1.invalid:80", 403), ("", 403)],
)
def test_only_our_own_host_name_is_answered(serve, report, host, status):
    answer = httpx.get(serve(report) + "1/", headers={"Host": host}, timeout=60)
    assert answer.status_code == status


def test_every_answer_carries_a_strict_policy(serve, report):
    url = serve(report)
    for path in ("1/", "1/calls/99", "7/", "static/page.js", "1/calls/1/body/response"):
        headers = get(url + path).headers
        policy = headers["content-security-policy"]
        assert "default-src 'none'" in policy
        assert "unsafe" not in policy
        assert headers["referrer-policy"] == "no-referrer"


def test_odd_parameters_never_break_a_page(serve, report):
    url = serve(report)
    query = "?first=-5&size=x&call=99&lost=7&a=0&b=99&kind=no&q=((%00&key=2"
    for path in ("", "calls", "audit", "diff", "calls/1/events", "calls/3/history"):
        for each in (query, "?first=3&size=1&_scheme=x&endpoint=y", "?first=" + "9" * 30):
            assert get(f"{url}1/{path}{each}").status_code == 200, (path, each)


def test_a_transcript_that_changes_is_audited_again(serve, report, tmp_path):
    transcript = shutil.copy(report / "transcript.jsonl", tmp_path / "own.jsonl")
    url = serve(report, transcript)
    assert "1 of 8" in get(url + "1/audit").text
    records = [json.loads(line) for line in transcript.read_text().splitlines()]
    del records[1]["reasoning_content"]
    transcript.write_text("\n".join(map(json.dumps, records)))
    assert "2 of 8" in get(url + "1/audit").text


def test_a_capture_that_goes_away_is_a_message(serve, tmp_path):
    url = serve(captures.stored(tmp_path / "gone", captures.exchange()))
    shutil.rmtree(tmp_path / "gone")
    assert "There is no capture at" in get(url + "1/").text


def test_a_folder_of_captures_is_listed(serve, tmp_path):
    for name in ("one", "two"):
        captures.stored(tmp_path / "all" / name, captures.exchange(), command=(f"agent-{name}",))
    url = serve(tmp_path / "all")
    listing = get(url + "1/index_row").text + get(url + "2/index_row").text
    assert "1 call · agent-one" in listing
    assert "1 call · agent-two" in listing
