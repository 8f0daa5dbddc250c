"""Clients also ask for token counts, warm-ups and lists of models. Here are the answers."""

from urllib.parse import urlsplit

from wirewitness.basics import jsonio
from wirewitness.basics.jsonio import Json
from wirewitness.model import Reply, Usage
from wirewitness.playback.script import Request, Response, encoded

MODEL = "scripted"
BYTES_PER_TOKEN = 4


def answer(request: Request) -> Response | None:
    """Answer a request that wants no words from a model, with 404 if we don't know its kind."""
    if request.prompt.purpose:
        tokens = len(request.body) // BYTES_PER_TOKEN
        return encoded(request, Reply(usage=Usage(input=tokens, output=0)))
    if request.method == "GET" and (listing := _models(urlsplit(request.url).path)):
        return Response([jsonio.dumps(listing)])
    return None if request.dialect else encoded(request, Reply())


def _models(path: str) -> Json:
    """Return one list of models that the clients of OpenAI, Anthropic, Gemini and Ollama read."""
    if not path.endswith(("/models", "/api/tags")):
        return None
    model = {"id": MODEL, "object": "model", "created": 0, "owned_by": "wirewitness"}
    model |= {"type": "model", "display_name": MODEL, "created_at": "1970-01-01T00:00:00Z"}
    named = {"name": MODEL, "model": MODEL}
    return {"object": "list", "data": [model], "has_more": False, "models": [named]}
