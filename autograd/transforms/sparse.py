"""Sparse derivatives: where their entries are, and how they become SciPy's matrices."""

from collections.abc import Callable
from copy import copy
from typing import Any, NamedTuple, NoReturn

import numpy as np

from ..tracing import needs_graph

_DENSE = "Leave out sparse=True"


class Pattern(NamedTuple):
    """Where the entries of a matrix are."""

    shape: tuple[int, int]
    places: bytes  # row * columns + column for each, as sorted int64. Bytes can be compared and hashed

    @staticmethod
    def of(shape: tuple[int, int], places: np.ndarray) -> "Pattern":
        """The pattern with entries at these sorted places."""
        return Pattern(shape, places.astype(np.int64).tobytes())

    def matrix(self, entries: np.ndarray) -> Any:
        """The `csr_array` with these entries or, for Values on their way out of `jit`, a stand-in."""
        if entries.ndim != 1:
            raise TypeError(f"vmap and scan cannot stack sparse matrices. {_DENSE}")
        if entries.dtype != object:
            return self._csr(entries)
        if not needs_graph.get():
            raise TypeError(
                "this derivative depends on a Value made before the call, and a sparse matrix cannot keep "
                f"that graph. {_DENSE}, or get plain numbers from jit(...) with plain arguments"
            )
        return SparseValues(self, entries)

    def maker(self) -> Callable[[np.ndarray], Any]:
        """A quick `matrix` for floats. SciPy checks the pattern once, and each result is a copy of that."""
        model = self._csr(np.zeros(len(self.places) // 8))
        indices, indptr = model.indices, model.indptr

        def make(entries: np.ndarray) -> Any:
            made = copy(model)
            made.data, made.indices, made.indptr = entries, indices.copy(), indptr.copy()
            return made

        return make

    def _csr(self, entries: np.ndarray) -> Any:
        from scipy.sparse import csr_array

        index = np.int32 if max(*self.shape, len(entries)) < 2**31 else np.int64  # as SciPy's solvers want
        rows, columns = np.divmod(np.frombuffer(self.places, np.int64), max(1, self.shape[1]))
        starts = np.searchsorted(rows, np.arange(self.shape[0] + 1))
        return csr_array((entries, columns.astype(index), starts.astype(index)), self.shape)


class SparseValues:
    """A sparse matrix whose entries are Values. All that can be done with it is to return it from `jit`."""

    def __init__(self, pattern: Pattern, entries: np.ndarray) -> None:
        self.pattern, self.entries = pattern, entries

    def _refuse(self, *_: Any) -> NoReturn:
        raise TypeError(
            "a sparse derivative cannot be used inside a transform or a compiled function, since it cannot "
            f"keep its graph. {_DENSE}, or return it from jit and use it outside"
        )

    __getattr__ = __getitem__ = __neg__ = __abs__ = __pow__ = __truediv__ = _refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __matmul__ = __rmatmul__ = _refuse


def taken_apart(x: Any) -> tuple[Pattern, np.ndarray] | None:
    """The pattern and entries of what `Pattern.matrix` gives. None for anything else."""
    if type(x) is SparseValues:
        return x.pattern, x.entries
    if type(x).__name__ != "csr_array" or x.ndim != 2 or x.dtype != float:
        return None
    x = x.tocoo(copy=True)
    x.sum_duplicates()  # which also sorts
    return Pattern.of(x.shape, x.row.astype(np.int64) * x.shape[1] + x.col), x.data
