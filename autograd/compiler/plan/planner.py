"""Plans a whole program: each pass of each loop, its states, and the tapes between passes."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from ...engine import ops
from ...tracing import TraceError
from ..ir.groups import SHORT
from ..ir.instructions import (
    NOWHERE,
    Body,
    Data,
    Final,
    Given,
    Instruction,
    Literal,
    Map,
    Paste,
    Product,
    Put,
    Row,
    Stack,
    State,
    Sum,
    reachable,
)
from ..ir.views import joined
from .fusion import fused
from .layout import Location, Strided, separated
from .memory import Frame, Hardware, Lifetimes
from .passes import Pass, schedule
from .scope import Read, Scope
from .sharing import finished
from .steps import Fused, Repeat, Step, Tiles, Transfer, TurnRecords, TurnTape, Zero
from .tiling import MOST_PARTS, Tiling, Traversal, tiling
from .totals import Total

MOST_BYTES = 2**31  # for a loop's stored states


class Plan(NamedTuple):
    """The steps of a program, and what its caller must know of its memory."""

    steps: list[Step]
    size: int  # in numbers
    constants: list[tuple[int, Data | Literal]]  # offsets, and what goes there
    inputs: list[int]  # the offset of each
    outputs: list[int]
    instructions: int


def plan(inputs: list[Given], outputs: list[Instruction], hardware: Hardware, reserved: int = 0) -> Plan:
    """Plan a program. Its inputs follow some reserved numbers, and each output is contiguous."""
    outputs = fused(outputs)
    top, program = Scope(Frame(hardware), NOWHERE), reachable(outputs)
    top.frame.size = reserved
    for x in inputs:
        top.define(x, Location(False, range(x.count), x.array) if x.array else top.frame.place(x.count))
    # Zeroing the unused rows of a tile could leave a while loop with no end.
    _Planner(may_clear=not any(type(x) is State and x.body.going for x in program)).compute(top, outputs)
    ends = [(top.copy if top.place(x).array else top.contiguous)(x).start if x.count else 0 for x in outputs]
    top.append()  # the caller reads the outputs, so they must reach memory
    top.keep_products_in_registers()
    steps, starts = finished(top), [top.places[x].start for x in inputs]
    return Plan(steps, top.frame.size + 4 * hardware.lanes, top.constants, starts, ends, len(program))


class _Planner:
    """Plans each pass inside the scope that wants its results."""

    def __init__(self, may_clear: bool) -> None:
        self.may_clear = may_clear
        self.tapes: dict[Pass, dict[Instruction, TurnRecords]] = {}
        self.left: dict[Instruction, Location] = {}  # a loop of one tile needs no tape: its results stay put
        self.tilings: dict[Body, Tiling] = {}
        self.bundles: dict[Instruction, list[Sum]] = {}  # a sum that stands for several short ones
        self.outer_totals: dict[Instruction, Location] = {}  # for sums that go straight into another

    def compute(self, scope: Scope, wanted: list[Instruction]) -> None:
        work = list(schedule(wanted, scope.axes, scope.has))
        # Rows that need no steps of this turn come first, so that they part no loops.
        work.sort(key=lambda x: not (type(x) is Row and all(map(scope.has, x.operands))))
        lifetimes = Lifetimes(work, wanted, scope.frame.rows)
        for time, x in enumerate(work):
            if isinstance(x, Pass):
                self._pass(scope, x)
            elif type(x) is Row:
                _fetch(scope, x, x.body, _table_of(scope, x))
            elif type(x) is Paste:
                scope.paste(x, lifetimes.views_to_save(x, time))
            elif x not in lifetimes.deferred:
                scope.add(x)
            for dead in lifetimes.ending.get(time, ()):
                scope.release(dead)

    def _pass(self, outer: Scope, each: Pass) -> None:
        body, hardware = each.body, outer.frame.hardware
        if each.ordered or outer.frame.local:
            return self._one_by_one(outer, each)
        rows, parts = self.tilings[body] = self.tilings.get(body) or tiling(each, hardware)
        traversal = self.tilings[body].traversal(body.turns)
        is_one_tile = traversal is Traversal.ONE_TILE
        frame = Frame(hardware, rows, local=True, within=outer.frame if is_one_tile else None)
        scope = Scope(frame, outer.axes | {body}, outer)
        if not is_one_tile:
            self._lay_out_tape(outer, each, rows, -(-(body.turns or 0) // rows) + MOST_PARTS)
        totals, results = self._turn(scope, each, traversal)
        steps = finished(scope)
        size = frame.size + 4 * hardware.lanes + -frame.size % 32
        start = 0 if is_one_tile else outer.frame.reserve(parts * size)
        frames, zeroes = range(start, start + parts * size, size), [step for x in totals for step in x.zero]
        outer.append(Tiles(body, rows, frames, zeroes, steps, once=any(x.waits for x in totals)))
        for x, place in results.items():
            outer.define(x, place)
        for total in sorted(totals, key=lambda total: total.waits):
            total.combine(outer, frames)
            start = 0
            for x in self.bundles.get(total.x, ()):
                outer.places[x], start = outer.place(total.x).part(start, x.count), start + x.count
                outer.ready[x] = outer.ready[total.x]

    def _one_by_one(self, outer: Scope, each: Pass) -> None:
        body = each.body
        scope = Scope(outer.frame, outer.axes | {body}, outer)
        for state in each.states:
            scope.define(state, outer.copy(state.operands[0]))
        tape = self._lay_out_tape(outer, each, outer.frame.rows, body.turns or 0)
        totals, results = self._turn(scope, each, Traversal.IN_ORDER)
        _carry(scope, each.states)
        read_last = [
            x
            for x in dict.fromkeys(each.reads.values())
            if all(x not in y.reads.values() for y in each.later)
        ]
        spent = {table.memory for source in read_last for table in self.tapes[source].values()}
        repeat = Repeat(
            body,
            backward=any(state.run.backward for state in each.states),
            steps=finished(scope),
            carried=[*(scope.places[state] for state in each.states), *(total.place for total in totals)],
            going=scope.places[body.going] if body.going in each.states else None,
            tape=tape,
            spent=[memory for memory in spent if isinstance(memory, TurnTape)],
        )
        outer.append(*(step for total in totals for step in total.zero), repeat)
        results |= {total.x: total.place for total in totals}
        results |= {x: scope.places[x.operands[0]] for x in each.exits if type(x) is Final}
        for x, place in results.items():
            outer.define(x, place)

    def _turn(
        self, scope: Scope, each: Pass, traversal: Traversal
    ) -> tuple[list[Total], dict[Instruction, Location]]:
        """Plan one turn, up to the change of state. Gives its sums, and the places of its stacks."""

        def keep(kept: list[Instruction]) -> None:
            for x in kept:
                if each in self.tapes:
                    scope.append(Transfer(each.body, self.tapes[each][x], scope.contiguous(x), outward=True))
                else:
                    self.left[x] = scope.place(x)

        for x, source in each.reads.items():
            if source in self.tapes:
                _fetch(scope, x, each.body, self.tapes[source][x])
            else:
                scope.define(x, self.left[x])
        keep([x for x in each.keeps if x in each.states])  # now, so that they can change in place
        sums, stacks = [x for x in each.exits if type(x) is Sum], [x for x in each.exits if type(x) is Stack]
        short = [x for x in sums if x.count < SHORT and type(x.operands[0]) not in (Product, Put, Sum)]
        if traversal is not Traversal.IN_ORDER and len(short) > 1:
            self.bundles[together := Sum(each.body, joined([x.operands[0] for x in short]))] = short
            sums = [*(x for x in sums if x not in short), together]  # adding up lanes is quicker for several
        totals = [Total(x, scope, traversal, self.may_clear, self.outer_totals.get(x)) for x in sums]
        self.outer_totals |= {total.inner: total.place for total in totals if total.inner}
        wanted = [
            *(y for x in each.states for y in _for_next(x)),
            *each.keeps,
            *(x.operands[0] for x in stacks),
        ]
        self.compute(scope, [*wanted, *(x for total in totals for x in total.wanted())])
        keep([x for x in each.keeps if x not in each.states])
        results: dict[Instruction, Location] = {x: _stack(scope, x) for x in stacks}
        for total in totals:
            total.accumulate()
        return totals, results

    def _lay_out_tape(self, outer: Scope, each: Pass, rows: int, records: int) -> TurnTape | None:
        """Find room for what later passes read. Gives the tape, if it must grow as the loop runs."""
        *starts, stride = accumulate((x.count * rows for x in each.keeps), initial=0)
        if stride * records * outer.frame.hardware.size > MOST_BYTES:
            raise TraceError(
                f"a loop would store {stride * records:,} numbers for its gradient, and the compiler allows "
                f"{MOST_BYTES / 2**30:g} GB. Write it as one scan inside another: the inner one is run again"
            )
        tape = TurnTape(stride) if each.body.going and stride else None
        first = 0 if tape or not stride else outer.frame.reserve(stride * records)
        self.tapes[each] = {
            x: TurnRecords(tape or outer.frame.local, first + start, stride, wide=True)
            for x, start in zip(each.keeps, starts, strict=True)
        }
        return tape


def _fetch(scope: Scope, x: Instruction, body: Body, table: TurnRecords) -> None:
    scope.append(Transfer(body, table, place := scope.frame.place(x.count), outward=False))
    scope.define(x, place)


def _table_of(scope: Scope, x: Row) -> TurnRecords:
    if x.array:
        return TurnRecords(x.array, 0, x.count, wide=False)
    (table,), is_tile = x.operands, scope.frame.local and not (scope.outer and scope.outer.frame.local)
    while table not in scope.ready and scope.outer:
        scope = scope.outer
    place = scope.place(table)
    match is_tile and type(place.at) is Strided and separated(place.at, x.count):
        case Strided(start=start, steps=(stride,)), Strided() as across if not place.local:
            return TurnRecords(scope.read(table).array or False, start, stride, False, across)
    place = scope.contiguous(table)
    return TurnRecords(place.array or place.local, place.start, x.count * place.pitch, wide=place.local)


def _stack(scope: Scope, x: Stack) -> Location:
    assert scope.outer
    (row,), place = x.operands, scope.outer.buffers.allocate(x, len(scope.outer.steps))
    table = TurnRecords(
        x.array or place.local, 0 if x.array else place.start, row.count * place.pitch, place.local
    )
    if x.body.batches:  # a short batch leaves rows unwritten
        scope.outer.steps.append(Zero(False, place.start, x.count))
    source = scope.contiguous(row) if scope.place(row).local == scope.frame.local else scope.copy(row)
    scope.append(Transfer(x.body, table, source, outward=True))
    return place


def _patch(x: State) -> Put | None:
    """The rows to add, if those are all that changes in a state."""
    return x.next if type(x.next) is Put and x.next.operands[2:] == (x,) else None


def _for_next(x: State) -> Sequence[Instruction]:
    return patch.operands if (patch := _patch(x)) else [x.next or x]


def _carry(scope: Scope, states: list[State]) -> None:
    """Make each state what it is on the next turn, in place if nothing reads the old one any more."""
    following = {x: x.next for x in states if x.next and x.next is not x and not _patch(x)}
    for x, new in following.items():
        if type(new) is not Map or new not in scope.lines.get(scope.ready.get(new, -1), ()):
            following[x] = Map(ops.identity, x.count, new)
            scope.add(following[x])
    scope.keep_products_in_registers()
    for x, new in following.items():
        if max(scope.reads[x], default=Read(0)) <= Read(scope.ready[new]):
            scope.store(new, scope.places[x])
        else:
            scope.append(Fused(range(x.count), [scope.place(new)], [(0, scope.places[x])]))
    for x in states:
        if patch := _patch(x):
            scope.scatter(patch, scope.places[x])
