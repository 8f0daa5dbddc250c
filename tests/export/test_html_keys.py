"""The page's search for keys skips what requests repeat, and must miss no key for that."""

import json
import random
import string

import pytest

from tests import captures
from tests.captures import ENDING, chunk, exchange, stored
from tests.export.helpers import exported
from wirewitness.capture import open_capture
from wirewitness.export.side_job import FEW_CALLS
from wirewitness.viewer.one_file import DETAILED

PLACES = ["new message", "edited message", "first message", "system", "tools", "setting", "group"]


def plant(body, place, secret):
    """Put a key where a shape or a name gives it away."""
    key, messages = f"sk-proj-{secret}", body["messages"]
    match place:
        case "new message":
            messages[-1] = {"role": "user", "content": key}
        case "edited message":
            messages[len(messages) // 2] = {"role": "user", "content": key}
        case "first message":
            messages[1] = {"role": "user", "content": key}
        case "system":
            messages[0] = {"role": "system", "content": key}
        case "tools":
            body["tools"] = [{"type": "function", "function": {"name": "a", "description": key}}]
        case "setting":
            body["extra_headers"] = {"Authorization": f"Bearer {secret}"}
        case "group":
            body["api_keys"] = [secret]


@pytest.mark.parametrize("calls", [FEW_CALLS, FEW_CALLS + 1])
@pytest.mark.parametrize("seed", range(3))
def test_a_key_that_only_one_late_request_gives_away_is_masked_in_an_early_reply(
    tmp_path, calls, seed
):
    chance, alphabet = random.Random(seed), string.ascii_letters + string.digits
    late = chance.sample(range(DETAILED + 1, calls + 1), len(PLACES))
    places = dict(zip(late, PLACES, strict=True))
    secrets = {place: "".join(chance.choices(alphabet, k=40)) for place in PLACES}
    history, exchanges = json.loads(captures.request())["messages"], []
    for number in range(1, calls + 1):
        body = {"model": "m", "messages": list(history), "stream": True}
        if place := places.get(number):
            plant(body, place, secrets[place])
        answer = f"Answer {number}: {' '.join(secrets.values()) if number == 1 else 'yes'}."
        events = [chunk(content=answer), *ENDING]
        exchanges.append(exchange(events, request=json.dumps(body).encode()))
        history += [{"role": "assistant", "content": answer}, {"role": "user", "content": "More."}]
    page = exported(open_capture(stored(tmp_path, *exchanges)), "html").decode()
    assert "Answer 1: [" in page
    assert [place for place, secret in secrets.items() if secret[10:30] in page] == []
