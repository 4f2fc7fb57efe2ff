"""`gradcheck(f, *args, gradient=g)` grades a gradient that was written by hand."""

import math

import numpy as np
import pytest
from checking import failure_of, report_of
from programs import random_program

import nn
from autograd import Value, grad, gradcheck, jacobian

RNG = np.random.default_rng(0)
X, CLASSES = RNG.normal(size=(6, 4)), RNG.integers(3, size=6)
WEIGHTS = RNG.normal(size=(4, 5)), RNG.normal(size=5), RNG.normal(size=(5, 3))


def forward(W, b, V):
    hidden = np.maximum(X @ W + b, 0)
    odds = np.exp(hidden @ V)
    return hidden, odds / odds.sum(axis=1, keepdims=True)


def loss(*weights):
    return -np.log(forward(*weights)[1][range(6), CLASSES]).mean()


def backprop(W, b, V, mask=True, rows=6):
    hidden, p = forward(W, b, V)
    error = (p - np.eye(3)[CLASSES]) / rows
    behind = error @ V.T * (hidden > 0 if mask else 1)
    return X.T @ behind, behind.sum(axis=0), hidden.T @ error


def test_right_backpropagation_passes():
    report = gradcheck(loss, *WEIGHTS, gradient=backprop)
    assert report.checked == 40
    assert str(report).splitlines()[1].split()[:3] == ["input", "at", "gradient"]


def test_a_forgotten_mask_fails_for_the_layer_before_it():
    error = failure_of(loss, *WEIGHTS, gradient=lambda *weights: backprop(*weights, mask=False))
    assert {entry.name[:7] for entry in error.report.failures} == {"args[0]", "args[1]"}


@pytest.mark.parametrize(("rows", "note"), [(1, "6 times the slope"), (-6, "the sign is flipped")])
def test_a_wrong_factor_is_named(rows, note):
    assert note in str(failure_of(loss, *WEIGHTS, gradient=lambda *weights: backprop(*weights, rows=rows)))


@pytest.mark.filterwarnings("ignore:gradcheck")  # some are constant
def test_random_programs_pass_and_a_slight_error_in_them_fails():
    for seed in range(25):
        f = random_program(seed)
        g = grad(lambda xs, f=f: f(*xs))
        right = report_of(lambda xs, f=f: f(*xs), f.point, gradient=g)
        wrong = report_of(lambda xs, f=f: f(*xs), f.point, gradient=lambda xs, g=g: g(xs) * (1 + 1e-5))
        assert right.failures == []
        assert not any(entry.ok for entry in wrong.entries if abs(entry.backward * entry.at) > 1e-6)


@pytest.mark.parametrize(
    ("f", "g", "x"),
    [
        (lambda x: float(np.sin(np.float32(x))), math.cos, 1.0),
        (lambda x: math.sin(x) + 1e9 - 1e9, math.cos, 1.0),
        (lambda x: x + math.sin(x), lambda x: 1 + math.cos(x), 1632.4),
        (lambda x: 1e-200 * x, lambda x: 1e-200, 1.0),
        (math.sqrt, lambda x: 0.5 / math.sqrt(x), 1e-12),
    ],
)
def test_rounding_inside_f_is_measured(f, g, x):
    assert gradcheck(f, x, gradient=g).checked == 1
    failure_of(f, x, gradient=lambda x: 1.01 * g(x))


def test_a_saturated_loss_may_have_a_slope_that_rounding_hides_but_no_more():
    def f(z):
        return -math.log(1 / (1 + math.exp(-z)))

    assert gradcheck(f, 60.0, gradient=lambda z: -math.exp(-z)).entries[0].note == "rough"
    assert "f is flat here" in str(failure_of(f, 60.0, gradient=lambda z: -1e-9))


def test_both_functions_get_plain_data_of_their_own():
    kinds, given = set(), np.array([1, 2], dtype=np.int8)

    def f(x, v, pair, mode):
        kinds.add((type(x), type(v), v.dtype.name, type(pair), type(pair[0]), mode))
        v *= x
        return v.sum() + pair[0]

    def g(x, v, pair, mode):
        slopes = v.sum(), [x, x], [1, 0]
        f(x, v, pair, mode)
        return slopes

    assert gradcheck(f, Value(3), given, [1, 2], "sum", gradient=g).checked == 5
    assert kinds == {(float, np.ndarray, "float64", list, float, "sum")}
    assert given.tolist() == [1, 2]


def test_a_dict_of_gradients_is_matched_by_key():
    def f(p):
        return p["a"] + 2 * p["b"]

    assert gradcheck(f, {"a": 1, "b": 1}, gradient=lambda p: {"b": 2, "a": 1}).checked == 2
    failure_of(f, {"a": 1, "b": 1}, gradient=lambda p: {"b": 1, "a": 2})


@pytest.mark.parametrize(
    ("f", "args"),
    [
        (lambda v: np.array([v[0] * v[1], v[2] ** 2]), [[1.0, 2.0, 3.0]]),
        (lambda W, x: W @ x, [np.arange(6.0).reshape(2, 3), np.array([1.0, -2.0, 3.0])]),
        (lambda p, k: (p["a"] * k, {"square": p["a"] ** 2}), [{"a": np.array([1.0, 2.0])}, 3.0]),
    ],
)
def test_several_results_are_laid_out_as_jacobian_lays_them(f, args):
    report = gradcheck(f, *args, gradient=jacobian(f, (0, 1) if args[1:] else 0))
    assert [entry.backward for entry in report.entries] == [e.backward for e in gradcheck(f, *args).entries]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (
            lambda W, b, V: (W.T, b, V),
            "gradient(...)[0] should be an array of shape (4, 5), got an array of shape (5, 4)",
        ),
        (lambda W, b, V: (W, b.sum(), V), "[1] should be an array of shape (5,), got a number"),
        (lambda W, b, V: (W, None, V), "got NoneType"),
        (lambda W, b, V: (W, b), "should be 3 gradients, got 2"),
        (lambda W, b, V: None, "should be 3 gradients, got NoneType"),
        (lambda W, b, V: (W, b * math.nan, V), "WRONG: not finite"),
    ],
)
def test_a_gradient_of_the_wrong_form_fails_and_says_how(spoil, message):
    assert message in str(failure_of(loss, *WEIGHTS, gradient=lambda *weights: spoil(*backprop(*weights))))


def test_a_pair_of_stubs_passes_with_a_warning():
    with pytest.warns(UserWarning, match="does not depend on any of its inputs"):
        gradcheck(lambda x: 0.0, 1.0, gradient=lambda x: 0.0)


@pytest.mark.parametrize(
    ("args", "options"),
    [([nn.Neuron(1)], {}), ([1.0], {"params": [Value(1.0)]}), ([1.0], {"params": nn.Neuron(1)})],
)
def test_weights_that_no_gradient_could_cover_are_refused(args, options):
    with pytest.raises(TypeError, match="no params or model"):
        gradcheck(lambda x: 0.0, *args, gradient=lambda x: 0.0, **options)


def test_the_gradient_must_be_a_function():
    with pytest.raises(TypeError, match="must be a function"):
        gradcheck(math.sin, 0.0, gradient=1.0)
