"""The library code that is trusted to depend on its arguments alone. Whatever is not here is unseen."""

import functools
import sys
from types import BuiltinFunctionType
from typing import Any

import numpy as np

from ....tracing.origins import OURS, library_of

# All that was loaded from these modules, or from within them.
_MODULES = """
    abc _abc array bisect _bisect cmath collections _collections _collections_abc contextlib copy dataclasses
    enum fractions functools _functools heapq _heapq itertools math numbers operator _operator random _random
    re reprlib statistics string struct _struct textwrap types typing _typing weakref _weakref
    numpy.exceptions numpy.fft numpy.lib.stride_tricks numpy.linalg numpy.ma numpy.polynomial numpy.random
    scipy._external scipy._lib scipy.constants scipy.fft scipy.integrate scipy.interpolate scipy.linalg
    scipy.ndimage scipy.optimize scipy.signal scipy.sparse.linalg scipy.spatial scipy.special scipy.stats
"""
_PREFIXES = tuple(f"{module}." for module in _MODULES.split())

# And these very objects.
_MEMBERS = {
    "builtins": """abs all any ascii bin callable chr delattr dir divmod format getattr hasattr hash hex id
        isinstance issubclass iter len max min next oct ord pow print repr round setattr sorted sum vars""",
    "argparse": "Namespace",
    "datetime": "date datetime time timedelta timezone",
    "logging": "critical debug error info warning",
    "pathlib": "Path PosixPath PurePath PurePosixPath PureWindowsPath WindowsPath",
    "threading": "local",
    "time": "sleep",
    "warnings": "catch_warnings filterwarnings simplefilter warn",
    "numpy": """arange array asanyarray asarray asarray_chkfinite ascontiguousarray asfortranarray asmatrix
        bartlett blackman bmat bool_ broadcast broadcast_shapes c_ diag_indices dtype empty errstate eye finfo
        frombuffer fromfunction fromiter frompyfunc full generic hamming hanning identity iinfo indices
        isdtype isscalar issubdtype iterable kaiser mask_indices matrix mgrid ndarray ndenumerate ndindex
        nditer object_ ogrid ones poly1d promote_types r_ recarray require s_ str_ tri tril_indices
        triu_indices ufunc vectorize zeros""",
    "scipy.sparse": """block_array block_diag bmat diags diags_array eye eye_array hstack identity issparse
        kron spdiags tril triu vstack""",
    "pandas": """NA NaT Categorical DataFrame Index MultiIndex RangeIndex Series Timedelta concat crosstab cut
        factorize get_dummies isna merge notna pivot_table qcut to_numeric unique""",
}

_HEAP, _IMMUTABLE = 1 << 9, 1 << 8  # a class's flags: it was made at run time; it cannot be changed


def home_of(thing: Any) -> str:
    """The library module that defines a function or a class, or "" if none does, whatever it claims."""
    module = sys.modules.get(str(getattr(thing, "__module__", None)))
    found: Any = module
    for name in str(getattr(thing, "__qualname__", "")).split("."):
        found = getattr(found, "__dict__", {}).get(name)
    is_built_in = type(thing) is BuiltinFunctionType or (isinstance(thing, type) and is_native(thing))
    return library_of(vars(module)) if module and (found is thing or is_built_in) else ""


def is_native(kind: type) -> bool:
    """Whether a class is written in C."""
    return kind.__flags__ & (_HEAP | _IMMUTABLE) != _HEAP or isinstance(
        vars(kind).get("__new__"), BuiltinFunctionType
    )


def is_trusted(thing: Any, home: str) -> bool:
    """Whether a library's function or class, which was loaded from `home`, is on the list."""
    if f"{home}.".startswith(_PREFIXES) or is_listed(thing):
        return True
    if isinstance(thing, type):
        return home == "builtins" or home.startswith("scipy.sparse") or issubclass(thing, (np.number, tuple))
    return type(thing) is type(np.sum)  # NumPy's mark on each function that works on arrays


def is_trusted_by_any_name(module: str) -> bool:
    """Whether `getattr(module, name)` is taken to be trusted, as for an activation that is chosen by name."""
    return module == "numpy" or f"{module}.".startswith(_PREFIXES + OURS)


def is_listed(thing: Any) -> bool:
    """Whether this very object is on the list."""
    return any(id(thing) in _members(name, sys.modules.get(name)) for name in _MEMBERS)


@functools.cache
def _members(name: str, module: Any) -> dict[int, Any]:
    space = vars(module) if module and library_of(vars(module)) else {}
    return {id(space[member]): space[member] for member in _MEMBERS[name].split() if member in space}
