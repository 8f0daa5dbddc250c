"""Real agents' runs and real providers' replies, without a browser."""

import html
import json
import re
from dataclasses import replace
from functools import cache

import pytest

from tests.support import corpus, corpus_files
from tests.viewer.story import one_file
from wirewitness import agents, audit
from wirewitness.auditor import Evidence, Finding
from wirewitness.basics.text import printable
from wirewitness.capture import open_capture
from wirewitness.conversation.signs import leaves
from wirewitness.model import ToolResult
from wirewitness.viewer import findings
from wirewitness.viewer.application import application
from wirewitness.viewer.context_page import picture_of
from wirewitness.viewer.dialogue import CaptureSnapshot, SavedDialogue
from wirewitness.viewer.library import Library

RUNS = corpus_files("agents/*/truth.json") + corpus_files("cases/long/*/truth.json")


def paths_of(truth):
    return truth.parent / "wire.har", truth.parent / json.loads(truth.read_text())["transcript"]


def rounds_of(path):
    return CaptureSnapshot(open_capture(corpus(path))).rounds()


def slice_of(name, address):
    library = Library.of(paths_of(corpus(f"{name}/truth.json")))
    return html.unescape(application(library).test_client().get(address).text)


@pytest.mark.parametrize("truth", RUNS[:-5:4])
def test_every_link_of_a_run_leads_to_a_page(truth):
    client = application(Library.of(paths_of(truth))).test_client()
    seen, waiting = set(), {"/all"}
    while waiting:
        seen.add(address := waiting.pop())
        with client.get(address) as answer:
            assert answer.status_code == 200, address
            links = re.findall(r'(?:href|data-fill|data-near)="(/(?!static)[^"#]*)', answer.text)
        waiting |= set(map(html.unescape, links)) - seen
    assert {"/1/audit", "/1/context", "/1/index_row", "/1/calls/1/news", "/2/"} <= seen


def letters(text):
    return "".join(re.findall("[A-Za-z0-9]", text))


def strings_in(data):
    """The letters of a file, which no spelling of JSON changes once its escapes are gone."""
    return letters(re.sub(r"\\+(u[0-9a-fA-F]{4}|[nrt])", "", data.decode("latin-1")))


@pytest.mark.parametrize("truth", RUNS)
def test_the_pages_agree_with_the_audit_and_with_the_bytes(truth):
    paths = paths_of(truth)
    told, capture = audit(*paths), open_capture(paths[0])
    client = application(Library.of(paths)).test_client()
    client.get("/1/outline")  # As a page does, once it is shown.
    page = client.get("/1/?first=1&size=1000").text
    sections = re.findall(r'<section class="round.*?</section>', page, re.DOTALL)
    rounds = {re.search(r'id="call-(\d+)"', each)[1]: each for each in sections}
    for check in told.checks:
        shown = rounds[str(check.call)]
        classes = re.search('class="(round.*?)"', shown)[1].split()
        assert ("side" in classes) == (check.status == "side"), check
        assert ("subagent" in classes) == check.subagent, check
        assert check.status == "side" or ("retried in" in shown) == (check.status == "retried"), (
            check
        )
        if not check.subagent:
            assert ("opens" in classes) == bool(check.prompt), check
        sent = strings_in(capture.call(check.call).request_body)
        for words in re.findall(r'<div class="plain">(.*?)</div>', shown.partition("<article")[0]):
            assert strings_in(html.unescape(words).encode()) in sent

    @cache
    def on_disk(path):
        files = [each for each in path.parent.glob(path.name + "*") if each.is_file()]
        turns = [turn for each in agents.read_transcripts([path]) for turn in each.turns]
        texts = [text for turn in turns for part in turn.parts for text in leaves(vars_of(part))]
        return strings_in(b"".join(map(type(path).read_bytes, files))), letters("".join(texts))

    page, entries = (
        html.unescape(client.get("/1/audit?size=1000").text),
        findings.ReportEntries(told),
    )
    assert f'class="verdict {told.verdict}"' in page
    cards = [card for entry in entries.of(entries.groups) for card in entry.cards]
    assert set(told.losses) <= {finding for card in cards for finding in card.findings}
    shown = re.sub("</?mark[^>]*>", "", page)
    for card in cards:
        place = next((each.place for each in card.findings if each.place), None)
        for column in filter(lambda column: column.text, card.columns):
            assert printable(column.text) in shown
            text = strings_in(column.text.encode("utf-8", "replace"))
            if column.title.startswith("On disk") and place:
                assert any(text in each for each in on_disk(place.path)), column
            elif column.call:
                assert text in strings_in(capture.call(column.call).request_body), column


def vars_of(part):
    return [getattr(part, name, None) for name in ("text", "data")]


def test_every_recording_of_a_provider_makes_one_file():
    paths = sorted(corpus("wire").glob("*/*.har"))
    assert all('id="page-call-1"' in one_file(open_capture(path)) for path in paths[::4])


def test_a_sub_agent_is_no_user_turn_and_its_answer_is_the_tools_result():
    rounds = rounds_of("agents/claude-code-subagent/wire.har")
    assert [(each.subagent, each.turn) for each in rounds] == [
        (False, 1), (True, 1), (True, 1), (False, 1),
    ]  # fmt: skip
    assert "09:00" in rounds[0].results[max(rounds[0].tool_calls)][0].text


def test_a_result_that_a_sub_agent_inherits_is_not_its_parents():
    rounds = rounds_of("cases/long/codex-long-steering/wire.har")
    results = [
        each.results[index][0].text
        for each in rounds
        for index, call in each.tool_calls.items()
        if call.name == "spawn_agent"
    ]
    assert ["task_name" in text for text in results] == [True, True, True]


def test_no_message_has_more_tokens_than_the_prompts_that_had_it():
    run = CaptureSnapshot(open_capture(corpus("cases/long/opencode-long-undo/wire.har")))
    thread = run.threads[0]
    largest = max(picture_of(thread, run.audit).lives, key=lambda each: each.life.weight)
    assert 10_000 < largest.tokens < thread.fillings[largest.start].tokens


def test_a_retry_does_not_repeat_the_question():
    first, second, *_ = rounds_of("agents/pi-anthropic-cut-retry/wire.har")
    assert (bool(first.asked), second.asked, second.retry_of) == (True, [], 1)


def test_each_result_is_under_its_own_call():
    rounds = rounds_of("wire/openai-chat/deepseek-parallel-tools.har")
    for each in rounds[:2]:
        assert [it[0].id for it in each.results.values()] == [
            it.id for it in each.tool_calls.values()
        ]
    made_up = [part for said in rounds[1].inputs for part in said.parts]
    assert [it.id[:9] for it in made_up if isinstance(it, ToolResult)] == ["auto_load"]


def test_a_failed_reply_shows_its_saved_error_and_calls_that_never_ran():
    path = corpus("transcripts/pi-large.jsonl")
    failed = SavedDialogue(agents.read_transcripts([path])).rounds(12, 1)[0]
    page = application(Library.of([path])).test_client().get("/1/?first=12&size=1").text
    assert (page.count(">no result<"), failed.reply.error in page) == (16, True)


WORDS = {
    "rewrite": (
        "cases/agents/claude-code-rewritten-arguments",
        "/1/audit",
        ">cd /home/user/project && </mark>",
    ),
    "replaced call": ("agents/opencode-unknown-tool", "/1/audit", "On disk: invalid"),
    "unsent": (
        "cases/reports/58-resume-loses-history",
        "/1/verdict",
        "did not reach the model",
    ),
    "holder": ("agents/codex-websocket-tools", "/1/calls/3/news", "up to the reply of"),
    "rewritten history": ("agents/shipit-deepseek-tool-loop", "/1/calls?q=User turn 1", "<mark>"),
    "compaction": ("cases/long/opencode-long-undo", "/1/context", "Call 35 wrote the summary."),
    "prune": ("cases/reports/60-tool-results-cleared", "/1/context", "it was replaced by"),
    "cache": ("cases/reports/79-cache-ttl-expired", "/1/context", "12 minutes later"),
}


@pytest.mark.parametrize(("name", "address", "words"), WORDS.values(), ids=list(WORDS))
def test_what_a_page_says(name, address, words):
    assert words in slice_of(name, address)


def test_what_the_server_holds_is_not_shown_as_sent_back():
    told = audit(*paths_of(corpus("agents/codex-websocket-tools/truth.json")))
    lost = Finding(2, "loss", "thinking", "disk", "", index=0, evidence=Evidence.of_missing("Hm"))
    entries = findings.ReportEntries(replace(told, findings=(lost,)))
    last = entries.of(entries.groups)[0].cards[0].columns[-1]
    assert (last.remark, last.text, last.call) == ("Held by the server.", "", 3)
