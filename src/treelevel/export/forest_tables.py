"""A forest as the tables of the C evaluator.

They come from `trees.layout`, as those of the Numba kernels do, so both take the same steps in
the same order.
"""

import numpy as np

from treelevel.trees import layout
from treelevel.trees.forest import Forest
from treelevel.trees.lanes import WIDTH

# Trees that one point walks side by side, so that their memory reads overlap.
_GROUP = 8


class ForestTables:
    """What templates/forest.c.j2 prints. `kind` is "constant", "affine" or "polynomial"."""

    def __init__(self, forest: Forest) -> None:
        self.forest, self.routes = forest, layout.routes(forest)
        self.leaf_tables = tables = layout.leaf_tables(forest)
        self.group = min(_GROUP, forest.n_trees)
        starts = np.arange(0, forest.n_trees, self.group)
        self.group_depths = np.maximum.reduceat(self.routes.depths, starts)
        if isinstance(tables, layout.PolynomialLeaves):
            self.kind = "polynomial"
            # The C table of Chebyshev values holds one point, where the kernels' holds WIDTH.
            self.slots, self.n_chebyshev = tables.slots // WIDTH, tables.table_size // WIDTH
        else:
            self.kind = "affine" if len(tables.boxes) else "constant"
