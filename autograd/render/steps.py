"""The two passes as steps: which boxes each takes, the arithmetic that it does, and what it leaves."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby

import numpy as np

from .groups import split
from .naming import NodeNames
from .notation import counted, short
from .tape import GraphTape
from .view import Summary, View
from .worked import maximised, rule_of, slope_worked, with_numbers

MOST_VISITS = 3  # to each box of a cycle. With more, the turns in the middle are one step
MOST_LISTED, MOST_TERMS = 10, 4  # nodes in a step's table, and products for each


@dataclass
class PageStep:
    """What happens to one box, or to all those of a loop over many turns."""

    says: str
    boxes: list[int]
    arrows: list[int] = field(default_factory=list)
    rule: str = ""  # said above the table
    rows: list[dict[str, str]] = field(default_factory=list)  # of the table: page.js has their columns
    rest: str = ""  # said below it
    # What it leaves in the boxes: the box, 0 for value, 1 for grad or 2 for w grad, and None if unfinished.
    writes: list[tuple[int, int, Summary | None]] = field(default_factory=list)


def _largest(nodes: np.ndarray, sizes: np.ndarray, most: int) -> list[int]:
    """All the nodes in their order if they are few, or else those with the largest sizes. NaN comes first."""
    if len(nodes) > most:
        nodes = nodes[np.argsort(-np.nan_to_num(np.abs(sizes[nodes]), nan=np.inf), kind="stable")[:most]]
    return list(nodes.tolist())


def _by_box(view: View, chosen: np.ndarray) -> dict[int, np.ndarray]:
    """The chosen nodes of each box that has any."""
    nodes = np.flatnonzero(chosen)
    return {int(view.box_of[nodes[each[0]]]): nodes[each] for each in split(view.box_of[nodes])}


def _cycles(tape: GraphTape, view: View) -> list[list[int]]:
    """The boxes in backward's order. Those that feed one another in a cycle come together."""
    by_age = sorted(range(len(view.boxes)), key=lambda box: view.boxes[box].last)
    behind = {box: 1 << rank for rank, box in enumerate(by_age)}  # as bits: a box and all that feed it
    arrows = [arrow for arrow in view.arrows if tape.arity[tape.source[arrow.edges]].any()]
    arrows.sort(key=lambda arrow: view.boxes[arrow.target].last)
    before = None
    while before != behind:
        before = dict(behind)
        for arrow in arrows:
            behind[arrow.target] |= behind[arrow.source]
    order = sorted(behind, key=behind.__getitem__, reverse=True)
    return [list(boxes) for _, boxes in groupby(order, behind.__getitem__)]


def _visits(tape: GraphTape, view: View) -> Iterator[np.ndarray]:
    """The inner nodes of each step of the backward pass, youngest first."""
    own = _by_box(view, tape.arity > 0)
    rolled = {arrow.target for arrow in view.arrows if arrow.source == arrow.target}
    for boxes in _cycles(tape, view):
        if boxes[0] not in own:
            continue
        nodes = np.sort(np.concatenate([own[box] for box in boxes]))[::-1]
        if len(boxes) == 1 and boxes[0] not in rolled:
            yield nodes
            continue
        turn = view.turn[nodes]
        cuts = np.flatnonzero(np.diff(view.box_of[nodes]) | np.diff(turn)) + 1
        if len(cuts) >= MOST_VISITS * len(boxes):
            turns = np.flatnonzero(np.diff(turn)) + 1
            head, tail = turns[[0, -1]] if len(turns) else cuts[[len(boxes) - 1, -len(boxes)]]
            cuts = cuts[(cuts <= head) | (cuts >= tail)]
        yield from np.split(nodes, cuts)


class Passes:
    """Works out the steps of a view."""

    def __init__(self, tape: GraphTape, view: View) -> None:
        self.tape, self.view = tape, view
        self.visits = list(_visits(tape, view))
        self.step_of = np.full(len(tape), len(self.visits))  # a leaf has none
        for step, nodes in enumerate(self.visits):
            self.step_of[nodes] = step
        self.edges = dict.fromkeys(range(len(self.visits)), np.zeros(0, int))  # into each step's nodes
        for edges in split(self.step_of[tape.target]):
            self.edges[int(self.step_of[tape.target[edges[0]]])] = edges
        self.leaving = self.step_of[tape.source] != self.step_of[tape.target]
        self.is_result = np.zeros(len(tape), bool)  # of its step
        self.is_result[tape.source[self.leaving]] = self.is_result[tape.roots] = True
        self.arrow_of = np.full(len(tape.source), -1)
        for number, arrow in enumerate(view.arrows):
            self.arrow_of[arrow.edges] = number
        self.outputs = _by_box(view, view.is_output)
        self.names = NodeNames(tape, view, self.outputs)

    @cached_property
    def _uses(self) -> tuple[np.ndarray, np.ndarray]:
        """The edges in order of source, and where each node's begin."""
        order = np.argsort(self.tape.source, kind="stable")
        return order, np.searchsorted(self.tape.source[order], np.arange(len(self.tape) + 1))

    def _begin(self, step: int, backward: bool) -> PageStep:
        nodes, edges = self.visits[step], self.edges[step]
        boxes = list(dict.fromkeys(self.view.box_of[nodes].tolist()))
        first, last = self.view.turn[nodes].min(), self.view.turn[nodes].max()
        turns = f"turn {first:,}" if first == last else f"turns {first:,} to {last:,}"
        what = self.names.titles[boxes[0]] + f", {turns}" * bool(first and self.view.boxes[boxes[0]].loop)
        if len(boxes) > 1:
            what = f"{turns if first else 'the rounds in between'}, all at once"
        arrows = np.unique(self.arrow_of[edges]).tolist()
        arrows += [
            k for k, arrow in enumerate(self.view.arrows) if arrow.target in boxes and not len(arrow.edges)
        ]
        calls = {self.tape.entries[node][0] for node in nodes.tolist() if node in self.tape.entries}
        rule = rule_of(self.tape, calls & self.tape.calls.keys(), backward) * (len(nodes) > 1)
        says = f"{'Back through' if backward else 'Compute'} {what}"
        return PageStep(says, boxes, [arrow for arrow in arrows if arrow >= 0], rule)

    def _derivatives(self, node: int, step: int) -> list[tuple[int, float, list[float]]]:
        """The derivative of each result of a step with respect to a node that the step uses.

        With each come the slopes whose product it is, if just one way leads there.
        """
        tape, (order, bounds) = self.tape, self._uses

        def onward(node: int) -> Iterator[tuple[int, float, bool]]:
            edges = order[bounds[node] : bounds[node + 1]]
            edges = edges[self.step_of[tape.target[edges]] == step]
            return zip(
                *(column[edges].tolist() for column in (tape.target, tape.slope, tape.blocked)), strict=True
            )

        if self.leaving[self.edges[step]].all():  # a product for each edge, so that x * x has two
            return [(user, slope, []) for user, slope, _ in onward(node)]
        derivative, waiting = {node: 1.0}, [node]
        factors: dict[int, list[float]] = {node: []}
        while waiting:
            source = heapq.heappop(waiting)
            for user, slope, blocked in onward(source):
                if user not in derivative:
                    derivative[user] = 0.0
                    heapq.heappush(waiting, user)
                    if source in factors and len(factors[source]) < MOST_TERMS:
                        factors[user] = factors[source] + [slope] * (slope != 1)
                else:
                    factors.pop(user, None)
                if not blocked and derivative[source]:
                    derivative[user] += derivative[source] * slope
        results = (user for user in sorted(derivative)[1:] if self.is_result[user])
        return [(user, derivative[user], factors.get(user, [])) for user in results]

    def _sums(self, node: int, step: int, before: np.ndarray, after: float) -> Iterator[dict[str, str]]:
        """The rows that take a node's gradient from what it was before a step to what it is after."""
        terms, so_far = self._derivatives(node, step), float(before[node])
        if len(terms) > MOST_TERMS:  # the largest say the most
            terms.sort(key=lambda term: -abs(float(before[term[0]]) * term[1]))
        shown = terms if len(terms) <= MOST_TERMS else terms[: MOST_TERMS - 1]
        boxes = self.view.box_of[self.visits[step]]
        name_of = self.names.within_box if (boxes == boxes[0]).all() else self.names.of

        def row(added: float, now: float, **factors: str) -> dict[str, str]:
            numbers = {"added": short(added), "before": short(so_far), "after": short(now)}
            return {"name": self.names.of(node), **factors, **numbers}

        for k, (result, slope, chain) in enumerate(shown, 1):
            upstream = float(before[result])
            added = upstream * slope if slope or after != after else 0.0  # a flat side stops even inf
            now = after if k == len(terms) else so_far + added
            why = slope_worked(self.tape, result, node, chain) if len(boxes) > 1 else ""
            yield row(
                added, now, upstream=short(upstream), whose=name_of(result), slope=short(slope), why=why
            )
            so_far = now
        if rest := terms[len(shown) :]:
            added = sum(float(before[result]) * slope for result, slope, _ in rest if slope)
            yield row(added, after, upstream=f"{len(rest):,} more", whose="products")

    def _listed(self, step: int) -> tuple[list[int], str]:
        """The nodes whose gradients a step's table shows, its own weights first, and a word on the others."""
        tape, edges = self.tape, self.edges[step]
        edges = edges[self.leaving[edges] & ~tape.data[tape.source[edges]]]
        carried = np.bincount(tape.source[edges], np.abs(tape.flow[edges]), len(tape))
        nodes = np.array(list(dict.fromkeys(tape.source[edges].tolist())), int)
        nodes = np.sort(nodes) if len(self.visits[step]) > 1 else nodes  # one operation's stay in their order
        boxes = self.view.box_of[nodes]
        own = boxes == self.view.box_of[self.visits[step][0]]
        others = dict.fromkeys(boxes[~own].tolist())
        listed = _largest(nodes[own], carried, MOST_LISTED if own.sum() <= MOST_LISTED else MOST_TERMS)
        listed.sort(key=nodes.tolist().index)
        for box in others:
            listed += _largest(nodes[boxes == box], carried, max(1, MOST_TERMS // len(others)))
        left = carried[np.setdiff1d(nodes, listed)]
        some, none = int((left != 0).sum()), int((left == 0).sum())
        rest = [f"likewise into {counted(some, 'other gradient')}"] * bool(some)
        rest += [f"0 into {counted(none, 'other')}"] * bool(none)
        return listed, "".join(f"and {words} " for words in rest).strip()

    def backward(self) -> list[PageStep]:
        """The backward pass. Each step adds the gradients of its results into the nodes that it uses."""
        tape, view = self.tape, self.view
        grad, roots = np.zeros(len(tape)), np.unique(view.box_of[tape.roots]).tolist()
        grad[tape.roots] = 1.0
        complete = np.full(len(tape), -1)  # the step after which each node has all its gradient
        np.maximum.at(complete, tape.source, self.step_of[tape.target])
        weights = tape.is_weight & ~view.is_output
        cells = (1, view.is_output & ~tape.data, self.outputs), (2, weights, _by_box(view, weights))
        whose = "The result's" if len(tape.roots) == 1 else "Each result's"
        steps = [PageStep(f"{whose} gradient starts at 1", roots)]
        steps[0].writes = [(box, 1, Summary.of(grad[self.outputs[box]])) for box in roots]
        for number in range(len(self.visits)):
            step, edges, before = self._begin(number, backward=True), self.edges[number], grad.copy()
            tape.send_back(edges, grad)
            listed, step.rest = self._listed(number)
            step.rows = [row for node in listed for row in self._sums(node, number, before, grad[node])]
            for cell, shown, nodes_of in cells:
                reached = tape.source[edges[shown[tape.source[edges]]]]
                for box in np.unique(view.box_of[reached]).tolist():
                    # A summary of many gradients means nothing until all of them have arrived.
                    ready = len(nodes := nodes_of[box]) == 1 or complete[nodes].max() <= number
                    step.writes.append((box, cell, Summary.of(grad[nodes]) if ready else None))
            steps += [step] if step.writes else []
        return steps

    def _computed(self, node: int, step: int, in_full: bool) -> dict[str, str]:
        """The row that says how a step computes one of its results."""
        tape, (call, _) = self.tape, self.tape.entries.get(node, (None, 0))
        formula = with_numbers(tape, node, lambda x: self.step_of[x] == step, in_full)
        if (self.step_of[list(tape.stale)] == step).any():
            formula = "from inputs that have changed since"
        targets = [short(tape.number(x)) for x in tape.given[call]] if call and call.kind == "loss" else []
        why = f"target {', '.join(targets)}" if 0 < len(targets) <= MOST_LISTED else ""
        window = [x for x in maximised(tape, node, lambda x: self.step_of[x] == step) if isinstance(x, int)]
        if call and call.layer and len(window) > 1:
            why = f"of {self.names.span(window[0], window[-1])}"
        return {
            "name": self.names.of(node),
            "formula": formula,
            "why": why,
            "result": short(tape.value[node]),
        }

    def forward(self) -> list[PageStep]:
        """The forward pass: the same steps in the other order."""
        view = self.view
        made = set(view.box_of[self.tape.arity > 0].tolist())
        given = [box for box in range(len(view.boxes)) if box not in made]
        steps = [
            PageStep("The inputs are given", given[:1], writes=[(k, 0, view.boxes[k].value) for k in given])
        ]
        for number, nodes in reversed(list(enumerate(self.visits))):
            step, results = self._begin(number, backward=False), nodes[self.is_result[nodes]][::-1]
            listed = _largest(
                results, self.tape.value, MOST_LISTED if len(results) <= MOST_LISTED else MOST_TERMS
            )
            in_full = _largest(results, self.tape.value, 1)
            step.rows = [self._computed(node, number, node in in_full) for node in listed]
            if others := len(results) - len(listed):
                step.rest = f"and likewise {counted(others, 'other value')}"
            for box in step.boxes:
                done = self.outputs[box][self.step_of[self.outputs[box]] >= number]
                step.writes.append((box, 0, Summary.of(self.tape.value[done]) if len(done) else None))
            steps.append(step)
        return steps
