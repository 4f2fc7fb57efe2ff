"""Plans a whole program: its loops, their states and sums, and the tapes between their passes."""

from typing import NamedTuple

import numpy as np

from ...engine import ops
from ...engine.custom import CustomOp
from ...engine.tracing import TraceError
from ..ir.instructions import (
    NOWHERE,
    Body,
    Call,
    Final,
    Gather,
    Given,
    Instruction,
    Map,
    Product,
    Put,
    Row,
    Stack,
    State,
    Sum,
    reach,
)
from .passes import Pass, schedule
from .products import cheapest, separated, with_rows
from .scope import Frame, Hardware, Scope
from .steps import (
    Clear,
    Fused,
    Matrix,
    Operate,
    Place,
    Repeat,
    Step,
    SumRows,
    Table,
    Tape,
    Tiles,
    Transfer,
    Zero,
)

MOST_BYTES = 2**31  # for a loop's stored states

_TILE_ROWS = 64
_TILE_BYTES = 2**19  # what a tile's frame should fit in
_THREAD_ROWS = 8  # a thread needs this many rows of a batch to fill its vectors,
_THREAD_COST = 300_000  # and this many multiply-adds to repay waiting for the others
_MOST_PARTS = 8


class Plan(NamedTuple):
    """The steps of a program, and what its caller must know of its memory."""

    steps: list[Step]
    size: int  # in numbers
    constants: list[tuple[int, np.ndarray]]  # offsets, and what goes there
    inputs: list[int]  # the offset of each
    outputs: list[int]


def plan(inputs: list[Given], outputs: list[Instruction], hardware: Hardware, reserved: int = 0) -> Plan:
    """Plan a program. Its inputs follow some reserved numbers, and each output is contiguous."""
    top = Scope(Frame(hardware), NOWHERE)
    top.frame.size = reserved
    for x in inputs:
        top.settle(x, top.frame.place(x.count))
    _Planner(outputs).compute(top, outputs)
    places = [top.contiguous(x).start if x.count else 0 for x in outputs]
    top.keep_products_in_registers()
    steps = top.finish()
    starts = [top.places[x].start if x.count else 0 for x in inputs]
    return Plan(steps, top.frame.size + 4 * hardware.lanes, top.constants, starts, places)


class _Planner:
    """Plans each pass of each loop, inside the scope that wants its results."""

    def __init__(self, outputs: list[Instruction]) -> None:
        program = reach(outputs)
        # Zeroing the unused rows of a tile could leave a while loop with no end.
        self.may_clear = not any(type(x) is State and x.body.going for x in program)
        self.tapes: dict[Pass, dict[Instruction, Table]] = {}
        self.tilings: dict[Body, tuple[int, int]] = {}
        self.totals: dict[Instruction, Place] = {}  # sums that add straight into that of an outer loop

    def compute(self, scope: Scope, wanted: list[Instruction]) -> None:
        work = list(schedule(wanted, scope.axes, scope.has))
        # Rows that need no steps of this turn come first, so that they part no loops.
        work.sort(key=lambda x: not (type(x) is Row and all(map(scope.has, x.operands))))
        for x in work:
            if isinstance(x, Pass):
                self._pass(scope, x)
            elif type(x) is Row:
                self._row(scope, x)
            else:
                scope.add(x)

    def _row(self, scope: Scope, x: Row) -> None:
        if x.array:
            table = Table(x.array, 0, x.count, False)
        else:
            source = x.operands[0]
            place = self._holder(scope, source).contiguous(source)
            table = Table(
                place.local, place.start, x.count * (scope.frame.rows if place.local else 1), place.local
            )
        scope.append(Transfer(x.body, table, place := scope.frame.place(x.count), False))
        scope.settle(x, place)

    @staticmethod
    def _holder(scope: Scope, x: Instruction) -> Scope:
        while x not in scope.ready and scope.outer:
            scope = scope.outer
        return scope

    # Loops

    def _tiling(self, each: Pass, hardware: Hardware) -> tuple[int, int]:
        """The rows in a tile, and the number of parts. A sum's bits depend on these, and not on the threads."""
        body, lanes = each.body, hardware.lanes
        inside = [x for other in [each, *each.later] for x in other.inside if type(x) is not Gather]

        def turns(x: Instruction) -> int:
            return int(np.prod([other.turns or 20 for other in x.axes - body.around - {body}]))

        work = sum(
            (x.count * x.depth if type(x) is Product else 4 * x.count) * turns(x)
            for x in inside
            if type(x) is not Put
        )
        held = sum(x.count / (4 if type(x) is Map else 1) for x in inside if not isinstance(x, (Put, Sum)))
        most = int(
            np.clip(_TILE_BYTES / hardware.size / max(1, held), 2 * lanes, _TILE_ROWS if body.batches else 32)
        )
        most = 1 << most.bit_length() - 1
        # Python runs one callback at a time.
        calls = any(type(x) is Call or (type(x) is Map and isinstance(x.op, CustomOp)) for x in inside)
        parts = 1 if calls else min(hardware.threads, _MOST_PARTS) if body.batches else _MOST_PARTS
        if body.turns is None:
            return most, parts
        parts = max(1, min(parts, body.turns // _THREAD_ROWS, body.turns * work // _THREAD_COST))
        rows = -(-body.turns // (parts * -(-body.turns // (parts * most))))
        return rows + -rows % min(lanes, 1 << (rows - 1).bit_length()), parts

    def _pass(self, outer: Scope, each: Pass) -> None:
        body, hardware = each.body, outer.frame.hardware
        tiled = not each.ordered and not outer.frame.local and not body.going
        rows, parts = (
            self.tilings.get(body) or self.tilings.setdefault(body, self._tiling(each, hardware))
            if tiled
            else (0, 0)
        )
        frame = Frame(hardware, rows, True) if tiled else outer.frame
        scope = Scope(frame, outer.axes | {body}, outer)
        for x in each.states:
            scope.settle(x, outer.copy(x.operands[0]))
        for x, source in each.reads.items():
            scope.append(Transfer(body, self.tapes[source][x], place := frame.place(x.count), False))
            scope.settle(x, place)
        tape = self._tape(outer, each, frame.rows, tiled)
        for x in each.keeps:
            if x in each.states:
                scope.append(Transfer(body, self.tapes[each][x], scope.contiguous(x), True))

        once = tiled and body.turns is not None and body.turns <= rows * parts
        sums = {x: self._total(scope, x, tiled, once, parts) for x in each.exits if type(x) is Sum}
        terms = {x: self._terms(scope, x, total) for x, total in sums.items()}
        following = [x.next for x in each.states if x.next]
        stacks = [x for x in each.exits if type(x) is Stack]
        self.compute(
            scope,
            [
                *following,
                *each.keeps,
                *(x.operands[0] for x in stacks),
                *(y for ys in terms.values() for y in ys),
            ],
        )

        for x in each.keeps:
            if x not in each.states:
                scope.append(Transfer(body, self.tapes[each][x], scope.contiguous(x), True))
        results = {x: self._stack(outer, scope, x) for x in stacks}
        postponed = {x: self._accumulate(scope, x, total, terms[x], tiled) for x, total in sums.items()}
        self._carry(scope, each.states)
        zeroes: list[Step] = [
            Zero(total.local, total.start, len(total.at) * total.at.step)
            for x, total in sums.items()
            if total and x not in self.totals
        ]  # type: ignore[union-attr]
        steps = scope.finish()
        if tiled:
            size = frame.size + 4 * hardware.lanes + -frame.size % 32
            start = outer.frame.reserve(parts * size)
            frames = range(start, start + parts * size, size)
            outer.append(Tiles(body, rows, frames, zeroes, steps, None in sums.values()))
            for x, total in sorted(sums.items(), key=lambda entry: not entry[1]):
                self._combine(outer, x, total, postponed[x], frames)
        else:
            carried = [*(scope.places[x] for x in each.states), *filter(None, sums.values())]
            going = scope.places[body.going] if body.going in each.states else None
            spent = [
                table.memory
                for source in dict.fromkeys(each.reads.values())
                if not any(source in other.reads.values() for other in each.later)
                for table in list(self.tapes[source].values())[:1]
            ]
            backward = any(x.run.backward for x in each.states)
            outer.append(
                *zeroes,
                Repeat(
                    body, backward, steps, carried, going, tape, [x for x in spent if isinstance(x, Tape)]
                ),
            )
            results |= {x: total for x, total in sums.items() if total}
        results |= {x: scope.places[x.operands[0]] for x in each.exits if type(x) is Final}
        for x, place in results.items():
            outer.settle(x, place)

    def _tape(self, outer: Scope, each: Pass, rows: int, tiled: bool) -> Tape | None:
        """Lay out what later passes read. Gives the tape, if it must grow as the loop runs."""
        starts = np.cumsum([0, *(x.count * rows for x in each.keeps)]).tolist()
        stride, turns = starts[-1], each.body.turns
        tape, start = Tape(stride) if each.body.going and stride else None, 0
        if stride and not tape:
            assert turns is not None
            size = stride * (-(-turns // rows) + _MOST_PARTS if tiled else turns)
            if size * outer.frame.hardware.size > MOST_BYTES:
                raise TraceError(
                    f"a loop would store {size:,} numbers for its gradient, and the compiler allows "
                    f"{MOST_BYTES / 2**30:g} GB. Nest it in another scan, so that it runs in stretches"
                )
            start = outer.frame.reserve(size)
        self.tapes[each] = {
            x: Table(tape or outer.frame.local, start + offset, stride, True)
            for x, offset in zip(each.keeps, starts, strict=False)
        }
        return tape

    def _stack(self, outer: Scope, scope: Scope, x: Stack) -> Place:
        (row,) = x.operands
        place = Place(False, range(0)) if x.array else outer.frame.place(x.count)
        stride = row.count * outer.frame.rows
        table = (
            Table(x.array, 0, stride, False)
            if x.array
            else Table(place.local, place.start, stride, place.local)
        )
        source = scope.contiguous(row)
        scope.append(
            Transfer(x.body, table, source if source.local == scope.frame.local else scope.copy(row), True)
        )
        return place

    def _carry(self, scope: Scope, states: list[State]) -> None:
        """Make each state what it is on the next turn, in place if nothing reads the old one any more."""
        following = {}
        for x in states:
            assert x.next
            if x.next is not x:
                following[x] = x.next
                if type(x.next) is not Map or x.next not in scope.ready:
                    following[x] = Map(ops.identity, x.count, x.next)
                    scope.add(following[x])
        scope.keep_products_in_registers()
        for x, new in following.items():
            if max(scope.readers[x], default=0) <= scope.ready[new]:
                scope.store(new, scope.places[x])
            else:
                scope.append(Fused(range(x.count), [scope.place(new)], [(0, scope.places[x])]))

    # Sums

    def _total(self, scope: Scope, x: Sum, tiled: bool, once: bool, parts: int) -> Place | None:
        """Where a sum adds up. A product that can wait until all its rows are ready needs no place."""
        (term,) = x.operands
        if x in self.totals:
            return self.totals[x]
        if (
            tiled
            and once
            and self._is_fused(scope, term)
            and type(term) is Product
            and (parts == 1 or term.depth == 1)
        ):
            return None
        return scope.frame.place(x.count, packed=tiled)

    def _is_fused(self, scope: Scope, term: Instruction) -> bool:
        """Whether a term can be added to its sum as it is made, rather than be stored for each row."""
        known = scope.has(term)
        while type(term) is Sum:
            (term,) = term.operands
        return not known and (type(term) is Put or (type(term) is Product and self.may_clear))

    def _terms(self, scope: Scope, x: Sum, total: Place | None) -> list[Instruction]:
        """What a turn must compute for a sum."""
        (term,) = x.operands
        if not self._is_fused(scope, term):
            return [term]
        if type(term) is not Sum:
            return list(term.operands)
        if not scope.frame.local or not total:
            return [term]
        inner = Sum(term.body, term.operands[0])
        self.totals[inner] = total
        return [inner]

    def _accumulate(
        self, scope: Scope, x: Sum, total: Place | None, terms: list[Instruction], tiled: bool
    ) -> list[Matrix]:
        """Add a turn's term to a sum. Gives the operands of a product that waits."""
        (term,) = x.operands
        across_rows = tiled or (x in self.totals and total is not None and total.at.step < scope.frame.rows)  # type: ignore[union-attr]
        if terms[0] in self.totals:
            return []
        if terms == [term]:
            assert total
            if across_rows:
                scope.append(SumRows(scope.own(term), total))
            else:
                lines = [total, scope.read(term), Operate(ops.add, False, (0, 1))]
                scope.append(Fused(range(x.count), lines, [(2, total)]))  # type: ignore[arg-type]
        elif type(term) is Put:
            assert total
            scope.scatter(term, total)
        elif not across_rows:
            assert total and isinstance(term, Product)
            scope.multiply(term, total, adding=True)
        else:
            assert isinstance(term, Product)
            sides = [scope.matrix(side, term.depth) for side in terms]
            if not any(side.local for side in sides):
                place = scope.copy(terms[0])
                sides[0] = separated(True, place.offsets.reshape(-1, term.depth)) or sides[0]
            rows = scope.frame.rows
            clears = [
                Clear(Place(True, np.unique(side.down[:, None] + side.across)))
                for side in sides
                if side.local
            ]
            a, b = sides = [side._replace(across=with_rows(side.across, rows, side.local)) for side in sides]
            if not total:
                scope.append(*clears)
                return sides
            c = separated(True, total.offsets.reshape(len(a.down), -1))
            assert c
            scope.append(*clears, cheapest(c, a, b.T, scope.frame.hardware.lanes, True))
        return []

    def _combine(self, outer: Scope, x: Sum, total: Place | None, sides: list[Matrix], frames: range) -> None:
        """Add up the parts of a sum, in order."""
        if total is None:
            a, b = (
                Matrix(
                    False, side.down, np.concatenate([side.across + start * side.local for start in frames])
                )
                for side in sides
            )
            c = separated(False, (out := outer.frame.place(x.count)).offsets.reshape(len(a.down), -1))
            assert c
            outer.products[x] = [side for side in x.operands[0].operands if outer.has(side)]
            outer.reading += outer.products[x]
            outer.append(cheapest(c, a, b.T, outer.frame.hardware.lanes, False))
            outer.settle(x, out)
            return
        found: Instruction | None = None
        for start in frames:
            outer.settle(
                part := Given(x.count),
                Place(False, range(start + total.start, start + total.start + x.count)),
            )
            if found is not None:
                outer.add(part := Map(ops.add, x.count, found, part))  # type: ignore[assignment]
            found = part
        assert found
        outer.alias(x, found) if len(frames) > 1 else outer.settle(x, outer.places[found])
