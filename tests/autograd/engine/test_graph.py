"""Walks over a graph."""

from math import nan

import pytest

from autograd import Value, first_non_finite, where
from autograd.engine.graph import nodes, now


def test_the_walk_lists_each_node_once_with_operands_first():
    x = Value(1)
    h = x * x
    y = h + h.exp()
    assert [node.op for node in nodes([y, h, 2.0])] == ["", "mul", "exp", "add"]


def test_the_walk_does_not_look_behind_older_nodes():
    h = Value(1).exp().sin()
    moment = now()
    assert [node.op for node in nodes([h * 2], since=moment)] == ["sin", "mul"]


def test_first_non_finite_finds_where_a_value_went_wrong():
    assert first_non_finite(((Value(1) - 6).log() * 2).tanh()).op == "log"
    assert first_non_finite(Value(1000).exp().tanh()).op == "exp"
    leaf = Value(nan)
    assert first_non_finite(leaf + 1) is leaf


def test_first_non_finite_finds_where_a_gradient_went_wrong():
    y = (Value(1) - 1).sqrt() * 2
    assert first_non_finite(y) is None
    y.backward()
    assert first_non_finite(y).op == "sqrt"


def test_first_non_finite_overlooks_unpicked_sides_and_absent_bounds():
    x = Value(-1)
    y = where(x > 0, x.log(), x.clip(high=0))
    y.backward()
    assert first_non_finite(y) is None


def test_first_non_finite_needs_a_value():
    with pytest.raises(TypeError, match="got float"):
        first_non_finite(nan)
