"""The model file."""

import hashlib
import struct
import zlib

import numpy as np
import pytest

import treelevel as tl
from treelevel import store


@pytest.fixture
def path(tmp_path):
    store.save(tmp_path / "m.tlm", "test", {"a": np.arange(50.0), "name": "θ"})
    return tmp_path / "m.tlm"


def test_nested_content_comes_back_whole(tmp_path):
    arrays = [
        np.random.default_rng(0).normal(size=(3, 4)).T,
        np.array([True, False]),
        np.zeros((1, 0), np.uint8),
        np.array([2**64 - 1], np.uint64),
        np.arange(10, dtype=np.int32)[::3],
    ]
    store.save(tmp_path / "m.tlm", "test", {"x": {"arrays": arrays}, "y": [np.float32(0.5), None]})
    kind, content = store.load(tmp_path / "m.tlm")
    assert (kind, content["y"]) == ("test", [0.5, None])
    for read, written in zip(content["x"]["arrays"], arrays, strict=True):
        np.testing.assert_array_equal(read, written, strict=True)


def test_any_changed_byte_or_cut_is_noticed(path):
    whole = path.read_bytes()
    for i in range(len(whole)):
        for damaged in (whole[:i], whole[:i] + bytes([whole[i] ^ 1]) + whole[i + 1 :]):
            path.write_bytes(damaged)
            with pytest.raises(tl.ModelFileError, match=r"m\.tlm"):
                store.load(path)


def test_a_newer_format_says_so(path):
    whole = path.read_bytes()
    path.write_bytes(whole[:8] + struct.pack("<I", store.FORMAT_VERSION + 1) + whole[12:])
    with pytest.raises(tl.ModelFileError, match=r"newer.*upgrade"):
        tl.load(path)


def test_a_file_that_unpacks_past_the_limit_is_refused(path):
    body = struct.pack("<QQ", 2, 2**40) + zlib.compress(b"{}")
    path.write_bytes(path.read_bytes()[:12] + hashlib.sha256(body).digest() + body)
    with pytest.raises(tl.ModelFileError, match="limit of 2 GiB"):
        tl.load(path)


@pytest.mark.parametrize(
    ("kind", "message"), [("os:system", "unknown kind"), ("surrogate", "valid")]
)
def test_wrong_content_is_a_model_file_error(tmp_path, kind, message):
    store.save(tmp_path / "m.tlm", kind, {})
    with pytest.raises(tl.ModelFileError, match=message):
        tl.load(tmp_path / "m.tlm")


@pytest.mark.parametrize("large", [0, 2**30])
@pytest.mark.parametrize("seed", range(4))
def test_either_compressor_writes_a_zlib_stream_that_comes_back(tmp_path, monkeypatch, large, seed):
    monkeypatch.setattr(store, "_LARGE_BYTES", large)
    rng = np.random.default_rng(seed)
    sizes = (10 ** rng.uniform(-0.5, 5.3, 30)).astype(int)
    arrays = [rng.normal(size=n) * rng.integers(2) + 0.0 for n in sizes]
    store.save(tmp_path / "m.tlm", "test", {"arrays": arrays})
    read = store.load(tmp_path / "m.tlm")[1]["arrays"]
    assert all(map(np.array_equal, read, arrays, strict=True))
    payload = zlib.decompress((tmp_path / "m.tlm").read_bytes()[60:])
    assert payload.endswith(arrays[-1].view(np.uint8).reshape(-1, 8).T.tobytes())
