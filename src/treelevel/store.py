"""The model file: JSON plus named arrays, tagged by kind, versioned and checksummed.

docs/model-file.md gives the layout. Nothing in a file is ever run.
"""

import hashlib
import json
import math
import struct
import zlib
from typing import Any

import numpy as np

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


def save(path: PathLike, kind: str, content: dict[str, Any]) -> None:
    """Write `content`, which is nested JSON with NumPy arrays anywhere in it."""
    arrays = bytearray()

    def encode(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray) or value.dtype.str not in _DTYPES:
            raise TypeError(f"a model file cannot hold {value!r}")
        offset = len(arrays)
        # The first bytes of all numbers, then the second bytes: like bytes compress better.
        arrays.extend(value.ravel().view(np.uint8).reshape(-1, value.itemsize).T.tobytes())
        return {_ARRAY: [value.dtype.str, value.shape, offset]}

    text = json.dumps({"kind": kind, "content": content}, default=encode).encode()
    if len(text) > MAX_JSON_BYTES or len(text) + len(arrays) > MAX_BYTES:
        raise InputError(f"{path}: the model is over {_LIMIT}")
    body = _SIZES.pack(len(text), len(arrays)) + zlib.compress(text + arrays)
    with atomic_path(path) as temporary:
        temporary.write_bytes(
            _PREFIX.pack(_MAGIC, FORMAT_VERSION, hashlib.sha256(body).digest()) + body
        )


def load(path: PathLike) -> tuple[str, dict[str, Any]]:
    """The kind and the content of a file written by `save`."""
    body = _verified_body(path)
    try:
        text_size, array_size = _SIZES.unpack_from(body)
        if text_size > MAX_JSON_BYTES or not 0 < text_size + array_size <= MAX_BYTES:
            raise ValueError(f"it unpacks to more than {_LIMIT}")
        payload = zlib.decompressobj().decompress(body[_SIZES.size :], text_size + array_size)
        cursor = text_size

        def decode(item: dict[str, Any]) -> Any:
            nonlocal cursor
            if _ARRAY not in item:
                return item
            dtype, shape, offset = item[_ARRAY]
            if dtype not in _DTYPES or text_size + offset != cursor or min(shape, default=0) < 0:
                raise ValueError(f"bad array entry {item[_ARRAY]}")
            width = np.dtype(dtype).itemsize
            planes = np.frombuffer(payload, np.uint8, width * math.prod(shape), cursor)
            cursor += planes.size
            return planes.reshape(width, -1).T.copy().view(dtype).reshape(shape)

        document = json.loads(payload[:text_size], object_hook=decode)
        return str(document["kind"]), dict(document["content"])
    except (
        ValueError,
        TypeError,
        KeyError,
        OverflowError,
        RecursionError,
        zlib.error,
        struct.error,
    ) as error:
        raise ModelFileError(f"{path}: not a valid model file: {error}") from error


def _verified_body(path: PathLike) -> bytes:
    file = existing_file(path)
    with file.open("rb") as stream:
        prefix = stream.read(_PREFIX.size)
        if not prefix.startswith(_MAGIC):
            raise ModelFileError(f"{path}: not a treelevel model file, or its start is damaged")
        if file.stat().st_size > MAX_BYTES:
            raise ModelFileError(f"{path}: is over {_LIMIT}")
        _, version, checksum = _PREFIX.unpack(prefix.ljust(_PREFIX.size, b"\0"))
        if version > FORMAT_VERSION:
            raise ModelFileError(
                f"{path}: has format version {version}, newer than the version {FORMAT_VERSION} "
                "that this release reads; upgrade treelevel"
            )
        body = stream.read()
    if version < 1 or hashlib.sha256(body).digest() != checksum:
        raise ModelFileError(f"{path}: is damaged or cut short (its checksum does not match)")
    return body
