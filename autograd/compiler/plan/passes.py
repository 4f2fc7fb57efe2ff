"""Orders the instructions of one level of loops, and sorts the results of its loops into passes.

All the results of a loop that can be made together are. A later pass through the same turns reads the
states and the costly values of an earlier one from a tape, and computes the rest again.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise

from ...tracing import TraceError
from ..ir.instructions import (
    Axes,
    Body,
    Call,
    Cumulative,
    Exit,
    Fold,
    Instruction,
    Map,
    Paste,
    Product,
    Run,
    State,
    needs,
    reachable,
)

_TAPED_ROWS = 4096  # beyond this many independent rows, computing again is quicker than reading back
_RECOMPUTED_PASSES = 2  # the work of later ones is always taped, or n passes could take n * n times as long
_MOST_TAPED = 2**22  # numbers of one instruction, in a loop with no state
_CHEAP = frozenset(("sqrt", "fabs", "floor", "ceil", "trunc", "rint", "copysign"))


@dataclass(eq=False)
class Pass:
    """One way through the turns of a loop."""

    body: Body
    states: list[State] = field(default_factory=list)
    exits: list[Exit] = field(default_factory=list)
    inside: list[Instruction] = field(default_factory=list)  # all that it computes, in inner loops too
    outside: list[Instruction] = field(default_factory=list)  # what must be computed before it
    reads: dict[Instruction, "Pass"] = field(default_factory=dict)  # from the tapes of earlier passes
    keeps: dict[Instruction, None] = field(default_factory=dict)  # on its own tape
    later: list["Pass"] = field(default_factory=list)  # the other passes of its loop, after it
    ordered: bool = False  # whether any pass of its loop has a state


def schedule(
    wanted: list[Instruction], axes: Axes, is_known: Callable[[Instruction], bool]
) -> Iterator[Instruction | Pass]:
    """What to compute, in order, for the wanted instructions where the loops in `axes` are open."""

    def unknown(x: Instruction) -> list[Instruction]:
        return [y for y in needs(x) if not is_known(y)]

    # Outside all loops only the inputs are known, and those have no operands.
    program = [
        x
        for x in reachable(wanted, (lambda x: () if is_known(x) else needs(x)) if axes else needs)
        if not is_known(x)
    ]
    exits = [x for x in program if isinstance(x, Exit) and x.axes <= axes]
    if any(x.body in axes for x in exits):
        raise TraceError("a mean over the batch cannot be compiled inside a loop")
    done: set[Instruction] = set()
    for each in _passes(program, exits, axes) if exits else ():
        ready = reachable(
            (x for x in each.outside if x not in done and not is_known(x)),
            lambda x: [y for y in unknown(x) if y not in done],
        )
        done.update(ready, each.exits)
        yield from ready
        yield each
    yield from (x for x in program if x.axes <= axes and x not in done)


def _levels(program: list[Instruction], axes: Axes, direct: dict[Body, list[Run]]) -> dict[object, int]:
    """For each instruction and run, how many passes must have begun before it can be computed."""
    level: dict[object, int] = defaultdict(int)
    before = {later: earlier for runs in direct.values() for earlier, later in pairwise(runs)}

    def inward(x: Instruction) -> int:
        return level[x] + (x.axes <= axes)

    changed = True
    while changed:
        changed = False
        for x in program:
            if type(x) is State:
                earlier = before.get(x.run, x.run)  # runs that go the same way can share a pass
                least = max(1, *map(inward, needs(x)), level[earlier] + (earlier.backward != x.run.backward))
                changed |= least > level[x.run] or level[x.run] > level[x]
                level[x] = level[x.run] = max(least, level[x.run])
            elif x.axes <= axes and not isinstance(x, Exit):
                level[x] = max([level[y] for y in x.operands], default=0)
            else:
                level[x] = max([1, *map(inward, needs(x))])
    return level


def _passes(program: list[Instruction], exits: list[Exit], axes: Axes) -> list[Pass]:
    bodies = {x.body for x in exits}
    states = [x for x in program if type(x) is State and x.body in bodies and x.axes <= axes | {x.body}]
    direct: dict[Body, list[Run]] = defaultdict(list)
    for run in sorted({x.run for x in states}, key=lambda run: run.serial):
        direct[run.body].append(run)
    level, passes = _levels(program, axes, direct), dict[tuple[int, Body], Pass]()
    elements: list[State | Exit] = [*states, *exits]
    for x in elements:
        each = passes.setdefault(
            (level[x], x.body), Pass(x.body, ordered=x.body in direct or x.body.in_order)
        )
        (each.states if type(x) is State else each.exits).append(x)  # type: ignore[arg-type]
    order = [passes[key] for key in sorted(passes, key=lambda key: (key[0], key[1].serial))]
    taped: dict[Body, dict[Instruction, Pass]] = defaultdict(dict)
    earlier: dict[Body, list[Pass]] = defaultdict(list)
    for each in order:
        _cut(each, axes, taped[each.body])
        is_late = len(earlier[each.body]) >= _RECOMPUTED_PASSES
        own = [x for x in each.inside if x.axes <= axes | {each.body}]
        taped[each.body].update({x: each for x in own if _is_worth_taping(x, each, is_late)})
        for other in earlier[each.body]:
            other.later.append(each)
        earlier[each.body].append(each)
    return order


def _cut(each: Pass, axes: Axes, taped: dict[Instruction, Pass]) -> None:
    """Find what a pass computes and reads."""
    roots = [*each.states, *(y for x in each.exits for y in needs(x))]
    for x in reachable(roots, lambda x: () if x.axes <= axes or x in taped else needs(x)):
        if x.axes <= axes:
            each.outside.append(x)
        elif x in taped:
            each.reads[x] = taped[x]
            taped[x].keeps[x] = None
        else:
            each.inside.append(x)


def _is_worth_taping(x: Instruction, each: Pass, is_late: bool) -> bool:
    """Whether a later pass that needs x should read it back, rather than compute it again."""
    turns = each.body.turns or math.inf
    if not each.ordered and turns * x.count <= _MOST_TAPED:
        is_narrow = type(x) in (Fold, Product) and any(y.axes and y.count > 2 * x.count for y in x.operands)
        if is_narrow or type(x) is Paste or (is_late and type(x) in (Map, Fold, Product, Cumulative)):
            return True
    if not each.ordered and turns > _TAPED_ROWS:
        return False
    if type(x) is Map:  # a batch is small, so its tape stays in the cache
        return bool(each.body.batches) or (x.op.value is None and x.op.name not in _CHEAP)
    return isinstance(x, (State, Product, Call, Exit)) and x.count > 0
