"""Folds what the library spells out for exactness: a softmax takes dozens of nodes that nobody wrote."""

from .groups import Folding, Key, Part
from .tape import Tape

LOGISTIC_LOSS = ["neg", "softplus", "softplus", "where", "mul", "where", "mul", "add"]


def _first_node(tape: Tape, log_sum: int) -> int | None:
    """Where `reductions._normalise` began, if it ended with this node. Its nodes are consecutive."""
    found = [log_sum]
    for op in ("total", "where", "exp", "where", "sub", "total", "where"):
        # The last operand of the subtraction is the largest logit; the first is outside the softmax.
        inputs = (tape.inputs[node][-1:] if tape.op[node] == "sub" else tape.inputs[node] for node in found)
        found = list({x for each in inputs for x in each})
        if not found or any(tape.op[node] != op for node in found):
            return None
    return min(found)


def _is_choice(tape: Tape, total: int) -> bool:
    """Whether this is a sum of `where` nodes of which only one picked a Value: indexing that compiles."""
    terms = tape.inputs[total]
    private = all(tape.op[x] == "where" and tape.uses[x] == 1 and not tape.label[x] for x in terms)
    return private and len(terms) > 1 and sum(len(tape.inputs[x]) for x in terms) == 1


def _is_logistic_loss(tape: Tape, first: int) -> bool:
    """Whether t * softplus(-z) + (1 - t) * softplus(z), with a guard on each term, begins at this node."""
    if tape.op[first : first + len(LOGISTIC_LOSS)] != LOGISTIC_LOSS:
        return False
    return tape.inputs[first] == tape.inputs[first + 2] and tape.inputs[first + 7] == (first + 4, first + 6)


def by_operation(tape: Tape) -> Folding:
    """A box for each node, except that each call of a softmax or a cross-entropy gets one or two."""
    keys: list[Key] = list(range(len(tape)))
    for node in (node for node, op in enumerate(tape.op) if op == "total"):
        if _is_choice(tape, node):
            for member in node, *tape.inputs[node]:
                keys[member] = Part(f"pick one of {tape.arity[node]}", node)
    for node in (node for node, op in enumerate(tape.op) if op == "neg"):
        if _is_logistic_loss(tape, node):
            keys[node : node + len(LOGISTIC_LOSS)] = [Part("sigmoid cross-entropy", node)] * len(
                LOGISTIC_LOSS
            )
    for log_sum in (node for node, op in enumerate(tape.op) if op == "log1p"):
        if (first := _first_node(tape, log_sum)) is None:
            continue
        end, title = log_sum + 1, "log_softmax"
        if tape.op[end : end + 2] == ["where", "add"] and tape.inputs[end] == (log_sum,):
            end, title = end + 2, "logsumexp"
        while end < len(tape) and tape.op[end] == "sub" and tape.inputs[end][-1] == log_sum:
            end += 1
        while end < len(tape) and tape.op[end] == "softmax" and tape.inputs[end][0] > log_sum:
            end, title = end + 1, "softmax"
        keys[first:end] = [Part(title, first)] * (end - first)
    titles = sorted({key.title.partition(" one of")[0] for key in keys if isinstance(key, Part)})
    return Folding(keys, f"a box for each {' and each '.join(titles)}" if titles else "")
