"""Plain data that becomes Values keeps its meaning, or is refused."""

from functools import partial

import numpy as np
import pytest

from autograd import TraceError, Value, grad, jit, scan, sum_over, vmap, while_loop

RATES = {5: 2.0}


def rate(day):
    return RATES.get(day, 1.0)


class Tariff:
    def __init__(self):
        self.rates = RATES

    def __call__(self, day):
        return self.rates.get(day, 1.0)


@pytest.mark.parametrize(
    "f",
    [
        lambda day: 2.0 if day in {5, 6} else 1.0,
        lambda day: {6: 2.0}.get(day + 1, 1.0),
        lambda day: rate(day) * day,
        lambda day, rates=RATES: rates.get(day, 1.0),
        partial(lambda rates, day: rates.get(day, 1.0), RATES),
        Tariff(),
    ],
)
@pytest.mark.parametrize(
    "call",
    [
        lambda f: grad(f)(5.0),
        lambda f: sum_over(f, [4, 5]),
        lambda f: scan(lambda state, day: (state + f(day), None), 0.0, [4, 5]),
        lambda f: while_loop(lambda day: day < 9, lambda day: day + f(day), 5),
    ],
    ids=["grad", "sum_over", "scan", "while_loop"],
)
def test_a_number_as_a_key_is_refused_in_eager_code(call, f):
    with pytest.raises(TraceError, match=r"test_plain_data.py.*dict key.*int\(v\)"):
        call(f)
    assert len({Value(1.0) + 1, Value(1.0) + 1}) == 2  # elsewhere, nodes make a set as they always do


def test_a_whole_number_or_a_weight_makes_a_good_key():
    w = Value(2.0)
    assert sum_over(lambda day: RATES.get(int(day), 1.0), [4, 5]) == 3
    assert grad(lambda x: {w: 3.0}[w] * x)(1.0) == 3


@pytest.mark.parametrize(
    "call",
    [
        lambda rows: vmap(lambda n: n % 10)(rows)[0],
        lambda rows: jit(lambda ns: ns[0] % 10)(np.array(rows)),
        lambda rows: sum_over(lambda n: n % 10, rows),
        lambda rows: scan(lambda _, n: (n % 10, None), 0, rows)[0],
    ],
    ids=["vmap", "jit", "sum_over", "scan"],
)
def test_an_integer_that_no_float_holds_is_refused(call):
    for integer in 2**53 + 1, -(2**53) - 1, 2**64 - 1, 2**70 + 1:
        with pytest.raises(OverflowError, match=f"cannot hold the integer {integer}"):
            call([integer])
    for integer in 2**53, 2**60, -(2**63):
        assert call([integer]) == integer % 10
