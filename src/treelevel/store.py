"""The model file: JSON plus named arrays, tagged by kind, versioned and checksummed.

docs/model-file.md gives the layout. Nothing in a file is ever run.
"""

import hashlib
import json
import math
import os
import struct
import zlib
from collections.abc import Iterator, Sequence
from io import BufferedReader
from typing import Any

import numpy as np
from isal import isal_zlib

from treelevel.errors import InputError, ModelFileError
from treelevel.files import PathLike, atomic_path, existing_file

FORMAT_VERSION = 1
MAX_BYTES = 2**31
MAX_JSON_BYTES = 2**26

_LIMIT = f"the limit of {MAX_BYTES >> 30} GiB, of which {MAX_JSON_BYTES >> 20} MiB JSON"
_MAGIC = b"\x89TLM\r\n\x1a\n"
_PREFIX = struct.Struct("<8sI32s")  # magic, format version, SHA-256 of all that follows
_SIZES = struct.Struct("<QQ")  # bytes of the JSON and of the arrays, before compression
_ARRAY = "__array__"
_DTYPES = {"|b1", "|i1", "|u1", "<i2", "<u2", "<i4", "<u4", "<i8", "<u8", "<f2", "<f4", "<f8"}
# From here on, ISA-L's speed is worth more than zlib's slightly smaller file. The format is one.
_LARGE_BYTES = 2**24
_DAMAGE: tuple[Any, ...] = (
    ValueError,
    TypeError,
    KeyError,
    OverflowError,
    RecursionError,
    isal_zlib.error,
    struct.error,
)


def save(path: PathLike, kind: str, content: dict[str, Any]) -> None:
    """Write `content`, which is nested JSON with NumPy arrays anywhere in it."""
    arrays: list[np.ndarray] = []
    size = 0

    def encode(value: Any) -> Any:
        nonlocal size
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray) or value.dtype.str not in _DTYPES:
            raise TypeError(f"a model file cannot hold {value!r}")
        arrays.append(value)
        size += value.nbytes
        return {_ARRAY: [value.dtype.str, value.shape, size - value.nbytes]}

    text = json.dumps({"kind": kind, "content": content}, default=encode).encode()
    if len(text) > MAX_JSON_BYTES or len(text) + size > MAX_BYTES:
        raise InputError(f"{path}: the model is over {_LIMIT}")
    checksum = hashlib.sha256()
    with atomic_path(path) as temporary, temporary.open("wb") as stream:
        stream.seek(_PREFIX.size)
        for block in _body(text, arrays, size):
            checksum.update(block)
            stream.write(block)
        stream.seek(0)
        stream.write(_PREFIX.pack(_MAGIC, FORMAT_VERSION, checksum.digest()))


def _body(text: bytes, arrays: Sequence[np.ndarray], size: int) -> Iterator[bytes]:
    packer = zlib.compressobj() if size < _LARGE_BYTES else isal_zlib.compressobj()
    yield _SIZES.pack(len(text), size) + packer.compress(text)
    for array in arrays:
        for plane in _planes(array.ravel()):
            yield packer.compress(plane.tobytes())
    yield packer.flush()


def _planes(flat: np.ndarray) -> np.ndarray:
    """The first bytes of all numbers, then the second bytes: like bytes compress better."""
    return flat.view(np.uint8).reshape(-1, flat.itemsize).T


def load(path: PathLike) -> tuple[str, dict[str, Any]]:
    """The kind and the content of a file written by `save`."""
    with existing_file(path).open("rb") as stream:
        _verify(stream, path)
        try:
            return _unpack(stream)
        except _DAMAGE as error:
            raise ModelFileError(f"{path}: not a valid model file: {error}") from error


def _verify(stream: BufferedReader, path: PathLike) -> None:
    prefix = stream.read(_PREFIX.size)
    if not prefix.startswith(_MAGIC):
        raise ModelFileError(f"{path}: not a treelevel model file, or its start is damaged")
    if os.fstat(stream.fileno()).st_size > MAX_BYTES:
        raise ModelFileError(f"{path}: is over {_LIMIT}")
    _, version, checksum = _PREFIX.unpack(prefix.ljust(_PREFIX.size, b"\0"))
    if version > FORMAT_VERSION:
        raise ModelFileError(
            f"{path}: has format version {version}, newer than the version {FORMAT_VERSION} "
            "that this release reads; upgrade treelevel"
        )
    if version < 1 or hashlib.file_digest(stream, "sha256").digest() != checksum:
        raise ModelFileError(f"{path}: is damaged or cut short (its checksum does not match)")
    stream.seek(_PREFIX.size)


def _unpack(stream: BufferedReader) -> tuple[str, dict[str, Any]]:
    text_size, array_size = _SIZES.unpack(stream.read(_SIZES.size))
    if text_size > MAX_JSON_BYTES or not 0 < text_size + array_size <= MAX_BYTES:
        raise ValueError(f"it unpacks to more than {_LIMIT}")
    unpacker, cursor = isal_zlib.decompressobj(), 0

    def read(size: int) -> bytearray:
        data = bytearray()
        while len(data) < size:
            packed = unpacker.unconsumed_tail or stream.read(2**16)
            block = unpacker.decompress(packed, size - len(data))
            if not block and (unpacker.eof or not packed):
                raise ValueError("it holds less than it states")
            data += block
        return data

    def decode(item: dict[str, Any]) -> Any:
        nonlocal cursor
        if _ARRAY not in item:
            return item
        dtype, shape, offset = item[_ARRAY]
        if dtype not in _DTYPES or offset != cursor or min(shape, default=0) < 0:
            raise ValueError(f"bad array entry {item[_ARRAY]}")
        cursor += np.dtype(dtype).itemsize * math.prod(shape)
        if cursor > array_size:
            raise ValueError(f"array entry {item[_ARRAY]} reaches past the end")
        flat = np.empty(math.prod(shape), dtype)
        for plane in _planes(flat):
            plane[:] = np.frombuffer(read(len(flat)), np.uint8)
        return flat.reshape(shape)

    document = json.loads(read(text_size), object_hook=decode)
    return str(document["kind"]), dict(document["content"])
