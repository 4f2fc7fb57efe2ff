"""Takes arguments and results apart into scalars, and puts scalars back into the same shapes."""

import dataclasses
import enum
import math
from collections.abc import Callable, Hashable, Iterator
from functools import cached_property
from itertools import islice
from types import MethodType
from typing import Any, NamedTuple

import numpy as np

from ..arrays.array import value_array
from ..arrays.boxing import ordinary
from ..arrays.traced.array import TracedArray
from ..arrays.traced.nodes import is_short, next_pieces
from ..arrays.traced.operations import array_of
from ..engine.floats import REAL_TYPES
from ..engine.value import Scalar, Value, operand, tracer
from ..tracing import Condition
from ..tracing.origins import OURS, is_library
from .sparse import Pattern, taken_apart


class Tree(NamedTuple):
    """The structure of a nest of numbers, without the numbers."""

    # float, bool, np.ndarray, np.bool_ (an array of bools), dict, a dataclass, a list or tuple type, None,
    kind: Any  # or Pattern for a sparse matrix, whose one part is its entries
    detail: Any = None  # an array's shape, the parts' names, a pattern, or the other thing with its type
    parts: tuple["Tree", ...] = ()


NUMBER = Tree(float)
_EXACT = 2**53  # a float holds every integer up to this
_CONSTANTS = (str, bytes, int, np.integer, enum.Enum)


def identity(thing: Any) -> Hashable:
    """What is equal only for the very same thing. A method is a new object each time that it is looked up."""
    return (id(thing.__func__), id(thing.__self__)) if type(thing) is MethodType else id(thing)


class _Itself(tuple[type, Any]):
    """The detail for a function or a module. Its own `==` may call two of them equal, or be unhashable."""

    def __eq__(self, other: object) -> bool:
        return type(other) is _Itself and identity(self[1]) == identity(other[1])

    def __hash__(self) -> int:
        return hash(identity(self[1]))


def is_an_actor(x: Any) -> bool:
    """Whether x is known by its identity: a function, a model, an optimiser or an object of the user's."""
    kind = type(x)
    is_ours = kind.__module__.startswith(OURS)
    return callable(x) or (hasattr(x, "__dict__") and (is_ours or not is_library(kind.__module__)))


def has_labels(x: Any) -> bool:
    """Whether x is a pandas Series or DataFrame."""
    return hasattr(type(x), "iloc")


def named_parts(x: Any) -> dict[Any, Any] | None:
    """The contents of a dict or a dataclass. None for all else, and for a model, which keeps its weights."""
    if isinstance(x, dict):
        return x
    if not dataclasses.is_dataclass(kind := type(x)) or callable(getattr(kind, "parameters", None)):
        return None
    names = [field.name for field in dataclasses.fields(kind) if hasattr(x, field.name)]
    names += [
        n for n in getattr(x, "__dict__", ()) if not isinstance(getattr(kind, n, None), cached_property)
    ]
    return {name: getattr(x, name) for name in names}


def named_shape(x: Any, parts: dict[Any, Tree]) -> Tree:
    """The shape of a dict or a dataclass, given those of its parts."""
    return Tree(dict if isinstance(x, dict) else type(x), tuple(parts), tuple(parts.values()))


def has_names(shape: Tree) -> bool:
    """Whether a shape is that of a dict or a dataclass."""
    return shape.kind is dict or dataclasses.is_dataclass(shape.kind)


def _filled(kind: Any, parts: dict[Any, Any]) -> Any:
    """A dict or a dataclass. Its `__init__` does not run: that may convert, or refuse a gradient's signs."""
    if issubclass(kind, dict):
        return parts
    made = object.__new__(kind)
    for name, part in parts.items():
        object.__setattr__(made, name, part)
    return made


def _sequence(kind: Any, parts: list[Any]) -> Any:
    return kind(*parts) if hasattr(kind, "_fields") else kind(parts)


def map_nest(change: Callable[[Any], Any], x: Any) -> Any:
    """The same containers, with `change` applied to all else in them."""
    if isinstance(x, (list, tuple)):
        return _sequence(type(x), [map_nest(change, part) for part in x])
    if (parts := named_parts(x)) is not None:
        return _filled(type(x), {name: map_nest(change, part) for name, part in parts.items()})
    return change(x)


def split(x: Any, blocks: list[Any], bools: bool = False, ints: bool = True, results: bool = False) -> Tree:
    """Append the scalars and arrays in `x` to `blocks`, and return what is left.

    Bools and integers count as numbers only if `bools` and `ints` are set. `results` is for what a function
    returned, whose lists will be arrays, and whose labels nothing will look at.
    """
    if type(x) in (float, Value):  # the usual cases first
        blocks.append(x)
        return NUMBER
    if type(x) is np.ndarray and x.dtype.kind == "f":
        blocks.append(x)
        return Tree(np.ndarray, x.shape)
    if isinstance(x, (list, tuple)):
        ints = ints or (results and isinstance(x, list))
        return Tree(type(x), None, tuple([split(item, blocks, bools, ints, results) for item in x]))
    if (parts := named_parts(x)) is not None:
        return named_shape(
            x, {name: split(item, blocks, bools, ints, results) for name, item in parts.items()}
        )
    if isinstance(x, (bool, np.bool_, Condition)):
        if not bools:
            return Tree(None, (bool, bool(x)))
        blocks.append(x.node if isinstance(x, Condition) else float(x))
        return Tree(bool)
    if not ints and isinstance(x, (int, np.integer)):
        return Tree(None, (type(x), x))
    if isinstance(x, (Value, *REAL_TYPES)) and not isinstance(x, enum.Enum):
        blocks.append(operand(x))
        return NUMBER
    if results and (sparse := taken_apart(x)):
        return Tree(Pattern, sparse[0], (split(sparse[1], blocks),))
    if not isinstance(x, (str, bytes)) and (hasattr(x, "__array__") or isinstance(x, range)):
        blocks.append(as_array(x))
        if has_labels(x) and not results and blocks[-1].dtype != object:  # one of Values was computed
            raise TypeError(
                f"the function would get a plain array for this {type(x).__name__}, without its labels, and "
                "methods such as std() would differ. Pass .to_numpy(), or a dict of its items"
            )
        return array_shape(blocks[-1].dtype, blocks[-1].shape)
    return Tree(None, _Itself((type(x), x)) if is_an_actor(x) else (type(x), x))


def array_shape(dtype: np.dtype, extent: tuple[int, ...]) -> Tree:
    """The shape of an array. A mask stays a mask."""
    return Tree(np.bool_ if dtype.kind == "b" else np.ndarray, extent)


def as_array(x: Any) -> np.ndarray:
    """An array of real numbers, which has dtype object only if it holds a Value."""
    if type(x) is TracedArray:
        return x  # type: ignore[return-value]
    array = np.asarray(ordinary(x))
    if array.dtype.kind in "iuO":
        _refuse_rounding(array)
    if array.dtype == object:
        return pack([x.node if isinstance(x, Condition) else operand(x) for x in array.flat], array.shape)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"expected an array of real numbers, got one of {array.dtype}")
    return array


def _refuse_rounding(array: np.ndarray) -> None:
    """Refuse an integer that would reach the function as another number."""
    if array.dtype == object:
        integers = [x for x in array.flat if type(x) is int]
    elif array.size and max(int(array.max()), -int(array.min())) > _EXACT:
        integers = array.ravel().tolist()
    else:
        return
    for integer in integers:
        if float(integer) != integer:
            raise OverflowError(
                f"a Value holds a float, which cannot hold the integer {integer}. Subtract an offset first, "
                "or round the array with .astype(float)"
            )


def pack(items: list[Any], shape: tuple[int, ...]) -> np.ndarray:
    """An array of floats or, if any item is a Value, of objects."""
    if any(isinstance(x, Value) for x in items):
        return array_of(items, shape) if tracer.get() else value_array(items, shape)
    return np.fromiter(items, float, len(items)).reshape(shape)


def scalars(blocks: list[Any]) -> list[Scalar]:
    """Every scalar in the blocks, in order."""
    found: list[Scalar] = []
    for block in blocks:
        if type(block) is TracedArray:
            found += block.scalars()
        elif isinstance(block, np.ndarray):
            found += (block if block.dtype == object else block.astype(float)).ravel().tolist()
        else:
            found.append(block)
    return found


def pieces(blocks: list[Any]) -> list[Scalar]:
    """Likewise but, in a trace, a large array that has no Value for each number is one node."""
    if not (trace := tracer.get()):
        return scalars(blocks)

    def is_one(x: Any) -> bool:
        is_lazy = type(x) is TracedArray or (isinstance(x, np.ndarray) and x.dtype != object)
        return is_lazy and not is_short(x.size)

    return [x for block in blocks for x in ([trace.table(block)] if is_one(block) else scalars([block]))]


def flatten(x: Any, bools: bool = False, whole: bool = False) -> tuple[list[Scalar], Tree]:
    """The scalars in `x` or, if arrays may stay `whole`, its `pieces`; and its shape."""
    blocks: list[Any] = []
    shape = split(x, blocks, bools)
    return (pieces if whole else scalars)(blocks), shape


def flatten_results(
    returned: Any, keeps_ints: bool = False, whole: bool = False
) -> tuple[list[Scalar], Tree]:
    """The scalars that a function returned, and the shape in which callers get them."""
    blocks: list[Any] = []
    shape = split(returned, blocks, bools=True, ints=not keeps_ints, results=True)
    for thing in others(shape):
        if not (thing is None or isinstance(thing, _CONSTANTS)):  # it might hide a number
            raise TypeError(
                "the function must return numbers, or arrays, lists, tuples, dicts or dataclasses of them; "
                f"got {type(thing).__name__}"
            )
    return (pieces if whole else scalars)(blocks), stacked(shape)


def others(shape: Tree) -> list[Any]:
    """The things in a shape that are neither numbers nor containers."""
    return (
        [shape.detail[1]]
        if shape.kind is None
        else [x for part in shape.parts if part is not NUMBER for x in others(part)]
    )


def own_classes(shape: Tree) -> list[type]:
    """The dataclasses and named tuples in a shape, whose methods are the user's code."""
    own = [shape.kind] if dataclasses.is_dataclass(shape.kind) or hasattr(shape.kind, "_fields") else []
    inner = [kind for part in shape.parts if part is not NUMBER for kind in own_classes(part)]
    return inner if shape.kind is Pattern else own + inner


def size(shape: Tree) -> int:
    """How many scalars a shape holds."""
    extent = dimensions(shape)
    return sum(map(size, shape.parts)) if extent is None else math.prod(extent)


def dimensions(shape: Tree) -> tuple[int, ...] | None:
    """The array shape of a number or an array; None for a container."""
    return (
        () if shape.kind in (float, bool) else shape.detail if shape.kind in (np.ndarray, np.bool_) else None
    )


def stacked(shape: Tree, kinds: tuple[type, ...] = (list,)) -> Tree:
    """The same shape with each rectangular list (or other sequence of `kinds`) made an array."""
    if shape.kind not in kinds and not shape.parts:
        return shape
    parts = tuple([stacked(part, kinds) for part in shape.parts])
    extents = set(map(dimensions, parts)) or {()}
    if shape.kind in kinds and len(extents) == 1 and (extent := extents.pop()) is not None:
        return Tree(np.ndarray, (len(parts), *extent))
    return shape._replace(parts=parts)


def assemble(shape: Tree, block: Callable[[Tree], Any]) -> Any:
    """Build the containers of a shape, calling `block` for each number and array in turn."""
    if shape.kind is None:
        return shape.detail[1]
    if dimensions(shape) is not None:
        return block(shape)
    parts = [block(part) if part is NUMBER else assemble(part, block) for part in shape.parts]
    if shape.kind is Pattern:
        return shape.detail.matrix(*parts)
    if has_names(shape):
        return _filled(shape.kind, dict(zip(shape.detail, parts, strict=True)))
    return _sequence(shape.kind, parts)


def rebuild(shape: Tree, items: Iterator[Any]) -> Any:
    """The inverse of `flatten`."""

    def block(part: Tree) -> Any:
        if part.kind in (np.ndarray, np.bool_):
            array = pack(
                next_pieces(items, size(part)) if tracer.get() else list(islice(items, size(part))),
                part.detail,
            )
            return array if part.kind is np.ndarray else array != 0
        return next(items) if part.kind is float else next(items) != 0

    return assemble(shape, block)


def leaves(shape: Tree) -> list[Tree]:
    """The numbers and arrays in a shape, in order."""
    return (
        [shape] if dimensions(shape) is not None else [leaf for part in shape.parts for leaf in leaves(part)]
    )


def holds_values(blocks: list[Any]) -> bool:
    """Whether any of the blocks that `split` found is or holds a Value."""
    return any(
        type(x) is not float and (isinstance(x, (Value, TracedArray)) or x.dtype == object) for x in blocks
    )
