"""Save a sample's features and polynomial weights as a flat table that `read_events` reads back."""

import numpy as np

from treelevel.errors import InputError
from treelevel.events.column_names import HASH_COLUMNS
from treelevel.events.conventions import TERM_PREFIX, VARIATION_PREFIX, weight_id
from treelevel.events.sample import Sample
from treelevel.files import PathLike
from treelevel.tables import write_table


def write_events(path: PathLike, sample: Sample) -> None:
    """Write features, event ids, and the EFT, scale and PDF weights to ROOT, Parquet or CSV."""
    weights, dtype = sample.weights, sample.weights.monomials.dtype
    halves = (half.astype(np.uint32) for half in np.divmod(sample.event_ids, np.uint64(2**32)))
    columns = {**dict(zip(HASH_COLUMNS, halves, strict=True)), "weight": weights.sm.astype(dtype)}
    for term, values in zip(weights.terms, weights.monomials.T, strict=True):
        columns[TERM_PREFIX + "__".join(term)] = values
    for name, factors in sample.variations.items():
        if weight_id(VARIATION_PREFIX + name):
            columns[VARIATION_PREFIX + name] = (factors * weights.sm).astype(dtype)
    if clash := sorted(set(columns) & set(sample.features.columns)):
        raise InputError(f"the feature {clash[0]!r} has the name of a column of weights")
    columns = {**{str(name): values for name, values in sample.features.items()}, **columns}
    if str(path).lower().endswith(".root"):
        from treelevel.events.root import write_root

        write_root(path, columns)
    else:
        write_table(path, columns)
