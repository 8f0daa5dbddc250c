import pytest
from hypothesis import given
from hypothesis import strategies as st

from wirewitness.basics import jsonio, text

VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)


@given(VALUES, st.booleans())
def test_what_is_written_reads_back(value, indent):
    assert jsonio.loads(jsonio.dumps(value, indent=indent)) == value


@pytest.mark.parametrize(
    "document",
    [b"[123456789012345678901234567890]", b"[0.12345678901234567890123]", b'["half \\ud83c"]'],
)
def test_what_orjson_cannot_keep_is_kept(document):
    assert jsonio.dumps(jsonio.loads(document)) == document


@pytest.mark.parametrize("document", [b"", b"{", b"\xff", b"[" * 100_000])
def test_anything_else_is_a_value_error(document):
    with pytest.raises(ValueError, match=r"."):
        jsonio.loads(document)


def test_halves_of_a_character_join():
    halves = [jsonio.loads(b'"\\ud83c"'), jsonio.loads(b'"\\udf36"')]
    assert text.join(halves) == "🌶"
