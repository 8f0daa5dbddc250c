import gzip
import random
import zlib

import brotli
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wirewitness.basics.errors import UserError
from wirewitness.basics.zstd import zstd
from wirewitness.capture.compression import Decompressor

BODY = b"".join(b"data: %d\n\n" % random.Random(n).randrange(10**6) for n in range(100))
ENCODED = {
    "none": (None, BODY),
    "identity": ("identity", BODY),
    "gzip": ("GZip", gzip.compress(BODY)),
    "gzip members": ("gzip", gzip.compress(BODY[:99]) + gzip.compress(BODY[99:])),
    "deflate": ("deflate", zlib.compress(BODY)),
    "bare deflate": ("deflate", zlib.compress(BODY, wbits=-15)),
    "brotli": ("br", brotli.compress(BODY)),
    "zstd": ("zstd", zstd.compress(BODY)),
    "zstd frames": ("zstd", zstd.compress(BODY[:99]) + zstd.compress(BODY[99:])),
    "two in turn": ("gzip, br", brotli.compress(gzip.compress(BODY))),
}
PACKERS = {
    "gzip": lambda data: gzip.compress(data, 1),
    "br": lambda data: brotli.compress(data, quality=1),
    "zstd": zstd.compress,
}


@pytest.mark.parametrize(("name", "data"), ENCODED.values(), ids=list(ENCODED))
def test_a_cut_gives_a_prefix_and_the_rest_gives_the_rest(name, data):
    for cut in range(len(data) + 1):
        decoder = Decompressor(name)
        assert decoder.feed(data[:cut]) + decoder.feed(data[cut:]) == BODY, cut


@pytest.mark.parametrize("name", PACKERS)
def test_a_body_of_many_steps_is_whole(name):
    assert Decompressor(name).feed(PACKERS[name](BODY * 5000)) == BODY * 5000


@given(st.sampled_from(list(ENCODED.values())[2:]), st.integers(0, 300), st.binary(min_size=1))
def test_bad_bytes_end_the_body_without_an_error(encoded, at, noise):
    name, data = encoded
    decoder = Decompressor(name)
    sound = decoder.feed(data[:at])
    decoder.feed(noise)
    assert BODY.startswith(sound)
    assert not decoder.broken or decoder.feed(data[at:]) == b""


@pytest.mark.parametrize("name", PACKERS)
def test_a_bomb_is_refused(name):
    with pytest.raises(UserError, match="256 MiB"):
        Decompressor(name).feed(PACKERS[name](bytes(300 << 20)))
