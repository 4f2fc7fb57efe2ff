"""Finds all that a function depends on. Each thing that it meets is watched, trusted, or else unseen.

`visits` has the closed set of what can be watched, and `trusted` the list of what needs no watching. An
attribute is followed only once some code names it, so a model's other methods, and their data, do not count.
"""

from .visits import search
from .walk import BOOKKEEPING, Dependencies

__all__ = ["BOOKKEEPING", "Dependencies", "search"]
