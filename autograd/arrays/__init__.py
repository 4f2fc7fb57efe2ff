"""NumPy and SciPy on arrays of Values."""

from ..engine.value import Value
from .ufuncs import dispatch

Value.__array_ufunc__ = dispatch
