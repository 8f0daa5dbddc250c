import gzip
import json
import shutil
import subprocess
from dataclasses import replace

import pytest

from tests import captures
from tests.support import DIALECTS, cli, corpus, corpus_files
from tests.trials import SYSTEM, asking, exchange, recording, thinks
from wirewitness import replay
from wirewitness.basics.errors import UserError
from wirewitness.capture import open_capture
from wirewitness.model import thinking_of
from wirewitness.playback import Provider, encoded

ODD = b'{ "messages":[{"content":"caf\\u00e9 \\ud83d","role":"user"}],\n"model":"m","top_p":1.0e0 }'


@pytest.fixture
def provider():
    with Provider(lambda request: thinks(40)) as provider:
        yield provider


def again(source, provider, *options, call=1):
    done = cli("replay", f"{source}:{call}", "--url", provider.url, "--yes", *options)
    assert done.exit_code == 0, done.output
    return done


def test_a_request_goes_byte_for_byte_into_an_ordinary_capture(tmp_path, provider):
    headers = [("X-Feature", "on"), ("Host", "api.example.com"), ("Idempotency-Key", "1")]
    capture = recording(tmp_path, (captures.URL, ODD), headers=headers)
    again(capture.path, provider, "--trials", 3, "--out", tmp_path / "out")
    assert [request.body for request in provider.requests] == [ODD] * 3
    sent = dict(provider.requests[0].headers)
    assert (sent["x-feature"], "idempotency-key" in sent) == ("on", False)
    assert sent["host"] == f"127.0.0.1:{provider.port}"
    stored = [
        (it.request_body, thinking_of(it.reply.parts)) for it in open_capture(tmp_path / "out")
    ]
    assert stored == [(ODD, "x" * 40)] * 3


def test_a_replay_that_has_ended_is_sent_anew(tmp_path, provider):
    path = recording(tmp_path).path
    folders = {json.loads(again(path, provider, "--json").stdout)["out"] for _ in range(2)}
    assert len(folders) == len(provider.requests) == 2


def test_content_encodings_are_kept_on_the_way_out_and_undone_on_the_way_in(tmp_path):
    def script(request):
        plain = encoded(request, thinks(40))
        headers = (*plain.headers, ("content-encoding", "gzip"))
        return replace(plain, chunks=[gzip.compress(b"".join(plain.chunks))], headers=headers)

    packed = (captures.URL, gzip.compress(ODD))
    path = recording(tmp_path, packed, headers=[("Content-Encoding", "gzip")]).path
    with Provider(script) as provider:
        again(path, provider, "--out", tmp_path / "out")
        again(path, provider, "--model", "other")
    assert [it.header("content-encoding") for it in provider.requests] == ["gzip", None]
    assert provider.requests[0].body == open_capture(tmp_path / "out").call(1).request_body == ODD
    assert thinking_of(open_capture(tmp_path / "out").call(1).reply.parts) == "x" * 40


@pytest.mark.parametrize("dialect", DIALECTS)
def test_every_dialect_is_edited_and_sent(tmp_path, provider, dialect):
    path = recording(tmp_path, asking(dialect)).path
    again(path, provider, "--no-tools", "--prompt", "Why?", "--model", "anthropic.claude-y")
    again(path, provider, "--no-system")
    first, second = (request.prompt for request in provider.requests)
    assert (first.system, first.tools, first.model) == (SYSTEM, (), "anthropic.claude-y")
    assert [part.text for part in first.messages[-1].parts] == ["Why?"]
    assert (second.system, len(second.tools)) == ("", 5)


def test_set_takes_paths_and_json_or_text(tmp_path, provider):
    (tmp_path / "system").write_bytes(b"\xef\xbb\xbfOne.\r\nTwo.\r\n")
    sets = ["thinking.budget_tokens=800", "messages[-1].content=a=b", 'stop=["x"]', "seed=null"]
    options = [f"--set={each}" for each in sets] + ["--system", tmp_path / "system"]
    again(recording(tmp_path).path, provider, *options, "--unset=tools.0", "--unset=stream_options")
    body = provider.requests[0].json
    assert (body["thinking"], body["stop"], body["seed"]) == ({"budget_tokens": 800}, ["x"], None)
    assert [message["content"] for message in body["messages"]] == ["One.\nTwo.", "a=b"]
    assert (len(body["tools"]), "stream_options" in body) == (4, False)


MISTAKES = {
    "--set=seed": "no equals sign",
    "--set=a..b=1": "is not a path",
    "--set=messages[7].content=x": "7 is no index into a list of 2 items",
    "--set=model.name=x": "is not an object",
    "--set=think={type:1}": "not valid JSON",
    "--set=think=False": "not valid JSON",
    "--unset=thinking.type": "no such field",
    "--url=localhost:80": "not an http or https URL",
    "--url=http://127.0.0.1:1/v1/messages": "an endpoint of anthropic",
}


@pytest.mark.parametrize(("option", "words"), MISTAKES.items(), ids=list(MISTAKES))
def test_a_mistake_is_named(tmp_path, option, words):
    done = cli("replay", recording(tmp_path).path, option, "--dry-run")
    assert (done.exit_code, words in done.stderr) == (2, True), done.output


@pytest.mark.parametrize("path", corpus_files("agents/*/wire.har"))
def test_every_real_call_can_be_sent_and_stands_alone(path):
    capture = open_capture(path)
    for call in (call for call in capture if not call.prompt.purpose):
        request = replay.Destination().aim(replay.recorded(capture, call.number))
        assert request.prompt.continues is None
        if call.prompt.continues:
            assert request.prompt.system
            assert len(request.prompt.messages) >= len(call.prompt.messages)
        elif not call.head.websocket:
            assert replay.Edits()(request).body == call.request_body


def test_a_websocket_turn_is_rebuilt_with_the_replies_before_it(provider):
    path = corpus("agents/codex-websocket-tools/wire.har")
    assert "rebuilt from call 1" in again(path, provider, call=3).stderr
    (request,) = provider.requests
    assert not {"type", "previous_response_id"} & request.json.keys()
    sent = [part for message in request.prompt.messages for part in message.parts]
    assert all(part in sent for part in open_capture(path).call(2).reply.parts)


STATE = {
    "earlier response": ("openai-responses", {"previous_response_id": "resp_9"}),
    "conversation": ("openai-responses", {"conversation": "conv_9"}),
    "stored prompt": ("openai-responses", {"prompt": {"id": "pmpt_9"}}),
    "cached content": ("gemini", {"cachedContent": "cachedContents/9"}),
}


@pytest.mark.parametrize(("dialect", "fields"), STATE.values(), ids=list(STATE))
def test_state_that_the_capture_lacks_is_refused(tmp_path, dialect, fields):
    with pytest.raises(UserError, match=r"server-side state \(.*9\)"):
        replay.recorded(recording(tmp_path, asking(dialect, fields=fields)), 1)


@pytest.mark.parametrize("mask", ["[masked]", "[masked-part]"])
def test_a_masked_body_is_refused_until_the_field_is_gone(tmp_path, provider, mask):
    servers = {"mcp_servers": [{"authorization_token": mask}]}
    path = recording(tmp_path, asking(fields=servers), masked=True).path
    for option in ("--yes", "--curl"):
        done = cli("replay", path, "--url", provider.url, option)
        assert (done.exit_code, "was masked" in done.stderr, provider.requests) == (2, True, [])
    again(path, provider, "--unset", "mcp_servers")


@pytest.mark.skipif(not (shutil.which("curl") and shutil.which("sh")), reason="needs curl and sh")
@pytest.mark.parametrize("more", ["", "\u202e\x7f", "x" * 300_000], ids=["plain", "odd", "large"])
def test_the_curl_command_sends_the_request_and_runs_nothing(tmp_path, provider, monkeypatch, more):
    trap = "'; touch a; ' $(touch b) `touch c` \\' \" %s \\"
    url, body = asking(prompt=trap + more)
    sent = json.dumps(body, ensure_ascii=False).encode()
    headers = [("x-note", trap), ("x-'$(touch d)", "1"), ("x-file", "@/nowhere"), ("x-empty", "")]
    path = captures.stored(tmp_path / "c", exchange(url + "?q=$(touch${IFS}e)[1-2]", sent, headers))
    monkeypatch.setenv("MINE", "key-12345678")
    command = cli("replay", path, "--curl", "--url", provider.url, "--key-env", "MINE").stdout
    assert "key-12345678" not in command
    assert command.replace("\n", "").isprintable()
    (folder := tmp_path / "cwd").mkdir()
    subprocess.run(["sh"], input=command.encode(), cwd=folder, capture_output=True, check=True)
    (request,) = provider.requests
    assert (request.json, list(folder.iterdir())) == (body, [])
    assert request.body == sent or not more.isprintable()
    assert (request.header("x-note"), request.header("x-empty")) == (trap, "")
    assert request.header("authorization") == "Bearer key-12345678"
