"""Tells whether a request that no dialect recognises is still likely to be a model call.

Such a request is not stored, so an audit must say that it could not see it. The signs are those
that model APIs share and other APIs lack. Only the top of a body counts, because telemetry and
tool servers often carry a whole conversation further down.
"""

import re

from wirewitness.basics.headers import header, is_websocket
from wirewitness.basics.jsonio import Json
from wirewitness.capture.exchange import Exchange

_QUESTION_KEYS = {"prompt", "input", "inputs", "messages", "message", "contents"}
_MODEL_KEYS = {"model", "model_id", "modelId", "max_tokens", "n_predict", "temperature"}
# These take a model and an input too, and give no reply that an agent would keep.
_OTHER_SERVICE = re.compile(
    r"embed|rerank|moderation|tokeni[sz]e|count[-_]?tokens|/(audio|images|videos)/", re.IGNORECASE
)
_RPC_TYPE = re.compile(r"grpc|connect\+|proto|x-amz-json")
_MODEL_METHOD = re.compile(r"chat|completion|generate(content|assistant)|realtime", re.IGNORECASE)


def looks_like_call(request: Exchange, body: Json) -> bool:
    """Judge by the body, which is None unless it is JSON, or by the name of a remote procedure."""
    path = "/" + request.url.partition("?")[0].split("/", 3)[-1]
    headers = request.request_headers
    if _OTHER_SERVICE.search(path):
        return False
    if is_websocket(headers):
        return _asks(body) or _names_a_model_method(path)
    if request.method != "POST":
        return False
    if _RPC_TYPE.search(header(headers, "content-type") or ""):
        return _asks(body) or _names_a_model_method(header(headers, "x-amz-target") or path)
    return _asks(body)


def _asks(body: Json) -> bool:
    """A body asks a model if it holds a conversation, or a question beside a model's settings."""
    if not isinstance(body, dict):
        return False
    questions = [body[key] for key in _QUESTION_KEYS & body.keys()]
    if any(map(_is_conversation, questions)):
        return True
    return bool(questions and _MODEL_KEYS & body.keys())


def _is_conversation(value: Json) -> bool:
    match value:
        case [{"role": str()}, *_] | {"messages": [{"role": str()}, *_]}:
            return True
    return False


def _names_a_model_method(path: str) -> bool:
    return bool(_MODEL_METHOD.search(re.split("[./]", path)[-1]))
