"""How numbers and operations are written."""

import re

import numpy as np

from .tape import Tape

INFIX = {"add": "+", "sub": "\N{MINUS SIGN}", "mul": "\N{MULTIPLICATION SIGN}", "div": "/", "pow": "**"}
INFIX |= {"mod": "%", "floordiv": "//"}
SYMMETRIC = {"add", "mul", "maximum", "minimum", "hypot", "dot", "total"}
BLANK, MARKS = "(·)", "①②③④⑤⑥"
LONGEST_NAME = 8  # an operand with a longer name is left blank


def short(x: float, digits: int = 4) -> str:
    """A number in few characters: 0.4621, -3, 1.2e-7, nan. Zero has no sign."""
    text = f"{x + 0.0:.{digits}g}" if 1e-3 <= abs(x) < 10**digits else f"{x + 0.0:.{digits - 1}g}"
    if 0 < abs(x) < 1e-3:
        text = re.sub(r"\.?0*e", "e", f"{x:.{digits - 2}e}")
    return re.sub(r"e\+?(-?)0*", r"e\1", text)


def _constant(x: float) -> str:
    """As it was typed, if that is short: 1.000001 must not look like 1."""
    typed = short(x, 8)
    return typed if float(typed) == x else short(x)


def counted(count: int, noun: str) -> str:
    """Such as "1 neuron" or "1,024 weights"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def symbol(op: str) -> str:
    """An operation's sign, or else its name."""
    return INFIX.get(op) or {"total": "Σ"}.get(op, op)


def formula(tape: Tape, repeats: np.ndarray, names: dict[int, str]) -> tuple[str, dict[int, str]]:
    """A node's operation with its constants in place, and marks for the arrows whose order matters.

    `repeats` are the nodes that share its box, and `names` those of its operands, by position.
    """
    node = repeats[-1]
    op, arity = tape.op[node], int(tape.arity[node])
    if op == "total" or (op == "dot" and (arity > 4 or not all(names.values()))):
        return f"{symbol(op)} of {arity // 2 if op == 'dot' else arity:,}", {}
    if arity > len(MARKS) or (arity == 1 and names):
        return symbol(op), {}
    names = {k: name if len(name) <= LONGEST_NAME else "" for k, name in names.items()}
    unclear = [k for k, name in names.items() if not name or list(names.values()).count(name) > 1]
    marks = dict(zip(unclear, MARKS, strict=False)) if len(unclear) > 1 and op not in SYMMETRIC else {}
    starts = tape.first_operand[repeats[tape.arity[repeats] == arity]]
    terms = []
    for k in range(arity):
        constants = np.unique(tape.constant[starts + k])
        number = _constant(constants[0]) if len(constants) == 1 else "data"
        if op == "pow" and k == 0 and number.startswith("-"):
            number = f"({number})"
        terms.append((marks.get(k) or names[k] or BLANK) if k in names else number)
    if op == "dot":
        pairs = zip(terms[: arity // 2], terms[arity // 2 :], strict=True)
        return " + ".join(f"{a}{INFIX['mul']}{b}" for a, b in pairs), {}
    if set(terms) == {BLANK}:
        return symbol(op), {}
    if op in INFIX and (terms[0] == BLANK or (terms[1] == BLANK and op in SYMMETRIC)):
        return f"{INFIX[op]} {terms[terms[0] == BLANK]}", {}  # "+ 1": done to whatever arrives
    return (
        f" {INFIX[op]} ".join(terms) if op in INFIX else f"{op}({', '.join(terms).replace(BLANK, '·')})"
    ), marks


def with_numbers(tape: Tape, node: int) -> str:
    """What a node computed, such as "log(-5)" or "1 / 0"."""
    op, edges = tape.op[node], tape.target == node
    numbers = tape.constant[tape.first_operand[node] :][: tape.arity[node]].copy()
    numbers[tape.position[edges]] = tape.value[tape.source[edges]]
    if not op or len(numbers) > 3:
        return op or short(tape.value[node])
    return (
        f" {INFIX[op]} ".join(map(short, numbers))
        if op in INFIX
        else f"{op}({', '.join(map(short, numbers))})"
    )
