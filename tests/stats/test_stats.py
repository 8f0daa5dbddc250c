import json
import shutil
from operator import attrgetter

import pytest

from benchmarks import traffic
from tests.captures import ENDING, EVENTS, chunk, exchange, stored
from tests.support import corpus_files
from wirewitness import stats
from wirewitness.agents.transcript import Place, Transcript, Turn
from wirewitness.basics.errors import UserError
from wirewitness.model import Opaque, Text, Thinking, Usage
from wirewitness.providers import prices

SIGNATURE, ENCRYPTED = Opaque("s", signature=True), Opaque("e")


def of_turns(*turns, model="m"):
    made = tuple(Turn("assistant", place=Place(None), model=model, **it) for it in turns)
    return stats.by_model(stats.samples_of_transcripts([Transcript("pi", None, made)]))[model]


@pytest.mark.parametrize("expected", corpus_files("transcripts/*.expected.json"))
def test_real_transcripts(expected):
    path = expected.with_name(expected.name.replace(".expected.json", ".jsonl"))
    found = {
        name: {
            "assistant_turns": model.turns,
            "turns_with_thinking": model.turns_with_thinking,
            "empty_or_encrypted_thinking_blocks": model.empty_or_encrypted_thinking_blocks,
            "thinking_chars": model.thinking_chars,
        }
        for name, model in stats.by_model(stats.samples_of(path)).items()
    }
    assert found == json.loads(expected.read_text())["models"]


@pytest.mark.parametrize("dialect", traffic.DIALECTS)
def test_a_capture_and_its_transcript_agree(tmp_path, dialect):
    paths = traffic.write(tmp_path, 5, dialect)
    [wire], [disk] = (stats.by_model(stats.samples_of(path)).values() for path in paths)
    shared = attrgetter("turns", "thinking_chars", "text_chars", "tool_calls", "input_tokens")
    assert shared(wire) == shared(disk)
    assert wire.turns_with_thinking == 5


def test_the_figures_of_a_capture(tmp_path):
    usage = {"prompt_tokens": 300, "prompt_tokens_details": {"cached_tokens": 250}}
    calls = [
        exchange(),
        exchange([chunk(reasoning="😀" * 3), chunk(finish="stop", usage=usage), ENDING[1]]),
        exchange([chunk(role="assistant"), EVENTS[2], *ENDING]),
        exchange([b"{}"], status=429, request=b'{"model": "m-1", "messages": []}'),
        exchange([], status=None, url="https://example.com/other"),
    ]
    [model] = stats.by_model(stats.samples_of(stored(tmp_path, *calls))).values()
    assert (model.turns, model.failed, model.turns_with_thinking) == (3, 1, 2)
    assert (model.thinking_min, model.thinking_mean, model.thinking_max) == (3, 8, 13)
    assert (model.input_tokens, model.output_tokens, model.reasoning_tokens) == (500, 14, None)
    assert (model.cache_hit_rate, model.first_token_median, model.duration_median) == (0.5, 0.25, 1)


HIDDEN = {
    "signed and shown": ((Thinking("Hm"), SIGNATURE), 0),
    "signed and empty": ((Thinking(""), SIGNATURE), 1),
    "redacted": ((Thinking("Hm"), SIGNATURE, ENCRYPTED), 1),
    "a summary with its ciphertext": ((Thinking("Hm", summary=True), ENCRYPTED), 0),
    "no summary": ((Thinking(""), ENCRYPTED), 1),
    "ciphertext alone": ((ENCRYPTED, Text("391")), 1),
}


@pytest.mark.parametrize(("parts", "blocks"), HIDDEN.values(), ids=list(HIDDEN))
def test_a_hidden_block_counts_once(parts, blocks):
    assert of_turns({"parts": parts}).empty_or_encrypted_thinking_blocks == blocks


def test_a_reply_that_two_files_hold_counts_once(tmp_path):
    folder = traffic.write(tmp_path, 3).transcripts
    shutil.copy(next(folder.iterdir()), folder / "resumed.jsonl")
    assert len(list(stats.samples_of(folder))) == 3


def test_cost_follows_the_list_price_and_is_never_guessed(monkeypatch):
    turn = {"parts": (), "usage": Usage(input=1000, output=1000, cache_read=10_000)}
    known = "claude-sonnet-4-20250514"
    assert of_turns(turn, model=known).cost == pytest.approx(0.003 + 0.015 + 0.003)
    assert of_turns(turn, model="my-own-model").cost is None
    monkeypatch.setattr(prices, "installed", lambda: False)
    assert of_turns(turn, model=known).cost is None


def test_a_file_that_no_reader_knows_is_refused(tmp_path):
    (tmp_path / "notes.txt").write_text("Hello")
    with pytest.raises(UserError, match="neither a capture nor"):
        stats.samples_of(tmp_path / "notes.txt")


def test_a_failure_that_names_an_alias_counts_for_the_dated_model():
    def sample(model, answered):
        return stats.Sample(model, 0, 0, 0, 0, Usage(), failed=not answered, answered=answered)

    samples = [
        sample("claude-x", False),
        sample("claude-x-20250514", True),
        sample("claude", False),
    ]
    found = {name: (it.turns, it.failed) for name, it in stats.by_model(samples).items()}
    assert found == {"claude-x-20250514": (1, 1), "claude": (0, 1)}
