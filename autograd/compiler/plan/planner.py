"""Stage 3: find the loops in a Program, and give everything a place in memory.

Instructions that apply one operation to results of the same groups form a group: a layer's `relu`s,
say. No member can depend on another, so a group is one loop. A group of "dense" instructions over
the same inputs is a matrix product.

Results live in *slots*, each of which holds one number for every row of a tile. Uniforms live in
one array, laid out so that the weights of a dense block are a matrix.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..ir.program import SHORT, Instruction, Program, block_of
from ..runtime.memory import aligned

LONGEST_BODY = 400  # LLVM's time grows faster than the length of a function
PADDING = 16  # the most lanes in a vector: a loop over a group may run on this far past its end


@dataclass
class Map:
    """A loop that runs `body` once for each of `count` members. One member is straight-line code.

    Besides operations on earlier lines, the body has ("slot", addresses), ("uniform", addresses) and
    ("constant", number), with an address for each member.
    """

    count: int
    body: list[Instruction] = field(default_factory=list)
    stores: list[tuple[int, int]] = field(default_factory=list)  # a line, and its first member's slot


class Fold(NamedTuple):
    """A "total" or "argmax" over each run of `length` slots in `terms`."""

    op: str
    length: int
    terms: list[int]
    out: int


class Weights(NamedTuple):
    """A matrix among the uniforms."""

    start: int
    n_out: int
    n_in: int
    out_stride: int
    in_stride: int


class Dense(NamedTuple):
    """outputs = weights @ inputs, each a run of slots."""

    weights: Weights
    inputs: int
    outputs: int


class Outer(NamedTuple):
    """Adds the gradient of a dense block's weights, given that of its outputs."""

    weights: Weights
    inputs: int
    gradients: int


class SumRows(NamedTuple):
    """Adds each slot, over all rows, to the gradient of a uniform."""

    slots: list[int]
    uniforms: list[int]


Step = Map | Fold | Dense | Outer | SumRows


class Plan(NamedTuple):
    """The steps that compute a tile of rows, whose inputs are in the first slots."""

    forward: list[Step]
    backward: list[Step]
    slots: int
    outputs: int  # the first of a run of slots
    layout: np.ndarray  # the uniform at each address, or -1 for a gap
    home: np.ndarray  # each uniform's address; one that two unlike matrices share has further copies

    def arrange(self, numbers: Any, dtype: Any = np.float64) -> np.ndarray:
        """The array of uniforms, given the number for each."""
        array = aligned(len(self.layout), dtype)
        array[:] = np.append(numbers, 0.0)[self.layout]
        return array

    def copies(self, count: int) -> list[int]:
        """The addresses, other than their homes, at which any of the first `count` uniforms are."""
        away = self.home[self.layout] != np.arange(len(self.layout))
        return np.flatnonzero(away & (self.layout >= 0) & (self.layout < count)).tolist()

    def cost(self) -> float:
        """About how many multiply-adds one row takes."""
        return sum(map(_cost, self.forward + self.backward))


def _cost(step: Step) -> float:
    if isinstance(step, Map):
        return 4 * step.count * len(step.body)
    return step.weights.n_in * step.weights.n_out if isinstance(step, (Dense, Outer)) else 0


def plan(program: Program, rows: int = PADDING, lanes: int = 1) -> Plan:
    """Plan a program for tiles of about this many rows, and vectors of this many lanes."""
    return _Planner(program, rows, lanes).plan()


def _needed(program: Program) -> list[int]:
    needed = {*program.outputs, *(gradient for _, gradient in program.gradients)}
    needed.update(target for target, _ in program.gradients)
    for index in range(len(program.code) - 1, program.inputs - 1, -1):
        if index in needed:
            needed.update(program.code[index][1:])
    return [index for index in range(program.inputs, len(program.code)) if index in needed]


def _find_groups(program: Program) -> tuple[list[list[int]], list[int]]:
    """The members of each group, in an order that can run, and each instruction's group."""
    groups, group_of = [list(range(program.inputs))], [0] * len(program.code)
    numbers: dict[Any, int] = {}
    backward = len(program.code) if program.backward is None else program.backward
    for index in _needed(program):
        op, *operands = program.code[index]
        if op == "dense":
            sources: Any = block_of(program.code[index])
        else:
            sources = tuple([group_of[x] if x >= 0 else -1 for x in operands])
        group = group_of[index] = numbers.setdefault((op, sources, index < backward), len(groups))
        if group == len(groups):
            groups.append([])
        groups[group].append(index)
    return groups, group_of


class _Planner:
    """Takes the groups in order, and hands out slots and addresses as steps first need them."""

    def __init__(self, program: Program, rows: int, lanes: int) -> None:
        self.program, self.lanes = program, lanes
        self.padded = rows < lanes  # loops then put members in lanes, and run on past the last
        self.code = list(program.code)
        self.constants = {operand: float.fromhex(text) for operand, text in program.constants}
        self.groups, self.group_of = _find_groups(program)
        self.rank = list(range(len(self.code)))  # an instruction's position in its group
        self.first_slot: dict[int, int] = {}  # only groups that a later step reads get slots
        self.slots = 0
        self.layout: list[int] = []
        self.home = np.full(program.uniforms, -1)
        self.steps: list[Step] = []
        self.blocks: list[tuple[list[int], Dense]] = []
        self.open: Map | None = None  # the Map that can still grow,
        self.lines: dict[Any, int] = {}  # the line in it for each tuple of operands, one for each member,
        self.open_groups: set[int] = set()  # and the groups that it computes
        self.computed: list[tuple[Map, int, int]] = []  # a Map, a line, and its first instruction

    def plan(self) -> Plan:
        if self.program.inputs:
            self.slot(0)
        backward = len(self.code) if self.program.backward is None else self.program.backward
        groups = range(1, len(self.groups))
        later = [group for group in groups if self.groups[group][0] >= backward]
        for group in groups[: len(groups) - len(later)]:
            self.add(group)
        outputs = self.contiguous(self.program.outputs)
        forward, self.steps, self.open = self.steps, [], None
        for group in later:
            self.add(group)
        self.add_gradients(dict(self.program.gradients))
        for step, line, index in self.computed:
            if self.group_of[index] in self.first_slot:
                step.stores.append((line, self.slot(index)))
        self.addresses([~int(k) for k in np.flatnonzero(self.home < 0) if ~k not in self.constants])
        self.layout += [-1] * (PADDING + -len(self.layout) % PADDING)
        return Plan(forward, self.steps, self.slots, outputs, np.array(self.layout), self.home)

    def slot(self, index: int) -> int:
        group = self.group_of[index]
        if group not in self.first_slot:
            count = len(self.groups[group])
            pad = self.lanes if self.padded and count >= SHORT else 1
            self.first_slot[group] = self.slots + -self.slots % pad
            self.slots = self.first_slot[group] + count + -count % pad
        return self.first_slot[group] + self.rank[index]

    def addresses(self, operands: Sequence[int]) -> list[int]:
        for operand in operands:
            if self.home[~operand] < 0:
                self.home[~operand] = len(self.layout)
                self.layout.append(~operand)
        return [int(self.home[~operand]) for operand in operands]

    def order(self, members: list[int]) -> None:
        for rank, index in enumerate(members):
            self.rank[index] = rank

    def add(self, group: int) -> None:
        members, code = self.groups[group], self.code
        op = code[members[0]][0]
        if op == "dense":
            return self.add_dense(members)
        if len(members) > 1:  # in the order of their operands, so that addresses advance evenly
            members.sort(key=lambda index: [self.rank[x] for x in code[index][1:] if x >= 0])
        self.order(members)
        if op in ("total", "argmax"):
            terms = [self.slot(x) for index in members for x in code[index][1:]]
            self.append(Fold(op, len(terms) // len(members), terms, self.slot(members[0])))
        else:
            self.add_map(members)

    def append(self, step: Step) -> None:
        self.steps.append(step)
        self.open = step if isinstance(step, Map) else None
        self.lines, self.open_groups = {}, set()

    def add_map(self, members: list[int]) -> None:
        """Add a group to the open Map if it can run in the same loop, else to a new one."""
        for run in [members] if len(members) >= SHORT else [[index] for index in members]:
            ops, *columns = zip(*[self.code[index] for index in run], strict=True)
            step = self.open
            if (
                step is None
                or step.count != len(run)
                or len(step.body) >= LONGEST_BODY
                or (len(run) > 1 and any(map(self.needs_other_members, columns)))
            ):
                self.append(step := Map(len(run)))
            step.body.append((ops[0], *[self.line(step, column) for column in columns]))
            self.lines[tuple(run)] = len(step.body) - 1
            self.open_groups.add(self.group_of[run[0]])
            self.computed.append((step, len(step.body) - 1, run[0]))

    def needs_other_members(self, column: tuple[int, ...]) -> bool:
        return column not in self.lines and any(
            x >= 0 and self.group_of[x] in self.open_groups for x in column
        )

    def line(self, step: Map, column: tuple[int, ...]) -> int:
        if column not in self.lines:
            self.lines[column] = len(step.body)
            if column[0] >= 0:
                step.body.append(("slot", [self.slot(x) for x in column]))
            elif column[0] in self.constants and len(set(column)) == 1:
                step.body.append(("constant", self.constants[column[0]]))
            else:
                step.body.append(("uniform", self.addresses(column)))
        return self.lines[column]

    def contiguous(self, operands: Sequence[int]) -> int:
        """The first of a run of slots that holds the operands, copied there if need be."""
        slots = [self.slot(x) for x in operands]
        if not slots or slots == list(range(slots[0], slots[0] + len(slots))):
            return slots[0] if slots else 0
        members = list(range(len(self.code), len(self.code) + len(operands)))
        self.code += [("copy", x) for x in operands]
        self.group_of += [len(self.groups)] * len(members)
        self.rank += range(len(members))
        self.groups.append(members)
        self.add_map(members)
        return self.slot(members[0])

    def add_dense(self, members: list[int]) -> None:
        """Add a product, with its rows and columns in the order that its weights lie in memory."""
        inputs = block_of(self.code[members[0]])
        uniforms = ~np.array([self.code[index][1 : 1 + len(inputs)] for index in members])
        homes = self.home[uniforms]
        rows, columns = np.argsort(homes[:, 0], kind="stable"), np.argsort(homes[0], kind="stable")
        weights = _as_matrix(homes[np.ix_(rows, columns)])  # they have a place if this is a block's way back
        if weights is None:
            rows, columns = np.arange(len(members)), np.argsort([self.slot(x) for x in inputs], kind="stable")
            weights = self.place(uniforms[:, columns])
        members[:] = [members[row] for row in rows]
        self.order(members)
        step = Dense(weights, self.contiguous([inputs[column] for column in columns]), self.slot(members[0]))
        self.append(step)
        self.blocks.append((members, step))

    def place(self, uniforms: np.ndarray) -> Weights:
        """Lay out a new matrix, in rows long enough to fill vectors."""
        n_out, n_in = uniforms.shape
        self.layout += [-1] * (-len(self.layout) % PADDING)
        by_input = n_in < min(n_out, 2 * PADDING)
        table, start = uniforms.T if by_input else uniforms, len(self.layout)
        gap = -table.shape[1] % self.lanes if table.shape[1] > self.lanes else 0  # keeps vectors aligned
        flat, stride = np.pad(table, ((0, 0), (0, gap)), constant_values=-1).ravel(), table.shape[1] + gap
        self.layout += flat.tolist()
        (homeless,) = np.nonzero((flat >= 0) & (self.home[flat] < 0))
        self.home[flat[homeless]] = start + homeless
        return Weights(start, n_out, n_in, *((1, stride) if by_input else (stride, 1)))

    def add_gradients(self, gradients: dict[int, int]) -> None:
        for members, block in self.blocks:
            if any(index in gradients for index in members):
                rows = [gradients[index] for index in members]
                self.append(Outer(block.weights, block.inputs, self.contiguous(rows)))
        if uniforms := [target for target in gradients if target < 0]:
            self.append(SumRows([self.slot(gradients[x]) for x in uniforms], self.addresses(uniforms)))


def _as_matrix(addresses: np.ndarray) -> Weights | None:
    """The matrix at these addresses, if they are distinct and evenly spaced both ways."""
    (n_out, n_in), start = addresses.shape, int(addresses[0, 0])
    down = int(addresses[1, 0]) - start if n_out > 1 else 1
    across = int(addresses[0, 1]) - start if n_in > 1 else 1
    even = np.array_equal(addresses, start + down * np.arange(n_out)[:, None] + across * np.arange(n_in))
    apart = min(down, across) > 0 and (down > across * (n_in - 1) or across > down * (n_out - 1))
    return Weights(start, n_out, n_in, down, across) if start >= 0 and even and apart else None
