"""Loop fusion: work on large vectors that share a long axis becomes one loop along that axis.

The loop then runs as `sum_over`'s does, a tile of rows at a time and on all cores, and what it computes on
the way never leaves the cache. The axis need not be the first, nor the same one in each vector.
"""

from collections import defaultdict
from collections.abc import Container, Iterator
from typing import NamedTuple

from ...arrays.strides import Strides, row_major
from ...engine import ops
from ..ir.instructions import (
    Body,
    Cumulative,
    Fold,
    Gather,
    Instruction,
    Map,
    Paste,
    Product,
    Put,
    Row,
    Stack,
    State,
    Sum,
    Take,
    reachable,
)
from ..ir.views import mapped, narrowed, strided, view
from .axes import WHOLE, Cut, cut, loop_nest, row_strides, source_of, split, units_for

LARGE = 2**16  # numbers, beyond which a few vectors crowd a core's cache
LONG = 128  # rows on the shortest axis that is worth a loop
_FEW_COLUMNS = 256
_FETCH_COST = 1.25  # of moving a number into or out of a tile, against reading it once where it lies


class Region(NamedTuple):
    """The instructions of one loop, and how each is cut."""

    length: int
    cuts: dict[Instruction, Cut]


def fused(roots: list[Instruction]) -> list[Instruction]:
    """The roots, with loops where those repay their cost. The instructions behind them are used up."""
    program = reachable(roots)
    if not any(x.count >= LARGE and not x.axes for x in program):
        return roots
    search = _AxisSearch(program, roots)
    outer_products = {
        x
        for x in program
        if type(x) is Product and x.depth == 1 and x.count >= LARGE and x not in search.roots
        if all(type(reader) is Map for reader, _ in search.readers[x])
    }
    return _Rewriting(search.regions(), outer_products).of(program, roots)


class _AxisSearch:
    """Tries each long axis of each large instruction, and follows it as far as it goes both ways."""

    def __init__(self, program: list[Instruction], roots: list[Instruction]) -> None:
        self.program = program
        self.nests = {x: nest for x in program if not x.axes and _work(x) >= LONG and (nest := loop_nest(x))}
        self.roots = {_behind(x) for x in roots}
        self.readers: dict[Instruction, list[tuple[Instruction, int]]] = defaultdict(list)
        for x in program:
            for k, operand in enumerate(x.operands if _behind(x) is x else ()):
                self.readers[_behind(operand)].append((x, k))

    def regions(self) -> list[Region]:
        """Those that gain most, with no instruction in two."""
        tried, candidates = set[tuple[Instruction, int, Cut]](), []
        for x, length, own in self._seeds():
            if (x, length, own) not in tried:
                region = self._grown(x, length, own, ())
                tried.update((y, length, its) for y, its in region.cuts.items())
                candidates.append((self._gain(region, {}), x, region))
        taken, found = set[Instruction](), []
        for gain, x, region in sorted(candidates, key=lambda each: -each[0]):
            if gain > 0 and x not in taken:
                if not taken.isdisjoint(region.cuts):
                    region = self._grown(x, region.length, region.cuts[x], taken)
                if self._gain(region, self._passes(region)) > 0:
                    taken.update(region.cuts)
                    found.append(region)
        return found

    def _seeds(self) -> Iterator[tuple[Instruction, int, Cut]]:
        for x, nest in self.nests.items():
            if _work(x) < LARGE:
                continue
            views = [y.strides for y in x.operands if type(y) is Gather and y.strides and y.count == _work(x)]
            for strides in [*nest, *(views if type(x) in (Map, Fold) else ())]:
                for length, unit in zip(strides.shape, row_major(strides.shape), strict=True):
                    if length >= LONG and (own := cut(x, nest, length, unit)):
                        yield x, length, own

    def _grown(self, seed: Instruction, length: int, own: Cut, taken: Container[Instruction]) -> Region:
        cuts, pending = {seed: own}, [seed]
        for x in pending:
            for y, unit in self._neighbours(x, length, cuts[x], cuts):
                if y not in cuts and y not in taken and (its := cut(y, self.nests[y], length, unit)):
                    cuts[y] = its
                    pending.append(y)
        # Small work at the end gains nothing in the loop, and could cost it a second pass.
        for x in sorted(cuts, key=lambda x: -x.serial):
            if (
                _work(x) < LARGE
                and cuts[x].result != WHOLE
                and not any(y in cuts for y, _ in self.readers[x])
            ):
                del cuts[x]
        return Region(length, cuts)

    def _neighbours(
        self, x: Instruction, length: int, own: Cut, known: Container[Instruction]
    ) -> Iterator[tuple[Instruction, int]]:
        """What x reads and what reads x, each with the unit of the loop that runs along x's axis."""
        for operand, unit in zip(x.operands, own.operands, strict=True):
            y, unit, _ = source_of(operand, length, unit)
            if unit != WHOLE and y in self.nests:
                yield from ((y, its) for its in units_for(self.nests[y][0], length, unit))
        for y, k in self.readers[x] if own.result != WHOLE else ():
            if y in self.nests and y not in known:
                for unit in _units_through(y.operands[k], length, own.result):
                    if type(y) is Paste and k == 1:
                        step, _ = split(y.strides, length, unit) or (WHOLE, None)
                        yield from [(y, step)] if step > 0 else ()
                    else:
                        yield from ((y, its) for its in units_for(self.nests[y][1 + k], length, unit))

    def _passes(self, region: Region) -> dict[Instruction, int]:
        """For each instruction, how many passes of the loop must end before it can be computed."""
        passes, cuts = dict[Instruction, int](), region.cuts
        for x in self.program:
            units = cuts[x].operands if x in cuts else [WHOLE] * len(x.operands)
            passes[x] = 0
            for operand, unit in zip(x.operands, units, strict=True):
                y, unit, _ = source_of(operand, region.length, unit)
                waits = y in cuts and (unit == WHOLE or cuts[y].result != unit)
                passes[x] = max(passes[x], passes[y] + waits)
        return passes

    def _gain(self, region: Region, passes: dict[Instruction, int]) -> float:
        """How many fewer numbers go to or from memory. A chain of Maps needs no loop to stay out of it."""
        length, cuts = region
        saved, inside, fetched = 0, set[Instruction](), set[tuple[Instruction, int, int]]()
        stacked = [x for x in cuts if cuts[x].result != WHOLE and self._is_read_outside(x, cuts)]
        for x, own in cuts.items():
            for operand, unit in zip(x.operands, own.operands, strict=True):
                y, unit, _ = source_of(operand, length, unit)
                if unit == WHOLE:
                    continue
                if type(x) is not Map and not (type(x) is Paste and operand is x.operands[0]):
                    saved += min(operand.count, y.count)
                if y not in cuts or cuts[y].result != unit or passes.get(x) != passes.get(y):
                    fetched.add((y, unit, passes.get(x, 0)))
                elif type(x) is not Map or type(y) is not Map or operand is not y:
                    inside.add(y)
        saved += sum(x.count for x in inside if type(x) is not Paste)
        cost = sum(_moving(x, length, unit) for x, unit, _ in fetched)
        for x in stacked:  # along any axis but the first, it must be turned round afterwards
            cost += _moving(x, length, cuts[x].result) * (1 if cuts[x].result * length == x.count else 2)
        return saved - cost if saved >= LARGE else 0

    def _is_read_outside(self, x: Instruction, cuts: Container[Instruction]) -> bool:
        return x in self.roots or any(y not in cuts for y, _ in self.readers[x])


def _moving(x: Instruction, length: int, unit: int) -> float:
    """The cost of moving a vector into or out of tiles. A few long columns need no transposing."""
    return x.count * _FETCH_COST * (0.5 if unit == 1 and x.count <= _FEW_COLUMNS * length else 1)


def _work(x: Instruction) -> int:
    """The size of the largest vector that it reads or writes."""
    return max([x.count, *(y.count for y in x.operands)])


def _behind(x: Instruction) -> Instruction:
    return x.operands[0] if type(x) is Gather and x.strides else x


def _units_through(x: Instruction, length: int, unit: int) -> list[int]:
    """The units in a view, of an axis of the vector behind it."""
    if type(x) is not Gather or not x.strides:
        return [unit]
    return [own for own in units_for(x.strides, length, unit) if source_of(x, length, own).unit == unit]


class _Rewriting:
    """Gives each instruction of a region one for a row, and gives the others what is then the whole of it."""

    def __init__(self, regions: list[Region], outer_products: Container[Instruction]) -> None:
        self.outer_products = outer_products  # as Maps, these join the loops of the Maps that read them
        loops = [(Body(length), cuts) for length, cuts in regions]
        self.cuts = {x: (body, own) for body, cuts in loops for x, own in cuts.items()}
        self.whole: dict[Instruction, Instruction] = {}
        self.rows: dict[tuple[Body, Instruction, int, Strides | None], Instruction] = {}

    def of(self, program: list[Instruction], roots: list[Instruction]) -> list[Instruction]:
        for x in program:
            operands = [self.whole[y] for y in x.operands]
            if x in self.cuts:
                self.whole[x] = self._in_loop(x, *self.cuts[x])
            elif type(x) is Product and x in self.outer_products:
                self.whole[x] = _as_a_map(operands[0], operands[1], x.batch)
            elif type(x) is Gather and x.strides:
                self.whole[x] = strided(operands[0], x.strides)
            elif type(x) is Gather:
                self.whole[x] = view(operands, x.which, x.element)
            elif not operands:  # inputs are the caller's own
                self.whole[x] = x
            else:
                self.whole[x], x.operands = x, tuple(operands)
                x.renumber()
        for x in program:
            if type(x) is State and x.next:
                x.next = self.whole[x.next]
        return [self.whole[x] for x in roots]

    def _in_loop(self, x: Instruction, body: Body, own: Cut) -> Instruction:
        assert body.turns
        operands = [self._row(body, y, unit) for y, unit in zip(x.operands, own.operands, strict=True)]
        row = _for_a_row(x, operands, body.turns, own)
        if own.result == WHOLE:
            return Sum(body, row)
        self.rows[body, x, own.result, None] = row
        shape = body.turns, row.count // own.result, own.result
        return strided(Stack(body, row), Strides.permuting(shape, (1, 0, 2)))

    def _row(self, body: Body, x: Instruction, unit: int) -> Instruction:
        assert body.turns
        y, unit, strides = source_of(x, body.turns, unit)
        if (key := (body, y, unit, strides)) not in self.rows:
            if strides:
                self.rows[key] = strided(self._row(body, y, unit), strides)
            elif unit == WHOLE:
                self.rows[key] = self.whole[y]
            else:
                shape = y.count // body.turns // unit, body.turns, unit
                self.rows[key] = Row(body, strided(self.whole[y], Strides.permuting(shape, (1, 0, 2))))
        return self.rows[key]


def _as_a_map(left: Instruction, right: Instruction, batch: int) -> Map:
    shape = _, height, width = batch, left.count // batch, right.count // batch
    views = Strides.of(0, shape, (height, 1, 0)), Strides.of(0, shape, (width, 0, 1))
    return mapped(ops.mul, *map(strided, (left, right), views))


def _for_a_row(x: Instruction, operands: list[Instruction], length: int, own: Cut) -> Instruction:
    """The instruction that does one row's share of x's work."""
    first, count = operands[0], x.count if own.result == WHOLE else x.count // length
    match x:
        case Map():
            found = Map(x.op, count, *map(narrowed, operands))
            found.exact = x.exact
            return found
        case Fold() if first.count > count or x.op is ops.argmax:
            return Fold(x.op, first, first.count // count)
        case Fold():
            return first
        case Cumulative():
            return Cumulative(first, x.length, x.backward)
        case Product() if own.result == WHOLE:
            return Product(first, operands[1], x.depth // length, x.batch)
        case Product():
            return Product(first, operands[1], x.depth, x.batch // length if all(own.operands) else x.batch)
        case Take():
            return Take(first, operands[1], x.width)
        case Paste():
            units = units_for(x.strides, length, own.result)
            _, strides = next(filter(None, (row_strides(x.strides, x.count, length, unit) for unit in units)))
            return Paste(count, first, operands[1], strides, x.adding)
    return Put(count, first, operands[1])
