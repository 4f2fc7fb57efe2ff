"""The arithmetic on the stepping page adds up, in folded boxes too."""

import math
import re

import numpy as np
import pytest
from pictures import integrator, lookups, recurrence, square_roots, tangle, xor_loss

import nn
from autograd import Value, array, softmax, total
from autograd.render.fold import foldings
from autograd.render.reading import read
from autograd.render.steps import Passes
from autograd.render.tape import replayed
from autograd.render.view import view


def passes(root, fold=None, max_nodes=150):
    tape = replayed(read(root))
    return Passes(tape, view(tape, next(foldings(tape, max_nodes, fold))))


def recurrent():
    layer, state = nn.Layer(2, 2, "tanh", seed=0), [1.0, 0.5]
    for _ in range(9):
        state = layer(state)
    return total(y * y for y in state)


def solved():
    return np.linalg.solve(array([[2, 1], [0.5, 3]]), [1, 5]).prod()


CASES = {
    **{
        f"xor {fold}": (lambda: xor_loss(3, 2), fold)
        for fold in ("operation", "rows", "neuron", "layer", "runs")
    },
    **{f"recurrent {fold}": (recurrent, fold) for fold in ("neuron", "layer", "loop")},
    **{f"tangle {k}": (lambda k=k: tangle(k), ("operation", "runs")[k % 2]) for k in range(8)},
    "loop": (lambda: integrator(300), "loop"),
    "short scan": (lambda: recurrence(3), None),
    "scan": (lambda: recurrence(30), None),
    "nested": (square_roots, None),
    "lookups": (lookups, None),
    "solve": (solved, None),
}


@pytest.mark.parametrize("case", CASES)
def test_each_row_multiplies_and_adds_up(case):
    make, fold = CASES[case]
    worked, so_far = passes(make(), fold, 1000), {}
    for step in worked.backward()[1:]:
        assert step.rows
        for name, upstream, local, added, now, _ in (row for row in step.rows if len(row) > 1):
            if local:
                assert float(upstream) * float(local) == pytest.approx(float(added), rel=2e-2, abs=1e-300)
            # A node of a folded box may have had gradient in a step that did not list it.
            before = so_far.get(name, 0.0 if name in worked.titles else None)
            if before is not None:
                slack = 1e-2 * (abs(before) + abs(float(added))) + 1e-15
                assert before + float(added) == pytest.approx(float(now), abs=slack)
            so_far[name] = float(now)
        so_far = {name: grad for name, grad in so_far.items() if name in worked.titles}
    for name, grad in so_far.items():
        assert grad == pytest.approx(
            worked.view.boxes[worked.titles.index(name)].grad.total, rel=1e-2, abs=1e-15
        )


@pytest.mark.parametrize("case", CASES)
def test_no_gradient_is_used_before_it_has_arrived(case):
    make, fold = CASES[case]
    worked = passes(make(), fold, 1000)
    assert sorted(np.concatenate([[], *worked.visits]).tolist()) == worked.tape.inner
    assert (worked.step_of[worked.tape.target] <= worked.step_of[worked.tape.source]).all()
    assert len(set(worked.titles)) == len(worked.titles)


def test_a_softmax_sends_its_own_gradient_times_its_true_derivative():
    zs = [Value(z, f"z{k}") for k, z in enumerate([1, 2, 0.5])]
    rows = passes(-softmax(zs)[1].log()).backward()[-1].rows
    p = softmax([1, 2, 0.5])
    assert [row[:2] for row in rows] == [["z0", "-1.591"], ["z1", "-1.591"], ["z2", "-1.591"]]
    assert [float(row[2]) for row in rows] == pytest.approx(
        [p[1] * ((k == 1) - p[k]) for k in range(3)], rel=1e-3
    )


@pytest.mark.parametrize("fold", ["rows", "neuron", "layer"])
def test_the_sums_lead_down_to_each_weights_gradient(fold):
    model = nn.MLP(1, [2, 1], "tanh", seed=0)
    loss = total(nn.mse(model([k / 10]), 1) for k in range(20))
    last = {row[0]: row for step in passes(loss, fold).backward() for row in step.rows}
    loss.backward()
    for weight in model.parameters():
        assert last[weight.label][1] == "17 more products"
        assert float(last[weight.label][4]) == pytest.approx(weight.grad, rel=5e-3)


def test_a_loop_steps_through_its_last_turn_then_the_middle_then_its_first():
    says = [step.says for step in passes(integrator(300)).backward()]
    turns = [re.search(r"turns? [\d to]+", text)[0] for text in says if "turn" in text]
    assert turns == ["turn 300"] * 5 + ["turns 2 to 299"] + ["turn 1"] * 5


@pytest.mark.parametrize("case", ["xor operation", "xor neuron", "xor layer", "loop", "scan", "lookups"])
def test_each_forward_row_evaluates_to_its_result(case):
    make, fold = CASES[case]
    steps, checked = passes(make(), fold).forward(), 0
    for _, text, result in (row for step in steps for row in step.rows if len(row) > 1):
        if "operations on" not in text and "Σ" not in text:
            python = text.replace("\N{MULTIPLICATION SIGN}", "*").replace("\N{MINUS SIGN}", "-")
            found = eval(python, {"tanh": math.tanh, "take": float})
            assert found == pytest.approx(float(result), rel=5e-3, abs=2e-3)
            checked += 1
    assert checked >= 8
