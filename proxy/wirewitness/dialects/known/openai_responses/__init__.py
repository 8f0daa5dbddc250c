"""This is OpenAI's Responses API, over HTTP and over a WebSocket."""

from wirewitness.basics.jsonio import Json, loads
from wirewitness.dialects.base import Dialect, ends_with
from wirewitness.dialects.caching import OPENAI_CACHING
from wirewitness.dialects.common import function_fields
from wirewitness.dialects.encoding import Encoded, Sends, Style
from wirewitness.dialects.fold import Fold
from wirewitness.dialects.known.openai_chat.encoding import openai_error
from wirewitness.dialects.known.openai_responses.decoding import ResponsesDecoder
from wirewitness.dialects.known.openai_responses.encoding import write_response
from wirewitness.dialects.known.openai_responses.items import ItemReader, is_result, kind_of
from wirewitness.dialects.shapes import Object, as_list, as_object, as_string, assign, dig, without
from wirewitness.model import Reply, Role, Stream, Thinking, Tool


def _output(answer: Stream) -> list[Json]:
    """Return a reply's items exactly as they came, which is how they must go back."""
    events = [loads(frame.data) for frame in answer.frames if frame.data.startswith(b"{")]
    done = [event["item"] for event in events if event.get("type") == "response.output_item.done"]
    last = events[-1].get("response", events[-1]) if events else {}
    return done or as_list(last.get("output"))


class OpenAIResponses(Dialect):
    name = "openai-responses"
    path = "/responses(/compact)?"
    count_path = "/responses/input_tokens"
    poll_path = r"/responses/resp_[\w=%-]+"
    resume_parameter = "starting_after"
    decoder = ResponsesDecoder
    history = "input"
    content = ("instructions", "tools", "type")
    effort_in_item = ("reasoning", "effort")
    caching = OPENAI_CACHING
    sends = Sends(
        thinking=("reasoning_text", "summary"),
        summary=("summary",),
        encrypted=("encrypted_content",),
        refusals=True,
        phases=True,
    )
    ordered_blocks = True
    request_fields = frozenset({"media", "tool_result_media", "effort", "thinking", "signature"})

    def fits(self, url: str, body: Object) -> bool:
        if "type" in body:
            return bool(body["type"] == "response.create")
        stored = "previous_response_id" in body or "id" in as_object(body.get("prompt"))
        return isinstance(body.get("input"), str | list) or stored

    def items(self, body: Json) -> list[Json]:
        return [
            self.user_item(each) if isinstance(each, str) else each for each in super().items(body)
        ]

    def streams(self, url: str, body: Object) -> bool:
        return super().streams(url, body) or body.get("type") == "response.create"

    def continues(self, body: Object) -> str | None:
        items = map(as_object, self.items(body))
        references = (item.get("id") for item in items if kind_of(item) == "item_reference")
        conversation = dig(body, "conversation", "id") or body.get("conversation")
        return as_string(body.get("previous_response_id") or conversation or next(references, None))

    def purpose(self, url: str, body: Object) -> str | None:
        if ends_with(url, "/compact"):
            return "compaction"
        return "warm-up" if body.get("generate") is False else super().purpose(url, body)

    def role(self, item: Object) -> Role:
        if "role" in item:
            return super().role(item)
        if kind_of(item) in ("configuration_update", "compaction_trigger"):
            return "system"
        return "tool" if is_result(item) else "assistant"

    def system_item(self, body: Object) -> Json:
        return {"role": "system", "content": body.get("instructions")}

    def tool_list(self, body: Object) -> list[Json]:
        added = (each for each in self.items(body) if dig(each, "type") == "additional_tools")
        return [tool for holder in (body, *added) for tool in as_list(holder.get("tools"))]

    def read_message(self, item: Object, fold: Fold) -> None:
        ItemReader(fold, kind_of(item)).read(item, final=True)
        if kind_of(item) == "reasoning" and not fold.drafts and (id := as_string(item.get("id"))):
            fold.put(Thinking("", "summary", summary=True, item_id=id))  # The server has the rest.

    def request(self, model: str, prompt: str, *, stream: bool) -> tuple[str, Json]:
        return "/v1/responses", {
            "model": model,
            "input": [self.user_item(prompt)],
            "stream": stream,
        }

    def resume(self, earlier: Json, answer: Stream, body: Json) -> Json | None:
        if not body.get("previous_response_id"):
            return None
        history = [*self.items(earlier), *_output(answer), *self.items(body)]
        return without(body, "previous_response_id") | {"input": history}

    def set_system(self, body: Object, text: str) -> None:
        assign(body, "instructions", text)

    def set_tools(self, body: Object, tools: list[Json]) -> None:
        if isinstance(items := body.get("input"), list):
            body["input"] = [item for item in items if dig(item, "type") != "additional_tools"]
        super().set_tools(body, tools)

    def write_tool(self, tool: Tool) -> Json:
        return {"type": "function", "strict": False} | function_fields(tool, "parameters")

    def write_error(self, status: int, message: str) -> Json:
        return openai_error(status, message)

    def encode(self, reply: Reply, style: Style) -> Encoded:
        if ends_with(style.url, self.count_path):
            count = {"object": "response.input_tokens", "input_tokens": reply.usage.input or 0}
            return style.whole(count)
        return super().encode(reply, style)

    def write_reply(self, reply: Reply, style: Style) -> Encoded:
        return write_response(reply, style)


DIALECT = OpenAIResponses()
