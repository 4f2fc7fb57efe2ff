"""The arithmetic on the stepping page adds up, in folded boxes too."""

import re

import numpy as np
import pytest
from pictures import classified_image, integrator, lookups, recurrence, square_roots, tangle, xor_loss

import autograd
import nn
from autograd import Value, array, dot, logsumexp, softmax, total
from autograd.render.fold import foldings
from autograd.render.reading import read
from autograd.render.steps import Passes
from autograd.render.tape import replayed
from autograd.render.view import view
from autograd.render.worked import MINUS, TIMES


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
    titles = worked.names.titles
    for step in worked.backward()[1:]:
        assert step.rows
        for row in step.rows:
            name, added, now = row["name"], row["added"], row["after"]
            if "slope" in row:
                product = float(row["upstream"]) * float(row["slope"])
                assert product == pytest.approx(float(added), rel=2e-2, abs=1e-300)
            if row.get("why") and "p[" not in row["why"]:
                assert evaluated(row["why"]) == pytest.approx(float(row["slope"]), rel=2e-2, abs=1e-3)
            before = float(row["before"])
            assert before == so_far.get(name, 0.0 if name in titles else before)
            slack = 1e-2 * (abs(before) + abs(float(added))) + 1e-15
            assert before + float(added) == pytest.approx(float(now), abs=slack)
            so_far[name] = float(now)
        so_far = {name: grad for name, grad in so_far.items() if name in titles}
    for name, grad in so_far.items():
        assert grad == pytest.approx(worked.view.boxes[titles.index(name)].grad.total, rel=1e-2, abs=1e-15)


@pytest.mark.parametrize("case", CASES)
def test_no_gradient_is_used_before_it_has_arrived(case):
    make, fold = CASES[case]
    worked = passes(make(), fold, 1000)
    assert sorted(np.concatenate([[], *worked.visits]).tolist()) == worked.tape.inner
    assert (worked.step_of[worked.tape.target] <= worked.step_of[worked.tape.source]).all()
    assert len(set(worked.names.titles)) == len(worked.view.boxes)


def test_a_softmax_sends_its_own_gradient_times_its_true_derivative():
    zs = [Value(z, f"z{k}") for k, z in enumerate([1, 2, 0.5])]
    rows = passes(-softmax(zs)[1].log()).backward()[-1].rows
    p = softmax([1, 2, 0.5])
    assert [[row["name"], row["upstream"]] for row in rows] == [
        ["z0", "-1.591"],
        ["z1", "-1.591"],
        ["z2", "-1.591"],
    ]
    assert [float(row["slope"]) for row in rows] == pytest.approx(
        [p[1] * ((k == 1) - p[k]) for k in range(3)], rel=1e-3
    )


@pytest.mark.parametrize("fold", ["rows", "neuron", "layer"])
def test_the_sums_lead_down_to_each_weights_gradient(fold):
    model = nn.MLP(1, [2, 1], "tanh", seed=0)
    loss = total(nn.mse(model([k / 10]), 1) for k in range(20))
    last = {row["name"]: row for step in passes(loss, fold).backward() for row in step.rows}
    loss.backward()
    for weight in model.parameters():
        assert last[weight.label]["upstream"] == "17 more"
        assert float(last[weight.label]["after"]) == pytest.approx(weight.grad, rel=5e-3)


def test_a_loop_steps_through_its_last_turn_then_the_middle_then_its_first():
    says = [step.says for step in passes(integrator(300)).backward()]
    turns = [re.search(r"turns? [\d to]+", text)[0] for text in says if "turn" in text]
    assert turns == ["turn 300"] * 5 + ["turns 2 to 299"] + ["turn 1"] * 5


def evaluated(formula):
    python = re.sub(r" \[Σ.*?\]", "", formula).replace(TIMES, "*").replace(MINUS, "-")
    functions = {name: f for name, f in vars(autograd).items() if callable(f)}
    return eval(python, functions | {"take": float, "max": max})


FORWARD = {
    name: CASES[name] for name in ("xor operation", "xor neuron", "xor layer", "loop", "scan", "lookups")
}
FORWARD |= {
    "images": (classified_image, "layer"),
    "wide": (lambda: total(nn.Layer(50, 3, "tanh", seed=0)(np.linspace(-1, 1, 50))), "layer"),
    "norm": (lambda: total(nn.LayerNorm(3)(array([1, 2, 4]))[1:]), "layer"),
    "linear": (
        lambda: total(nn.Sequential(nn.Linear(3, 6, seed=0), "relu", nn.Linear(6, 2, seed=0))([1, 2, 3])),
        "layer",
    ),
    "overlapping pool": (lambda: total(nn.MaxPool2d(2, 1)(array(np.eye(3)[None])).ravel()), None),
    "softmax": (lambda: total(softmax(array([1, -2, 0.5, 3, 0]))[1:]), None),
    "large logits": (lambda: softmax(array([1000, 999]))[1] + logsumexp([Value(-500), -501]), None),
    "losses": (lambda: nn.binary_cross_entropy(Value(0.3), 1) + nn.hinge(array([0.2, 3]), [-1, 1]), None),
    "soft targets": (lambda: nn.cross_entropy_with_logits(array([1, 2]), [0.25, 0.75]), None),
}


@pytest.mark.parametrize("case", FORWARD)
def test_each_forward_row_evaluates_to_its_result(case):
    make, fold = FORWARD[case]
    for step in passes(make(), fold).forward()[1:]:
        assert step.rows
        for row in step.rows:
            assert evaluated(row["formula"]) == pytest.approx(float(row["result"]), rel=5e-3, abs=2e-3)


def step_of(steps, box):
    (step,) = (step for step in steps if box in step.says)
    return step


def test_a_step_into_a_folded_box_shows_the_rows_that_carry_most():
    worked = passes(xor_loss(4), "layer")
    rows = step_of(worked.forward(), "layer0").rows
    assert max(abs(float(row["result"])) for row in rows) == pytest.approx(
        abs(worked.tape.value[worked.tape.made_by("tanh")]).max(), rel=1e-3
    )
    rows += step_of(worked.backward(), "layer1").rows[-4:]
    assert all(
        re.fullmatch(r"layer0, neuron\d, call [234] of 4", row["name"]) for row in rows
    )  # row 1 is zeros


def test_a_pool_takes_a_maximum_and_sends_its_gradient_there():
    image = array([[[0, 0, 0, 0], [0, 0, 0.29, 0.03]]])
    worked = passes(dot(nn.MaxPool2d(2)(image).ravel(), [0, 5]))
    assert step_of(worked.forward(), "MaxPool2d").rows[1]["formula"] == "max(0, 0, 0.29, 0.03)"
    assert [row["added"] for row in worked.backward()[-1].rows] == [*"00000050"]
    pooled = step_of(passes(classified_image(), "layer").backward(), "MaxPool2d")
    window = step_of(passes(classified_image(), "layer").forward(), "MaxPool2d").rows[1]["why"]
    assert window == "of Conv2d_0 [0,0,2] … [0,1,3]"
    assert all(row["slope"] == "1" and float(row["added"]) for row in pooled.rows)
    assert "0 into" in pooled.rest


def test_a_convolution_works_one_entry_in_full():
    first, *others = step_of(passes(classified_image(), "layer").forward(), "Conv2d").rows
    assert first["formula"].count(TIMES) == 9
    assert others and all("[Σ of 9 products]" in row["formula"] for row in others)


def test_a_softmax_names_its_entry_and_a_loss_its_target():
    worked = passes(nn.cross_entropy(softmax([Value(1, "a"), Value(2, "b"), 0.5]), 1))
    (entry,), (loss,) = (step.rows for step in worked.forward()[1:])
    assert entry["name"].endswith("log_softmax [1]")
    assert entry["formula"] == f"2 {MINUS} log(exp(1) + exp(2) + exp(0.5))"
    assert (loss["formula"], loss["why"]) == (f"{MINUS}(-0.4644)", "target 1")
    assert [row["why"] for row in worked.backward()[-1].rows] == [f"{MINUS}p[0]", f"1 {MINUS} 0.629"]
    assert worked.backward()[-1].rule.endswith("p = [0.231, 0.629, 0.14].")


def test_a_softmax_goes_back_by_its_own_rule_alone():
    step = passes(dot(softmax([Value(1), Value(2), 0.5]), [1, 0, 3])).backward()[-1]
    assert step.rule.count("has the slope") == 1 and step.rule.endswith("p = [0.231, 0.629, 0.14].")
    assert [row["whose"] for row in step.rows[:3]] == ["[0]", "[1]", "[2]"]
    assert all(evaluated(row["why"]) == pytest.approx(float(row["slope"]), rel=1e-2) for row in step.rows)


def test_a_slope_through_a_folded_neuron_is_given_as_its_factors():
    neuron = nn.Neuron(1, "tanh", init=0.25)
    weight, bias = passes(neuron([2.0]), "neuron").backward()[-1].rows
    assert (weight["slope"], weight["why"], bias["why"]) == ("1.573", f"0.7864 {TIMES} 2", "")


def test_no_arithmetic_is_shown_on_inputs_that_have_changed():
    a = Value(2.0)
    root = (a * 3).exp()
    a.data = 5.0
    formulas = [step.rows[0]["formula"] for step in passes(root).forward()[1:]]
    assert formulas == ["from inputs that have changed since", "exp(6)"]
