"""`np.einsum`, as products of matrices."""

import math
from collections import Counter
from itertools import combinations
from string import ascii_letters
from typing import Any, NamedTuple

import numpy as np

from .array import numeric
from .functions import by_numpy, implements
from .products import matmul


class _Factor(NamedTuple):
    """An array, and a letter for each of its axes."""

    letters: str
    array: Any

    def arranged(self, *groups: str) -> Any:
        """The array with one axis for each group of letters."""
        sizes = dict(zip(self.letters, self.array.shape, strict=True))
        moved = self.array.transpose([self.letters.index(x) for x in "".join(groups)])
        return moved.reshape([math.prod(sizes[x] for x in group) for group in groups])

    def keeping(self, wanted: str) -> "_Factor":
        """The term with each letter once, and summed over those that are not wanted."""
        letters, array = self
        for x in [x for x, count in Counter(letters).items() for _ in range(count - 1)]:
            first, last = letters.index(x), letters.rindex(x)
            letters = letters[:first] + letters[first + 1 : last] + letters[last + 1 :] + x
            array = array.diagonal(0, first, last)
        if summed := tuple(k for k, x in enumerate(letters) if x not in wanted):
            array = numeric(np.sum(array, summed))
        return _Factor(_among(letters, wanted), array)


def _among(letters: str, others: str, wanted: bool = True) -> str:
    return "".join(x for x in dict.fromkeys(letters) if (x in others) == wanted)


def _parsed(subscripts: str, arrays: list[Any]) -> tuple[list[str], str]:
    """The letters of each operand and of the result, with the ellipsis spelled out."""
    given, arrow, result = subscripts.replace(" ", "").partition("->")
    spare, terms = _among(ascii_letters, subscripts, False), given.split(",")
    hidden = [x.ndim - len(term.replace("...", "")) for term, x in zip(terms, arrays, strict=True)]
    dots = spare[: max(hidden)]
    if not arrow:
        result = "..." + "".join(sorted(x for x in given if x.isalpha() and given.count(x) == 1))
    terms = [
        term.replace("...", dots[len(dots) - count :]) for term, count in zip(terms, hidden, strict=True)
    ]
    return terms, result.replace("...", dots)


def _multiplied(a: _Factor, b: _Factor, wanted: str, sizes: dict[str, int]) -> _Factor:
    """The product of two terms, summed over the letters that are not wanted."""
    a, b = a.keeping(wanted + b.letters), b.keeping(wanted + a.letters)
    shared = _among(a.letters, b.letters)
    batch, inner = _among(shared, wanted), _among(shared, wanted, False)
    rows, columns = _among(a.letters, shared, False), _among(b.letters, shared, False)
    left, right = a.arranged(batch, rows, inner), b.arranged(batch, inner, columns)
    letters = batch + rows + columns
    return _Factor(
        letters, (matmul(left, right) if inner else left * right).reshape([sizes[x] for x in letters])
    )


@implements(np.einsum)
def _einsum(subscripts: Any, *operands: Any, optimize: Any = False, **options: Any) -> Any:
    if not isinstance(subscripts, str) or options:
        return by_numpy(np.einsum, subscripts, *operands, **options)
    arrays = list(map(numeric, operands))
    # NumPy checks the subscripts, on arrays of one item.
    np.einsum(subscripts, *(np.zeros((1,) * x.ndim) for x in arrays))
    letters, result = _parsed(subscripts, arrays)
    sizes: dict[str, int] = {}
    for x, size in (
        (x, n) for own, a in zip(letters, arrays, strict=True) for x, n in zip(own, a.shape, strict=True)
    ):
        (sizes[x],) = np.broadcast_shapes(sizes.get(x, 1), size)
    terms = []
    for own, array in zip(letters, arrays, strict=True):
        shape = tuple(sizes[x] for x in own)
        terms.append(_Factor(own, array if array.shape == shape else np.broadcast_to(array, shape)))

    def kept(pair: tuple[int, int]) -> str:
        others = "".join(term.letters for k, term in enumerate(terms) if k not in pair)
        return _among(terms[pair[0]].letters + terms[pair[1]].letters, others + result)

    while len(terms) > 1:  # first the pair whose product is smallest
        pair = min(
            combinations(range(len(terms)), 2), key=lambda pair: math.prod(sizes[x] for x in kept(pair))
        )
        product = _multiplied(terms[pair[0]], terms[pair[1]], kept(pair), sizes)
        terms = [product, *(term for k, term in enumerate(terms) if k not in pair)]
    return terms[0].keeping(result).arranged(*result)[()]
