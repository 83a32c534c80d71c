"""A node of a partition that is still growing."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from treelevel.trees.forest import Split, Tree


@dataclass(eq=False, kw_only=True)
class Node:
    """A leaf, until it is `cut` at (axis, threshold) into two `children`."""

    cut: tuple[int, float] = (0, 0.0)
    children: Sequence[Self] = ()

    def leaves(self) -> Iterator[Self]:
        if not self.children:
            yield self
        for child in self.children:
            yield from child.leaves()

    def tree(self, leaf: Callable[[Self], Tree]) -> Tree:
        """The finished tree. `leaf` is called for each leaf, in the order of `leaves`."""
        if not self.children:
            return leaf(self)
        left, right = (child.tree(leaf) for child in self.children)
        return Split(*self.cut, left, right)
