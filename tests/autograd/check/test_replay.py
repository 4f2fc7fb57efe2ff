"""With many inputs, `gradcheck` replays the graph in place of calling f, and is no less sharp for it."""

import math
import random
from itertools import count

import numpy as np
import pytest
from checking import failure_of, report_of, skewed
from programs import random_program

import autograd as ag
import nn
from autograd import Value, custom_op, gradcheck
from autograd.check import replay
from autograd.check.tape import ReplayTape
from autograd.engine import ops
from autograd.engine.functions import compute
from autograd.engine.graph import now, number

XS = np.linspace(-0.93, 1.1, 80)


def assert_replays(f, point):
    """A replay gives f's results with each input moved, and exactly the recorded ones with none moved."""
    inputs, start = list(map(Value, point)), now()
    results = f(inputs)
    points = np.array(point) * [[1.0], [1.001], [0.99]]
    found = replay.Replay(ReplayTape(inputs, results, start))(np.arange(len(point)), points)
    assert (list(map(number, results)) == found[:, 0].T).all()
    for (row, k), x in np.ndenumerate(points):
        expected = list(map(number, f([*inputs[:k], Value(x), *inputs[k + 1 :]])))
        assert found[:, row, k] == pytest.approx(expected, rel=1e-11, abs=1e-13)


@pytest.mark.parametrize("op", ops.TABLE.values(), ids=ops.TABLE)
def test_every_operation_of_the_table_replays(op):
    rng = random.Random(op.name)
    for _ in range(3):
        point = [rng.uniform(*bounds) for bounds in op.domain]
        assert_replays(lambda xs: [compute(op, *xs), compute(op, xs[0], *map(number, point[1:]))], point)  # noqa: B023


product = custom_op(lambda a, b: a * math.sin(b), lambda a, b: (math.sin(b), a * math.cos(b)))
WIDE = {
    "squares": lambda xs: [ag.dot(xs, xs)],
    "crossed": lambda xs: [ag.dot(xs, xs[::-1]), ag.dot([xs[0]] * 3, [xs[0], xs[1], 2.0])],
    "inputs and results": lambda xs: [ag.dot([*xs, xs[0].exp()], [*ag.sin(xs), xs[0].cos()])],
    "total": lambda xs: [ag.total([*xs, xs[0], xs[1] * xs[2], 4.0]), ag.mean(xs)],
    "softmax": lambda xs: [*ag.softmax(xs), ag.logsumexp(xs)],
    "no operation": lambda xs: [xs[1], 3.0],
    "custom": lambda xs: [product(xs[0] * xs[1], xs[2]), product(2.0, xs[0])],
    "where and take": lambda xs: [ag.where(xs[0] > 0, xs[1], xs[2]) * ag.take(xs, Value(2))],
    "scan": lambda xs: list(ag.scan(lambda h, x: ((h * x + xs[0]).tanh(), h * x), xs[1], xs)[1]),
    "while_loop": lambda xs: [ag.while_loop(lambda y: y < 10, lambda y: y * xs[2], xs[0])],
    "sum_over": lambda xs: [ag.sum_over(lambda x, k: k * x * xs[0], xs, [1, 2, 3])],
    "solve": lambda xs: list(np.linalg.solve(ag.array([[xs[0], 1.0], [xs[0] * xs[1], xs[2]]]), [1.0, 2.0])),
    "max and sort": lambda xs: [np.max(ag.array(xs)), *np.sort(ag.array(xs))],
    "gradient": lambda xs: list(ag.grad(lambda v: ag.dot(v, v).sin())(xs)),
}


@pytest.mark.parametrize("memory", [1, replay.MEMORY])
@pytest.mark.parametrize("f", WIDE.values(), ids=WIDE)
def test_wide_and_custom_operations_and_loops_replay_in_any_amount_of_memory(f, memory, monkeypatch):
    monkeypatch.setattr(replay, "MEMORY", memory)
    assert_replays(f, [0.7, -0.4, 1.9])


@pytest.mark.parametrize("activation", ["tanh", "relu", "gelu", custom_op(math.sin, math.cos)])
def test_a_network_takes_far_fewer_calls_than_it_has_weights(activation):
    model, calls = nn.MLP(10, [16, 8, 3], activation, output="softmax", seed=0), count()
    report = gradcheck(lambda m: 0 * next(calls) + nn.cross_entropy(m(XS[::8]), 1), model)
    assert report.checked == 339
    assert report.max_error < 1e-8
    assert next(calls) < 20


@pytest.mark.parametrize(("decades", "largest"), [(0, 50.0), (3, 1e6), (8, 1e30)])
def test_a_replay_gives_the_verdicts_that_calls_give(decades, largest):
    verdicts = []
    for seed in range(50):
        program, spare = random_program(seed, decades=decades, largest=largest), np.ones(33)
        for f in program, skewed(program, 1e-5):
            called = report_of(f, *program.point).entries
            replayed = report_of(lambda xs, _, f=f: f(*xs), program.point, spare).entries[: len(called)]
            verdicts += [(a.ok, b.ok) for a, b in zip(called, replayed, strict=True)]
    assert set(verdicts) == {(True, True), (False, False)}


@pytest.mark.parametrize("size", [2, 6])
@pytest.mark.parametrize("ridge", [1.0, 1e-4])
def test_an_operation_on_arrays_is_checked_through_its_vjp(size, ridge):
    def solver(error):
        def vjp(g, x, A):
            return -np.outer(np.linalg.solve(A.T, g), x) * (1 + error)

        return custom_op(lambda A: np.linalg.solve(A, np.arange(1.0, size + 1)), vjp=vjp, name="solver")

    A = 1 + ridge * np.diag(np.arange(1.0, size + 1))
    assert gradcheck(solver(0.0), A).checked == size**3
    error = failure_of(solver(1e-3), A)
    assert len(error.report.failures) > 0.9 * size**3
    assert "Check the derivative of solver" in str(error)


def smooth(xs):
    return ag.total(ag.sin(xs))


HIDDEN = {
    "a read of data": lambda xs: smooth(xs) + 1e-5 * xs[57].data,
    "a detach": lambda xs: smooth(xs) + xs[57] * xs[57].detach(),
    "a read too faint for a short step": lambda xs: smooth(xs[:50]) + 1e-11 * xs[57].data,
    "a capture": lambda xs: custom_op(lambda y: y + xs[57].data, lambda y: 1.0)(smooth(xs)),
    "a special case": lambda xs: smooth(xs) + (float(XS[57]) if xs[57] == XS[57] else xs[57]),
}


@pytest.mark.parametrize("f", HIDDEN.values(), ids=HIDDEN)
def test_a_dependence_that_the_graph_lacks_fails_for_that_input_alone(f):
    assert [entry.name for entry in failure_of(f, XS).report.failures] == ["args[0][57]"]


def test_reads_that_cancel_when_all_inputs_move_alike_are_found():
    error = failure_of(lambda xs: smooth(xs) + (xs[3].data - xs[70].data), np.ones(80))
    assert [entry.name for entry in error.report.failures] == ["args[0][3]", "args[0][70]"]


@pytest.mark.parametrize("sign", [-1, 1])
def test_a_branch_at_the_point_is_a_kink(sign):
    def f(xs):
        return smooth(xs) + (xs[57] - XS[57] if sign * xs[57] > sign * XS[57] else 0.0)

    assert [entry.name for entry in gradcheck(f, XS).kinks] == ["args[0][57]"]


def test_an_input_at_the_edge_of_its_domain_leaves_the_others_checked():
    def f(xs):
        return smooth(xs) + xs[0] ** 1.5

    point = [0.0, *XS]
    assert [entry.note for entry in gradcheck(f, point).entries if entry.note] == ["edge of the domain"]
    assert not any(entry.ok for entry in failure_of(skewed(f, 1e-5), point).report.entries[1:])


def test_a_value_computed_outside_f_is_a_constant():
    weights = list(map(Value, XS))
    stale = weights[5] * weights[5]
    (entry,) = failure_of(lambda: smooth(weights) + stale, params=weights).report.failures
    assert entry.name == "params[5]"
