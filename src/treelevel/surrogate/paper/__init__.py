"""The method of Bishara and Montull, Phys. Rev. D 107, L071901, and their study of it."""

from treelevel.surrogate.paper.boosters import fit_paper
from treelevel.surrogate.paper.regions import paper_points

__all__ = ["fit_paper", "paper_points"]
