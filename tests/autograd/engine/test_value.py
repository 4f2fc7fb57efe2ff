"""A Value as a number, as a node, and as an object that is copied, freed and shared."""

import copy
import gc
import math
import operator
import pickle
import random
import sys
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

import nn
from autograd import Value, custom_op, dot, grad, hessian, jit, softmax


@pytest.mark.parametrize(
    "three", [3, 3.0, np.float32(3), np.float64(3), np.uint8(3), np.array(3), Fraction(3), Decimal(3)]
)
def test_any_real_number_becomes_a_python_float(three):
    v = Value(6)
    results = [Value(three), v + three, three - v, three * v, v / three, three**v]
    assert [(type(y.data), y.data) for y in results] == [(float, x) for x in (3, 9, -3, 18, 2, 729)]


def test_numpy_scalars_bring_neither_their_rounding_nor_their_overflow():
    p = Value(np.uint8(200))
    assert (p + 100).data == 300
    p.data -= np.float32(0.1)
    assert type(p.data) is float


@pytest.mark.parametrize("thing", ["3", None, Value(1), 1j, [1, 2], np.ones(1)])
def test_anything_else_is_refused(thing):
    with pytest.raises(TypeError, match=f"expected a real number, got {type(thing).__name__}"):
        Value(thing)
    with pytest.raises(TypeError, match="expected a real number"):
        Value(0).data = thing


def test_a_masked_array_keeps_its_mask_and_the_gradient():
    x, masked = Value(2.0), np.ma.array([3.0, 5.0], mask=[False, True])
    for product in masked * x, x * masked:
        assert product[1] is np.ma.masked
        product[0].backward()
    assert x.grad == 6


def test_operands_in_micrograds_place_for_them_are_no_label():
    with pytest.raises(TypeError, match="custom_op"):
        Value(1.0, (Value(0.0),))


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("_prev", "custom_op"),
        ("_children", "custom_op"),
        ("_backward", "custom_op"),
        ("requires_grad", "detach"),
    ],
)
def test_an_attribute_that_would_be_ignored_cannot_be_set(name, advice):
    for node in Value(1.0), Value(1.0) * 2:
        with pytest.raises(AttributeError, match=f"no {name}.*{advice}"):
            setattr(node, name, False)


@pytest.mark.parametrize(
    ("name", "advice"),
    [("item", "v.data"), ("_prev", "v.inputs"), ("grad_fn", "v.op"), ("zero_grad", "v.grad = 0.0")],
)
def test_an_attribute_of_other_engines_is_absent_and_says_what_to_write(name, advice):
    assert not hasattr(Value(1.0), name)
    with pytest.raises(AttributeError, match=advice):
        getattr(Value(1.0), name)


def test_a_harmless_name_stays_free_for_the_user():
    price = Value(1.0)
    price.item = "apple"
    assert price.item == "apple"


def test_none_does_not_clear_a_gradient():
    with pytest.raises(TypeError, match=r"v\.grad = 0\.0"):
        Value(1.0).grad = None


def test_advice_costs_no_hook_on_every_attribute():
    assert not hasattr(Value, "__getattr__")
    assert (Value.__getattribute__, Value.__setattr__) == (object.__getattribute__, object.__setattr__)


def test_leaves_and_results_are_plain_values():
    assert type(Value(1)) is type(Value(1) + 1) is type(Value(1).detach()) is Value


@pytest.mark.parametrize("hold", [lambda x: x, lambda x: [x], lambda x: {"x": x}, lambda x: np.array([x])])
def test_approx_compares_a_value_by_its_number(hold):
    v, near, far = hold(Value(0.1) + 0.2), pytest.approx(hold(0.3)), pytest.approx(hold(0.31))
    assert [v == near, near == v, v != far, far != v] == [True] * 4
    assert [v != near, near != v, v == far, far == v] == [False] * 4


def test_other_approximate_comparisons_hold_or_say_to_use_data():
    v = Value(0.1) + 0.2
    for compare in (lambda: pytest.approx(v) == 0.3), (lambda: math.isclose(v, 0.3)):
        with pytest.raises(TypeError, match=r"v\.data"):
            compare()


def test_a_value_is_a_scalar_number():
    v = Value(0.5)
    assert (np.isscalar(v), Fraction(1, 2) == v, v.real is v, v.imag) == (True, True, True, 0)


@pytest.mark.parametrize("other", [[1, 2], (1, 2), "ab", None, 1j])
@pytest.mark.parametrize("operate", [operator.add, operator.sub, operator.mul, operator.truediv])
def test_arithmetic_with_what_is_no_number_is_refused(operate, other):
    with pytest.raises(TypeError):
        operate(Value(2), other)


def test_a_whole_value_counts_and_indexes():
    assert (list(range(Value(2))), "abc"[Value(1)], [0] * Value(2)) == ([0, 1], "b", [0, 0])
    assert jit(lambda x, n: sum([x] * n))(2.0, 3) == 6
    with pytest.raises(TypeError, match="whole"):
        range(Value(1.5))


def test_a_node_shows_its_operation_and_inputs():
    x, w = Value(2, label="x"), Value(3)
    y = w / x
    assert (x.op, x.inputs, x.grad, x.label) == ("", (), 0.0, "x")
    assert (y.op, y.label, list(map(id, y.inputs))) == ("div", "", [id(w), id(x)])
    assert len((x + 1).inputs) == 1
    assert (repr(x), f"{y:.3f}") == ("Value(data=2.0, grad=0.0, label='x')", "1.500")


@pytest.mark.parametrize("name", ["lt", "le", "gt", "ge", "eq", "ne"])
def test_comparisons_go_by_value(name):
    compare = getattr(operator, name)
    for a, b in [(1, 2), (2, 1), (1, 1), (math.nan, 1), (0.0, -0.0)]:
        assert compare(Value(a), Value(b)) is compare(Value(a), b) is compare(a, Value(b)) is compare(a, b)


def test_truth_and_rounding_go_by_value_and_the_hash_by_identity():
    assert (bool(Value(0)), bool(Value(-1)), Value(0) == "0") == (False, True, False)
    assert [f(Value(-2.5)) for f in (int, math.floor, math.ceil, round)] == [-2, -3, -2, -2]
    assert len({Value(1), Value(1)}) == 2


@pytest.mark.parametrize("lose", [float, math.exp, np.float64, lambda v: np.zeros(1).__setitem__(0, v)])
def test_a_conversion_that_would_lose_the_gradient_says_what_to_write(lose):
    with pytest.raises(TypeError, match=r"v\.exp\(\).*v\.data"):
        lose(Value(1))


def test_leaves_add_up_and_inner_nodes_start_afresh():
    x = Value(2)
    h = 3 * x
    y = h * h
    y.backward()
    y.backward()
    assert (x.grad, h.grad, y.grad) == (72, 12, 1)


def test_slopes_go_with_inputs():
    x, w = Value(2), Value(-3)
    nodes = x, x * w, 5 * w, x - x, 1 / x, w.relu(), dot([x, 4.0], [w, x]), x.clip(0, w + 4)
    assert [v.slopes for v in nodes] == [(), (-3, 2), (5,), (1, -1), (-0.25,), (0,), (-3, 2, 4), (0, 1)]
    assert all(len(v.slopes) == len(v.inputs) and {*map(type, v.slopes)} <= {float} for v in nodes)


def test_steps_by_hand_add_up_to_backward():
    def neuron():
        x, w = Value(2), Value(-0.25)
        product = x * w
        z = dot([product, x], [1.0, 0.5])
        return z.tanh(), z, product, x, w

    by_hand, at_once = neuron(), neuron()
    by_hand[0].grad = 1
    by_hand[0].backward_step()
    assert [v.grad for v in by_hand[1:]] == [by_hand[0].slopes[0], 0, 0, 0]
    for node in by_hand[1:]:
        node.backward_step()
    at_once[0].backward()
    assert [v.grad for v in by_hand] == [v.grad for v in at_once]


def test_two_roots_may_share_a_graph():
    x = Value(2)
    h = 3 * x
    (h * 2).backward()
    (h * 5).backward()
    assert x.grad == 21


def test_backward_on_a_leaf_adds_one():
    x = Value(2)
    x.backward()
    x.backward()
    assert x.grad == 2


def test_a_shared_node_is_visited_once():
    y = x = Value(1)
    for _ in range(60):
        y = y + y
    y.backward()
    assert x.grad == 2.0**60


@pytest.mark.parametrize("square", [lambda w: w * w, lambda w: w**2, lambda w: dot([w], [w])])
def test_backward_uses_the_values_of_the_forward_pass(square):
    w = Value(3)
    y = square(w)
    w.data = 10
    y.backward()
    assert w.grad == 6


def test_detach_stops_the_gradient():
    x = Value(5)
    (x * x.detach()).backward()
    assert x.grad == 5
    assert hessian(lambda x: x * x * x.detach())(5) == 10


def test_a_chain_of_a_million_operations_is_differentiated_and_freed():
    y = x = Value(0)
    holders = sys.getrefcount(x)
    for _ in range(1_000_000):
        y = y + 1.0
    y.backward()
    assert (y.data, x.grad) == (1e6, 1)
    y = x
    assert sys.getrefcount(x) == holders


def test_graphs_hold_no_reference_cycles():
    cube = custom_op(lambda x: x**3, lambda x: 3 * x * x)
    x = Value(0.5)
    holders = sys.getrefcount(x)
    gc.disable()
    try:
        dot(softmax([x, x.tanh() / x]), [cube(x), x.clip(0, 1)]).backward()
        hessian(lambda y: (x * y).exp())(x).backward()
        assert sys.getrefcount(x) == holders
    finally:
        gc.enable()


def pickled(protocol):
    return lambda x: pickle.loads(pickle.dumps(x, protocol))


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, pickled(0), pickled(-1)])
def test_a_leaf_is_copied_whole_and_an_inner_node_refuses(duplicate):
    x = Value(2, label="x")
    x.grad, x.unit = 5.0, "metres"
    twin = duplicate(x)
    assert (twin.data, twin.grad, twin.label, twin.unit) == (2, 5, "x", "metres")
    grad(lambda y: twin * twin * y)(1.0).backward()
    assert (twin.grad, x.grad) == (9, 5)
    with pytest.raises(TypeError, match="detach"):
        duplicate(x * 2)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, pickled(-1)])
def test_a_copied_model_and_optimiser_are_an_independent_pair(duplicate):
    def step(model, optimizer):
        nn.mse(model([1.0, 2.0]), 3.0).backward()
        optimizer.step()
        return [p.data for p in model.parameters()]

    model = nn.MLP(2, [3, 1], "tanh", seed=0)
    pair = model, nn.Adam(model.parameters())
    before = step(*pair)
    after = step(*duplicate(pair))
    assert [p.data for p in model.parameters()] == before != after
    assert step(*pair) == after


def test_threads_differentiate_separate_graphs_at_once():
    def f(x):
        for _ in range(300):
            x = x + 0.01 * x.sin()
        return x

    def work(start):
        x = Value(start)
        f(x).backward()
        return x.grad, hessian(f)(start)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            together = list(pool.map(work, range(8)))
    finally:
        sys.setswitchinterval(interval)
    assert together == list(map(work, range(8)))


def test_a_program_written_for_micrograd_learns():
    rng = random.Random(0)
    points = [[rng.uniform(-1, 1), rng.uniform(-1, 1)] for _ in range(30)]
    signs = [1 if a + b > 0 else -1 for a, b in points]
    model = nn.MLP(2, [8, 1], seed=0)
    for _ in range(40):
        scores = [model(list(map(Value, point))) for point in points]
        loss = sum((1 + -y * score).relu() for y, score in zip(signs, scores, strict=True)) * (1.0 / 30)
        loss += 1e-4 * sum(p * p for p in model.parameters())
        model.zero_grad()
        loss.backward()
        for p in model.parameters():
            p.data -= 0.5 * p.grad
    assert [1 if score.data > 0 else -1 for score in scores] == signs


def test_a_neuron_has_micrograds_parts():
    neuron = nn.Neuron(2)
    neuron.w[0].data, neuron.w[1].data, neuron.b.data = 2, 3, 1
    y = neuron([Value(1.0), Value(2.0)])
    y.backward()
    assert (y.data, [p.grad for p in neuron.parameters()]) == (9, [1, 2, 1])
