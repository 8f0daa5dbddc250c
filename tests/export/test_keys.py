import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.export.helpers import KEY
from wirewitness.export.keys import kinds
from wirewitness.secrets.credentials import in_text
from wirewitness.secrets.known import Secrets
from wirewitness.secrets.masks import MASK
from wirewitness.secrets.signs import KEY_SHAPE
from wirewitness.secrets.spelling import unescaped

BEDROCK_KEY = "ABSK" + "QmVk+m9j/0FQ" * 5 + "=="
PRIVATE_KEY = "-----BEGIN PRIVATE KEY-----\nMIIEvQ/BADANBg+\nkqhkiG9w==\n-----END PRIVATE KEY-----"
SPELLINGS = {
    "after a line break": (rf"a\n{KEY}\nb", rf"a\n{MASK}\nb"),
    "in a string in a string": (rf'"{{\"a\":\"x\\n{KEY}\"}}"', rf'"{{\"a\":\"x\\n{MASK}\"}}"'),
    "with escaped slashes": (BEDROCK_KEY.replace("/", r"\/"), MASK),
    "as .NET and Gson escape": (BEDROCK_KEY.replace("+", r"\u002B").replace("=", r"\u003d"), MASK),
    "after an escaped letter": (rf"\u00e9{KEY}\u00e9", rf"\u00e9{MASK}\u00e9"),
    "in colour": (rf"\u001b[32m{KEY}\u001b[0m", rf"\u001b[32m{MASK}\u001b[0m"),
    "in a quoted URL": (f"key%3D{KEY}%26a", f"key%3D{MASK}%26a"),
    "on several lines": (json.dumps(PRIVATE_KEY), f'"{MASK}"'),
    "cut short before a quote": (json.dumps(PRIVATE_KEY[:40] + '"a"'), rf'"{MASK}\"a\""'),
    "glued to a word": (f"is{KEY}", f"is{MASK}"),
    "inside a word": ("task-" + "a1" * 20, "task-" + "a1" * 20),
}


def mask(text):
    return Secrets(in_text(text)).mask(text)


@pytest.mark.parametrize(("text", "masked"), SPELLINGS.values(), ids=list(SPELLINGS))
def test_a_key_is_masked_however_it_is_spelled(text, masked):
    assert mask(text) == masked


# Hypothesis cannot make examples of possessive repeats and of lookarounds.
SHAPES = re.compile(re.sub(r"\(\?(<?[=!])[^)]*\)|(?<=})\+", "", KEY_SHAPE.pattern), KEY_SHAPE.flags)
AROUND = st.text(st.sampled_from('\\"\n\t/é😀 {},:'), max_size=8)


@given(AROUND, AROUND, st.integers(1, 3), st.booleans())
def test_json_stays_json_at_any_depth(before, after, depth, ascii):
    def quoted(text):
        for _ in range(depth):
            text = json.dumps(text, ensure_ascii=ascii)
        return text

    assert mask(quoted(f"{before}\n{KEY}\n{after}")) == quoted(f"{before}\n{MASK}\n{after}")


@given(
    st.lists(st.from_regex(SHAPES, fullmatch=True) | st.text("a1-_/.: é😀", max_size=3), max_size=4)
)
def test_the_quick_search_misses_no_shape(pieces):
    text = unescaped("".join(pieces))
    assert set(KEY_SHAPE.findall(text)) <= set(in_text(text))


def test_kinds_give_away_only_a_public_prefix():
    token = "eyJhbGciOiJI.eyJzdWIiOiIx.c2ln"
    others = ["ghp_" + "A1" * 18, "AKIA" + "Q7" * 8, "ab12" * 8 + "." + "Zq" * 8]
    keys = [KEY, BEDROCK_KEY, PRIVATE_KEY, token, *others, "hunter22"]
    names = ["sk-proj-…", "ABSK…", "private key", "JSON Web Token", "ghp_…", "AKIA…", "id.secret"]
    assert kinds(keys) == dict.fromkeys([*names, "credential"], 1)
