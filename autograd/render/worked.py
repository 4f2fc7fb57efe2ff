"""Arithmetic written out with its numbers, so that a reader can check it."""

import math
from collections.abc import Callable
from itertools import accumulate

import numpy as np

from ..tags import Tag
from .notation import INFIX, short, written
from .tape import GraphTape

FEW_TERMS, MANY_TERMS = 4, 32  # of a sum that is written out: in any row, and in one that is worked in full
MOST_OPERATIONS = 12  # past these, an operand is just its number
MOST_CLASSES = 10  # of a softmax whose probabilities are listed
TIMES, MINUS = INFIX["mul"], INFIX["sub"]
SOFTMAXES = ("softmax", "log_softmax", "logsumexp")

RULES = {  # what a step does, forward and backward
    "Conv2d": (
        "Each [channel, row, column] is that channel's kernel times one patch, plus its bias.",
        "A weight gets a product from every patch. Its slope there is the pixel that it met.",
    ),
    "MaxPool2d": (
        "Each [channel, row, column] is the largest number in its window.",
        "A window's gradient goes to its largest number. The others get 0.",
    ),
    "softmax": ("", f"p[k] has the slope p[k] (1 {MINUS} p[k]) in input k, and {MINUS}p[k] p[j] in input j."),
    "log_softmax": (
        "",
        f"With p the softmax, entry k has the slope 1 {MINUS} p[k] in input k, and {MINUS}p[j] in input j.",
    ),
    "logsumexp": ("", "The slope in input j is p[j], where p is the softmax."),
}


def rule_of(tape: GraphTape, calls: set[Tag], backward: bool) -> str:
    """What a step through some calls does. If that is one small softmax, its probabilities too."""
    names = {call.name for call in calls}
    said = [RULES[name][backward] for name in RULES if name in names]
    softmaxes = [call for call in calls if call.name in SOFTMAXES]
    if backward and len(softmaxes) == 1 and len(tape.given[softmaxes[0]]) <= MOST_CLASSES:
        said.append(f"Here p = [{', '.join(_probabilities(tape, softmaxes[0]))}].")
    return " ".join(filter(None, said))


def _signed(number: float) -> str:
    return f"({short(number)})" if number < 0 else short(number)


def _is_whole(text: str) -> bool:
    """Whether a formula has no sign, and no operator outside its brackets."""
    depths = accumulate((c in "([") - (c in ")]") for c in text)
    outside = {c for c, depth in zip(text, depths, strict=True) if not depth}
    return text[0] != "-" and outside.isdisjoint(" " + TIMES + MINUS)


def _is_nothing(tape: GraphTape, x: int | float) -> bool:
    """Whether a term is a plain 0, as are those of a cross-entropy for all classes but the target."""
    return not tape.number(x) and (isinstance(x, float) or (tape.op[x] == "where" and not tape.inputs[x]))


def _sum(tape: GraphTape, node: int, most: int, term: Callable[[int | float], str]) -> str:
    """A `dot` or a `total`. Of more than `most` terms it gives the largest, and the sum of the rest."""
    operands, products = tape.operands(node), tape.op[node] == "dot"
    factors = zip(operands[: len(operands) // 2], operands[len(operands) // 2 :], strict=False)
    terms = list(factors) if products else [(x,) for x in operands if not _is_nothing(tape, x)]
    rest = ""
    if len(terms) > most:
        sizes = [math.prod(map(tape.number, each)) for each in terms]
        order = np.argsort(-np.abs(sizes), kind="stable").tolist()
        shown, others = order[: most // 5], order[most // 5 :]
        what = f"{len(others):,} {'more ' * bool(shown)}{'products' if products else 'terms'}"
        terms, rest = [terms[k] for k in shown], f"{_signed(sum(sizes[k] for k in others))} [Σ of {what}]"
    return " + ".join(filter(None, [*(TIMES.join(map(term, each)) for each in terms), rest])) or "0"


def maximised(tape: GraphTape, node: int, inside: Callable[[int], bool]) -> list[int | float]:
    """The numbers of which a chain of `maximum`, or of `clip` from below, picks the largest."""
    found: list[int | float] = []
    first: int | float = node
    while isinstance(first, int) and (first == node or inside(first)):
        operands = tape.operands(first)
        if tape.op[first] != "maximum" and (tape.op[first], operands[2:]) != ("clip", [math.inf]):
            break
        first, found = operands[0], [operands[1], *found]
    return [first, *found] if found else []


def _softmax(name: str, logits: list[float], entry: int, most: int) -> str:
    """The textbook's formula. Logits whose exponentials are out of reach first lose the largest."""
    top = max(logits) if abs(max(logits)) > 100 else 0.0
    shifted = [f"{short(z)} {MINUS} {_signed(top)}" if top else short(z) for z in logits]
    terms = " + ".join(f"exp({z})" for z in shifted)
    if len(logits) > most:
        terms = f"{short(sum(math.exp(z - top) for z in logits))} [Σ of {len(logits):,} exponentials]"
    if name == "logsumexp":
        return f"{short(top)} + " * bool(top) + f"log({terms})"
    own = shifted[entry]
    return f"exp({own}) / ({terms})" if name == "softmax" else f"{own} {MINUS} log({terms})"


def with_numbers(
    tape: GraphTape, node: int, inside: Callable[[int], bool] = lambda _: False, in_full: bool = False
) -> str:
    """What a node computed, such as "log(-5)" or "tanh(0.5 + 1)". Operands `inside` are written out too."""
    most, left = MANY_TERMS if in_full else FEW_TERMS, MOST_OPERATIONS

    def term(x: int | float) -> str:
        """An operand that needs no more brackets."""
        text = argument(x)
        return text if _is_whole(text) else f"({text})"

    def argument(x: int | float) -> str:
        return operation(x) if isinstance(x, int) and inside(x) and left > 0 else short(tape.number(x))

    def operation(node: int) -> str:
        nonlocal left
        left, op, operands = left - 1, tape.op[node], tape.operands(node)
        call, entry = tape.entries.get(node, (None, 0))
        if call and call.name in SOFTMAXES and any(map(inside, tape.inputs[node])):
            return _softmax(call.name, list(map(tape.number, tape.given[call])), entry, most)
        if op in ("dot", "total"):
            return _sum(tape, node, most, term)
        if numbers := maximised(tape, node, inside):
            return written("max", [argument(x) for x in numbers])
        if op in ("where", "identity") and len(operands) == 1:
            return argument(operands[0])
        if op == "neg":
            return MINUS + term(operands[0])
        if op == "add":
            return f"{argument(operands[0])} + {term(operands[1])}"
        if len(operands) > MANY_TERMS:
            return f"{op} of {len(operands):,} numbers"
        return written(op, list(map(term if op in INFIX else argument, operands)))

    return operation(node) if tape.op[node] else short(tape.value[node])


def slope_worked(tape: GraphTape, result: int, node: int, chain: list[float]) -> str:
    """Where a result's slope in a node comes from: a softmax's probabilities, or else a chain of slopes."""
    call, entry = tape.entries.get(result, (None, 0))
    given = tape.given[call] if call and call.name in SOFTMAXES else []
    places = [j for j, x in enumerate(given) if x == node and isinstance(x, int)]
    if not call or len(places) != 1:
        return f" {TIMES} ".join(map(_signed, reversed(chain))) * (len(chain) > 1)
    (j,), ps = places, _probabilities(tape, call)
    if call.name == "softmax":
        return f"{ps[entry]} {TIMES} " + (f"(1 {MINUS} {ps[j]})" if j == entry else f"({MINUS}{ps[j]})")
    return f"p[{j}]" if call.name == "logsumexp" else f"1 {MINUS} {ps[j]}" if j == entry else f"{MINUS}p[{j}]"


def _probabilities(tape: GraphTape, call: Tag) -> list[str]:
    """The softmax of what a call was given."""
    logits = np.array(list(map(tape.number, tape.given[call])))
    with np.errstate(all="ignore"):
        return [short(p, 3) for p in np.exp(logits - np.logaddexp.reduce(logits))]
