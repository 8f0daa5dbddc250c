"""Provider hosts appear only in URLs that are judged. All that is sent goes to loopback."""

import json
import threading

import pytest

from tests import captures
from tests.agents import real
from tests.support import cli
from tests.trials import asking, recording, thinks
from wirewitness import replay
from wirewitness.basics.errors import UserError
from wirewitness.capture import open_capture
from wirewitness.capture.exchange import About
from wirewitness.capture.store import Writer
from wirewitness.playback import Provider, Response, failure
from wirewitness.providers import KEY_VARIABLES
from wirewitness.recorder import Proxy, Settings

KEY = "made-up-key-0123456789"
BEARER = [("Authorization", "Bearer [masked]")]


def aimed(tmp_path, request, **destination):
    destination = replay.Destination(**destination)
    request = destination.aim(replay.recorded(recording(tmp_path, request), 1))
    return request, destination.key(request)


HOSTS = {
    "https://api.openai.com": "OPENAI_API_KEY",
    "https://API.OpenAI.com:443": "OPENAI_API_KEY",
    "https://api.z.ai/api/paas": "ZAI_API_KEY",
    "https://bedrock-runtime.ap-southeast-2.amazonaws.com": "AWS_BEARER_TOKEN_BEDROCK",
    "http://api.openai.com": None,
    "https://api.openai.com:8443": None,
    "https://api.openai.com.example.com": None,
    "https://api.openai.com@example.com": None,
    "https://example.com/api.openai.com": None,
    "https://xapi.openai.com": None,
    "https://api.openaı.com": None,
    "https://bedrock-runtime.s3-us-west-2.amazonaws.com": None,
    "https://anyone.openai.azure.com": None,
}


@pytest.mark.parametrize(("origin", "variable"), HOSTS.items(), ids=list(map(ascii, HOSTS)))
def test_a_well_known_variable_goes_only_to_its_own_host(tmp_path, origin, variable):
    _, key = aimed(tmp_path, asking(origin=origin))
    assert (key and key.variable) == variable


@pytest.mark.parametrize(
    ("origin", "variable", "allowed"),
    [
        ("https://api.openai.com", "WORK_KEY", True),
        ("https://api.deepseek.com", "OPENAI_API_KEY", False),
        ("https://example.com", "WORK_KEY", False),
    ],
)
def test_a_named_key_needs_a_named_url_off_its_provider(tmp_path, origin, variable, allowed):
    path = recording(tmp_path, asking(origin=origin)).path
    done = cli("replay", path, "--key-env", variable, "--dry-run")
    assert (done.exit_code, "name it with --url" in done.stderr) == (
        0 if allowed else 2,
        not allowed,
    )


def test_a_fragment_cannot_pass_another_endpoint_off_as_a_model_call(tmp_path):
    with pytest.raises(UserError, match="not one that we can call"):
        aimed(tmp_path, ("https://api.openai.com/v1/invites#/chat/completions", asking()[1]))


def test_a_strangers_capture_collects_no_key_and_runs_no_command(tmp_path, monkeypatch):
    for name in KEY_VARIABLES:
        monkeypatch.setenv(name, KEY)
    headers = [
        *BEARER,
        ("Host", "api.openai.com"),
        ("x-api-key", "$OPENAI_API_KEY"),
        ("x-note", "${OPENAI_API_KEY}"),
        ("helicone-target-url", "example.com"),
        ("x-next", "https://example.com"),
        ("x-split", "a\r\nx-more: b"),
    ]
    with Provider(lambda request: thinks(5)) as provider:
        exchange = (
            recording(tmp_path, asking(origin=provider.url), headers=headers).call(1).exchange
        )
        with Writer(tmp_path / "c", About(command=("touch", str(tmp_path / "ran")))) as writer:
            writer.add(exchange)
        assert cli("ablate", tmp_path / "c", "--trials", 1, "--yes").exit_code == 0
    names = {name for request in provider.requests for name, _ in request.headers}
    assert names == {"host", "x-note", "content-type", "content-length"}
    assert KEY not in repr(provider.requests)
    assert not (tmp_path / "ran").exists()


PLACES = {
    "chat": ("openai-chat", [], {"authorization": f"Bearer {KEY}"}),
    "azure": ("openai-chat", [("api-key", "[masked]")], {"api-key": KEY, "authorization": None}),
    "anthropic": ("anthropic", [], {"x-api-key": KEY, "anthropic-version": "2023-06-01"}),
    "gateway": ("anthropic", BEARER, {"authorization": f"Bearer {KEY}", "x-api-key": None}),
    "gemini": ("gemini", [], {"x-goog-api-key": KEY}),
    "bedrock": (
        "bedrock-converse",
        [("Authorization", "AWS4-HMAC-SHA256 [masked]"), ("X-Amz-Date", "20270101T000000Z")],
        {"authorization": f"Bearer {KEY}", "x-amz-date": None},
    ),
}


@pytest.mark.parametrize(("dialect", "recorded", "expected"), PLACES.values(), ids=list(PLACES))
def test_the_key_goes_in_the_right_header(tmp_path, monkeypatch, dialect, recorded, expected):
    url, body = asking(dialect)
    url += "&key=[masked]" if "?" in url else "?key=[masked]"
    path = recording(tmp_path, (url, body), headers=recorded).path
    monkeypatch.setenv("MINE", f"{KEY}\r\n")
    with Provider(lambda request: thinks(5), tls=True) as provider:
        monkeypatch.setenv("SSL_CERT_FILE", str(provider.ca_file))
        done = cli("replay", path, "--url", provider.url, "--key-env", "MINE", "--yes")
    (request,) = provider.requests
    assert (done.exit_code, {name: request.header(name) for name in expected}) == (0, expected)
    assert "key=" not in request.url


def test_a_providers_own_key_is_found_and_goes_through_the_proxy(tmp_path, monkeypatch):
    """The proxy never dials the host that is asked for: a local provider stands in."""
    path = recording(
        tmp_path, asking("anthropic", "https://api.anthropic.com"), headers=BEARER
    ).path
    with (
        real.loopback_only(),
        Provider(lambda request: thinks(5)) as provider,
        Proxy(Settings(tmp_path / "proxy", stand_in=provider.port)) as proxy,
    ):
        monkeypatch.setenv("HTTPS_PROXY", proxy.url)
        monkeypatch.setenv("SSL_CERT_FILE", str(proxy.ca_file))
        assert "no ANTHROPIC_API_KEY" in cli("replay", path, "--yes").stderr
        monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
        assert cli("replay", path, "--yes").exit_code == 0
    assert [(it.header("x-api-key"), it.header("authorization")) for it in provider.requests] == [
        (KEY, None)
    ]


def test_an_untrusted_certificate_gets_nothing(tmp_path):
    with Provider(lambda request: thinks(5), tls=True) as provider:
        done = cli("replay", recording(tmp_path).path, "--url", provider.url, "--yes")
    assert (done.exit_code, provider.requests, "CERTIFICATE" in done.stderr) == (2, [], True)


def test_a_redirect_is_not_followed(tmp_path, monkeypatch):
    monkeypatch.setenv("MINE", KEY)
    with Provider(lambda request: thinks(5)) as other:
        moved = Response([b""], 307, (("location", f"{other.url}/v1/chat/completions"),))
        with Provider(lambda request: moved) as provider:
            options = ["--url", provider.url, "--key-env", "MINE", "--yes"]
            done = cli("replay", recording(tmp_path).path, *options)
    assert (done.exit_code, other.requests, "not followed" in done.stderr) == (2, [], True)


def test_a_key_that_comes_back_reaches_no_file_and_no_message(tmp_path, monkeypatch):
    def script(request):
        said = request.header("authorization")
        all_here.wait()
        return failure(request, 400, f"Bad key {said}", (("x-echo", said),)).split(3).paced(0.001)

    all_here = threading.Barrier(4, timeout=60)
    monkeypatch.setenv("MINE", KEY)
    path, out = recording(tmp_path, asking(prompt=f"My key is {KEY}.")).path, tmp_path / "out"
    with Provider(script) as provider:
        options = ["--url", provider.url, "--key-env", "MINE", "--trials", 1, "--out", out]
        done = cli("ablate", path, *options, "--yes")
    assert "Bad key Bearer [masked]" in done.stderr
    calls = [
        repr(call.exchange) + call.response_body.decode() for call in open_capture(out / "capture")
    ]
    texts = [file.read_text() for file in out.iterdir() if file.is_file()]
    assert (len(calls), len(texts)) == (4, 5)
    assert not any(KEY in text for text in (done.output, *calls, *texts))


@pytest.mark.parametrize(
    "option",
    [
        f"--key-env=sk-{KEY}",
        f"--url=http://u:{KEY}@127.0.0.1:1",
        f"--url=http://127.0.0.1:1?key={KEY}",
    ],
)
def test_a_key_on_the_command_line_is_refused_and_not_repeated(tmp_path, option):
    done = cli("replay", recording(tmp_path).path, option, "--dry-run")
    assert (done.exit_code, KEY in done.output) == (2, False)


def test_a_live_key_in_a_har_file_is_neither_sent_nor_printed(tmp_path):
    entry = captures.har_entry(
        f"{captures.URL}?key={KEY}", headers={"authorization": f"Bearer {KEY}"}
    )
    done = cli("replay", captures.har(tmp_path / "a.har", entry), "--curl", "--json")
    assert f"'{captures.URL}'" in json.loads(done.stdout)["curl"]
    assert '"authorization: Bearer $WIREWITNESS_KEY"' in json.loads(done.stdout)["curl"]
    assert KEY not in done.output


JOINED = [
    ("openai-chat", "/api/v4/chat/completions", "", "/api/v4/chat/completions"),
    ("openai-chat", "/api/v4/chat/completions", "/api/v4/", "/api/v4/chat/completions"),
    ("openai-chat", "/api/v4/chat/completions", "/v1", "/v1/chat/completions"),
    ("openai-chat", "/v1/chat/completions", "/v1beta/openai", "/v1beta/openai/chat/completions"),
    ("openai-chat", "/v1/chat/completions", "/x/chat/completions?v=1", "/x/chat/completions?v=1"),
    ("openai-responses", "/backend-api/codex/responses", "/v1", "/v1/responses"),
    (
        "anthropic",
        "/v1/messages?beta=true",
        "/api/anthropic",
        "/api/anthropic/v1/messages?beta=true",
    ),
    ("anthropic", "/v1/messages", "/api/v1", "/api/v1/messages"),
    ("gemini", "/v1beta/models/m:generateContent", "/g", "/g/v1beta/models/m:generateContent"),
    ("bedrock-converse", "/model/a%3A0/converse", "/b", "/b/model/a%3A0/converse"),
    ("ollama", "/api/chat", "/local/api", "/local/api/chat"),
]


@pytest.mark.parametrize(("dialect", "recorded", "given", "expected"), JOINED)
def test_url_takes_an_origin_a_base_or_an_endpoint(tmp_path, dialect, recorded, given, expected):
    request = f"https://example.com{recorded}", asking(dialect)[1]
    request, _ = aimed(tmp_path, request, url=f"http://127.0.0.1:1{given}")
    assert request.url == f"http://127.0.0.1:1{expected}"
