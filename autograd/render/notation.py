"""How numbers and operations are written."""

import re

import numpy as np

from .tape import GraphTape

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
    return f"{count:,} {noun}{('es' if noun.endswith('s') else 's') * (count != 1)}"


def symbol(op: str) -> str:
    """An operation's sign, or else its name."""
    return INFIX.get(op) or {"total": "Σ"}.get(op, op)


def _bracketed(term: str) -> str:
    """So that "a + b" stays one operand."""
    return term if re.fullmatch(r"[^-+*/%=<> \N{MINUS SIGN}\N{MULTIPLICATION SIGN}]*", term) else f"({term})"


def written(op: str, terms: list[str]) -> str:
    """An operation on terms that need no brackets."""
    if op == "dot":
        pairs = zip(terms[: len(terms) // 2], terms[len(terms) // 2 :], strict=True)
        return " + ".join(f"{a}{INFIX['mul']}{b}" for a, b in pairs)
    if op == "pow" and terms[0].startswith("-"):
        terms = [f"({terms[0]})", terms[1]]
    if op in INFIX or op == "total":
        return f" {INFIX.get(op, '+')} ".join(terms)
    return f"{op}({', '.join(terms)})"


def _says(label: str, op: str, terms: list[str]) -> bool:
    """Whether a label is, or ends in, this very formula."""

    def plain(text: str) -> str:
        return re.sub(r"[ ()]", "", text).translate(str.maketrans(INFIX["sub"] + INFIX["mul"], "-*"))

    forms = [written(op, terms), written(op, terms[::-1]) if op in SYMMETRIC else op]
    forms += [f"-{terms[0]}"] if op == "neg" else []
    return plain(label).rpartition("=")[2] in map(plain, forms)


def formula(
    tape: GraphTape, repeats: np.ndarray, names: dict[int, str], label: str
) -> tuple[str, dict[int, str]]:
    """A node's operation with its constants in place, and marks for the arrows that it refers to.

    `repeats` are the nodes that share its box, and `names` those of its operands, by position. After a
    `label` it must complete an equation; if the label says it all, it is empty.
    """
    node = repeats[-1]
    op, arity = tape.op[node], int(tape.arity[node])
    if op == "total" or (op == "dot" and (arity > 4 or not all(names.values()))):
        alike = (tape.arity[repeats] == arity).all()
        return symbol(op) + f" of {arity // 2 if op == 'dot' else arity:,}" * bool(alike), {}
    if arity > len(MARKS):
        return symbol(op), {}
    starts = tape.first_operand[repeats[tape.arity[repeats] == arity]]
    constants = (np.unique(tape.constant[starts + k]) for k in range(arity))
    numbers = [_constant(each[0]) if len(each) == 1 else "data" for each in constants]
    if _says(label, op, [names.get(k, numbers[k]) for k in range(arity)]):
        return "", {}
    names = {k: name if len(name) <= LONGEST_NAME and name != label else "" for k, name in names.items()}
    if arity == 1 and names:
        return written(op, [names[0]]) if label and names[0] else symbol(op), {}
    unclear = [k for k, name in names.items() if not name or list(names.values()).count(name) > 1]
    ordered = len(unclear) > 1 and op not in SYMMETRIC
    marked = unclear if ordered else [k for k in unclear if label and not names[k]]
    marks = dict(zip(marked, MARKS, strict=False))
    enclosed = _bracketed if op in INFIX or op == "dot" else str
    terms = [marks.get(k) or enclosed(names[k]) or BLANK if k in names else numbers[k] for k in range(arity)]
    if set(terms) == {BLANK}:
        return symbol(op), {}
    if op in INFIX and (terms[0] == BLANK or (terms[1] == BLANK and op in SYMMETRIC)):
        return f"{INFIX[op]} {terms[terms[0] == BLANK]}", {}  # "+ 1": done to whatever arrives
    return written(op, terms if op in INFIX else [term.replace(BLANK, "·") for term in terms]), marks
