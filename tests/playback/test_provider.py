import gzip
import json
import ssl
import threading

import anthropic
import httpx
import openai
import pytest
from websockets.exceptions import ConnectionClosedError, InvalidStatus
from websockets.sync.client import connect

from wirewitness import dialects
from wirewitness.basics.errors import UserError
from wirewitness.model import Opaque, Reply, Text, Thinking, ToolCall, text_of
from wirewitness.playback import Provider, Response, encoded, failure, in_turn

HELLO = Reply((Thinking("Say hello."), Text("Hello there.")))
ASK = [{"role": "user", "content": "Hi"}]
CHAT = {"model": "m", "messages": ASK, "stream": True}
DIALECTS = ["openai-chat", "openai-responses", "anthropic", "gemini", "bedrock-converse", "ollama"]


def post(provider, **options):
    return httpx.post(f"{provider.url}/v1/chat/completions", **{"json": CHAT} | options)


def socket_to(provider):
    return connect(f"ws://127.0.0.1:{provider.port}/v1/responses", proxy=None)


def turn(socket, **fields):
    socket.send(json.dumps({"type": "response.create", "model": "m", "input": ASK} | fields))
    for event in map(json.loads, socket):
        if event["type"] in ("response.completed", "error"):
            return event
    return None


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("name", DIALECTS)
def test_a_reply_comes_in_the_dialect_of_the_request(name, stream):
    dialect = dialects.named(name)
    path, body = dialect.request("m", "Hi", stream=stream)
    with Provider(in_turn(HELLO)) as provider:
        response = httpx.post(provider.url + path, json=body)
    reader = dialects.ReplyReader(dialect)
    reader.feed(response.content)
    reader.finish()
    assert (text_of(reader.reply().parts), reader.reply().finished) == ("Hello there.", True)
    assert provider.requests[0].prompt.stream is stream


def test_the_anthropic_sdk_reads_a_tool_call_and_a_token_count_over_tls():
    parts = (Thinking("Look."), Opaque("c2ln", signature=True), ToolCall(None, "read", {"a": 1}))
    with Provider(in_turn(Reply(parts)), tls=True) as provider:
        trusting = anthropic.DefaultHttpxClient(
            verify=ssl.create_default_context(cafile=provider.ca_file)
        )
        client = anthropic.Anthropic(base_url=provider.url, api_key="k", http_client=trusting)
        assert client.messages.count_tokens(model="m", messages=ASK).input_tokens > 0
        assert [model.id for model in client.models.list()] == ["scripted"]
        with client.messages.stream(model="m", max_tokens=9, messages=ASK) as stream:
            message = stream.get_final_message()
    assert (message.content[0].signature, message.content[1].input) == ("c2ln", {"a": 1})
    assert message.stop_reason == "tool_use"
    assert [request.number for request in provider.requests] == [1]
    assert not provider.ca_file.exists()


def test_the_openai_sdk_retries_a_failure():
    def busy(request):
        return failure(request, 429, "Slow down.", (("retry-after-ms", "1"),))

    with Provider(in_turn(busy, HELLO)) as provider:
        client = openai.OpenAI(base_url=f"{provider.url}/v1", api_key="k")
        answer = client.chat.completions.create(model="m", messages=ASK)
    assert (answer.choices[0].message.content, len(provider.requests)) == ("Hello there.", 2)


def test_a_request_has_its_original_url_and_a_decoded_body():
    headers = {"host": "api.z.ai", "content-encoding": "gzip"}
    with Provider(in_turn(HELLO)) as provider:
        post(provider, json=None, content=gzip.compress(json.dumps(CHAT).encode()), headers=headers)
    [request] = provider.requests
    assert (request.url, request.json) == ("https://api.z.ai/v1/chat/completions", CHAT)


def test_a_connection_is_kept_alive():
    with Provider(in_turn(HELLO)) as provider, httpx.Client(base_url=provider.url) as client:
        responses = [client.post("/v1/chat/completions", json=CHAT) for _ in range(2)]
    assert len({id(response.extensions["network_stream"]) for response in responses}) == 1


def test_each_write_leaves_before_the_hook_runs():
    read = threading.Semaphore(0)
    response = Response([b"abc", b"defgh"]).split(3).between(lambda _: read.acquire())
    pieces = []
    with (
        Provider(in_turn(response), routine=False) as provider,
        httpx.stream("GET", provider.url) as stream,
    ):
        for piece in stream.iter_raw():
            pieces.append(piece)
            read.release()
    assert pieces == [b"abc", b"def", b"gh"]


def test_a_cut_leaves_the_body_unfinished():
    with (
        Provider(lambda request: encoded(request, HELLO).cut_after(2)) as provider,
        pytest.raises(httpx.RemoteProtocolError, match="incomplete"),
    ):
        post(provider)


def test_a_request_that_is_no_model_call_gets_404_and_no_number():
    with Provider(in_turn(HELLO)) as provider:
        assert httpx.post(f"{provider.url}/telemetry", content=b"\xff").status_code == 404
    assert provider.requests == []


def test_a_websocket_carries_a_warm_up_a_reply_and_an_error():
    script = in_turn(HELLO, lambda request: failure(request, 429, "Slow down."))
    with Provider(script) as provider, socket_to(provider) as socket:
        warm_up, reply, error = turn(socket, generate=False), turn(socket), turn(socket)
    assert warm_up["response"]["output"] == []
    assert reply["response"]["output"][-1]["content"][0]["text"] == "Hello there."
    assert (error["status"], error["error"]["message"]) == (429, "Slow down.")


def test_a_websocket_can_be_cut_or_refused():
    with (
        Provider(lambda request: encoded(request, HELLO).cut_after(2)) as provider,
        socket_to(provider) as socket,
        pytest.raises(ConnectionClosedError),
    ):
        turn(socket)
    with (
        Provider(in_turn(HELLO), websocket=False) as provider,
        pytest.raises(InvalidStatus, match="426"),
    ):
        socket_to(provider)


def test_an_error_in_the_script_is_not_swallowed():
    statuses = []
    with pytest.raises(ZeroDivisionError), Provider(lambda request: 1 / 0) as provider:
        statuses.append(post(provider).status_code)
    assert statuses == [500]


def test_a_taken_port_is_a_users_error():
    with Provider(in_turn(HELLO)) as first, pytest.raises(UserError, match=str(first.port)):
        Provider(in_turn(HELLO), port=first.port).__enter__()
