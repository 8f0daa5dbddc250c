import json

from wirewitness import dialects
from wirewitness.model import text_of
from wirewitness.playback import Request
from wirewitness.probe import side_calls

GEMINI = "https://provider.test/v1beta/models/lite:generateContent"


def test_a_router_gets_json_that_follows_its_schema():
    properties = {
        "why": {"type": "STRING"},
        "score": {"type": "INTEGER"},
        "choice": {"type": "STRING", "enum": ["flash", "pro"]},
    }
    config = {"responseJsonSchema": {"type": "OBJECT", "properties": properties}}
    body = {"contents": [{"role": "user", "parts": [{"text": "hi"}]}], "generationConfig": config}
    reader = dialects.ReplyReader(dialects.named("gemini"))
    request = Request("POST", GEMINI, (), json.dumps(body).encode())
    reader.feed(b"".join(side_calls.answer(request, "router").chunks))
    reader.finish()
    answer = json.loads(text_of(reader.reply().parts))
    assert (type(answer["why"]), answer["score"], answer["choice"]) == (str, 1, "flash")
