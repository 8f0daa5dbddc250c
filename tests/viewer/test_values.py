"""What the pages work out: rounds, tool uses, timelines, cache misses, axes and markup."""

import html
import re
import unicodedata
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import traffic
from tests.captures import START, chunk, exchange, request
from wirewitness.agents.transcript import Place, Transcript, Turn
from wirewitness.basics.text import one_line, printable
from wirewitness.capture import Call, open_capture
from wirewitness.model import Media, Opaque, Text, ToolCall, ToolResult
from wirewitness.viewer import breakdown, charts, elements, markup, part_html, search
from wirewitness.viewer.application import application
from wirewitness.viewer.dialogue import CaptureSnapshot
from wirewitness.viewer.library import Library
from wirewitness.viewer.rounds import injected
from wirewitness.viewer.saved_rounds import of_transcripts, split_conversations
from wirewitness.viewer.tools import use_of

PATCH = "*** Begin Patch\n*** Update File: a.py\n@@\n-old\n+new\n*** End Patch"
SUBJECTS = {
    "path": ({"path": "a.py", "limit": 3}, "a.py"),
    "command before its description": ({"description": "List", "command": "ls"}, "ls"),
    "argv": ({"command": ["bash", "-c", "ls -l"]}, "bash -c 'ls -l'"),
    "query": ({"query": "opening hours"}, "opening hours"),
    "patch": ({"input": PATCH}, "a.py"),
    "anything else": ({"factors": [17, 23]}, "factors: [17,23]"),
}


@pytest.mark.parametrize(("arguments", "subject"), SUBJECTS.values(), ids=list(SUBJECTS))
def test_a_tool_row_names_its_subject(arguments, subject):
    assert use_of(ToolCall("1", "tool", arguments)).subject == subject


def test_several_edits_keep_their_other_arguments():
    edits = [{"old_string": "a", "new_string": "b"}, {"oldText": "", "newText": "c", "all": True}]
    use = use_of(ToolCall("1", "edit", {"edits": edits}))
    assert use.edits == [[("removed", "a"), ("added", "b")], [("added", "c")]]
    assert use.rest == {"edits": [{}, {"all": True}]}


@given(st.text("ab\n"), st.text("ab\n"))
def test_an_edit_spells_both_of_its_texts(old, new):
    (lines,) = use_of(ToolCall("1", "edit", {"oldText": old, "newText": new})).edits
    assert "\n".join(line.text for line in lines if line.kind != "added") == old
    assert "\n".join(line.text for line in lines if line.kind != "removed") == new


def rounds_of(*turns):
    place = Place(Path("t.jsonl"), 1)
    turns = tuple(Turn(role, parts, place) for role, *parts in turns)
    return of_transcripts([Transcript("pi", place.path, turns)])


def test_results_find_their_calls_by_id_or_else_by_name_and_order():
    calls = [ToolCall(id, name, {}) for id, name in (("x", "a"), (None, "b"), (None, "b"))]
    results = [ToolResult(None, "1", "b"), ToolResult(None, "2", "b"), ToolResult("x", "3")]
    picture, stray = Media("AAAA", "image/png"), ToolResult("y", "4")
    first, rest = rounds_of(("assistant", *calls), ("tool", *results, picture), ("user", stray))
    assert first.results == {1: results[:1], 2: results[1:2], 0: [results[2], picture]}
    assert (rest.inputs, rest.turn) == ([("tool", (stray,))], 0)


@pytest.mark.parametrize(
    ("text", "tag"),
    [
        ("<system-reminder>x</system-reminder>\n", "system-reminder"),
        ("<system-reminder>x</system-reminder> My question", None),
        ("<a-b>x</a-b> My question <a-b>y</a-b>", None),
        ("<a-b>x</a-b>\n<c_d>y</c_d>", "a-b"),
        ("<div>Why is this red?</div>", None),
    ],
)
def test_only_a_text_wholly_in_an_agents_tag_is_folded(text, tag):
    assert injected(Text(text)) == tag


def test_the_first_screen_reads_only_the_first_calls(tmp_path, monkeypatch):
    capture, read = traffic.write(tmp_path, 40).capture, set()
    start = Call.__init__
    monkeypatch.setattr(Call, "__init__", lambda it, n, *rest: read.add(n) or start(it, n, *rest))
    assert "call-6" in application(Library.of([capture])).test_client().get("/1/").text
    assert max(read) == 7 < len(open_capture(capture))


def test_a_slow_model_has_no_stalls_but_a_pause_is_one():
    def stalls(*times):
        call = exchange([chunk(content="x")] * len(times))
        reads = [read._replace(time=START + at) for read, at in zip(call.reads, times, strict=True)]
        return breakdown.timeline_of(Call(1, replace(call, reads=reads)).stream()).stalls

    assert stalls(1, 3, 5, 7, 9, 11, 13) == []
    assert stalls(1, 1.125, 1.25, 1.375, 4, 4.125, 4.25) == [(1.375, 4)]


@given(st.floats(1e-4, 1e12))
def test_an_axis_has_a_few_round_ticks_that_enclose_the_values(largest):
    ticks = charts.ticks_to(largest)
    assert ticks[0] == 0
    assert ticks[-1] >= largest * (1 - 1e-9)
    assert 2 <= len(ticks) <= 6


@given(st.text('<>&"\\:{}\na\x1b'))
def test_colouring_json_changes_no_character(text):
    assert html.unescape(re.sub("</?[bi]>", "", markup.coloured(text))) == printable(text)


def test_only_a_recorded_bitmap_is_a_picture():
    assert markup.picture("AAAA", "image/png") == "data:image/png;base64,AAAA"
    assert markup.picture("data:image/gif;base64,AAAA", None) == "data:image/gif;base64,AAAA"
    assert markup.picture("AAAA", "image/svg+xml") is None
    assert markup.picture("https://images.invalid/a.png", "image/png") is None


@pytest.mark.parametrize(
    "text", ["|a|\n|-|\n|b|lost|", ">" * 200 + " lost", '[a](http://b "lost")']
)
def test_markdown_swallows_no_word(text):
    assert "lost" in part_html.every([Text(text)], "assistant").partition("As sent")[0]


def test_markdown_has_links_but_no_images():
    rendered = markup.markdown("![a](https://images.invalid/a.png)")
    assert "<img" not in rendered
    assert 'rel="noreferrer">a</a>' in rendered


def as_read(text):
    return html.unescape(re.sub("<[^>]+>", "", markup.markdown(text))).strip()


@pytest.mark.parametrize(
    "text",
    ["2*3*4", "2**3**4", "__init__.py", r"\\server\_a", "src/*.py lib/*.js", "~~a~~", "_a_ *b*"],
)
def test_markdown_loses_no_sign_that_may_be_meant(text):
    assert as_read(f"`x` {text}") == f"x {text}"


def test_a_list_keeps_its_numbers_and_signs():
    assert re.findall(r'value="(\d)"', markup.markdown("1. a\n1. b\n7. c")) == ["1", "1", "7"]
    assert re.findall(r'class="(\w+)"', markup.markdown("+ new\n- old")) == ["plus", "minus"]


def test_changed_white_space_is_visible():
    assert (markup.changed("\r\n"), markup.changed("  ")) == ("\\r↵\n", "··")


def test_two_messages_of_the_user_are_two_turns():
    (only,) = rounds_of(("user", Text("One")), ("user", Text("Two")), ("assistant", Text("Yes")))
    assert (only.asked, only.turn) == (["One", "Two"], 2)


def test_a_database_is_split_into_its_conversations():
    place = Place(Path("t.db"))
    made = [("a", False, 1), ("a", False, 2), ("b", False, 5), ("child", True, 3)]
    turns = tuple(Turn("user", (), place, name, sub, time=time) for name, sub, time in made)
    groups = split_conversations([Transcript("opencode", place.path, turns)])
    assert [[it.thread for it in group[0].turns] for group in groups] == [
        ["a", "a", "child"],
        ["b"],
    ]


def test_search_looks_at_text_and_a_tool_filter_at_that_tool():
    calls = ToolCall("1", "read", {}), ToolCall("2", "grep", {})
    results = ToolResult("1", "", error=True), ToolResult("2", "a needle " + "Asql" * 99)
    rounds = rounds_of(("assistant", Opaque("sql", signature=True), *calls), ("tool", *results))

    def found(*query, **filters):
        return len(list(search.search(rounds, search.Query(*query, **filters))))

    assert (found("true"), found("sql"), found("needle")) == (0, 0, 1)
    assert (found("needle", tool="read"), found("needle", tool="grep")) == (0, 1)


def test_a_picture_weighs_by_its_tokens_and_not_by_its_base64():
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 10**6}}
    asked = [{"role": "user", "content": [picture, {"type": "text", "text": "word " * 8000}]}]
    filling = breakdown.filling_of(Call(1, exchange(request=request(messages=asked))))
    assert (filling.tokens, filling.shares["media"]) == (100, 13)


def test_a_bar_is_the_providers_count_and_unchanged_tools_keep_their_share(report):
    capture = open_capture(report)
    (thread,) = CaptureSnapshot(capture).threads
    assert [it.tokens for it in thread.fillings] == [it.reply.usage.prompt_tokens for it in capture]
    assert len({it.shares["tools"] for it in thread.fillings}) == 1


@pytest.mark.parametrize("around", ["", "word " * 40, "wörd " * 40])
def test_a_text_of_any_length_has_its_control_characters_spelled_out(around):
    for character in map(chr, range(256)):
        hidden = unicodedata.category(character) == "Cc" and character not in "\t\n"
        shown = ascii(character)[1:-1] if hidden else html.escape(character, quote=False)
        assert elements.escaped(around + character) == around + shown


@given(st.text(" \t\n\x1c\x85\xa0\u2003a\x1bé", max_size=12))
def test_a_preview_has_single_spaces_between_its_words(text):
    assert one_line(text) == printable(" ".join(text.split()))
