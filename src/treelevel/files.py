"""Small files in, and every file out: an output appears whole or not at all."""

import json
import math
import os
import secrets
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from treelevel.errors import InputError

PathLike = str | os.PathLike[str]

MAX_SETTINGS_BYTES = 16 * 2**20


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """A temporary name, with the same suffixes, that replaces `path` if the block succeeds."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise InputError(f"{path}: exists and is not a regular file; name a file to write")
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary = target.with_name(f".{secrets.token_hex(4)}.{target.name}")
    try:
        yield temporary
        with temporary.open("rb+") as stream:
            os.fsync(stream.fileno())
        temporary.replace(target)
    except OSError as error:
        if error.errno and error.filename in (None, str(temporary)):
            raise OSError(error.errno, os.strerror(error.errno), str(path)) from error
        raise
    finally:
        temporary.unlink(missing_ok=True)


def write_files(contents: Mapping[Path, bytes]) -> None:
    """Write files that belong together. None is replaced until all have found room."""
    with ExitStack() as stack:
        for path, content in contents.items():
            stack.enter_context(atomic_path(path)).write_bytes(content)


def to_json(content: Any) -> str:
    """Standard JSON: NumPy values become plain ones, and NaN and infinities become null."""
    return json.dumps(_plain(content), indent=1, allow_nan=False)


def write_json(folder: PathLike, contents: Mapping[str, Any]) -> None:
    """Write the `to_json` of each content to the file of its name, all or none."""
    write_files({Path(folder, name): f"{to_json(c)}\n".encode() for name, c in contents.items()})


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def existing_file(path: PathLike) -> Path:
    """`path`, or an error that says why it is no file."""
    path = Path(path)
    if not path.is_file():
        raise InputError(f"{path}: {'is not a regular file' if path.exists() else 'no such file'}")
    return path


def read_text(path: PathLike) -> str:
    """The text of a settings file, such as a card or an analysis."""
    path = existing_file(path)
    if path.stat().st_size > MAX_SETTINGS_BYTES:
        raise InputError(
            f"{path}: is over the limit of {MAX_SETTINGS_BYTES >> 20} MiB for settings"
        )
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: byte {error.start} is not UTF-8; save it as UTF-8") from error


def read_toml(path: PathLike) -> dict[str, Any]:
    """The content of a TOML file."""
    try:
        return tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path}: not valid TOML: {error}") from error
