"""The binned likelihood as a pyhf workspace, with a patch for each point in the coefficients."""

import hashlib
import json
import re
from typing import Any

import numpy as np

from treelevel.errors import InputError
from treelevel.inference.statistic import Statistic

_SCHEMA = "1.0.0"
# The schema demands a HEPData record, which only a published analysis has.
_NO_RECORD = "ins0000000"


def to_pyhf(
    statistic: Statistic, counts: np.ndarray, thetas: np.ndarray
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The SM workspace with `counts` as its observations, and the patch set for `thetas`."""
    names = statistic.basis.coefficients
    for theta in thetas[~statistic.is_valid(thetas)][:1]:
        point = dict(zip(names, theta.tolist(), strict=True))
        raise InputError(f"a yield is negative at {point}, so it has no likelihood to export")
    channels = list(enumerate(statistic.simulation.analysis.channels))
    bins = [statistic.bins_of(index) for index, _ in channels]
    workspace = {
        "channels": [
            {"name": name, "samples": _samples(statistic, index, np.zeros(len(names)))}
            for index, name in channels
        ],
        "observations": [{"name": name, "data": counts[bins[i]].tolist()} for i, name in channels],
        "measurements": [{"name": "eft", "config": {"poi": "", "parameters": []}}],
        "version": _SCHEMA,
    }
    patches = [
        {
            "metadata": {"name": f"point_{number}", "values": theta.tolist()},
            "patch": [
                {
                    "op": "replace",
                    "path": f"/channels/{index}/samples",
                    "value": _samples(statistic, index, theta),
                }
                for index, _ in channels
            ],
        }
        for number, theta in enumerate(thetas)
    ]
    text = json.dumps(workspace, sort_keys=True, ensure_ascii=False)
    metadata = {
        "description": f"Yields at points in {', '.join(names)}",
        "digests": {"sha256": hashlib.sha256(text.encode()).hexdigest()},
        "labels": [re.sub(r"\W", "_", name, flags=re.ASCII) for name in names],
        "references": {"hepdata": _NO_RECORD},
    }
    return workspace, {"metadata": metadata, "patches": patches, "version": _SCHEMA}


def _samples(statistic: Statistic, channel: int, theta: np.ndarray) -> list[dict[str, Any]]:
    likelihood, parts = statistic.truth, statistic.simulation.parts
    nuisances, bins = likelihood.nuisances, statistic.bins_of(channel)
    own = [index for index, part in enumerate(parts) if part.channel == channel]
    entries = statistic.entry_at[own][:, bins]
    yields = (likelihood.yields @ statistic.basis(theta))[entries]
    # pyhf adds the samples' errors in quadrature; shared like this, they add up to δ_b.
    shares = np.abs(yields) / np.maximum(np.linalg.norm(yields, axis=0), 1e-300)
    errors = shares * likelihood.errors[bins] * np.abs(yields.sum(axis=0))
    names = [parts[index].sample.name for index in own]
    samples = []
    for position, (entry, nominal) in enumerate(zip(entries, yields, strict=True)):
        modifiers: list[dict[str, Any]] = []
        for name, systematic in parts[own[position]].sample.systematics.items():
            if systematic.is_normalization:
                data = {"hi": systematic.up, "lo": systematic.down}
                modifiers.append({"name": name, "type": "normsys", "data": data})
            else:
                row = nuisances.names.index(name)
                data = {
                    "hi_data": (nominal * (1 + nuisances.shape_up[row, entry])).tolist(),
                    "lo_data": (nominal * (1 + nuisances.shape_down[row, entry])).tolist(),
                }
                modifiers.append({"name": name, "type": "histosys", "data": data})
        if likelihood.errors.any():
            name = f"staterror_{parts[own[0]].sample.channel}"
            modifiers.append({"name": name, "type": "staterror", "data": errors[position].tolist()})
        name = names[position]
        unique = f"{name}_{position + 1}" if names.count(name) > 1 else name
        samples.append({"name": unique, "data": nominal.tolist(), "modifiers": modifiers})
    return samples
