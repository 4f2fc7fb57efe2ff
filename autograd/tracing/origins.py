"""Whose code is whose, going by where it was loaded from: a user may well have a `wave.py` of their own."""

import functools
import os
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

OURS = ("autograd.", "nn.")
_NUMERICAL = ("numpy.", "scipy.", "pandas.")

_PYTHONS = ("built-in", "frozen", os.path.dirname(os.__file__), os.path.join(sys.base_prefix, "DLLs"))
_BESIDE_NUMPY = os.path.dirname(os.path.dirname(np.__file__))
_BESIDE_US = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))


class Unwatched:
    """The base of our own records, which no snapshot looks into though a function can reach them."""

    __slots__ = ()


def is_installed(file: str) -> bool:
    """Whether a file belongs to an installed package."""
    return "-packages" in file


def library_of(space: Mapping[str, Any]) -> str:
    """The name of the module with these globals if it is Python's, ours, NumPy's, SciPy's or pandas'."""
    spec = space.get("__spec__")
    return _library(spec.name, spec.origin or "") if spec else ""


@functools.cache
def _library(name: str, origin: str) -> str:
    package = name.partition(".")[0]
    if f"{package}." in OURS:
        is_real = origin.startswith(os.path.join(_BESIDE_US, package, ""))
    elif f"{package}." in _NUMERICAL:
        is_real = is_installed(origin) or origin.startswith(os.path.join(_BESIDE_NUMPY, package, ""))
    else:
        is_real = package in sys.stdlib_module_names and origin.startswith(_PYTHONS)
    return name if is_real else ""


def is_library(module: object) -> bool:
    """Whether the module of this name is one whose lines mean nothing to a user."""
    name = library_of(getattr(sys.modules.get(str(module)), "__dict__", {}))
    return bool(name) and not name.startswith("pandas")
