"""What each agent's format holds beyond the recorded runs: other providers, other versions."""

import json

import pytest

from tests.agents.samples import (
    SECONDS,
    claude_line,
    codex_line,
    codex_says,
    parts,
    pi_reply,
    pi_session,
    read_one,
    replies,
    text,
    unread,
    write_lines,
    write_tables,
)
from wirewitness.agents import read_transcripts
from wirewitness.model import (
    Media,
    Opaque,
    Refusal,
    ServerTool,
    Text,
    Thinking,
    ToolCall,
    Unknown,
    Usage,
)


@pytest.fixture
def read(tmp_path):
    return lambda records: read_one(write_lines(tmp_path / "saved.jsonl", records))


def thinking(signature, **more):
    return {"type": "thinking", "thinking": "Hm.", "thinkingSignature": signature} | more


DETAILS = [
    {"type": "reasoning.text", "signature": "S"},
    {"type": "reasoning.encrypted", "data": "E"},
]
ITEM = {"summary": [{"text": "Hm."}], "content": [{"text": "Raw."}], "encrypted_content": "E"}
PI_BLOCKS = {
    "field name": (thinking("reasoning_content"), ["Hm."]),
    "signature": (thinking("S"), ["Hm.", "S"]),
    "redacted": (thinking("E", redacted=True), ["E"]),
    "reasoning details": (thinking(json.dumps(DETAILS)), ["Hm.", "S", "E"]),
    "reasoning item": (thinking(json.dumps(ITEM)), ["Hm.", "Raw.", "E"]),
    "signed text": (text("Hi") | {"textSignature": "S"}, ["Hi", "S"]),
    "message id": (text("Hi") | {"textSignature": '{"v":1,"id":"msg_1"}'}, ["Hi"]),
}


@pytest.mark.parametrize(("block", "expected"), PI_BLOCKS.values(), ids=list(PI_BLOCKS))
def test_pi_signatures(read, block, expected):
    (found,) = parts(read(pi_session(pi_reply(block))))
    assert [part.data if isinstance(part, Opaque) else part.text for part in found] == expected


def test_pi_keeps_the_call_id_exact_numbers_and_the_cache(read):
    call = {"type": "toolCall", "id": "call_1|fc_1", "name": "f", "arguments": {"n": 2**70}}
    (reply,) = replies(read(pi_session(pi_reply(call, usage={"input": 1, "cacheRead": 10}))))
    assert reply.parts == (ToolCall("call_1", "f", {"n": 2**70}),)
    assert reply.usage == Usage(input=1, cache_read=10, input_total=11)


def test_what_a_reader_does_not_know_is_kept(read):
    block = {"type": "poem", "verse": "in a block"}
    transcript = read(
        pi_session(pi_reply(block, text(7), musing="in a field"), {"type": "new", "x": "in a line"})
    )
    assert parts(transcript) == [[Unknown(block), Unknown(text(7))]]
    assert {"in a block", "in a field", "in a line"} <= set(unread(transcript))


def test_a_known_file_without_replies_is_still_the_agents(read):
    transcript = read(pi_session({"type": "model_change", "modelId": "m"}))
    assert (transcript.agent, transcript.turns) == ("pi", ())


def test_claude_code_joins_lines_and_ignores_copies(read):
    first = claude_line("a", "assistant", [text("One")], "msg_1")
    notice = claude_line("d", "assistant", [text("API Error")], "x")
    notice["message"]["model"] = "<synthetic>"
    echo = {"type": "api-request-blob", "message": {"role": "assistant", "content": "Echo"}}
    started = {"type": "call-started", "executedInput": {"command": "A copy"}}
    second = claude_line("c", "assistant", [text("Two")], "msg_1")
    transcript = read(
        [first, claude_line("b", "user", "Go on"), second, first, notice, echo, started]
    )
    assert (parts(transcript), unread(transcript)) == ([[Text("One"), Text("Two")]], [])


def test_claude_code_arguments_that_do_not_parse(read):
    block = {
        "type": "tool_use",
        "id": "t",
        "name": "f",
        "input": {"__unparsedToolInput": {"raw": "{"}},
    }
    transcript = read([claude_line("a", "assistant", [block], "msg_1")])
    assert parts(transcript) == [[ToolCall("t", "f", None, "{")]]


def test_claude_code_older_subagent_files_lie_beside_the_session(tmp_path):
    main = write_lines(tmp_path / "s1.jsonl", [claude_line("a", "user", "Hi")])
    for name, session in (("ours", "s1"), ("theirs", "s2")):
        line = claude_line("b", "user", "Task", sessionId=session, isSidechain=True)
        write_lines(tmp_path / f"agent-{name}.jsonl", [line])
    assert [each.path.stem for each in read_transcripts([main])] == ["s1", "agent-ours"]


COUNT = codex_line("event_msg", type="token_count", info={"last_token_usage": {"input_tokens": 5}})
CODEX_REPLIES = {
    "a cut attempt": ([codex_says("a", 3), codex_says("b", 4), codex_says("c", 4)], ["a", "bc"]),
    "rate limits in mid-reply": ([codex_says("a", 3), COUNT, codex_says("b", 3)], ["ab"]),
    "an older version": ([codex_says("a"), codex_says("b"), COUNT, codex_says("c")], ["ab", "c"]),
    "nothing but usage": ([codex_line("token_usage_record", response_id="resp_1")], [""]),
}


@pytest.mark.parametrize(("lines", "texts"), CODEX_REPLIES.values(), ids=list(CODEX_REPLIES))
def test_where_a_codex_reply_ends(read, lines, texts):
    transcript = read([codex_line("session_meta", id="t1"), *lines])
    assert ["".join(part.text for part in reply) for reply in parts(transcript)] == texts


def test_codex_subagents_are_found_on_a_later_day(tmp_path):
    def rollout(day, id, **meta):
        path = tmp_path / f"sessions/2027/01/{day}/rollout-2027-01-{day}T00-00-00-{id}.jsonl"
        return write_lines(path, [codex_line("session_meta", id=id, **meta), codex_says(id)])

    main = rollout("02", "main")
    rollout("03", "child", parent_thread_id="main")
    rollout("03", "stranger", parent_thread_id="other")
    turns = [turn for each in read_transcripts([main]) for turn in each.turns]
    assert [(turn.thread, turn.subagent) for turn in turns] == [("main", False), ("child", True)]


def test_a_codex_subagent_does_not_vouch_for_the_history_that_it_inherits(read):
    meta = codex_line("session_meta", id="child", subagent_history_start_ordinal=2)
    letter = codex_line("response_item", type="agent_message", content=[text("From the parent")])
    lines = [meta, codex_says("Inherited"), letter, codex_says("Own")]
    transcript = read([line | {"ordinal": number} for number, line in enumerate(lines)])
    assert (parts(transcript), unread(transcript)) == ([[Text("Own")]], [])


def test_gemini_cli_replays_patches_and_keeps_what_was_rewound(read):
    reply = {"id": "1", "type": "gemini", "content": "Old", "thoughts": [{"description": "Hm."}]}
    patched = [{"text": "Hm.", "thought": True}, {"text": "New", "thoughtSignature": "S"}]
    patch = {"$patch": {"updates": [{"id": "1", "content": patched}]}}
    transcript = read([reply, reply, patch, {"$rewindTo": "1"}])
    signature = Opaque("S", "thoughtSignature", signature=True)
    assert parts(transcript) == [[Thinking("Hm.", summary=True), Text("New"), signature]]


def test_gemini_cli_older_single_document(tmp_path):
    messages = [{"id": "1", "type": "gemini", "content": "Hi"}]
    path = tmp_path / "session.json"
    path.write_text(
        json.dumps({"sessionId": "s", "projectHash": "h", "messages": messages}, indent=2)
    )
    (reply,) = replies(read_one(path))
    assert (reply.parts, reply.thread, reply.place.row) == ((Text("Hi"),), "s", "messages[0]")


def test_qwen_code_events_join_the_blocks_of_a_reply(read):
    def event(words, tokens):
        message = {"id": "local", "content": [text(words)], "usage": {"input_tokens": tokens}}
        return {"type": "assistant", "parent_tool_use_id": None, "message": message}

    init = {"type": "system", "subtype": "init", "qwen_code_version": "1"}
    transcript = read([init, event("a", 0), event("b", 9), event("c", 9)])
    assert parts(transcript) == [[Text("a"), Text("b")], [Text("c")]]
    assert {turn.response_id for turn in transcript.turns} == {None}


def opencode_store(path, *data, updated=SECONDS * 1000):
    keys = {"session_id": "ses_1", "message_id": "msg_1"}
    return write_tables(
        path,
        session=[{"id": "ses_1", "parent_id": None, "title": "T", "time_updated": updated}],
        message=[keys | {"id": "msg_1", "time_created": updated, "data": {"role": "assistant"}}],
        part=[keys | {"id": f"prt_{n}", "data": each} for n, each in enumerate(data)],
    )


def test_opencode_retry_is_a_turn_of_its_own(tmp_path):
    start, finish = {"type": "step-start"}, {"type": "step-finish"}
    store = opencode_store(tmp_path / "o.db", start, text("Cu"), start, text("Whole"), finish)
    turns = replies(read_one(store))
    assert [(turn.parts[0].text, turn.failed) for turn in turns] == [("Cu", True), ("Whole", False)]


def test_a_column_that_does_not_parse_is_damage(tmp_path):
    transcript = read_one(opencode_store(tmp_path / "o.db", '{"type":"te', text("Hi")))
    assert [record.place.row for record in transcript.damaged] == ["part row prt_0"]
    assert parts(transcript) == [[Text("Hi")]]


def test_since_leaves_out_finished_conversations(tmp_path):
    store = opencode_store(tmp_path / "o.db", text("Hi"))
    counts = [len(read_transcripts([store], since=SECONDS + d)[0].turns) for d in (-1, 1)]
    assert counts == [1, 0]


def test_opencode_export_after_a_line_of_status(tmp_path):
    message = {"info": {"role": "assistant"}, "parts": [text("Hi")]}
    document = json.dumps({"info": {"id": "ses_1"}, "messages": [message]}, indent=2)
    transcript = read_one(write_lines(tmp_path / "export.json", ["Exporting session", document]))
    assert (transcript.agent, parts(transcript)) == ("opencode", [[Text("Hi")]])


def test_llm_older_schema(tmp_path):
    row = {"id": "r", "model": "m", "prompt": "Q", "response": "A", "reasoning": "Hm."}
    log = write_tables(
        tmp_path / "logs.db",
        _llm_migrations=[{"name": "m001"}],
        responses=[row | {"datetime_utc": None, "response_json": {"id": "c1", "content": "Copy"}}],
        tool_calls=[{"response_id": "r", "name": "f", "arguments": "{}", "tool_call_id": "t"}],
        new_table=[{"note": "Unknown"}],
    )
    transcript = read_one(log)
    assert parts(transcript) == [[Thinking("Hm."), Text("A"), ToolCall("t", "f", {}, "{}")]]
    assert (replies(transcript)[0].response_id, unread(transcript)) == ("c1", ["Unknown"])


def test_hermes_placeholder_is_no_text_and_details_are_opened(tmp_path):
    row = dict.fromkeys(["tool_calls", "tool_name", "timestamp"]) | {"id": 1, "session_id": "s"}
    state = write_tables(
        tmp_path / "state.db",
        sessions=[{"id": "s", "source": "cli", "model": "m", "started_at": 1}],
        messages=[row | {"role": "assistant", "content": "(empty)", "reasoning_details": DETAILS}],
    )
    assert [part.data for part in parts(read_one(state))[0]] == ["S", "E"]


def test_hermes_rows_that_a_compaction_writes_again_count_once(tmp_path):
    said = [("assistant", 1, 1), ("user", 5, 0), ("assistant", 5.000001, 0), ("assistant", 9, 0)]
    row = dict.fromkeys(["tool_calls", "tool_name"]) | {"session_id": "s", "content": "Same"}
    state = write_tables(
        tmp_path / "state.db",
        sessions=[{"id": "s", "source": "cli", "model": "m", "started_at": 1}],
        messages=[
            row | {"id": id, "role": role, "timestamp": time, "compacted": compacted}
            for id, (role, time, compacted) in enumerate(said)
        ],
    )
    assert [turn.time for turn in replies(read_one(state))] == [1, 9]


def test_shipit_events_of_an_unstreamed_call_after_a_retry(read):
    def event(kind, **payload):
        return {"type": kind, "message": "", "payload": payload}

    events = [event("step_started"), event("text_delta", chunk="Cu"), event("llm_retry")]
    events += [event("reasoning_completed", content="Hm."), event("final_answer", content="Whole")]
    transcript = read(events)
    assert parts(transcript) == [[Text("Cu")], [Thinking("Hm."), Text("Whole")]]
    assert [turn.failed for turn in transcript.turns] == [True, False]


def test_llm_has_a_refusal_only_in_its_copy_of_the_response(tmp_path):
    copy = {"output": [{"content": [{"type": "refusal", "refusal": "I cannot."}]}]}
    row = {"id": "r", "model": "m", "prompt": "Q", "response": "", "datetime_utc": None}
    tables = {"_llm_migrations": [{"name": "m001"}], "responses": [row | {"response_json": copy}]}
    assert parts(read_one(write_tables(tmp_path / "logs.db", **tables))) == [[Refusal("I cannot.")]]


SEARCH = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}
CLAUDE_BLOCKS = {
    "redacted": ({"type": "redacted_thinking", "data": "E"}, Opaque("E", "redacted_thinking")),
    "between calls": ({"type": "connector_text", "connector_text": "Hm."}, Thinking("Hm.")),
    "the provider's tool": (SEARCH, ServerTool("web_search", SEARCH)),
    "a new kind": ({"type": "hologram"}, Unknown({"type": "hologram"})),
}


@pytest.mark.parametrize(("block", "part"), CLAUDE_BLOCKS.values(), ids=list(CLAUDE_BLOCKS))
def test_claude_codes_rarer_blocks(read, block, part):
    assert parts(read([claude_line("1", "assistant", [block], "msg_1")])) == [[part]]


CODE = {"executableCode": {"code": "1 + 1"}}
GEMINI_PARTS = {
    "a file": ({"inlineData": {"data": "aGk=", "mimeType": "a/b"}}, Media("aGk=", "a/b")),
    "the provider's tool": (CODE, ServerTool("executableCode", CODE)),
    "a signature alone": ({"thoughtSignature": "S"}, Opaque("S", "thoughtSignature", True)),
}


@pytest.mark.parametrize(("saved", "part"), GEMINI_PARTS.values(), ids=list(GEMINI_PARTS))
def test_geminis_rarer_parts(read, saved, part):
    assert parts(read([{"id": "1", "type": "gemini", "content": [saved]}])) == [[part]]


CODEX_ITEMS = {
    "free text": (
        {"type": "custom_tool_call", "call_id": "c", "name": "patch", "input": "+a"},
        ToolCall("c", "patch", None, "+a"),
    ),
    "a shell": (
        {"type": "local_shell_call", "call_id": "c", "action": {"command": ["ls"]}},
        ToolCall("c", "local_shell", {"command": ["ls"]}),
    ),
    "the provider's tool": (
        {"type": "web_search_call"},
        ServerTool("web_search_call", {"type": "web_search_call"}),
    ),
    "a refusal": (
        {"type": "message", "content": [{"type": "refusal", "refusal": "No."}]},
        Refusal("No."),
    ),
}


@pytest.mark.parametrize(("item", "part"), CODEX_ITEMS.values(), ids=list(CODEX_ITEMS))
def test_codexs_rarer_items(read, item, part):
    assert parts(read([codex_line("response_item", **item)])) == [[part]]


def test_in_pis_events_a_reply_that_never_ended_is_what_its_deltas_add_up_to(read):
    def delta(words):
        event = {"type": "text_delta", "contentIndex": 0, "delta": words}
        return {"type": "message_update", "assistantMessageEvent": event}

    start = {"type": "message_start", "message": pi_reply()["message"]}
    [reply] = replies(read([start, delta("Half \ud83d"), delta("\udc4d")]))
    assert (reply.parts, reply.failed) == ((Text("Half 👍"),), True)
