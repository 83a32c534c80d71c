"""A model is data: a domain, an input program, a forest and an output program."""

from treelevel.model.domain import Domain
from treelevel.model.model import Model, Spread
from treelevel.model.program import Program

__all__ = ["Domain", "Model", "Program", "Spread"]
