"""Turns the graph of a trace into instructions, a group of nodes at a time."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from itertools import chain, groupby, islice
from typing import Any

import numpy as np

from ...arrays.array_op import Extent, pieces
from ...arrays.strides import Strides
from ...arrays.traced.nodes import (
    Hub,
    Selection,
    Whole,
    is_long,
    is_short,
    is_whole,
    item,
    next_pieces,
    width,
)
from ...engine import ops
from ...engine.custom import CustomOp
from ...engine.graph import birth_of, constant, is_older, nodes, op_of, operands_of, sides_of, walk
from ...engine.value import Scalar, Value, operand
from ...tracing import TraceError
from ...transforms.derivatives import differentiating, grad
from ..trace.deferred import Derivative, Lookup, Opaque
from ..trace.recorder import Recorder
from .counting import reached_by
from .groups import Group, grouped
from .instructions import (
    Body,
    Call,
    Fold,
    Gather,
    Instruction,
    Literal,
    Map,
    Product,
    Take,
)
from .jacobian import entries, pattern, tangent
from .loops import LoopLowering
from .products import Block, blocks
from .reverse import Gradient, Sweep
from .sums import regrouped
from .views import gather, joined, mapped, scattered, spread, strided, total


class Lowering(LoopLowering):
    """The instructions for the nodes of a trace. With `rows`, its inputs are a row of that loop."""

    def __init__(self, rows: Body | None = None) -> None:
        super().__init__(rows)
        self.may_make_nan = False
        self.size = 0  # in nodes
        self.checks: list[Scalar] = []  # conditions that derivatives require
        self.groups: dict[int, Group] = {}
        self.derivatives: list[Value] = []
        self.last: Value | None = None  # the node of which nothing more is made
        self.pending: Value | None = None  # a derivative of which only the pattern is wanted
        self.kept: list[Any] = []  # nodes are known by id, so they must live

    def start_from(self, nodes: Sequence[Value], x: Instruction) -> None:
        """Say that some nodes, such as the inputs, are the elements of x."""
        self.kept.append(nodes)
        starts = np.cumsum([0, *map(width, nodes)])[:-1]
        self.bind(nodes, x, starts)
        self.counts.update((id(node), width(node)) for node in filter(is_whole, nodes))
        self.groups.update(dict.fromkeys(map(id, nodes), Group(loops=frozenset(x.axes))))

    def lower(
        self, roots: Iterable[Scalar], is_given: Callable[[Value], bool], exact: Iterable[Value] = ()
    ) -> None:
        """Add the nodes behind `roots` as far back as those that `is_given` accepts, which count as captured.

        The sums behind those in `exact` keep their order.
        """
        roots = list(roots)
        graph = walk(roots, lambda x: not (id(x) in self.groups or is_given(x)))
        deciding = walk(exact, lambda x: not is_given(x) and op_of(x) is not ops.dot)
        summed, replaced = regrouped(graph, roots, set(map(id, deciding)))
        self.kept += graph, summed
        self.size += len(graph)
        hubs = [node for node in graph if type(op_of(node)) is Derivative]
        self.derivatives += hubs
        computed = (x for x in reversed(graph) if op_of(x) is not item and type(op_of(x)) is not Selection)
        self.last = next(computed, None)
        variables = {id(x): id(node) for node in hubs for x in sides_of(node)[0][op_of(node).results :]}  # type: ignore[union-attr]
        groups = grouped(summed, self.groups, replaced, lambda node: variables.get(id(node)))
        wide = {group for group in groups if group.is_wide(bool(self.rows and self.rows.batches))}
        if all(type(group.op) is Lookup or group.op is ops.identity for group in wide):
            # With nothing to loop over, keep eager's order, and so the very bits of its gradients.
            for node in graph:
                if (
                    (group := self.groups.get(id(node))) in wide
                    and op_of(node) is ops.identity
                    and id(node) in variables
                ):
                    if node is group.nodes[-1]:
                        self._wide(group.op, group.nodes)
                else:
                    self._one(node)
            return
        originals = {id(new): old for old, new in replaced.items()}
        items: dict[int, list[Value]] = {}
        for node in graph:
            if op_of(node) is item:
                items.setdefault(id(sides_of(node)[0]), []).append(node)
        for node in [x for hub, own in items.items() if hub in self.slots for x in own]:
            self._one(node)
        for group in groups:
            if group in wide:
                self._wide(group.op, group.nodes)
            for node in group.nodes:
                if group not in wide:
                    self._one(node)
                if old := originals.get(id(node)):
                    self.slots[old] = self.slot(node)
                for each in items.get(id(node), ()):
                    self._one(each)

    # Groups

    def _one(self, node: Value) -> None:
        op: Any = op_of(node)
        if op is item:
            hub, position = sides_of(node)
            self.slots[id(node)] = self.slots[id(hub)] + int(position)
        elif type(op) is Lookup:
            self._wide(op, [node])
        elif isinstance(op, Hub):
            self.define(node, [self.array(node)] if isinstance(op, Whole) else self._hub(op, node))
        else:
            self.singles[id(node)] = self._scalar(op, operands_of(node))

    def _scalar(self, op: Any, operands: list[Scalar]) -> Instruction:
        if op is ops.argmax:
            return Fold(op, self.vector(operands), np.array([0, len(operands)]))
        xs = list(map(self.single, operands))
        if op is ops.dot:
            xs = list(map(partial(mapped, ops.mul), xs[: len(xs) // 2], xs[len(xs) // 2 :]))
        if op is ops.dot or op is ops.total:
            return reduce(partial(mapped, ops.add), xs)
        return mapped(op, *self.folded(op, operands, xs))

    def _wide(self, op: Any, nodes: list[Value]) -> None:
        if isinstance(op, Whole):
            self.together(nodes)
        elif op is ops.dot:
            products, loose = blocks(nodes)
            for block in products:
                self._product(block)
            if loose:
                left, right = (self.vector([x for node in loose for x in sides_of(node)[k]]) for k in (0, 1))
                self._fold(ops.total, loose, spread(mapped(ops.mul, left, right), left.count))
        elif op is ops.total or op is ops.argmax:
            self._fold(op, nodes, self.vector([x for node in nodes for x in sides_of(node)[0]]))
        elif type(op) is Lookup:
            table = self.whole(sides_of(nodes[0])[0][0])
            indices = self.vector([sides_of(node)[0][1] for node in nodes])
            self.bind(nodes, Take(table, indices, op.width), np.arange(len(nodes)) * op.width)
            self.counts.update(dict.fromkeys(map(id, nodes), op.width))
        else:
            operands = list(map(operands_of, nodes))
            # In the order of an operand that has its place already, so that addresses advance evenly.
            placed = [k for k, x in enumerate(operands[0]) if type(x) is not float and not self.is_new(x)]
            keys = [self.slots_of([xs[k] for xs in operands]) for k in placed]
            keys.sort(key=lambda key: len(np.unique(key)) if len(placed) > 1 else 0)
            order = np.lexsort(keys).tolist() if keys else range(len(nodes))
            columns = [self.vector(column) for column in zip(*[operands[k] for k in order], strict=True)]
            result = mapped(op, *self.folded(op, operands[0], columns))
            if result.count < len(nodes):  # each node needs an element of its own, for its own gradient
                result = Map(op, len(nodes), *result.operands)
            self.bind([nodes[k] for k in order], result)

    def _fold(self, op: ops.Op, nodes: list[Value], terms: Instruction) -> None:
        self.bind(nodes, Fold(op, terms, np.cumsum([0] + [len(sides_of(node)[0]) for node in nodes])))

    def _product(self, block: Block) -> None:
        def shared(rows: list[list[Any]]) -> bool:
            return all(id(x) not in self.groups for x in rows[0])

        if shared(block.right) and not shared(block.left):  # weights go on the left, however it was written
            block = block.T
        depth = len(block.left[0])
        if len(block.right) == 1 and depth < min(len(block.left), 32) and self.is_new(block.left[0][0]):
            # Lay it out in columns that fill vectors.
            self.slots_of(list(chain(*zip(*block.left, strict=True))))
        left, right = (self.vector(list(chain(*rows))) for rows in (block.left, block.right))
        self.bind(block.dots, Product(left, right, depth), block.rows * len(block.right) + block.columns)

    # Hubs

    def _hub(self, op: Hub, node: Value) -> list[Instruction]:
        operands = sides_of(node)[0]
        if type(op) is Opaque:
            return [self._call(op.op, operands)]
        if type(op) is Derivative:
            is_gradient = op.results == 1 and not is_whole(operands[0]) and op.places is None
            is_plain = is_gradient and not op.only_reach and node is not self.pending
            return (
                self._gradient(node)
                if is_plain and any(map(is_whole, operands))
                else [self._derivative(op, node)]
            )
        return self.of_a_loop(op, operands)

    def pattern(self, hub: Value, is_given: Callable[[Value], bool]) -> np.ndarray:
        """The sorted places of the numbers of a `Derivative` hub that may not be 0."""
        self.pending, self.for_any_call = hub, True
        self.lower([hub], is_given)
        result, variables, position = self._sides(hub)
        rows, columns = pattern(result, variables, self)
        columns = position[columns]
        return np.sort((rows * (position.max() + 1) + columns)[columns >= 0])

    def _sides(self, hub: Value) -> tuple[Instruction, list[Instruction], np.ndarray]:
        """A derivative's results, the vectors that hold its variables, and which variable each element is.

        An element that is none has -1.
        """
        op: Any = op_of(hub)
        operands = sides_of(hub)[0]
        return self.flat(operands[: op.results]), *self._holders(operands[op.results :])

    def _holders(self, variables: list[Value]) -> tuple[list[Instruction], np.ndarray]:
        wrt = joined(self.parts(variables))
        if type(wrt) is not Gather:
            return [wrt], np.arange(wrt.count)
        starts = np.cumsum([0] + [x.count for x in wrt.operands])
        position = np.full(starts[-1], -1)
        position[starts[wrt.which] + wrt.element] = np.arange(wrt.count)
        return list(wrt.operands), position

    def _gradient(self, node: Value) -> list[Instruction]:
        """The derivatives of one result by variables among which are arrays, with no table of positions."""
        result, *variables = sides_of(node)[0]
        arrays, scalars = (
            [self.whole(x) for x in variables if is_whole(x)],
            [x for x in variables if not is_whole(x)],
        )
        holders, position = self._holders(scalars) if scalars else ([], np.arange(0))
        found = Sweep(self.single(result), [*arrays, *holders], self)(Gradient(Literal(1)))
        for x in found if self.may_make_nan and node is not self.last else ():
            self.require(mapped(ops.equal, whole := total(x), whole))
        elements, parts = np.argsort(position)[len(position) - len(scalars) :], list[Instruction]()
        of_arrays, of_scalars = iter(found), found[len(arrays) :]
        for wholes, run in groupby(variables, is_whole):
            count = len(list(run))
            if wholes:
                parts += islice(of_arrays, count)
            else:
                parts.append(gather(joined(of_scalars), elements[:count]))
                elements = elements[count:]
        return parts

    def _derivative(self, op: Derivative, node: Value) -> Instruction:
        if node is self.pending:
            return Literal(0)
        result, variables, position = self._sides(node)
        is_tangent = len(position) == 1 and is_long(result.count) and op.places is None
        if is_tangent and (found := tangent(result, variables[0], self)):
            return found
        others: list[tuple[Any, float]] = [(op_of(other), birth_of(other)) for other in self.derivatives]
        outermost = not any(other.start < birth_of(node) < end for other, end in others)
        is_last = node is self.last
        rows, columns, values = (
            reached_by(result, variables, self)
            if op.only_reach
            else entries(result, variables, self, outermost, op.places is not None)
        )
        if (
            values and self.may_make_nan and not is_last
        ):  # a comparison could keep a false NaN from the results
            self.require(mapped(ops.equal, whole := total(values), whole))
        length, kept = int(position.max()) + 1, position[columns] >= 0
        places, count = rows * length + position[columns], result.count * length
        if op.places is not None:  # both patterns hold all that is not 0, though each may hold more
            kept &= np.isin(places, op.places)
            places, count = np.searchsorted(op.places, places), len(op.places)
        if values and kept.any():
            return scattered(count, places[kept], gather(values, np.flatnonzero(kept)))
        return spread(Literal(0), max(1, count))

    def require(self, condition: Instruction) -> None:
        """Leave a call to eager code unless the condition holds."""
        self.checks.append(node := constant(1.0))
        self.start_from([node], condition)

    # The derivatives of users' own operations

    def slopes(self, op: CustomOp, operands: Sequence[Instruction]) -> list[Instruction]:
        """The partials of a custom operation: its own formulas if they can be traced, or else callbacks."""
        xs, trace = [constant(1.0) for _ in operands], Recorder(may_branch=False)
        try:
            with trace.watching():
                found = list(map(operand, op.slopes(xs)))
            if trace.checks or any(
                isinstance(op_of(x), Hub) or op_of(x) is ops.argmax for x in nodes(found, trace.start)
            ):
                raise TraceError("only formulas apply to whole vectors")
        except Exception:  # it branches, or takes only floats, like math.cos
            function = op if op.derivative else op.forward
            partials = (
                type(op)(f"{op.name}'", forward=grad(function, k), derivative=None) for k in range(len(xs))
            )
            return [mapped(each, *operands) for each in partials]
        return self.on_vectors(xs, operands, found, trace.start)

    def on_vectors(
        self, inputs: Sequence[Value], vectors: Sequence[Instruction], results: Sequence[Scalar], since: float
    ) -> list[Instruction]:
        """A function of scalars that was traced `since` a moment, applied to each element of some vectors."""
        self.kept.append(inputs)
        self.singles.update(zip(map(id, inputs), vectors, strict=True))
        given = set(map(id, inputs))
        for node in walk(results, lambda x: not (id(x) in given or is_older(x, since))):
            self.kept.append(node)
            self.singles[id(node)] = self._scalar(op_of(node), operands_of(node))
        return list(map(self.single, results))

    # Operations on arrays

    def _call(self, op: Any, operands: list[Scalar]) -> Instruction:
        rest = iter(operands)
        return Call(op, *[self._argument(next_pieces(rest, math.prod(shape))) for shape in op.shapes])

    def _argument(self, own: list[Scalar]) -> Instruction:
        return self.flat(own) if own else Literal(0)

    def pulled_back(self, x: Call, cotangents: Instruction, wanted: list[bool]) -> list[Instruction]:
        """The gradient of each operand of an operation on arrays, from its own rule."""
        trace, op = Recorder(may_branch=False), x.op
        trace.placeholders_since = trace.start

        def standing(vector: Instruction, shapes: Sequence[Extent]) -> list[Value]:
            found, start = list[Value](), 0
            for count in filter(None, map(math.prod, shapes)):
                short = is_short(count)
                own = [constant(1.0) for _ in range(count)] if short else [trace.input(np.ones(count))]
                self.start_from(own, strided(vector, Strides.run(count, start)))
                found, start = found + own, start + count
            return found

        with trace.watching(), differentiating(len(self.derivatives)):  # a `root` in the rule asks how often
            given = [
                node
                for each, shape in zip(x.operands, op.shapes, strict=True)
                for node in standing(each, [shape])
            ]
            arrays = op.unflattened(
                given, standing(x, op.result_shapes), standing(cotangents, op.result_shapes)
            )
            found = zip(op.pull_back_arrays(arrays, wanted), wanted, strict=True)
            gradients = [pieces(array) if is_wanted else [] for array, is_wanted in found]
        self.checks += trace.checks
        self.lower([*chain(*gradients), *trace.checks], lambda x: is_older(x, trace.start))
        return list(map(self._argument, gradients))
