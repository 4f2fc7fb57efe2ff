"""A trace of a training step: the `data` and `grad` of leaves are read on each call, and written after it.

Nothing is written while tracing. A read gives a node that has no gradient, a write is noted for later
reads to find, and whatever was written last becomes an output of the program.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...arrays.traced.array import TracedArray
from ...arrays.traced.nodes import items
from ...engine import ops
from ...engine.functions import compute
from ...engine.graph import (
    backdate,
    birth_of,
    grad_of,
    is_older,
    nodes,
    now,
    number,
    op_of,
    set_numbers,
    walk,
)
from ...engine.value import NO_GRADIENT, Scalar, Value, operand
from ...tracing import RETURN_IT, refusal, users_line
from ...tracing.tracked import Tracked
from ...transforms.structure import pack
from .deferred import Derivative
from .flow import behind, may_pass, surely_passes
from .reads import Live, NumberReader
from .versions import Versions
from .writes import Writes

_ITS_DATA = "Its gradient would be lost: use the Value itself, or its data"


class LeafGrad(NamedTuple):
    """A leaf's `grad`, and 1 or 0 for whether a backward pass has reached the leaf."""

    amount: Scalar
    reached: Scalar


class Stateful(NumberReader):
    """A recorder that follows state. Only if it `may_write` can that of its surroundings change."""

    def __init__(self, may_branch: bool, may_write: bool = False) -> None:
        super().__init__(may_branch)
        self.may_write = may_write
        self.versions = Versions()
        self.leaves: dict[int, Value] = {}  # by id, those written to
        self.gradients: dict[int, LeafGrad] = {}  # likewise
        self.attributes: dict[tuple[int, Tracked], Any] = {}  # by the owner's id
        self.stored: dict[tuple[int, Tracked], Any] = {}  # the owners of those that were written
        self.own: dict[Any, Any] = {}  # by the same keys, what the function made: it is new on each call
        self.flags: dict[int, Scalar] = {}  # by the id of a grad that was read, its `reached`
        self.written: list[Value] = []  # the numbers that went into leaves
        self.printed = ""  # a line that made text of a Value

    @property
    def uses_state(self) -> bool:
        """Whether the function has read or written any."""
        return bool(self.reads or self.leaves or self.attributes)

    @contextmanager
    def watching(self) -> Iterator[None]:
        with super().watching():
            yield
        if self.printed and self.uses_state:
            raise refusal(self.printed, "makes text of a number", RETURN_IT)

    # Leaves

    def read(self, node: Value, name: str) -> Any:
        if name == "data":
            return self.as_numbers(node)
        if name == "grad":
            amount, reached = self._gradient(node)
            if isinstance(read := self.as_numbers(amount), Value):
                self.flags[id(read)] = reached
            return read
        if name == "reached":
            return self.as_numbers(self._gradient(node).reached)
        if name == "text":
            self.printed = self.printed or users_line(sys._getframe())
        return super().read(node, name)

    def _gradient(self, node: Value) -> LeafGrad:
        if id(node) in self.gradients:
            return self.gradients[id(node)]
        if self._is_own(node):
            if op_of(node):
                self.refuse(
                    "reads the grad of a Value that is no leaf",
                    "Machine code keeps only those of leaves: use grad(f), or take jit off to look",
                )
            return LeafGrad(NO_GRADIENT, 0.0)
        self._need_one_step("a grad")
        amount = Live(partial(grad_of, node), self.start - 0.5)
        return LeafGrad(amount, Live(lambda: float(grad_of(node) is not NO_GRADIENT), self.start - 0.5))

    def write(self, node: Value, name: str, new: Any) -> None:
        is_new = type(number(node)) is not float  # `Value(new)` is making it
        new = NO_GRADIENT if new is NO_GRADIENT else operand(new)
        if is_new:
            set_numbers([node], [np.nan if isinstance(new, Value) else new])
            if not isinstance(new, Value):
                return
        elif op_of(node) and name == "grad" and self._is_own(node):
            return  # `backward` sets it afresh, and nothing else may read it
        elif op_of(node):
            self.refuse(f"writes the {name} of a Value that is no leaf", "Make a new Value instead")
        self._note_write(node, is_new)
        if isinstance(new, Value):
            if not self.is_plain([new]):
                self.refuse(f"makes a Value the {name} of a leaf", _ITS_DATA)
            self.written.append(new)
        if name == "grad":
            reached = self.flags.get(id(new), float(new is not NO_GRADIENT))
            self.gradients[id(node)] = LeafGrad(self.versions.latest(new), reached)
        else:
            self.placeholders_since = min(self.placeholders_since, now())
            self.versions.write(node, new)
            version = self.versions.latest(node)
            self._made_values[id(version)] = version
            self.tables.clear()

    def derivatives(self, results: list[Scalar], variables: list[Value], start: float) -> list[Value]:
        self._refuse_leaves_of(variables, start)
        return super().derivatives(results, variables, start)

    def sparse_derivatives(self, results: list[Scalar], variables: list[Value], start: float) -> Any:
        self._refuse_leaves_of(variables, start)
        self.versions.redirect(results)
        return super().sparse_derivatives(results, variables, start)

    def _refuse_leaves_of(self, variables: list[Value], start: float) -> None:
        """Eagerly a transform's variables are Values, even if it was given plain numbers."""
        ends = self._ends([x for x in self.written if not is_older(x, start)], may_pass)
        if not ends.keys().isdisjoint(map(id, variables)):
            self.refuse("differentiates a function that makes a leaf of its argument", _ITS_DATA)

    def read_array(self, array: Any, name: str) -> Any:
        if name != "data" or type(array) is not TracedArray:
            return super().read_array(array, name)
        readout = self.as_numbers(array)
        readout.flags.writeable = False
        return readout

    def _is_own(self, node: Value) -> bool:
        return id(node) in self.own or not is_older(node, self.start)

    def _note_write(self, leaf: Value, is_new: bool = False) -> None:
        if self._is_own(leaf):
            self.own[id(leaf)] = leaf
            backdate(leaf, self.start - 0.5)  # so that no transform takes it for a constant
        if not is_new:
            self._need_to_write("changes a Value's data or grad", id(leaf) in self.own)
        self.leaves[id(leaf)] = leaf

    def _need_to_write(self, deed: str, is_own: bool) -> None:
        if self.open:
            self.refuse(f"{deed} in the body of a loop", "Carry it in the loop's state, or write a for loop")
        if not (self.may_write or is_own):
            self.refuse(f"{deed} for each row", "Only a function under jit may do that. Use grad(f) here")

    def _need_one_step(self, thing: str) -> None:
        if not self.may_branch:  # its machine code takes many steps before Python has a say
            self.refuse(f"reads {thing}, which changes from step to step", "Do that in a callback")

    # The way back

    def backward(self, root: Value) -> None:
        root = self.versions.latest(root)
        self.versions.redirect([root])
        ends = self._ends([root], may_pass)
        for x in ends.values():
            if op_of(x) and is_older(x, self.start) and not all(map(op_of, nodes([x]))):
                self.refuse(
                    "goes back through a result that was computed before the call",
                    "Compute it inside the function, or use its detach()",
                )
        variables = [x for x in ends.values() if not op_of(x) or id(x) in self.versions.leaf_of]
        if not variables:
            return
        sure = self._ends([root], surely_passes)
        amounts, flags = self._derivatives(root, variables), [1.0] * len(variables)
        if not all(id(x) in sure for x in variables):
            flags = self._derivatives(root, variables, only_reach=True)
        for x, amount, flag in zip(variables, amounts, flags, strict=True):
            leaf, reached = self.versions.leaf_of.get(id(x), x), 1.0 if id(x) in sure else flag
            self._note_write(leaf)
            before = self._gradient(leaf)
            if before.amount is not NO_GRADIENT:
                amount = before.amount + amount
                reached = reached if id(x) in sure else compute(ops.either, before.reached, reached)
            self.gradients[id(leaf)] = LeafGrad(amount, reached)

    def _ends(self, roots: list[Value], passes: Callable[[Value], bool]) -> dict[int, Value]:
        """`behind`, as far as the leaves' versions and what is older than the trace."""
        leaf_of, start = self.versions.leaf_of, self.start
        return behind(roots, lambda x: passes(x) and not (is_older(x, start) or id(x) in leaf_of))

    def _derivatives(self, root: Value, variables: list[Value], only_reach: bool = False) -> list[Any]:
        whole = self.hub(Derivative(results=1, start=self.start, only_reach=only_reach), [root, *variables])
        self.versions.exempt(whole)  # each of a leaf's versions has a share of its gradient
        return items(whole, range(len(variables)))

    # Attributes, such as an optimiser's count of steps

    def recall(self, owner: object, tracked: Tracked, lift: Callable[..., Any]) -> Any:
        """An attribute as the function last left it. At first, `lift` makes it of live numbers."""
        if (key := (id(owner), tracked)) not in self.attributes:
            if tracked.moves:
                self._need_one_step(f"`{tracked.name}`")
            self.attributes[key] = lift(self, partial(tracked.stored, owner))
            if isinstance(self.attributes[key], dict):  # it may be changed in place
                self.store(owner, tracked, self.attributes[key])
        return self.attributes[key]

    def store(self, owner: object, tracked: Tracked, new: Any) -> None:
        """Take a write to an attribute."""
        if tracked.name not in vars(owner):  # its `__init__` is running
            vars(owner)[tracked.name], self.own[id(owner), tracked] = new, owner
        elif (id(owner), tracked) not in self.own or self.open:
            self._need_to_write(f"changes `{tracked.name}`", is_own=False)
            self.stored[id(owner), tracked] = owner
        self.attributes[id(owner), tracked] = new

    # The end of the trace, and each look at a number before it

    def resolve(self, node: Value) -> None:
        self.versions.redirect([node])
        super().resolve(node)

    def outputs(self) -> tuple[Writes | None, tuple[Any, ...]]:
        """What the run wrote in its surroundings: where, and the numbers that `Writes.commit` takes."""
        oldest_first = sorted(self.leaves.values(), key=birth_of)  # as they lie in memory
        outer = {id(leaf): leaf for leaf in oldest_first if id(leaf) not in self.own}
        if not (outer or self.stored):
            return None, ()
        moved = [leaf for key, leaf in outer.items() if key in self.versions.of_leaf]
        gradients = [(leaf, self.gradients[key]) for key, leaf in outer.items() if key in self.gradients]
        cleared = [leaf for leaf, g in gradients if g.amount is NO_GRADIENT]
        filled = [(leaf, g.amount) for leaf, g in gradients if g.amount is not NO_GRADIENT]
        unsure = [(leaf, g.reached) for leaf, g in gradients if isinstance(g.reached, Value)]
        attributes = [(owner, key[1]) for key, owner in self.stored.items()]
        writes = Writes(moved, cleared, [x for x, _ in filled], [x for x, _ in unsure], attributes)
        data = list(map(self.versions.latest, moved))
        columns = data, [x for _, x in filled], [x for _, x in unsure]
        return writes, (*(pack(xs, (len(xs),)) for xs in columns), *map(self.attributes.get, self.stored))

    def holds_a_read(self, kept: list[Value]) -> bool:
        """Whether any of some results would be a plain number in eager code."""
        graph = walk(kept, lambda x: not (is_older(x, self.start) or id(x) in self.versions.leaf_of))
        return any(id(x) in self.reads for x in graph)
