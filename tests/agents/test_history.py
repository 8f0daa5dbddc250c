"""What readers make of everything but replies: the user's words, results, and what changed."""

import json

import pytest

from tests.agents.samples import (
    SECONDS,
    claude_line,
    codex_line,
    codex_says,
    pi_reply,
    pi_session,
    read_one,
    text,
    write_lines,
    write_tables,
)
from wirewitness.model import Media, Text, ToolResult, text_of

PNG = Media("aGk=", "image/png")
DATA_URL = "data:image/png;base64,aGk="


@pytest.fixture
def read(tmp_path):
    return lambda records: read_one(write_lines(tmp_path / "saved.jsonl", records))


def story(transcript):
    """Each turn in a few words. One that was taken back is in parentheses."""
    assert transcript.unread == ()
    told = []
    for turn in transcript.turns:
        words = f"{turn.event or turn.role} {text_of(turn.parts)}".strip()
        told.append(f"({words})" if turn.undone else words)
    return told


def claude(uuid, parent, kind, content, **fields):
    id = f"msg_{uuid}" if kind == "assistant" else None
    return claude_line(uuid, kind, content, id, parentUuid=parent, **fields)


def test_claude_code_keeps_its_notes_apart_from_the_users_words(read):
    image = {"type": "image", "source": {"data": "aGk=", "media_type": "image/png"}}
    queued = {"type": "queued_command", "prompt": "Hurry."}
    transcript = read([
        claude("1", None, "user", [text("<ide_selection>x</ide_selection>"), text("Look."), image]),
        claude("2", "1", "user", "<command-name>/effort</command-name>"),
        claude("3", "2", "user", "A task ended.", origin={"kind": "task-notification"}),
        {"type": "attachment", "uuid": "4", "parentUuid": "3", "attachment": queued},
        claude("5", "4", "user", [text("[Request interrupted by user]")]),
    ])  # fmt: skip
    assert [turn.parts for turn in transcript.turns if turn.role == "user"] == [
        (Text("Look."), PNG),
        (Text("Hurry."),),
    ]
    assert transcript.turns[-1].event == "cancellation"


def test_claude_code_rewinds_at_a_prompt_and_never_at_a_result(read):
    def call(id):
        return [{"type": "tool_use", "id": id, "name": "Read", "input": {}}]

    def result(id):
        return [{"type": "tool_result", "tool_use_id": id, "content": [text("a"), text("b")]}]

    transcript = read([
        claude("1", None, "user", "Read."),
        claude_line("2", "assistant", call("x"), "msg_2", parentUuid="1"),
        claude_line("3", "assistant", call("y"), "msg_2", parentUuid="2", effort="low"),
        claude("4", "3", "user", result("y")),
        claude("5", "2", "user", result("x")),
        claude("6", "5", "user", "Wrong."),
        claude("7", "6", "assistant", [text("Yes.")]),
        claude("8", "5", "user", "Right."),
        claude("9", "a line that is missing", "user", "On."),
    ])  # fmt: skip
    assert story(transcript) == [
        "user Read.", "assistant", "tool", "tool",
        "(user Wrong.)", "(assistant Yes.)", "rewind", "user Right.", "user On.",
    ]  # fmt: skip
    reply, first_result = transcript.turns[1:3]
    assert ([place.line for place in reply.places], reply.effort) == ([2, 3], "low")
    assert first_result.parts == (ToolResult("y", "ab"),)


def codex_user(*blocks):
    content = [{"type": "input_text", "text": b} if isinstance(b, str) else b for b in blocks]
    return codex_line("response_item", type="message", role="user", content=content)


def test_codex_rolls_back_cancels_and_compacts(read):
    image = {"type": "input_image", "image_url": DATA_URL}
    transcript = read([
        codex_line("turn_context", model="m", effort="high"),
        codex_user("<image name=[Image #1]>", image, "</image>", "One."),
        codex_line("response_item", type="function_call_output", call_id="c", output=[image]),
        codex_user("Two."),
        codex_says("Hm."),
        codex_line("event_msg", type="turn_aborted"),
        codex_line("event_msg", type="thread_rolled_back", num_turns=1),
        codex_line("compacted", message="So far."),
    ])  # fmt: skip
    assert story(transcript)[1:] == [
        "user One.", "tool",
        "(user Two.)", "(assistant Hm.)", "(cancellation)", "rewind", "compaction So far.",
    ]  # fmt: skip
    assert transcript.turns[1].parts == (PNG, Text("One."))
    assert transcript.turns[2].parts == (ToolResult("c", ""), PNG)
    assert transcript.turns[4].effort == "high"


def test_pi_branches_edits_and_compacts(read):
    def user(words):
        message = {"role": "user", "content": words, "timestamp": SECONDS * 1000}
        return {"type": "message", "timestamp": "", "message": message}

    entries = [
        ("1", None, {"type": "thinking_level_change", "thinkingLevel": "low"}),
        ("2", "1", user("One.")),
        ("3", "2", pi_reply(stopReason="error", errorMessage="Overloaded")),
        ("4", "3", {"type": "context_edit", "targetId": "3", "replacement": None}),
        ("5", "4", pi_reply(text("A"), stopReason="aborted")),
        ("6", "5", user("Two.")),
        ("7", "5", {"type": "branch_summary", "summary": "Left."}),
        ("8", "7", {"type": "context_edit", "targetId": "2", "replacement": None}),
    ]
    transcript = read(pi_session(*(e | {"id": id, "parentId": up} for id, up, e in entries)))
    assert story(transcript) == [
        "(user One.)", "(assistant)", "assistant A", "cancellation",
        "(user Two.)", "rewind", "compaction Left.", "rewind",
    ]  # fmt: skip
    assert (transcript.turns[1].error, transcript.turns[1].effort) == ("Overloaded", "low")


def test_gemini_cli_older_results_lie_in_their_calls(read):
    result = [{"functionResponse": {"id": "c", "name": "ls", "response": {"output": "a.py"}}}]
    call = {"id": "c", "name": "ls", "args": {}, "result": result}
    reply = {"id": "1", "type": "gemini", "content": "", "toolCalls": [call]}
    for records in ([reply], [reply, {"id": "2", "type": "user", "content": result}]):
        assert [turn.parts for turn in read(records).turns[1:]] == [
            (ToolResult("c", "a.py", "ls"),)
        ]


def test_qwen_code_steering_rewind_and_compression(read):
    def line(uuid, parent, kind, words=None, **fields):
        message = {"message": {"parts": [{"text": words}]}} if words else {}
        return (
            {"uuid": uuid, "parentUuid": parent, "sessionId": "s", "type": kind} | message | fields
        )

    steering = {"subtype": "mid_turn_user_message", "systemPayload": {"displayText": "Hurry."}}
    summary = {"compressedHistory": [{"parts": [{"text": "So far."}]}]}
    transcript = read([
        line("1", None, "user", "One."),
        line("2", "1", "user", "[Received during a tool]: Hurry.", **steering),
        line("3", "1", "system", subtype="rewind"),
        line("4", "3", "system", subtype="chat_compression", systemPayload=summary),
    ])  # fmt: skip
    assert story(transcript) == ["user One.", "(user Hurry.)", "rewind", "compaction So far."]


def test_opencode_gives_undone_messages_only_if_an_event_removed_them(tmp_path):
    def said(id, words, **fields):
        return {"id": f"p{id}", "messageID": id, "type": "text", "text": words} | fields

    def info(id):
        return {"id": id, "role": "user", "time": {"created": int(id)}}

    events = [
        ("message.updated.1", {"info": info("1")}),
        ("message.part.updated.1", {"part": said("1", "Draft.")}),
        ("message.part.updated.1", {"part": said("1", "Undone.")}),
        ("message.removed.1", {"messageID": "1"}),
        ("message.updated.1", {"info": info("2")}),
        ("message.part.updated.1", {"part": said("2", "Lost.")}),
    ]
    parts = [said("3", "Kept."), said("4", "Note.", synthetic=True)]
    parts.append({"id": "p5", "type": "file", "mime": "image/png", "url": DATA_URL})
    path = write_tables(
        tmp_path / "opencode.db",
        session=[{"id": "s", "parent_id": None, "title": "", "time_updated": 1}],
        message=[{"id": "3", "session_id": "s", "time_created": 3, "data": info("3")}],
        part=[{"id": p["id"], "message_id": "3", "session_id": "s", "data": p} for p in parts],
        event=[
            {"id": f"e{seq}", "aggregate_id": "s", "seq": seq, "type": kind, "data": data}
            for seq, (kind, data) in enumerate(events)
        ],
    )
    transcript = read_one(path)
    assert story(transcript) == ["(user Undone.)", "rewind", "user Kept.", "meta Note."]
    assert [record.strings for record in transcript.typed] == [("Undone.",), ("Lost.",)]
    assert transcript.turns[2].parts == (Text("Kept."), PNG)
    assert [place.row for place in transcript.turns[2].places] == ["part row p3", "part row p5"]


def test_hermes_undo_notes_and_summary(tmp_path):
    blocks = [text("Look."), {"type": "image_url", "image_url": {"url": DATA_URL}}]
    said = [
        (f"\0json:{json.dumps(blocks)}", 1),
        ("Wrong.", 0),
        ("[System: Go on.]", 1),
        ("[CONTEXT SUMMARY]: So far.", 1),
    ]
    row = {"session_id": "s", "role": "user", "tool_calls": None, "tool_name": None}
    path = write_tables(
        tmp_path / "state.db",
        sessions=[{"id": "s", "source": "cli", "model": "m", "started_at": 1}],
        messages=[
            row | {"id": n, "timestamp": n, "content": content, "active": active}
            for n, (content, active) in enumerate(said, 1)
        ],
    )
    transcript = read_one(path)
    assert story(transcript) == [
        "user Look.", "(user Wrong.)", "rewind",
        "meta [System: Go on.]", "compaction [CONTEXT SUMMARY]: So far.",
    ]  # fmt: skip
    assert transcript.turns[0].parts[1] == PNG


@pytest.mark.parametrize(("base", "told"), [("t1", ["rewind", "user On."]), ("t0", ["user On."])])
def test_codex_goes_on_in_a_new_file_after_a_rewind_and_a_fork_is_none(read, base, told):
    meta = codex_line("session_meta", id="t1", history_base={"thread_id": base})
    assert story(read([meta, codex_user("On.")])) == told


def test_gemini_cli_cancels_compresses_and_rewinds(read):
    def message(id, kind, words):
        return {"id": id, "type": kind, "content": words}

    transcript = read([
        {"sessionId": "s", "projectHash": "p"},
        message("1", "user", "One."),
        message("2", "info", "Request cancelled."),
        message("3", "user", "So far."),
        message("4", "gemini", "Got it. Thanks for the additional context!"),
        {"$patch": {"removeIds": ["1", "2"]}},
        message("5", "user", "Two."),
        {"$rewindTo": "5"},
        message("6", "user", "Three."),
        {"$patch": {"removeIds": ["6"]}},
    ])  # fmt: skip
    assert story(transcript) == [
        "user One.", "cancellation Request cancelled.", "compaction So far.",
        "meta Got it. Thanks for the additional context!",
        "(user Two.)", "rewind", "(user Three.)", "rewind",
    ]  # fmt: skip


def test_opencode_saves_a_summary_as_a_reply_and_a_cancellation_as_an_error(read):
    aborted = {"role": "assistant", "error": {"name": "MessageAbortedError"}}
    messages = [
        {"info": aborted, "parts": [text("Cu")]},
        {"info": {"role": "assistant", "summary": True}, "parts": [text("So far.")]},
    ]
    transcript = read([{"info": {"id": "ses_1"}, "messages": messages}])
    assert story(transcript) == ["assistant Cu", "cancellation", "compaction So far."]


def test_in_claude_codes_events_a_summary_follows_the_boundary(read):
    transcript = read([
        {"type": "system", "subtype": "init", "claude_code_version": "2"},
        {"type": "system", "subtype": "compact_boundary"},
        {"type": "user", "message": {"content": [text("So far.")]}},
        {"type": "user", "message": {"content": [text("On.")]}},
    ])  # fmt: skip
    assert story(transcript) == ["compaction So far.", "user On."]
