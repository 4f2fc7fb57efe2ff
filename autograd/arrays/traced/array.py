"""`TracedArray`: what stands for a large array of Values in a trace, and for any array of comparisons.

It has no item until Python asks for one. Its *layout* is a real array of bytes that are never read: NumPy
does the work of shapes on that, and the address of a byte is the position of a number in the storage.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.lib.stride_tricks import as_strided

from ...engine.value import Scalar, Value, operand, tracer
from ...tracing import Condition
from ..boxing import boxed, ordinary
from ..indexing import has_values, look_up, write_by_choosing
from ..masks import Flag, is_boolean
from ..strides import Strides, strided_blocks
from .nodes import is_long, is_short, is_whole, scalars_of
from .storage import Storage

# The methods that are one of NumPy's functions, and those that only move items.
_FUNCTIONS = frozenset((
    "all", "any", "argmax", "argmin", "argpartition", "argsort", "clip", "conj", "conjugate", "cumprod",
    "cumsum", "dot", "max", "mean", "min", "prod", "round", "searchsorted", "std", "sum", "take", "trace",
    "var",
))  # fmt: skip
_MOVES = frozenset(("diagonal", "repeat", "squeeze", "swapaxes", "transpose"))


def _address(array: np.ndarray) -> int:
    return array.__array_interface__["data"][0]  # type: ignore[no-any-return]


def memory_order(layout: np.ndarray) -> list[int]:
    """An array's axes, from the slowest in memory to the fastest."""
    return sorted(range(layout.ndim), key=lambda axis: -abs(layout.strides[axis]))


class TracedArray(NDArrayOperatorsMixin):
    """A view of a storage. It passes for an `ndarray` but is none, so that NumPy must ask for its items."""

    __slots__ = ("layout", "start", "storage")
    __array_ufunc__: Any
    eager: ClassVar[Any]  # the class of the arrays of Values that eager code gets

    def __init__(self, storage: Storage, layout: np.ndarray, start: int = 0) -> None:
        self.storage, self.layout, self.start = storage, layout, start

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        """What `isinstance` asks. pandas would hand what passes for an array to C, so it gets the truth."""
        if sys._getframe(1).f_globals.get("__name__", "").startswith("pandas."):
            return TracedArray
        return np.ndarray if self.storage.is_mask else self.eager

    @property
    def dtype(self) -> np.dtype:
        """As for the eager array."""
        return np.dtype(bool if self.storage.is_mask else object)

    @property
    def shape(self) -> tuple[int, ...]:
        """As for the eager array."""
        return self.layout.shape

    @shape.setter
    def shape(self, shape: Any) -> None:
        self.layout.shape = shape

    ndim, size = property(lambda self: self.layout.ndim), property(lambda self: self.layout.size)
    itemsize, nbytes = (
        property(lambda self: self.dtype.itemsize),
        property(lambda self: self.size * self.itemsize),
    )
    flags = property(lambda self: self.layout.flags)
    T = property(lambda self: self.view_of(self.layout.T))
    mT = property(lambda self: self.view_of(self.layout.mT))
    real = property(lambda self: self)
    is_undecided = property(lambda self: self.storage.is_mask and self.storage.memory is None)
    data = property(
        lambda self: self.eager.data.fget(self), lambda self, new: self.eager.data.fset(self, new)
    )
    grad = property(
        lambda self: self.eager.grad.fget(self), lambda self, new: self.eager.grad.fset(self, new)
    )

    # Nodes

    def view_of(self, layout: np.ndarray) -> TracedArray:
        """The array whose layout is this view of the layout."""
        return TracedArray(self.storage, layout, self.start + _address(layout) - _address(self.layout))

    def places(self) -> Strides:
        """The position of each item in the storage."""
        return Strides.of(self.start, self.layout.shape, self.layout.strides)

    def positions(self) -> np.ndarray:
        """The same, as an array that lies in memory as this one does."""
        return self._laid_over(self.storage.positions)

    def node(self) -> Scalar:
        """A node for all the items, last axis fastest, or one scalar if that serves for all."""
        return self.scalars()[0] if self.size == 1 else self.storage.at(self.places())

    def whole(self) -> Value:
        """The same, but never a scalar."""
        return self.storage.whole(self.places())

    def scalars(self) -> list[Scalar]:
        """A scalar for each item."""
        self.storage.trace.check_items(self.size)
        return self.storage.get(self.places().positions().tolist())

    def boxed(self) -> np.ndarray:
        """A copy as a real array of objects."""
        return _filled(self.layout, self.scalars(), self.storage.is_mask)

    def _laid_over(self, memory: np.ndarray) -> np.ndarray:
        strides = [step * memory.itemsize for step in self.layout.strides]
        if self.size == len(memory) and self.layout.flags.c_contiguous and self.layout.flags.writeable:
            return memory.reshape(self.shape)
        return as_strided(memory[self.start :], self.shape, strides, writeable=self.layout.flags.writeable)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        is_mask = self.storage.is_mask
        if copy or (dtype is not None and np.dtype(dtype) != self.dtype):
            if not is_mask or np.dtype(dtype or bool) == object:
                return np.asarray(self.boxed(), dtype)
            return np.array(self.__array__(), dtype)
        real = self._laid_over(self.storage.expose())
        if self.storage.is_shared_by_turns():
            real.flags.writeable = False
        return real if is_mask else real.view(self.eager)

    # Indexing

    def __getitem__(self, index: Any) -> Any:
        layout = self.layout
        if type(index) is int and layout.ndim == 1 and 0 <= index < len(layout):  # a loop over the items
            return self._item(self.start + index * layout.strides[0])
        parts = index if type(index) is tuple else (index,)
        if all(map(_is_basic, parts)):
            view = self.view_of(layout[parts if ... in parts else (*parts, ...)])
            return view if view.ndim or ... in parts else self._item(view.start)
        if has_values(index):
            return look_up(self, index)
        return gathered([self.storage], self.positions()[index], self.storage.is_mask)

    def _item(self, position: int) -> Any:
        (x,) = self.storage.get([position])
        return _flag(x) if self.storage.is_mask else x

    def __setitem__(self, index: Any, new: Any) -> None:
        if not self.layout.flags.writeable:
            raise ValueError("assignment destination is read-only")
        parts, storage = index if type(index) is tuple else (index,), self.storage
        if all(map(_is_basic, parts)):
            view = self.view_of(self.layout[parts if ... in parts else (*parts, ...)])
            is_same = type(new) is TracedArray and (new.storage, new.shape) == (storage, view.shape)
            if is_same and new.places() == view.places():  # as at the end of `a[1:] += b`
                return
            order = memory_order(view.layout)
            places: Any = view.view_of(view.layout.transpose(order)).places()
            shape = view.shape
        elif write_by_choosing(self, index, new):
            return
        else:
            places = np.asarray(self.positions()[index])
            shape, order = places.shape, list(range(places.ndim))
        if storage.is_mask and not is_boolean(new):
            new = np.not_equal(new, 0)
        count = math.prod(shape)
        if is_short(count) or tracer.get() is not storage.trace:
            given = _broadcast(boxed(new), shape).transpose(order).ravel().tolist()
            listed = places.positions() if isinstance(places, Strides) else places.ravel()
            storage.set(listed.tolist(), list(map(operand, given)))
        else:
            source = traced(new)
            storage.paste(places, source.view_of(_broadcast(source.layout, shape).transpose(order)).node())

    # The rest of an array's manners

    def copy(self, order: Any = "C") -> Any:
        """An array with a storage of its own."""
        return self.copied(order, self.storage.is_mask)

    def copied(self, order: Any, as_mask: bool) -> Any:
        """A copy, as a mask or as numbers."""
        self.storage.trace.check_array(self.shape)
        layout = np.empty_like(self.layout, order=order)
        in_order = self.view_of(self.layout.transpose(memory_order(layout)))
        if is_short(self.size) or tracer.get() is not self.storage.trace:
            return _of_scalars(layout, in_order.scalars(), as_mask)
        return new_array(in_order.node(), layout, as_mask)

    def reshape(self, *shape: Any, order: Any = "C", copy: bool | None = None) -> Any:
        """A view if strides can describe it, and else a copy."""
        self.storage.trace.check_array(self.shape)
        layout = self.layout.reshape(*shape, order=order)
        if not self.size or (np.may_share_memory(layout, self.layout) and not copy):
            return self.view_of(layout)
        order = "F" if order == "F" or (order == "A" and self.flags.f_contiguous) else "C"
        return self.copy(order).reshape(layout.shape, order=order)

    def ravel(self, order: Any = "C") -> Any:
        """A flat view if the items lie end to end, and else a copy."""
        self.storage.trace.check_array(self.shape)
        layout = self.layout.ravel(order)
        return self.view_of(layout) if np.may_share_memory(layout, self.layout) else self.flatten(order)

    def flatten(self, order: Any = "C") -> Any:
        """A flat copy."""
        copy = self.copy(order)
        return copy.ravel("K") if self.size else copy.reshape(0)

    def astype(self, dtype: Any, order: Any = "K", **options: Any) -> Any:
        """As floats this is a copy that keeps the graph, and a mask's items are Values that hold 1 or 0."""
        dtype, is_mask = np.dtype(dtype), self.storage.is_mask
        if dtype in (float, object) or (is_mask and dtype.kind in "fb"):
            return self.copied(order, dtype.kind == "b")
        return self != 0 if dtype.kind == "b" else np.asarray(self).astype(dtype, order, **options)

    def fill(self, new: Any) -> None:
        """Write one number everywhere."""
        self[...] = new

    def sort(self, *args: Any, **options: Any) -> None:
        """Sort in place."""
        self[...] = np.sort(self, *args, **options)

    def tolist(self) -> Any:
        """The items in nested lists. Those of a mask are real bools."""
        return (np.asarray(self) if self.storage.is_mask else self.boxed()).tolist()

    def item(self, *index: Any) -> Any:
        """One item."""
        found = self._item(self.positions().item(*index) if index or self.size != 1 else self.start)
        return bool(found) if self.storage.is_mask else found

    def __getattr__(self, name: str) -> Any:
        if name in _FUNCTIONS:
            return partial(getattr(np, name), self)
        if name in _MOVES:
            return lambda *args, **options: self.moved(lambda a: getattr(a, name)(*args, **options))
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"an array has no attribute {name!r}")
        return getattr(self.__array__(), name)

    def moved(self, move: Callable[[np.ndarray], Any]) -> Any:
        """What a function that only moves items makes of this array: a view wherever NumPy gives one."""
        found = move(self.layout)
        parts = found if isinstance(found, (list, tuple)) else [found]
        if all(np.may_share_memory(part, self.layout) or not part.size for part in parts):
            views = [self.view_of(part.view()) for part in parts]
            return type(found)(views) if parts is found else views[0]
        again = partial(gathered, [self.storage], is_mask=self.storage.is_mask)
        found = move(self.positions())
        return type(found)(map(again, found)) if isinstance(found, (list, tuple)) else again(found)

    def __len__(self) -> int:
        return len(self.layout)

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, x: Any) -> bool:
        return bool((self == x).any())

    def __bool__(self) -> bool:
        bool(self.layout)  # NumPy's error, unless it has one item
        return bool(self._item(self.start))

    def __copy__(self) -> Any:
        return self.copy("K")

    def __deepcopy__(self, _: object) -> Any:
        return self.copy("K")

    def __repr__(self) -> str:
        return repr(np.asarray(self)) if self.storage.is_mask else f"<traced array of shape {self.shape}>"


def _is_basic(part: Any) -> bool:
    """Whether a part of an index keeps to the array's memory."""
    return part is None or part is ... or type(part) in (int, slice) or isinstance(part, np.integer)


def _broadcast(new: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """What is assigned, in the shape of its target. NumPy lets it have more axes, of length 1."""
    extra = max(0, new.ndim - len(shape))
    try:
        return np.broadcast_to(new.reshape(new.shape[extra:]) if extra else new, shape)
    except ValueError:
        raise ValueError(
            f"could not broadcast input array from shape {new.shape} into shape {shape}"
        ) from None


def _flag(x: Scalar) -> Any:
    return Flag(x) if isinstance(x, Value) else np.bool_(x)


def _filled(like: np.ndarray, scalars: list[Scalar], is_mask: bool) -> np.ndarray:
    """Scalars, last axis fastest, as an array of objects that lies in memory as another does."""
    objects = [Condition(x) if isinstance(x, Value) else bool(x) for x in scalars] if is_mask else scalars
    array = np.empty_like(like, object)
    array[...] = np.fromiter(objects, object, len(objects)).reshape(like.shape)
    return array


def _of_scalars(layout: np.ndarray, scalars: list[Scalar], is_mask: bool) -> Any:
    """The array that has a new layout, and these scalars in the order of its memory."""
    if is_mask and tracer.get() and Value in map(type, scalars):
        mask = TracedArray(Storage(0.0, layout.size, is_mask), layout)
        mask.storage.written.update(enumerate(scalars))
        return mask
    array = np.empty_like(layout, bool if is_mask else object)
    array.ravel("K")[:] = np.fromiter(map(bool, scalars) if is_mask else scalars, array.dtype, layout.size)
    return array if is_mask else array.view(TracedArray.eager)


def new_array(node: Scalar, layout: np.ndarray, is_mask: bool = False) -> Any:
    """The array that has a new layout, and a node's numbers in the order of its memory."""
    if is_short(layout.size):
        return _of_scalars(layout, scalars_of([node]) if is_whole(node) else [node] * layout.size, is_mask)
    return TracedArray(Storage(node, layout.size, is_mask), layout)


def of_shape(node: Scalar, shape: Sequence[int], is_mask: bool = False) -> Any:
    """A node's numbers as an array of a shape, last axis fastest."""
    return new_array(node, np.empty(shape, np.uint8), is_mask)


def gathered(sources: Sequence[Storage], positions: Any, is_mask: bool) -> Any:
    """A new array, of the numbers at some positions in storages that are laid end to end."""
    layout, trace = np.empty_like(positions, np.uint8), sources[0].trace
    in_order, starts = (
        np.transpose(positions, memory_order(layout)),
        np.cumsum([0, *(x.count for x in sources)]),
    )
    if is_short(layout.size) or tracer.get() is not trace:
        which = np.searchsorted(starts, in_order.ravel(), "right") - 1
        pairs = zip(which.tolist(), (in_order.ravel() - starts[which]).tolist(), strict=True)
        scalars = [x for source, k in pairs for x in sources[source].get([k])]
        if not isinstance(positions, np.ndarray):
            return _flag(scalars[0]) if is_mask else scalars[0]
        return _of_scalars(layout, scalars, is_mask)
    if len(sources) == 1 and (strides := Strides.matching(in_order)):
        return new_array(sources[0].at(strides), layout, is_mask)
    if is_long(layout.size) and (blocks := strided_blocks(in_order, starts)):  # as from a roll or a join
        storage = Storage(0.0, layout.size, is_mask)
        for places, source, behind in blocks:
            storage.paste(places, sources[source].at(behind))
        return new_array(storage.current(), layout, is_mask)
    pieces = [x.whole(Strides.run(x.count)) for x in sources if x.count]
    return new_array(trace.gather(trace.joined(pieces), in_order.ravel()), layout, is_mask)


def as_mask(truths: Any) -> Any:
    """Bools and Conditions, one or an array of them, in the form that NumPy's comparisons give."""
    if type(truths) is TracedArray:
        return truths
    if not isinstance(truths, np.ndarray):
        return Flag(truths.node) if isinstance(truths, Condition) else np.bool_(truths)
    if not tracer.get():
        return np.asarray(truths, bool)
    layout = np.empty_like(truths, np.uint8, subok=False)
    in_order = np.asarray(truths).transpose(memory_order(layout)).ravel().tolist()
    return _of_scalars(layout, list(map(operand, in_order)), True)


def is_large(work: int, *operands: Any) -> bool:
    """Whether an operation on Values is better recorded as one node than as one for each number."""
    if not (trace := tracer.get()) or not work:
        return False
    arrays = [x for x in operands if type(x) is TracedArray]
    if not is_long(work) and all(is_short(x.size) for x in arrays):
        return False
    if any(x.storage.trace is not trace for x in arrays) or not all(map(holds_reals, operands)):
        return False
    return any(isinstance(x, (TracedArray, Condition)) or has_values(x) for x in operands)


def holds_reals(x: Any) -> bool:
    """Whether x is a real number or a Value, or an array of those."""
    if isinstance(x, (Value, Condition)) or (isinstance(x, (list, tuple)) and all(map(holds_reals, x))):
        return True
    return (x if isinstance(x, np.ndarray) else np.asarray(x)).dtype.kind in "biufO"


def traced(x: Any) -> TracedArray:
    """Anything that NumPy takes for an array, as a traced one that is only to be read."""
    if type(x) is TracedArray:
        return x
    if isinstance(x, (list, tuple)) and TracedArray in map(type, x):
        return traced(np.stack(x))
    is_mask = is_boolean(x)
    real = np.asarray(ordinary(x)) if isinstance(x, np.ndarray) else boxed(x)
    distinct = real[
        (..., *(slice(None if step else 1) for step in real.strides))
    ]  # without what is broadcast
    layout = np.empty_like(distinct, np.uint8)
    if distinct.size == 1:
        node = operand(distinct.item())
    else:
        node = tracer.get().table(distinct.transpose(memory_order(layout))) if distinct.size else 0.0
    return TracedArray(Storage(node, layout.size, is_mask), np.broadcast_to(layout, real.shape))
