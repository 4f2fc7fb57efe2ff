"""The usual subject of a check: the gradients that `backward` leaves, from the graph that f records."""

import math
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from itertools import takewhile
from typing import Any

import numpy as np

from ..arrays.array_nodes import ITEM
from ..arrays.array_op import ArrayOp
from ..engine import ops
from ..engine.custom import CustomOp
from ..engine.graph import (
    first_non_finite,
    is_older,
    nodes,
    now,
    number,
    numbers,
    op_of,
    operands_of,
    set_numbers,
    slopes_of,
)
from ..engine.value import Scalar, Value
from ..tracing import is_library, needs_graph, setting, users_line
from ..tracing.cuts import cut_listener
from ..tracing.keys import plain_numbers
from ..transforms.structure import Tree, flatten, named_parts, rebuild
from ..transforms.sweeps import by_backward, gradients_kept
from .differences import first_step
from .replay import Replay
from .report import Entry
from .rounding import ROUNDING, noise
from .subject import Subject, parts, places, read_results, require_finite
from .tape import OUTSIDE_THE_DOMAIN, ReplayTape

FEW = 32  # for no more inputs than this, calling f is as quick as a replay


def models_in(tree: Tree, name: str) -> Iterator[tuple[str, Any]]:
    """The things with `parameters()` in a tree of arguments, each with its name."""
    if tree.kind is None and callable(getattr(tree.detail[1], "parameters", None)):
        yield name, tree.detail[1]
    for part, inner in parts(tree, name):
        yield from models_in(part, inner)


def _items(nest: Any) -> Iterator[Any]:
    if callable(getattr(nest, "parameters", None)):
        nest = nest.parameters()
    elif (parts := named_parts(nest)) is not None:
        nest = parts.values()
    elif isinstance(nest, np.ndarray):
        nest = nest.ravel()
    if isinstance(nest, Iterable) and not isinstance(nest, str):
        for part in nest:
            yield from _items(part)
    else:
        yield nest


def leaves_of(name: str, weights: Any) -> list[Value]:
    """The weights of a model, or the leaves in any nest of containers, arrays and models."""
    found = list(_items(weights))
    for index, leaf in enumerate(found):
        if not isinstance(leaf, Value):
            raise TypeError(f"{name} must hold Values, as from model.parameters(), got {type(leaf).__name__}")
        if op_of(leaf):
            raise ValueError(f"{name} must hold leaves, but {name}[{index}] is the result of {leaf.op!r}")
    return found


class Recorded(Subject):
    """f on Values. The user's own leaves are moved in place, and each plain number gets a new one."""

    source = "backward"

    def __init__(self, f: Callable[..., Any], args: tuple[Any, ...], params: Any) -> None:
        self.f, (self.given, self.tree) = f, flatten(args)
        self.arguments = [
            x if isinstance(x, Value) and not x.op else Value(number(x), getattr(x, "label", ""))
            for x in self.given
        ]
        holders = [(f"{name}.parameters()", model) for name, model in models_in(self.tree, "args")]
        self.models = [x for _, x in [*holders, ("params", params)] if hasattr(x, "load_state_dict")]
        self.groups = {name: leaves_of(name, weights) for name, weights in [*holders, ("params", params)]}
        self.inputs = list(dict.fromkeys(sum(self.groups.values(), self.arguments)))
        self.point, self.names = numbers(self.inputs), self._names(owners=len(holders) > 1)
        require_finite(self.names, self.point)
        self.cuts: list[str] = []  # the compiled calls that lost some gradient by returning floats

    def _names(self, owners: bool) -> list[str]:
        names: dict[Value, str] = {}
        for leaf, place in zip(self.arguments, places(self.tree, "args"), strict=True):
            names.setdefault(leaf, leaf.label or place)
        for group, weights in self.groups.items():
            owner = group.removesuffix("parameters()") if owners and group != "params" else ""
            for index, leaf in enumerate(weights):
                names.setdefault(leaf, owner + label if (label := leaf.label) else f"{group}[{index}]")
        return list(names.values())

    @contextmanager
    def differentiated(self) -> Iterator[None]:
        """Run f and `backward`. After the block, every Value has the data and grad that it had."""
        states = [model.state_dict() for model in self.models]  # running statistics move with each call
        try:
            # Compiled calls keep their graph, so that it can be replayed and nothing is compiled again.
            with gradients_kept(self.inputs), setting(needs_graph, True):
                self._differentiate()
                yield
        finally:
            for model, state in zip(self.models, states, strict=True):
                model.load_state_dict(state)
            set_numbers(self.inputs, self.point)

    def _differentiate(self) -> None:
        self.began = now()
        with plain_numbers():
            self.results, tree = self._run(self.arguments)
        self.start(self.results, tree)
        self.graph = nodes(self.results)
        self.tape = ReplayTape(self.inputs, self.results, self.began)
        self.noise = noise(self.tape)
        self.gradients = self._jacobian(self.results)
        self._all_gradients = lru_cache(1)(self._find_all_gradients)
        self._call_as_the_user_would(self.arguments, list(range(len(self.inputs))))
        # A compiled call keeps the graph for the Values that we made of plain data, but not for that data.
        ours = {leaf for leaf, x in zip(self.arguments, self.given, strict=True) if leaf is not x}
        if ours and (theirs := [k for k, leaf in enumerate(self.inputs) if leaf not in ours]):
            with suppress(AttributeError, *OUTSIDE_THE_DOMAIN):  # f may take only Values
                self._call_as_the_user_would(self.given, theirs)

    def _run(self, items: Sequence[Scalar]) -> tuple[list[Scalar], Tree]:
        return read_results(self.f(*rebuild(self.tree, iter(items))))

    def _jacobian(self, results: list[Scalar]) -> np.ndarray:
        with gradients_kept(self.graph if results is self.results else nodes(results)):
            return np.array([by_backward(result, self.inputs) for result in results])

    def _call_as_the_user_would(self, items: Sequence[Scalar], columns: list[int]) -> None:
        """If a compiled call then returns floats, the gradients to check are those that it leaves."""
        cuts = []

        def hear(name: str) -> None:
            frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
            inside_f = takewhile(lambda frame: frame.f_code is not Recorded._run.__code__, frames)
            # If f is itself the compiled function, the user asks about the graph that it gives for Values.
            if not all(is_library(frame.f_globals.get("__name__")) for frame in inside_f):
                cuts.append(f"{name} returned floats at {users_line(sys._getframe())}")

        with setting(needs_graph, False), setting(cut_listener, hear):
            results, _ = self._run(items)
        if cuts and len(results) == len(self.results):
            left = self._jacobian(results)[:, columns]
            if not np.allclose(left, self.gradients[:, columns], rtol=1e-9, atol=0, equal_nan=True):
                self.gradients[:, columns] = left
                self.cuts += cuts

    def call(self) -> list[Scalar]:
        return self._run(self.arguments)[0]

    def move(self, indices: Sequence[int], xs: Sequence[float]) -> None:
        set_numbers(map(self.inputs.__getitem__, indices), xs)

    def replay(self) -> tuple[Replay | None, list[int]]:
        faithful = self._faithful(range(len(self.inputs)), np.random.default_rng(0))
        return (Replay(self.tape) if faithful else None), faithful

    def _faithful(self, group: range, rng: np.random.Generator) -> list[int]:
        """The inputs of a group along which the tape is f, found by moving them all at once.

        Every number in the graph must come out as the tape says, to the last bit. So a branch shows, and
        so does a read of `.data`, however little it matters to the result.
        """
        if len(group) <= FEW:
            return []
        point = np.array(self.point)[group]
        shift = first_step(point) * rng.uniform(1, 2, len(group)) * rng.choice([-1, 1], len(group))
        if all(self._tape_holds(group, (point + side * shift).tolist()) for side in (-1, 1)):
            return list(group)
        half = len(group) // 2
        return self._faithful(group[:half], rng) + self._faithful(group[half:], rng)

    def _tape_holds(self, group: range, xs: list[float]) -> bool:
        found = self.results_at(group, xs, partial(ReplayTape, self.inputs, since=now()))
        expected = self.tape.run([*self.point[: group.start], *xs])
        return bool(found.results == self.tape.results and found.numbers == expected)

    def _find_all_gradients(self, result: int) -> dict[Value, float]:
        graph = nodes([self.results[result]])
        with gradients_kept(graph):
            return dict(zip(graph, by_backward(self.results[result], graph), strict=True))

    def doubt(self, entry: Entry, result: int, index: int) -> float:
        """That is backward's own rounding, which matters where large shares cancel, and any share that
        passes through a wave too fine for the floats around it, as in sin(1e22).
        """
        leaf, grads = self.inputs[index], self._all_gradients(result)
        tangents: dict[Scalar, float] = {leaf: 1.0}
        doubt = 0.0
        for node in filter(op_of, grads):
            if tangents.keys().isdisjoint(operands := operands_of(node)):
                continue
            if op_of(node) is ITEM or isinstance(op_of(node), ArrayOp):  # they record no slopes, so assume 1
                tangents[node] = max(abs(tangents.get(x, 0.0)) for x in operands)
                share = abs(tangents[node] * grads[node]) if op_of(node) is ITEM else 0.0
                doubt += ROUNDING * share if math.isfinite(share) else 0.0
                continue
            for x, slope in zip(operands, slopes_of(node), strict=True):
                if x in tangents:
                    tangents[node] = tangents.get(node, 0.0) + tangents[x] * slope
                    if math.isfinite(share := abs(tangents[x] * slope * grads[node])):
                        grain = max(math.ulp(number(x)), abs(tangents[x]) * math.ulp(leaf.data))
                        aliased = op_of(node) in (ops.sin, ops.cos, ops.tan) and grain > 0.01
                        doubt += share * (2 if aliased else ROUNDING)
        return doubt

    def origin(self, result: Scalar) -> str:
        culprit = first_non_finite(result) if isinstance(result, Value) else None
        return f": the trouble begins at {culprit.op or 'a leaf'}" if culprit is not None else ""

    def explain(self, entry: Entry, result: int, index: int) -> str:
        if not math.isfinite(entry.backward):
            return f"{entry.note}; see first_non_finite"
        if self.inputs[index] not in self._all_gradients(result) and not math.isnan(entry.difference):
            return "f depends on it, but the graph does not"
        return entry.note

    def unused(self, entries: Sequence[Entry]) -> list[str]:
        used = set(self.graph)
        if used.isdisjoint(self.inputs) and self.arguments:
            return ["any of its inputs"]
        return [name for name, weights in self.groups.items() if weights and used.isdisjoint(weights)]

    def remarks(self) -> list[str]:
        others = set(self.graph).difference(self.inputs)
        if count := sum(not op_of(x) and is_older(x, self.began) for x in others):
            return [f"Not checked: {count:,} more of the leaves that f uses. To check one, put it in params."]
        return []

    def advice(self) -> list[str]:
        if self.cuts:
            return [
                *(f"{cut}, so backward cannot see through it." for cut in dict.fromkeys(self.cuts)),
                "Call the model or function itself on each row, or give the compiled call Values.",
            ]
        lines = []
        if custom := dict.fromkeys(x.op for x in self.graph if isinstance(op_of(x), (ArrayOp, CustomOp))):
            lines.append(f"Check the derivative of {', '.join(custom)}.")
        if kinks := dict.fromkeys(x.op for x in self.graph if x.op and _on_a_kink(x)):
            lines.append(
                f"This point is exactly on a kink of {', '.join(kinks)}. Through several kinks at once "
                "the chain rule can miss the slope: check a point nearby."
            )
        return [*lines, "Look for a read of .data, a detach() or a Value computed outside f."]


def _on_a_kink(node: Value) -> bool:
    x, *others = map(number, operands_of(node))
    if node.op == "tied":
        return True
    if op_of(node) in (ops.maximum, ops.minimum, ops.clip):
        return x in others
    return op_of(node) in (ops.relu, ops.leaky_relu, ops.absolute) and x == 0
