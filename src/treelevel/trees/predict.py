"""The prediction kernels. They use no fast-math, so that exported C gives the same numbers."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import overload
from numpy.typing import NDArray

from treelevel.jit import kernel
from treelevel.trees import layout
from treelevel.trees.lanes import WIDTH, clip, lane, load, mark_above, splat, store

if TYPE_CHECKING:
    from treelevel.trees.forest import Forest

Floats = NDArray[np.float64]

# Points per call of `sum_trees`: enough that several share a leaf.
BLOCK = 4096
# Points that pass through all trees together: few enough to stay in the first-level cache.
_TILE = 64
# Trees whose leaves are found before any is added.
_GROVE = 8
# Points that share each step of `_sweep`.
_SWEPT = 4 * WIDTH
_LARGEST = float(np.finfo(float).max)


class Predictor:
    """A forest's tables, and the kernels on them."""

    def __init__(self, forest: Forest) -> None:
        self.routes = layout.routes(forest)
        self.leaves = layout.leaf_tables(forest)
        self.n_outputs = forest.n_outputs

    def predict(self, u: Floats) -> Floats:
        out = np.empty((len(u), self.n_outputs))
        for start in range(0, len(u), BLOCK):
            columns = u[start : start + BLOCK].T.copy()
            n = columns.shape[1]
            sums = np.empty((self.n_outputs, n))
            _SUMS[type(self.leaves)](self.routes, self.leaves, columns, n, sums)
            out[start : start + n] = sums.T
        return out

    def apply(self, u: Floats) -> NDArray[np.int32]:
        leaves = np.empty((len(self.routes.depths), len(u) + 3), np.int32)
        for start in range(0, len(u), BLOCK):
            columns = u[start : start + BLOCK].T.copy()
            n = columns.shape[1]
            points = np.zeros((2 * len(columns), n + 3))
            _gather(columns, 0, n, points)
            for tree, row in enumerate(leaves):
                _find_leaves(self.routes, tree, points, n, row[start:])
        return leaves[:, : len(u)].T


@kernel
def _aligned(n_rows: int, n_columns: int) -> Floats:
    """Zeros that start on a cache line."""
    memory = np.zeros(n_rows * n_columns + WIDTH)
    start = -np.int64(memory.ctypes.data) // 8 % WIDTH
    return memory[start : start + n_rows * n_columns].reshape(n_rows, n_columns)


@kernel
def _gather(columns: Floats, start: int, n: int, points: Floats) -> None:
    """Copy n points, then again in such a way that missing values go right."""
    n_axes = len(columns)
    for axis in range(n_axes):
        for i in range(n):
            u = columns[axis, start + i]
            points[axis, i] = u
            points[n_axes + axis, i] = np.inf if u != u else (_LARGEST if u > _LARGEST else u)


@kernel(inline="always")
def _find_leaves(routes: Any, tree: int, points: Floats, n: int, found: Any) -> None:
    """Walk four points at a time, without a branch. Both arrays have room for whole fours."""
    nodes, node_leaf, depth = routes.nodes, routes.node_leaf, routes.depths[tree]
    for quad in range((n + 3) // 4):
        i = 4 * quad
        a = b = c = d = np.uint64(tree)
        for _ in range(depth):
            a = nodes[a].next + np.uint64(points[nodes[a].column, i] > nodes[a].threshold)
            b = nodes[b].next + np.uint64(points[nodes[b].column, i + 1] > nodes[b].threshold)
            c = nodes[c].next + np.uint64(points[nodes[c].column, i + 2] > nodes[c].threshold)
            d = nodes[d].next + np.uint64(points[nodes[d].column, i + 3] > nodes[d].threshold)
        found[i], found[i + 1] = node_leaf[a], node_leaf[b]
        found[i + 2], found[i + 3] = node_leaf[c], node_leaf[d]


@kernel(inline="always")
def _sweep(cuts: Any, first: int, end: int, points: Floats, marks: Floats) -> None:
    """Try every split of a small tree on a tile of points, with lanes over the points.

    A split that sends a point right marks the leaves on its left. The point's leaf is the first
    without a mark (QuickScorer: Lucchese et al., SIGIR 2015).
    """
    for i in range(0, _TILE, _SWEPT):
        a = b = c = d = splat(0.0)
        for k in range(first, end):
            cut = cuts[np.uint64(k)]
            left, limit, at = splat(cut.left), splat(cut.threshold), cut.column * _TILE + i
            a = mark_above(a, left, load(points, at), limit)
            b = mark_above(b, left, load(points, at + WIDTH), limit)
            c = mark_above(c, left, load(points, at + 2 * WIDTH), limit)
            d = mark_above(d, left, load(points, at + 3 * WIDTH), limit)
        store(marks, i, a)
        store(marks, i + WIDTH, b)
        store(marks, i + 2 * WIDTH, c)
        store(marks, i + 3 * WIDTH, d)


@kernel
def _position(u: float, centre: float, scale: float) -> float:
    """Where u lies in a leaf's box, from −1 to 1."""
    t = (u - centre) * scale
    t = t if t == t else 0.0
    t = t if t > -1.0 else -1.0
    return t if t < 1.0 else 1.0


@kernel
def _sum_affine(routes: Any, tables: Any, columns: Floats, n: int, out: Floats) -> None:
    """Lanes run over the outputs."""
    leaves, boxes, box_index, coefficients, bounds, cuts, cut_starts = tables
    n_trees, stride, tile = len(routes.depths), coefficients.shape[1], min(n, _TILE)
    points = _aligned(2 * len(columns), _TILE if n >= _SWEPT else n + 3)
    found = np.empty((_GROVE, _TILE), np.int32)
    marks = np.empty(_TILE)
    bits = marks.view(np.int64)
    sums, t = _aligned(tile, stride), np.zeros((tile, len(boxes)))
    for start in range(0, n, _TILE):
        m = min(_TILE, n - start)
        _gather(columns, start, m, points)
        for i in range(m):
            for j in range(len(boxes)):
                t[i, j] = _position(points[boxes[j].axis, i], boxes[j].centre, boxes[j].scale)
        sums.fill(0.0)
        for first_tree in range(0, n_trees, _GROVE):
            n_found = min(_GROVE, n_trees - first_tree)
            for tree in range(n_found):
                first, end = cut_starts[first_tree + tree], cut_starts[first_tree + tree + 1]
                if end > first and m >= _SWEPT:
                    _sweep(cuts, first, end, points, marks)
                    first_leaf = cuts[first].first_leaf
                    for i in range(_TILE):
                        found[tree, i] = first_leaf + trailing_zeros(~bits[i])
                else:
                    _find_leaves(routes, first_tree + tree, points, m, found[tree])
            if len(boxes) == 0 and len(bounds) == 0:
                for i in range(m):
                    for o in range(0, stride, WIDTH):
                        total = load(sums, i * stride + o)
                        for tree in range(n_found):
                            total = total + load(coefficients, found[tree, i] * stride + o)
                        store(sums, i * stride + o, total)
                continue
            for tree in range(n_found):
                for i in range(m):
                    leaf = leaves[np.uint64(found[tree, i])]
                    # Two sets of lanes at a time; at an odd end, the last one twice.
                    for o in range(0, stride, 2 * WIDTH):
                        step = WIDTH if o + WIDTH < stride else 0
                        at = leaf.term * stride + o
                        a, b = load(coefficients, at), load(coefficients, at + step)
                        for j in range(leaf.box, leaf.box + leaf.n_axes):
                            at += stride
                            position = splat(t[i, box_index[np.uint64(j)]])
                            a = a + position * load(coefficients, at)
                            b = b + position * load(coefficients, at + step)
                        if len(bounds):
                            at = 2 * found[tree, i] * stride + o
                            a = clip(a, load(bounds, at), load(bounds, at + stride))
                            at += step
                            b = clip(b, load(bounds, at), load(bounds, at + stride))
                        at = i * stride + o
                        a, b = load(sums, at) + a, load(sums, at + step) + b
                        store(sums, at, a)
                        store(sums, at + step, b)
        for o in range(len(out)):
            for i in range(m):
                out[o, start + i] = sums[i, o]


@kernel
def _group(found: Any, n: int, counts: Any, order: Any) -> None:
    """Bring points of one leaf together: a counting sort on the low bits of the leaf's number."""
    mask = len(counts) - 1
    counts.fill(0)
    for i in range(n):
        counts[found[i] & mask] += 1
    end = 0
    for bucket in range(len(counts)):
        end += counts[bucket]
        counts[bucket] = end
    for i in range(n):
        counts[found[i] & mask] -= 1
        order[counts[found[i] & mask]] = i


@kernel
def _sum_polynomials(routes: Any, tables: Any, columns: Floats, n: int, out: Floats) -> None:
    """Lanes run over points that share a leaf."""
    leaves, boxes, coefficients, bounds, bases, runs, slots, table_size = tables
    n_buckets = 1
    while n_buckets < n:
        n_buckets *= 2
    points = np.zeros((2 * len(columns), n + 3))
    indices = np.empty(n_buckets + 2 * n + 3, np.int32)
    counts, order, found = indices[:n_buckets], indices[n_buckets:], indices[n_buckets + n :]
    table, members = _aligned(np.int64(1), table_size)[0], np.empty(WIDTH, np.uint32)
    one = splat(1.0)
    store(table, 0, one)
    _gather(columns, np.int64(0), n, points)
    out.fill(0.0)
    for tree in range(len(routes.depths)):
        _find_leaves(routes, tree, points, n, found)
        _group(found, n, counts, order)
        start = 0
        while start < n:
            index = found[order[start]]
            m = 1
            while m < WIDTH and start + m < n and found[order[start + m]] == index:
                m += 1
            # Spare lanes repeat the last point, so that every loop over lanes has one length.
            for i in range(WIDTH):
                members[i] = order[start + min(i, m - 1)]
            leaf = leaves[index]
            basis = bases[leaf.basis]
            for j in range(leaf.n_axes):
                box, row = boxes[leaf.box + j], np.uint64((j * basis.n_degrees + 1) * WIDTH)
                axis, centre, scale = np.uint64(box.axis), box.centre, box.scale
                for i in range(WIDTH):
                    table[row + np.uint64(i)] = _position(points[axis, members[i]], centre, scale)
            for j in range(leaf.n_axes):
                at = j * basis.n_degrees * WIDTH
                previous, current = one, load(table, at + WIDTH)
                twice = current + current
                store(table, at, one)
                for degree in range(2, basis.n_degrees):
                    previous, current = current, twice * current - previous
                    store(table, at + degree * WIDTH, current)
            for o in range(len(out)):
                total, term = splat(0.0), leaf.term
                for r in range(basis.first_run, basis.end_run):
                    run = runs[np.uint64(r)]
                    factor, inner, middle = one, splat(0.0), run.slot + run.n_factors
                    for s in range(run.slot, middle):
                        factor = factor * load(table, slots[np.uint64(s)])
                    for s in range(middle, middle + run.n_terms):
                        coefficient = splat(coefficients[np.uint64(term), o])
                        inner = inner + coefficient * load(table, slots[np.uint64(s)])
                        term += 1
                    total = total + factor * inner
                if len(bounds):
                    total = clip(total, splat(bounds[index, 0, o]), splat(bounds[index, 1, o]))
                for i in range(m):
                    out[o, members[i]] += lane(total, i)
            start += m


_SUMS = {layout.AffineLeaves: _sum_affine, layout.PolynomialLeaves: _sum_polynomials}


def sum_trees(routes: Any, tables: Any, columns: Floats, n: int, out: Floats) -> None:
    """For kernels: out[output, i] = the forest at columns[:, i], for i < n."""
    raise NotImplementedError("sum_trees exists only inside kernels")


@overload(sum_trees, strict=False)
def _choose_sum(routes: Any, tables: Any, columns: Any, n: Any, out: Any) -> Any:
    # Chosen by type, so that only the kind of leaf in use is compiled.
    chosen = _SUMS[tables.instance_class]
    return lambda routes, tables, columns, n, out: chosen(routes, tables, columns, n, out)
