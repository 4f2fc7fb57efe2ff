"""Random graphs with shared nodes: backward and the gradient as more graph, against mpmath."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from programs import random_program
from stress import STRESS

from autograd import Value, grad, hessian

programs = st.integers(0, 2**32).map(random_program)
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=80 * STRESS)


def close_to(want):
    return pytest.approx(want, rel=1e-9, abs=1e-11)


@seeded
@given(programs)
def test_first_derivatives_agree_with_mpmath(program):
    want = [program.truth(k) for k in range(len(program.point))]
    leaves = [Value(x) for x in program.point]
    program(*leaves).backward()
    assert [x.grad for x in leaves] == close_to(want)
    assert [slope.data for slope in grad(lambda v: program(*v))(leaves)] == close_to(want)


@seeded
@given(programs)
def test_second_derivatives_agree_with_mpmath(program):
    for i, row in enumerate(hessian(lambda v: program(*v))(program.point)):
        assert list(row) == close_to([program.truth(i, j) for j in range(len(row))])
