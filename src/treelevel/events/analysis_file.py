"""The TOML file that describes an analysis: its samples, channels and systematics."""

import glob
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from treelevel.errors import InputError, within
from treelevel.events.definitions import both
from treelevel.events.options import ReadOptions, is_number, is_text_list, is_text_table
from treelevel.events.pipeline import as_list
from treelevel.events.sample import DEFAULT_CHANNEL
from treelevel.files import read_toml

# What holds for the whole analysis. The other options of `read_events` belong to a sample.
_COMMON = ("order", "coefficients", "objects", "features", "selection", "smearing", "theory")
_PER_SAMPLE = tuple(f.name for f in fields(ReadOptions) if f.name not in _COMMON)


@dataclass(frozen=True)
class Copy:
    """A varied copy of a sample: other files, or other definitions of objects, or both."""

    files: Sequence[Path] = ()
    objects: Mapping[str, str] = field(default_factory=dict)


# A factor on the rate, an expression for a factor on each event, or a copy.
Side = float | str | Copy


@dataclass(frozen=True)
class SampleEntry:
    """One process. Empty `channels` means all of them."""

    name: str
    files: Any
    options: ReadOptions
    selection: str | None = None
    weight: str | None = None
    channels: Sequence[str] = ()
    systematics: Mapping[str, tuple[Side, Side]] = field(default_factory=dict)


@dataclass(frozen=True)
class Description:
    """An analysis before any event is read."""

    options: ReadOptions
    samples: Sequence[SampleEntry]
    channels: Mapping[str, str] = field(default_factory=lambda: {DEFAULT_CHANNEL: "1"})
    control_regions: tuple[str, ...] = ()


def describe(files: Any, options: ReadOptions) -> Description:
    """The analysis in a TOML file, or the one whose only sample is `files`."""
    items = as_list(files)
    analyses = [
        Path(i) for i in items if isinstance(i, str | Path) and Path(i).suffix.lower() == ".toml"
    ]
    if not analyses:
        return Description(options, [SampleEntry("signal", items, options)])
    if len(items) > 1:
        raise InputError(f"{analyses[0]}: an analysis file stands alone; list the samples in it")
    content = read_toml(analyses[0])
    with within(f"{analyses[0]}: "):
        return _parse(content, analyses[0].parent, options)


def _parse(content: dict[str, Any], folder: Path, given: ReadOptions) -> Description:
    _check_keys(content, [*_COMMON, "samples", "channels", "systematics"])
    stated = ReadOptions(**{key: content[key] for key in _COMMON if key in content})
    options = _merged(stated, given)
    channels, controls = {}, []
    for name, table in _tables(content, "channels").items():
        with within(f"[channels.{name}] "):
            _check_keys(table, ["selection", "control"])
            channels[name] = _typed(table, "selection", str, "an expression", "1")
            controls += [name] * _typed(table, "control", bool, "true or false", False)
    if channels and len(controls) == len(channels):
        raise InputError("every channel is a control region; at least one must not be")
    channels = channels or {DEFAULT_CHANNEL: "1"}
    shared = _systematics(content, folder)
    if any(isinstance(side, Copy) and side.files for sides in shared.values() for side in sides):
        raise InputError("[systematics] varied files belong under [samples.NAME.systematics]")
    samples = []
    for name, table in _tables(content, "samples").items():
        with within(f"[samples.{name}] "):
            entry = _sample(name, table, folder, options)
            if unknown := sorted(set(entry.channels) - set(channels)):
                raise InputError(f"there is no channel {unknown[0]!r}")
        samples.append(replace(entry, systematics={**shared, **entry.systematics}))
    if not samples:
        raise InputError("lists no samples; add a table [samples.NAME] with files = [...]")
    return Description(options, samples, channels, tuple(controls))


def _merged(stated: ReadOptions, given: ReadOptions) -> ReadOptions:
    """The command line's options override the file's, or add to its features and selection."""
    default = ReadOptions()
    changed = {key: value for key, value in vars(given).items() if value != vars(default)[key]}
    if misplaced := sorted(set(changed) & set(_PER_SAMPLE)):
        raise InputError(f"{misplaced[0]} describes one sample; give it under [samples.NAME]")
    return replace(
        replace(stated, **changed),
        objects={**stated.objects, **given.objects},
        features={**stated.named_features, **given.named_features},
        selection=both(stated.selection, given.selection),
    )


def _sample(name: str, table: dict[str, Any], folder: Path, common: ReadOptions) -> SampleEntry:
    _check_keys(table, ["files", *_PER_SAMPLE, "selection", "weight", "channels", "systematics"])
    own = {key: table[key] for key in _PER_SAMPLE if key in table}
    for key in {"card", "param_card"} & set(own):
        own[key] = folder / Path(_typed(table, key, str, "a path", "")).expanduser()
    if not is_text_list(table.get("channels", [])):
        raise InputError("channels must be a list of names")
    return SampleEntry(
        name,
        _files(table, folder),
        replace(common, **own),
        _typed(table, "selection", str, "an expression", None),
        _typed(table, "weight", str, "an expression", None),
        table.get("channels", ()),
        _systematics(table, folder),
    )


def _files(table: dict[str, Any], folder: Path) -> list[Path]:
    patterns = table.get("files")
    patterns = [patterns] if isinstance(patterns, str) else patterns
    if not patterns or not is_text_list(patterns):
        raise InputError('needs files = ["a.lhe.gz", ...]')
    paths: list[Path] = []
    for pattern in patterns:
        path = Path(pattern).expanduser()
        # Path.glob takes no absolute patterns.
        matches = [path] if (folder / path).exists() else glob.glob(str(path), root_dir=folder)  # noqa: PTH207
        if not matches:
            raise InputError(f"no such file: {folder / path}")
        paths += sorted(folder / match for match in matches)
    return list(dict.fromkeys(paths))


def _systematics(table: dict[str, Any], folder: Path) -> dict[str, tuple[Side, Side]]:
    found: dict[str, tuple[Side, Side]] = {}
    for name, value in _typed(table, "systematics", dict, "a table", {}).items():
        with within(f"systematic {name!r}: "):
            if isinstance(value, dict):
                _check_keys(value, ["up", "down"])
                if len(value) < 2:
                    raise InputError("needs both up and down")
                found[name] = _side(value["up"], folder), _side(value["down"], folder)
            elif is_number(value) and value > 0.5:
                found[name] = float(value), 1 / value
            else:
                raise InputError(
                    f"expected a factor such as 1.1 for 10%, or up and down; got {value!r}"
                )
    return found


def _side(value: Any, folder: Path) -> Side:
    if is_number(value) and value > 0:
        return float(value)
    if isinstance(value, str):
        return value
    if isinstance(value, dict) and value and is_text_table(value.get("objects", {})):
        _check_keys(value, ["files", "objects"])
        return Copy(_files(value, folder) if "files" in value else (), value.get("objects", {}))
    raise InputError(
        f"expected a positive factor, an expression, or a table of files or objects; got {value!r}"
    )


def _tables(content: dict[str, Any], key: str) -> dict[str, dict[str, Any]]:
    tables = content.get(key, {})
    if not isinstance(tables, dict) or not all(isinstance(t, dict) for t in tables.values()):
        raise InputError(f"write each of the {key} as a table [{key}.NAME]")
    return tables


def _typed(table: dict[str, Any], key: str, kind: type, expected: str, default: Any) -> Any:
    if key in table and not isinstance(table[key], kind):
        raise InputError(f"{key} must be {expected}; got {table[key]!r}")
    return table.get(key, default)


def _check_keys(table: dict[str, Any], known: Sequence[str]) -> None:
    for key in table:
        if key not in known:
            close = get_close_matches(key.lower(), known, n=1)
            hint = f"did you mean {close[0]!r}?" if close else f"the keys are {', '.join(known)}"
            raise InputError(f"unknown key {key!r}; {hint}")
