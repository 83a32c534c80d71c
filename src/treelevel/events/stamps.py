"""A data frame of features carries its definitions to an estimator, as long as they still hold.

pandas passes `attrs` on through arithmetic too. A few events' values travel with the definitions,
so that a model never records them for columns that were rescaled or added since.
"""

import base64
import json
import warnings
from typing import Any

import numpy as np

from treelevel.errors import TreelevelWarning

_KEY = "feature_witnesses"
_WITNESSES = 256


def stamp(frame: Any, definitions: dict[str, Any], event_ids: np.ndarray | None) -> None:
    """Attach definitions to a data frame whose rows are the events `event_ids`."""
    ids = np.empty(0, np.uint64) if event_ids is None else event_ids
    rows = np.arange(0, len(ids), len(ids) // _WITNESSES + 1)
    values = frame.iloc[rows].to_numpy(dtype=np.float64)
    packed = [base64.b64encode(array.tobytes()).decode() for array in (ids[rows], values)]
    frame.attrs["feature_definitions"] = definitions
    # One string, because pandas copies attrs deeply at each step, and saves them as JSON.
    frame.attrs[_KEY] = json.dumps([[str(name) for name in frame.columns], *packed])


def definitions_of(X: Any, event_ids: np.ndarray | None) -> dict[str, Any] | None:
    """The definitions that `X` was stamped with; None if there are none or it has changed."""
    if _KEY not in getattr(X, "attrs", {}) or X.ndim != 2:
        return None
    names, packed_ids, packed_values = json.loads(X.attrs[_KEY])
    changed = [str(name) for name in X.columns if name not in names]
    if not changed and event_ids is not None and len(event_ids) == len(X):
        ids = np.frombuffer(base64.b64decode(packed_ids), np.uint64)
        values = np.frombuffer(base64.b64decode(packed_values)).reshape(len(ids), len(names))
        # Rows that share an id can differ, so only those with their own id bear witness.
        matching = np.flatnonzero(np.isin(event_ids, ids))
        found, first, counts = np.unique(event_ids[matching], return_index=True, return_counts=True)
        position = {identity: row for row, identity in enumerate(ids.tolist())}
        before = values[[position[identity] for identity in found[counts == 1].tolist()]]
        now = X.iloc[matching[first[counts == 1]]]
        changed = [
            name
            for name in X.columns
            if not np.allclose(now[name], before[:, names.index(name)], 1e-6, 0, equal_nan=True)
        ]
    if not changed:
        return dict(X.attrs["feature_definitions"])
    warnings.warn(
        f"the feature {changed[0]!r} is not as it was read, so the model cannot compute its "
        "features from event files; define it with read_events(features=...) for that",
        TreelevelWarning,
        stacklevel=4,
    )
    return None
