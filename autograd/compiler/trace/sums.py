"""Rewrites `w0*x0 + w1*x1 + ...` as a `dot`, so that a network written with `sum` and `*` is as fast."""

from collections import Counter
from dataclasses import replace
from typing import Any

from ...engine import ops
from ...engine.graph import is_older, operands_of
from ...engine.reductions import dot, total
from ...engine.value import Scalar, Value, record
from .capture import Capture


def _is_inner(x: Any) -> bool:
    return type(x) is not float and bool(x._op)


def _weight_and_input(term: Scalar) -> tuple[Value, Value] | None:
    if type(term) is not Value or term._op is not ops.mul:
        return None
    w, x = (term._b, term._a) if _is_inner(term._a) else (term._a, term._b)
    return (w, x) if _is_inner(x) and type(w) is not float and not w.op else None


def with_dots(captured: Capture) -> Capture:
    """The same capture, with results and guards that use `dot` where they can."""
    roots = [*captured.results, *captured.guards]
    graph = [node for node in captured.graph(roots) if not is_older(node, captured.trace.start)]
    products = {node: pair for node in graph if (pair := _weight_and_input(node))}
    if len(products) < 2:
        return captured
    sums = {node for node in graph if node._op is ops.add or node._op is ops.total}
    uses = Counter([x for node in graph for x in operands_of(node) if x in sums] + roots)
    partial_sums = {x for node in sums for x in operands_of(node) if x in sums and uses[x] == 1}
    copies: dict[Any, Any] = {node: node for node in captured.inputs}

    def copy(x: Any) -> Any:
        return list(map(copy, x)) if type(x) is list else copies.get(x, x)

    for node in graph:
        if node in copies:
            continue
        terms = _terms(node, partial_sums) if node in sums and node not in partial_sums else []
        pairs = [products[term] for term in terms if term in products]
        if len(pairs) > 1:
            rest = [copy(x) for x in terms if x not in products and (type(x) is not float or x != 0)]
            block = dot([w for w, _ in pairs], [copy(x) for _, x in pairs])
            copies[node] = block + rest[0] if len(rest) == 1 else total([block, *rest]) if rest else block
            copies[node]._number = node._number  # the later nodes recorded their slopes at this number
        else:
            copies[node] = record(node._op, node._number, copy(node._a), node._da, copy(node._b), node._db)
    return replace(captured, results=copy(captured.results), guards=copy(captured.guards))


def _terms(node: Value, partial_sums: set[Any]) -> list[Any]:
    """What a sum adds up, looking through the sums inside it that nothing else uses."""
    terms, pending = [], operands_of(node)
    while pending:
        term: Any = pending.pop()
        if term in partial_sums:
            pending += operands_of(term)
        else:
            terms.append(term)
    return terms[::-1]
