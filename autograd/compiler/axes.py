"""Splits the arguments of a call of `vmap` into arrays of rows and what all rows share."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..arrays.traced.nodes import next_pieces
from ..engine.value import Scalar
from ..transforms.structure import (
    NUMBER,
    Tree,
    array_shape,
    as_array,
    has_labels,
    named_parts,
    named_shape,
    size,
    split,
)


class Mapped:
    """The arguments of one call. `shape` is that of one row's."""

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any], in_axes: Any) -> None:
        axes = tuple(in_axes) if isinstance(in_axes, (tuple, list)) else (in_axes,) * len(args)
        if len(axes) != len(args):
            raise ValueError(f"in_axes has {len(axes)} entries, but the call has {len(args)} arguments")
        self.arrays: list[np.ndarray] = []
        self.blocks: list[Any] = []
        self.mapped: list[tuple[bool, int]] = []  # for each run of one row's scalars, with its length
        self._labels: Any = None  # of the rows
        shapes = tuple(map(self._split, args, axes))
        self.shape = Tree(tuple, None, (Tree(tuple, None, shapes), self._split(kwargs, None)))
        lengths = [len(array) for array in self.arrays]
        if len(set(lengths)) != 1:
            raise ValueError(f"vmap needs arrays with one number of rows, got lengths {lengths}")
        self.count = lengths[0]

    def _split(self, arg: Any, axis: Any) -> Tree:
        if axis is None:
            shape = split(arg, self.blocks, ints=False)
            self.mapped.append((False, size(shape)))
            return shape
        if isinstance(axis, (tuple, list)) or named_parts(axis) is not None:
            return self._nested(arg, axis)
        if not isinstance(axis, (int, np.integer)):
            raise TypeError(f"in_axes holds integers and None, in tuples, lists and dicts; got {axis!r}")
        if (parts := named_parts(arg)) is not None:
            return self._nested(arg, dict.fromkeys(parts, axis))
        if isinstance(arg, tuple) and any(named_parts(x) or np.iterable(x) for x in arg):
            if type(arg) is tuple and all(type(x) is tuple and not any(map(np.iterable, x)) for x in arg):
                raise ValueError(
                    "a tuple of tuples is ambiguous: it could be rows, or separate arrays. "
                    "Pass a list for rows, or a tuple of lists for separate arrays"
                )
            return self._nested(arg, [axis] * len(arg))
        return self._array(arg, int(axis))

    def _nested(self, arg: Any, axes: Any) -> Tree:
        parts, own_axes = named_parts(arg), named_parts(axes)
        if parts is not None and own_axes is not None and own_axes.keys() == parts.keys():
            return named_shape(arg, {key: self._split(item, own_axes[key]) for key, item in parts.items()})
        if own_axes is None and isinstance(arg, (tuple, list)) and len(axes) == len(arg):
            return Tree(type(arg), None, tuple(map(self._split, arg, axes)))
        keys = f" with the keys {list(parts)}" if parts is not None else ""
        length = f" of {len(arg)}" if isinstance(arg, (tuple, list)) else ""
        raise ValueError(f"in_axes has {axes!r} where the call has a {type(arg).__name__}{keys}{length}")

    def _array(self, arg: Any, axis: int) -> Tree:
        if not hasattr(arg, "__len__") or isinstance(arg, str) or getattr(arg, "ndim", 1) == 0:
            raise ValueError(
                f"vmap maps over arrays, got {arg!r}. To share an argument, give None in in_axes"
            )
        array = as_array(arg)
        self.arrays.append(array := np.moveaxis(array, axis, 0) if axis else array)
        if has_labels(arg):
            labels = arg.axes[axis]
            if (
                self._labels is not None
                and len(labels) == len(self._labels)
                and not labels.equals(self._labels)
            ):
                raise ValueError(
                    "vmap matches rows by position, but these pandas objects label theirs differently. "
                    "Align them, as in b.loc[a.index], or pass .to_numpy()"
                )
            self._labels = labels
        shape = array_shape(array.dtype, array.shape[1:])
        if array.ndim == 1:
            shape = Tree(bool) if shape.kind is np.bool_ else NUMBER
        self.mapped.append((True, size(shape)))
        return shape

    def row(self, index: int) -> list[Any]:
        """One row of each array. With no rows, ones stand in, to find the shape of the results."""
        return [x[index, ...] if self.count else np.ones(x.shape[1:]) for x in self.arrays]

    def merge(self, row: Sequence[Scalar], shared: Sequence[Scalar]) -> list[Scalar]:
        """All the scalars of one row's arguments, in order."""
        sources = iter(shared), iter(row)
        return [x for mapped, count in self.mapped for x in next_pieces(sources[mapped], count)]
