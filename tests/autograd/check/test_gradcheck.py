"""`gradcheck` passes right gradients and fails wrong ones, at any scale, and says which and why."""

import math
import random
from contextlib import contextmanager, nullcontext
from functools import partial
from itertools import count

import numpy as np
import pytest
from checking import doubling, failure_of, report_of, skewed
from programs import SMOOTH, random_program

import autograd as ag
from autograd import GradcheckError, Value, custom_op, gradcheck
from autograd.engine import ops
from autograd.engine.functions import compute


def cases(table):
    return [pytest.param(f, x, id=f"{name} at {x}") for name, (f, *points) in table.items() for x in points]


# Right and wrong gradients

MEASURABLE = {
    "square": (lambda x: x * x, 1e12, 1e150, 1e-150),
    "identity": (lambda x: x, 0.0, 1e-320, -1e308, 1.7976931348623157e308),
    "log": (ag.log, 1e-8, 1e-300, 1e-307, 1e300),
    "sin": (ag.sin, 0.0, 1e6, 1e10),
    "exp": (ag.exp, 709.78, -700.0, 1e-300),
    "offset": (lambda x: x + 1e9, 1.0, 0.0, 1e-20),
    "cancelled offset": (lambda x: (x + 1e9) - 1e9, 1.0),
    "tiny output": (lambda x: 1e-200 * x.sin(), 1.0),
    "relu": (ag.relu, 2e-7, 1e-300),
    "shifted relu": (lambda x: (x - 1).relu(), 1 + 1e-9),
    "asin": (ag.asin, 1 - 1e-10),
    "tan": (ag.tan, 1.5707963),
    "sigmoid": (ag.sigmoid, -30.0),
    "gelu": (ag.gelu, -30.779256157556137),
    "steep tanh": (lambda x: (1e12 * x).tanh(), 0.0, 1e-12),
    "fast wave": (lambda x: (1e9 * x).sin(), 0.0),
    "ripple": (lambda x: x + 1e-9 * (1e9 * x).sin(), 0.0),
    "sin of 1/x": (lambda x: (1 / x).sin(), 1e-4),
    "derivative": (ag.grad(lambda x: x * x.sin()), 1.0),
}
UNMEASURABLE = {
    "square": (lambda x: x * x, 0.0, 1e-170),
    "cube": (lambda x: x**3, 0.0),
    "sin": (ag.sin, math.pi / 2, 1e13, 1e15, 1e22),
    "tanh": (ag.tanh, 15.0, 20.0, 400.0),
    "exp": (ag.exp, -745.0, -800.0),
    "wave on a long slope": (lambda x: x + x.sin(), 1e9, 1e12),
    "swamped": (lambda x: x + 1e20, 1.0),
    "constant in disguise": (lambda x: x.sin() ** 2 + x.cos() ** 2, 0.7),
    "cancellation": (lambda x: (1 - x.cos()) / (x * x), 1e-4, 1e-7),
    "asin": (ag.asin, 1 - 2**-53),
    "shifted relu": (lambda x: (x - 1).relu(), 1 - 1e-12, 1 + 1e-15),
}


@pytest.mark.parametrize(("f", "x"), cases(MEASURABLE))
def test_a_right_gradient_passes_and_one_off_by_1e_5_fails(f, x):
    assert gradcheck(f, x).checked == 1
    assert len(failure_of(skewed(f, 1e-5), x).report.failures) == 1


@pytest.mark.parametrize(("f", "x"), cases(UNMEASURABLE))
def test_a_slope_that_is_zero_or_lost_in_rounding_raises_no_alarm(f, x):
    assert gradcheck(f, x).failures == []


@pytest.mark.parametrize("scale", [1.0, 1e-9, 1e9])
@pytest.mark.parametrize(
    ("slope", "note"),
    [
        (2.001, "1.0005 times the slope"),
        (-2.0, "the sign is flipped"),
        (0.0, "no gradient arrives"),
        (math.nan, "not finite; see first_non_finite"),
        (math.inf, "not finite; see first_non_finite"),
    ],
)
def test_a_wrong_custom_derivative_fails_with_its_diagnosis(slope, note, scale):
    assert gradcheck(lambda x: doubling(2.0)(x) * scale, 1.5).checked == 1
    error = failure_of(lambda x: doubling(slope)(x) * scale, 1.5)
    assert [entry.note for entry in error.report.failures] == [note]
    assert "Check the derivative of double" in str(error)


def test_a_gradient_where_f_is_flat_fails():
    (entry,) = failure_of(custom_op(lambda x: 1.0, lambda x: 1e-6), 2.0).report.failures
    assert entry.note == "f is flat here"


@pytest.mark.parametrize(
    "forward", [lambda x: float(np.sin(np.float32(x))), lambda x: math.sin(x) + 1e9 - 1e9]
)
def test_rounding_inside_a_custom_operation_is_allowed_for(forward):
    assert gradcheck(custom_op(forward, math.cos), 1.0).checked == 1
    failure_of(custom_op(forward, lambda x: 1.01 * math.cos(x)), 1.0)


@pytest.mark.parametrize(
    ("f", "note"),
    [
        (lambda x: Value(x.data**2), "f depends on it, but the graph does not"),
        (lambda x: math.exp(x.data), "f depends on it, but the graph does not"),
        (lambda x: x * x.detach(), "0.5 times the slope"),
        (lambda x: x + 1e-5 * x.data, "0.99999 times the slope"),
    ],
)
def test_a_function_that_cuts_its_graph_fails(f, note):
    error = failure_of(f, 2.0)
    assert error.report.entries[0].note == note
    assert ".data" in str(error)


def test_a_value_computed_outside_f_fails():
    w = Value(2.0)
    stale = w * w
    assert failure_of(lambda: stale + w, params=[w]).report.entries[0].backward == 5


def test_a_gradient_that_backward_loses_to_cancellation_fails():
    (entry,) = failure_of(lambda x: (x.exp() - 1) / x, 1e-9).report.failures
    assert entry.left == pytest.approx(0.5, abs=1e-3)


# Kinks and edges


@pytest.mark.parametrize(
    ("f", "x", "slopes"),
    [
        (ag.relu, 0.0, (0, 1)),
        (lambda x: abs(x) + 100, 0.0, (-1, 1)),
        (lambda x: ag.maximum(x * x, x), 1.0, (1, 2)),
        (lambda x: x.clip(-1, 2), 2.0, (1, 0)),
        (lambda x: x % 1, 1.0, (-math.inf, 1)),
    ],
)
def test_a_kink_is_listed_with_both_slopes(f, x, slopes):
    (entry,) = gradcheck(f, x).kinks
    assert (entry.left, entry.right) == pytest.approx(slopes, abs=1e-6)
    assert entry.note == "kink"


@pytest.mark.parametrize(
    ("slope", "ok"), [(-1.001, False), (-1, True), (0.3, True), (1, True), (1.001, False)]
)
def test_a_kink_takes_only_gradients_between_its_slopes(slope, ok):
    assert report_of(custom_op(abs, lambda x: slope), 0.0).entries[0].ok is ok


def test_kinks_that_hide_a_slope_from_the_chain_rule_are_named():
    assert "exactly on a kink of relu" in str(failure_of(lambda x: x.relu() - (-x).relu(), 0.0))


EDGES = {
    "sqrt": (ag.sqrt, 0.0),
    "raised sqrt": (lambda x: x.sqrt() + 1, 0.0),
    "asin": (ag.asin, -1.0, 1.0),
    "power 1.5": (lambda x: x**1.5, 0.0),
    "power 1.01": (lambda x: x**1.01, 0.0),
    "shifted power": (lambda x: (x - 1) ** 1.1, 1.0),
    "raising": (custom_op(lambda x: math.sqrt(x) ** 2, lambda x: 1.0), 0.0),
    "going complex": (custom_op(lambda x: x + x**2.5, lambda x: 1.0), 0.0),
}


@pytest.mark.parametrize(("f", "x"), cases(EDGES))
def test_the_edge_of_a_domain_is_checked_from_inside(f, x):
    assert gradcheck(f, x).entries[0].note == "edge of the domain"
    failure_of(lambda x: custom_op(lambda x: f(Value(x)).data, lambda x: -0.5)(x), x)


def test_a_finite_gradient_at_a_vertical_tangent_fails():
    (entry,) = failure_of(custom_op(math.sqrt, lambda x: 0.0), 0.0).report.failures
    assert entry.note == "f jumps or is vertical here"


def test_a_point_with_no_neighbours_in_the_domain_fails():
    (entry,) = failure_of(lambda n: sum(n * k for k in range(n)), 3).report.failures
    assert entry.note == "f is not defined on either side"


# Random programs and the table of operations


@pytest.mark.parametrize(("decades", "largest"), [(0, 50.0), (3, 1e6), (8, 1e30)])
def test_random_programs_raise_no_false_alarm(decades, largest):
    programs = (random_program(seed, decades=decades, largest=largest) for seed in range(700))
    assert [program for program in programs if report_of(program, *program.point).failures] == []


@pytest.mark.parametrize("error", [1e-3, 1e-5])
def test_an_error_planted_in_a_random_program_is_found(error):
    planted, missed = 0, []
    for seed in range(200):
        program = random_program(seed, SMOOTH)
        for index, entry in enumerate(report_of(skewed(program, error), *program.point).entries):
            # An input that moves f by less than this has too few digits of slope to show the error.
            if abs(program.truth(index) * entry.at) > 1e-6:
                planted += 1
                missed += [(seed, index)] * entry.ok
    assert planted > 200
    assert missed == []


def points_of(op, many=10):
    rng = random.Random(op.name)
    return [[rng.uniform(*bounds) for bounds in op.domain] for _ in range(many)]


@contextmanager
def wrong_partial(op, index):
    right = op.partials

    def wrong(*args):
        slope = right[index](*args)
        return slope + 1e-5 * (abs(slope) or 1.0)

    object.__setattr__(op, "partials", (*right[:index], wrong, *right[index + 1 :]))
    try:
        yield
    finally:
        object.__setattr__(op, "partials", right)


@pytest.mark.parametrize("op", ops.TABLE.values(), ids=ops.TABLE)
def test_every_operation_passes_over_its_domain(op):
    for point in points_of(op):
        report = gradcheck(partial(compute, op), *point)
        assert report.checked == len(op.partials)
        assert report.max_error < 1e-7


@pytest.mark.parametrize("op", ops.TABLE.values(), ids=ops.TABLE)
def test_a_wrong_partial_planted_in_the_table_fails_for_that_operand_alone(op):
    for index in range(len(op.partials)):
        with wrong_partial(op, index):
            for point in points_of(op):
                failures = failure_of(partial(compute, op), *point).report.failures
                assert [entry.name for entry in failures] == [f"args[{index}]"]


@pytest.mark.parametrize(
    "f",
    [ag.total, ag.mean, ag.logsumexp, lambda xs: ag.dot(xs, xs[::-1]), lambda xs: ag.softmax(xs)[1]],
)
@pytest.mark.parametrize("xs", [[0.3, -1.2, 2.0], [1.0, 1.0, 1.0], [1e3, 0.0, -1e3]])
def test_functions_over_sequences_pass(f, xs):
    assert gradcheck(f, xs).checked == 3


# The contract


def test_the_measurement_does_not_depend_on_backward():
    def visited(slope):
        seen = []
        report_of(custom_op(lambda x: seen.append(x) or math.sin(x), lambda x: slope), 1e6)
        return set(seen)

    assert visited(math.cos(1e6)) == visited(1e9) == visited(math.nan)


def test_an_ordinary_entry_costs_two_evaluations():
    def evaluations(size):
        calls = count()
        gradcheck(lambda xs: next(calls) * 0 + ag.total(ag.sin(xs)), np.linspace(-0.9, 0.9, size))
        return next(calls)

    assert evaluations(20) - evaluations(10) == 2 * 10


@pytest.mark.parametrize("ending", ["passes", "fails", *range(8)])
def test_data_and_grad_are_left_as_found(ending):
    x, w, other = Value(0.3), Value(-1.7), Value(2.0)
    inner = other * other
    values, calls = [x, w, other, inner], count()
    for k, value in enumerate(values):
        value.grad = k + 0.5
    before = [(value.data, value.grad) for value in values]

    def f(x):
        if next(calls) == ending:
            raise KeyboardInterrupt
        return x.sin() * w * (x.data if ending == "fails" else inner) * w.exp()

    expected = GradcheckError if ending == "fails" else KeyboardInterrupt
    with nullcontext() if ending == "passes" else pytest.raises(expected):
        gradcheck(lambda xs: f(xs[0]) + xs[1], [x, 1.0], params=[w])
    assert [(value.data, value.grad) for value in values] == before


def test_a_function_that_is_not_finite_fails_and_names_the_operation():
    error = failure_of(lambda x: x.log() + 1, -1.0)
    assert "f is nan here" in str(error)
    assert "begins at log" in str(error)
    assert error.report is None


@pytest.mark.parametrize("x", [math.inf, math.nan])
def test_inputs_must_be_finite(x):
    with pytest.raises(ValueError, match=rf"finite inputs, but args\[0\] is {x}"):
        gradcheck(ag.tanh, x)


@pytest.mark.parametrize("period", [2, 5])
def test_a_function_that_is_not_repeatable_is_refused(period):
    calls = count(1)
    with pytest.raises(ValueError, match="repeatable"):
        gradcheck(lambda xs: ag.total(xs) * (next(calls) % period != 0) + xs[0].data, [1.0, 2.0])


def test_nothing_to_check_is_refused():
    with pytest.raises(ValueError, match="nothing to check"):
        gradcheck(lambda: Value(1.0))


def test_params_must_be_leaves():
    with pytest.raises(ValueError, match=r"params\[0\] is the result of 'exp'"):
        gradcheck(lambda: 0.0, params=[Value(1.0).exp()])
    with pytest.raises(TypeError, match="must hold Values"):
        gradcheck(lambda: 0.0, params=[1.0])


@pytest.mark.parametrize("returned", [None, [], True, object()])
def test_f_must_return_numbers(returned):
    with pytest.raises(TypeError, match="numbers"):
        gradcheck(lambda x: returned, 1.0)


# Several results


def test_each_result_is_checked_by_each_input():
    report = gradcheck(lambda x, y: {"p": x * y, "q": np.array([x, y.sin()]), "unit": "m"}, 2.0, 0.0)
    found = [(entry.result, entry.backward) for entry in report.entries]
    assert found == [
        ("f['p']", 0),
        ("f['p']", 2),
        *zip(["f['q'][0]"] * 2 + ["f['q'][1]"] * 2, [1, 0, 0, 1], strict=True),
    ]
    assert str(report).splitlines()[1].split()[:2] == ["result", "input"]


@pytest.mark.parametrize("size", [2, 40])
def test_errors_that_would_cancel_in_a_sum_of_results_are_found(size):
    error = failure_of(lambda xs: [doubling(2.5)(xs[1]), ag.total(xs), doubling(1.5)(xs[1])], np.ones(size))
    wrong = [(entry.result, entry.name) for entry in error.report.failures]
    assert wrong == [("f[0]", "args[0][1]"), ("f[2]", "args[0][1]")]


def test_each_result_has_its_own_rounding():
    error = failure_of(lambda x: [x + 1e15, skewed(ag.sin, 1e-5)(x)], 1.0)
    assert [entry.result for entry in error.report.failures] == ["f[1]"]


def test_a_result_that_is_not_finite_is_named():
    assert "f[1] is nan" in str(failure_of(lambda x: (x, x.log()), -1.0))


def test_too_large_a_jacobian_is_refused():
    with pytest.raises(ValueError, match="1,001 results by 1,001 inputs"):
        gradcheck(ag.sin, np.ones(1001))


# The report


def test_each_input_is_checked_once_under_its_label_or_place():
    w, v = Value(2.0, label="w"), Value(3.0)
    report = gradcheck(
        lambda x, pair, grid: x * pair[0] * pair[1] * grid.sum() * w * v,
        Value(0.5, label="x"),
        (1, 2.0),
        np.ones((1, 2)),
        params=iter([w, v, w]),
    )
    names = ["x", "args[1][0]", "args[1][1]", "args[2][0, 0]", "args[2][0, 1]", "w", "params[1]"]
    assert [entry.name for entry in report.entries] == names
    assert str(report).startswith("gradcheck passed: 7 checked")


def test_a_failure_names_the_input_and_both_numbers():
    error = failure_of(lambda x, y: x + doubling(2.5)(y), 1.0, Value(3.0, label="y"))
    title, header, right, wrong, *_ = str(error).splitlines()
    assert isinstance(error, AssertionError)
    assert title == "gradcheck failed: 1 of 2 gradients wrong"
    assert header.split() == ["input", "at", "backward", "numerical", "difference", "tolerance", "verdict"]
    assert right.endswith("ok")
    assert wrong.split()[:4] == ["y", "3", "2.5", "2"]
    assert error.report.max_error == pytest.approx(0.5 / 2.5)


def test_a_long_report_is_cut_short_with_failures_first():
    report = report_of(lambda xs: ag.total(xs[:-1]) + doubling(3)(xs[-1]), np.ones(50))
    lines = str(report).splitlines()
    assert lines[2].startswith("args[0][49]")
    assert lines[22:] == ["... and 30 more in .entries"]


def test_a_pass_that_says_little_is_marked_rough():
    assert [entry.note for entry in gradcheck(lambda x, y: x + y.tanh(), 1.0, 20.0).entries] == ["", "rough"]


def test_params_may_be_arrays_of_leaves_in_any_nest():
    weights, bias = ag.array([[1.0, 2.0], [3.0, 4.0]]), Value(0.5)

    def f():
        return (weights @ weights).sum() * bias

    for params in [weights, bias], {"w": weights, "b": bias}, iter([list(weights), [bias]]):
        assert gradcheck(f, params=params).checked == 5
