"""Finds all that a function can reach, and sets a watch on each thing that could change.

The walk follows closures, defaults, containers and the globals that code names. It follows an attribute
only once some code that it has reached reads that name, so a model's other methods, and the data that
they keep, do not count. Code that uses `getattr` or the like could read any.
"""

from .findings import BOOKKEEPING, Reach, Unwatched
from .search import reach_from

__all__ = ["BOOKKEEPING", "Reach", "Unwatched", "reach_from"]
