"""Options of the form NAME=VALUE."""

import tomllib
from contextlib import suppress
from typing import Any

from treelevel.errors import InputError


def parse_settings(items: list[str] | None, option: str) -> dict[str, Any]:
    """Each value is a number, true, false, a list or a table as in TOML, or else text."""
    return {name: _value(text) for name, text in _pairs(items, option).items()}


def parse_ranges(items: list[str] | None, option: str) -> dict[str, tuple[float, float]]:
    """From NAME=LOW:HIGH."""
    ranges = {}
    for name, text in _pairs(items, option).items():
        try:
            low, high = map(float, text.split(":"))
        except ValueError:
            raise InputError(f"{option} {name}={text}: expected {name}=LOW:HIGH") from None
        ranges[name] = low, high
    return ranges


def _pairs(items: list[str] | None, option: str) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for item in items or ():
        name, _, text = map(str.strip, item.partition("="))
        if not name or not text or name in pairs:
            raise InputError(f"{option} {item}: expected NAME=VALUE, once for each name")
        pairs[name] = text
    return pairs


def _value(text: str) -> Any:
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    with suppress(tomllib.TOMLDecodeError):
        return tomllib.loads(f"value = {text}")["value"]
    with suppress(ValueError):
        return float(text)
    return text
