"""Picks, joins and repeats the elements of vectors. A view of a view is a view of the vectors behind it."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ...arrays.strides import Strides
from ...engine import ops
from .instructions import Fold, Gather, Instruction, Literal, Map, Paste

STRIDED = 64  # a short view of a short vector has a table of positions, which can be of any kind
_LONGEST_TABLE = 2**14  # rather than make a longer one for a view of a view, copy the first

_FIRST = np.zeros(1, np.int64)


def by_source(which: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each distinct number in an array, with the positions that hold it."""
    order = np.argsort(which, kind="stable")
    for positions in np.split(order, np.flatnonzero(np.diff(which[order])) + 1):
        yield int(which[positions[0]]), positions


def view(sources: Sequence[Instruction], which: np.ndarray, element: np.ndarray) -> Instruction:
    """The vector of `sources[which[i]][element[i]]`."""
    if len(element) == 1:
        return pick(sources[which[0]], int(element[0]))
    kept: dict[Instruction, int] = {}
    if (which == which[0]).all() and type(source := sources[which[0]]) is not Gather:
        kept[source], which = 0, np.zeros(len(element), np.int64)
    else:
        element, renumbered = element.copy(), np.empty(len(element), np.int64)
        used, which = np.unique(which, return_inverse=True)
        direct = [
            -1 if type(x := sources[k]) is Gather else kept.setdefault(x, len(kept)) for k in used.tolist()
        ]
        renumbered[:] = np.array(direct)[which]
        (nested,) = np.nonzero(renumbered < 0)
        for k, among in by_source(which[nested]) if len(nested) else ():
            inner, positions = sources[used[k]], nested[among]
            assert isinstance(inner, Gather)
            behind, inverse = np.unique(inner.which[element[positions]], return_inverse=True)
            numbers = [kept.setdefault(inner.operands[j], len(kept)) for j in behind.tolist()]
            renumbered[positions], element[positions] = (
                np.array(numbers)[inverse],
                inner.element[element[positions]],
            )
        which = renumbered
    if len(kept) == 1 and np.array_equal(element, np.arange((whole := next(iter(kept))).count)):
        return whole
    return Gather(kept, which, element)


def pick(x: Instruction, k: int) -> Instruction:
    """One element."""
    if type(x) is Gather:
        return pick(x.operands[0 if x.strides else x.which[k]], x.position(k))
    return x if x.count == 1 else Gather([x], _FIRST, np.array([k]))


def gather(x: Instruction, elements: np.ndarray | Strides) -> Instruction:
    """Some elements. A vector of one element stands for any number of them."""
    if isinstance(elements, Strides):
        return strided(x, elements)
    zeros = np.zeros(elements.size, np.int64)
    return view([x], zeros, elements.ravel() if x.count > 1 else zeros)


def strided(x: Instruction, strides: Strides) -> Instruction:
    """The elements at some evenly spaced positions. A vector of one element stands for any number of them."""
    if x.count == 1:
        strides = Strides.run(strides.count, step=0)
    if strides == Strides.run(x.count):
        return x
    if type(x) is Gather and x.count == 1:
        strides = strides.shifted(x.position(0))
        x = x.operands[0]
    elif type(x) is Gather and x.strides and (behind := strides.within(x.strides)):
        return strided(x.operands[0], behind)
    elif type(x) is Gather and strides.count > max(_LONGEST_TABLE, 0 if x.strides else x.count):
        x = Map(ops.identity, x.count, x)
    if max(strides.count, x.count) < STRIDED or strides.count == 1 or type(x) is Gather:
        return gather(x, strides.positions())
    return Gather([x], None, strides)


def permuted(x: Instruction, shape: Sequence[int], order: Iterable[int]) -> Instruction:
    """An array of a shape, with its axes in another order."""
    return strided(x, Strides.permuting(shape, order))


def picked(x: Gather | Paste) -> tuple[np.ndarray, np.ndarray]:
    """For each element, the operand that it comes from, or that was pasted last, and the position in that."""
    if isinstance(x, Gather):
        return x.which, x.element
    (base, piece), places = x.operands, x.strides.positions()
    which, element = np.zeros(x.count, np.int64), np.arange(x.count) % base.count
    which[places], element[places] = 1, np.arange(len(places)) % piece.count
    return which, element


def tabled(x: Paste) -> Instruction:
    """A paste as a view, with a table of positions."""
    base, piece = x.operands
    if x.adding:
        piece = mapped(ops.add, strided(base, x.strides), piece)
    return view([base, piece], *picked(Paste(x.count, base, piece, x.strides)))


def spread(x: Instruction, count: int) -> Instruction:
    """A vector that has `count` elements or one, with `count`."""
    return x if x.count == count else strided(x, Strides.run(count, step=0))


def joined(parts: Sequence[Instruction]) -> Instruction:
    """Vectors end to end."""
    if len(parts) == 1:
        return parts[0]
    counts = np.array([x.count for x in parts])
    which = np.repeat(np.arange(len(parts)), counts)
    return view(parts, which, np.arange(len(which)) - (np.cumsum(counts) - counts)[which])


def transposed(x: Instruction, rows: int, batch: int = 1) -> Instruction:
    """The transpose of a matrix, or of each of a batch."""
    return permuted(x, (batch, rows, x.count // rows // batch), (0, 2, 1))


def narrowed(x: Instruction) -> Instruction:
    """One element, if all are the same one."""
    if type(x) is not Gather or len(x.operands) > 1 or x.count == 1:
        return x
    return x if (any(x.strides.steps) if x.strides else (x.element != x.element[0]).any()) else pick(x, 0)


def mapped(op: ops.Op, *operands: Instruction) -> Map:
    """An operation on each element, or on one if no operand has more."""
    for x in operands:
        if x.count > 1:
            operands = tuple(map(narrowed, operands))
            return Map(op, max([x.count for x in operands]), *operands)
    return Map(op, 1, *operands)


def total(x: Instruction) -> Instruction:
    """The sum of the elements."""
    return x if x.count == 1 else Fold(ops.total, x, x.count)


def scattered(count: int, elements: np.ndarray, amounts: Instruction) -> Instruction:
    """A vector of zeros with each amount added to its element, the last first as `backward` would."""
    order = len(elements) - 1 - np.argsort(elements[::-1], kind="stable")
    hits = np.bincount(elements, minlength=count)
    bounds, most = np.concatenate([[0], np.cumsum(hits)]), int(hits.max())
    if most > 1 and (most > 3 or count * most > 2 * len(elements)):
        return Fold(ops.total, gather(amounts, order), bounds)
    layers = []  # a few plain additions join the loops around them, where a fold would end those
    for layer in range(most):
        absent = hits <= layer
        picked = np.where(absent, 0, order[np.minimum(bounds[:-1] + layer, len(order) - 1)])
        layers.append(view([amounts, Literal(0)], absent.astype(np.int64), picked))
        layers = [spread(mapped(ops.add, *layers), count)] if layer else layers
    return layers[0]
