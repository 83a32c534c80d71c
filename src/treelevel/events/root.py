"""ROOT files through uproot: TTrees and RNTuples in, a flat TTree out."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np
import uproot

from treelevel.errors import InputError
from treelevel.events.stores import Column, Reader, Store, unreadable
from treelevel.files import PathLike, atomic_path

_USUAL_TREES = ("Events", "Delphes", "LHEF")


class RootStore(Store):
    """One tree of a ROOT file."""

    def __init__(self, path: Path, tree: str | None) -> None:
        self._path, self.name, self.size = path.absolute(), str(path), path.stat().st_size
        with self._file() as file, unreadable(self.name, "ROOT"):
            classes = file.classnames(cycle=False)
            trees = [
                key for key, kind in classes.items() if kind.endswith(("TTree", "Ntuple", "NTuple"))
            ]
            self._tree = self._choose(trees, tree)
            self._has_runs = "Runs" in trees
            events = file[self._tree]
            keys = events.keys()
            # Delphes has "Jet/Jet.PT" below "Jet"; an RNTuple has "Jet.pt" below "Jet".
            parents = {key.rpartition("/" if "/" in key else ".")[0] for key in keys}
            self._keys = {
                k.rpartition("/")[2].replace(".", "_"): k for k in keys if k not in parents
            }
            self.names, self.n_rows = list(self._keys), int(events.num_entries)

    @contextmanager
    def open(self, start: int, stop: int) -> Iterator[Reader]:
        def read(name: str) -> Column:
            with unreadable(f"{self.name}, branch {name}", "ROOT"):
                array = events[self._keys[name]].array(entry_start=start, entry_stop=stop)
                while array.fields:
                    array = array[array.fields[0]]
                if array.ndim == 1:
                    return Column(np.ma.filled(ak.to_numpy(array), np.nan))
                return Column(ak.to_numpy(ak.flatten(array)), ak.to_numpy(ak.num(array)))

        with self._file() as file:
            events = file[self._tree]
            yield read

    def description(self, name: str) -> str:
        with self._file() as file:
            return str(getattr(file[self._tree][self._keys[name]], "title", ""))

    def run_totals(self) -> tuple[float, float] | None:
        if not self._has_runs:
            return None
        with self._file() as file, unreadable(self.name, "ROOT"):
            # NanoAOD v6 ends these names in an underscore.
            keys = {key.rstrip("_"): key for key in file["Runs"].keys()}  # noqa: SIM118
            if not {"genEventCount", "genEventSumw"} <= set(keys):
                return None
            count, total = (
                file["Runs"][keys[key]].array() for key in ("genEventCount", "genEventSumw")
            )
            return float(ak.sum(count)), float(ak.sum(total))

    def _file(self) -> Any:
        with unreadable(self.name, "ROOT"):
            # A Path is never taken for a URL, or for "file:object".
            return uproot.open(
                self._path,
                array_cache=None,
                handler=uproot.MultithreadedFileSource,
                use_threads=False,
            )

    def _choose(self, trees: list[str], wanted: str | None) -> str:
        usual = [name for name in _USUAL_TREES if name in trees]
        chosen = wanted or next(iter(usual or trees), None)
        if chosen not in trees or (not wanted and not usual and len(trees) > 1):
            problem = f"has no tree {wanted!r}" if wanted else "name the tree to read (--tree)"
            raise InputError(f"{self.name}: {problem}; its trees are: {', '.join(trees) or 'none'}")
        return str(chosen)


def write_root(path: PathLike, columns: Mapping[str, Any]) -> None:
    """Write columns atomically as the TTree "Events". A * in a name becomes __, for TTree::Draw."""
    arrays = {name.replace("*", "__"): np.asarray(values) for name, values in columns.items()}
    with atomic_path(path) as temporary, temporary.open("w+b") as stream:
        file = uproot.recreate(stream)
        tree = file.mktree("Events", {name: values.dtype for name, values in arrays.items()})
        # A basket holds at most 2 GB, and readers fetch whole baskets.
        for start in range(0, len(next(iter(arrays.values()))), 100_000):
            tree.extend({name: values[start : start + 100_000] for name, values in arrays.items()})
        file.close()
