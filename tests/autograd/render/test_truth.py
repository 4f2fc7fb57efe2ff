"""Every number and equation in a picture is true, whatever has happened to the graph's Values."""

import math
import random

import numpy as np
import pytest
from pictures import XOR, after_backward, named, picture, texts, titles

import autograd
import nn
from autograd import Value, custom_op, dot, draw, mean, total
from autograd.engine import ops
from autograd.engine.graph import nodes
from autograd.engine.value import apply
from autograd.render import hubs
from autograd.render.reading import read

TIMES, MINUS = "\N{MULTIPLICATION SIGN}", "\N{MINUS SIGN}"


@pytest.mark.parametrize(
    "f",
    [
        lambda a: a * 3,
        lambda a: a * np.float64(3),
        lambda a: a + 3,
        lambda a: 3 / a,
        lambda a: a**2,
        lambda a: a.exp(),
        lambda a: a.tanh(),
        lambda a: a.log() + a.sin(),
        lambda a: total([a, 1.0]),
        lambda a: dot([a, 1.0], [3.0, 4.0]),
        lambda a: autograd.softmax([a, 1.0])[1],
        lambda a: np.linalg.det(autograd.array([[a, 1], [1, 3]])),
        custom_op(lambda x: x**3, lambda x: 3 * x**2),
    ],
)
@pytest.mark.parametrize("new", [10, -2])
def test_a_leaf_shows_what_the_forward_pass_saw_and_that_it_has_changed(f, new):
    a = Value(2.0, "a")
    (c := f(a)).backward()
    a.data = new
    box = texts(drawing := draw(c))[0]
    assert (box[:3], box[-1]) == (["a", "value", "2"], f"value now {new}")
    assert "changed since" in drawing.source


def test_a_number_that_cannot_be_worked_out_is_not_guessed():
    a, b = Value(2.0), Value(3.0)
    c = a + b
    a.data, b.data = 1.0, 1.0
    assert [box[2] for box in texts(draw(c))] == ["?", "?", "5"]
    twice = a * 2
    a.data = 4.0
    assert texts(draw(twice + a * 2))[0][2] == "?"


@pytest.mark.parametrize("op", [op for op in ops.TABLE.values() if op.partials], ids=lambda op: op.name)
def test_no_operation_shows_an_operand_that_does_not_give_its_result(op):
    rng = random.Random(op.name)
    for trial in range(6):
        leaves = [Value(rng.uniform(*span)) for span in op.domain]
        root, old = apply(op, *leaves), [leaf.data for leaf in leaves]
        assert not read(root).changed.any()
        k = trial % len(leaves)
        leaves[k].data = rng.uniform(*op.domain[k])
        tape = read(root)
        if not tape.lost.any():
            assert apply(op, *map(Value, tape.value[:-1])).data == pytest.approx(root.data, nan_ok=True)
            assert not tape.changed.any() or tape.value[:-1].tolist() == pytest.approx(old)


@pytest.mark.parametrize("fold", ["none", "rows", "neuron", "layer"])
def test_a_step_and_zero_grad_change_no_value_and_kill_no_neuron(fold):
    model = nn.MLP(2, [3, 1], "tanh", seed=0)
    loss = mean(nn.mse(model(x), target) for x, target in XOR)
    loss.backward()
    before = read(loss)
    nn.SGD(model.parameters(), lr=0.5).step()
    model.zero_grad()
    assert read(loss).value.tolist() == pytest.approx(before.value.tolist(), abs=1e-14)
    source = draw(loss, fold=fold).source
    assert "changed since" in source
    assert "set to 0 since" in source
    assert "dead" not in source


def test_a_gradient_says_how_much_is_left_from_an_earlier_pass():
    a = Value(2.0, "a")
    assert "earlier" not in after_backward(a * 3).source
    drawing = after_backward(a * 3)
    assert " ".join(texts(drawing)[0]) == "a value 2 grad 6 grad: 3 left from an earlier pass"
    assert "zero_grad()" in drawing.source


def test_a_folded_network_says_that_gradient_is_left_over():
    model = nn.MLP(2, [4, 1], "tanh", seed=0)
    for expected in False, True:
        source = after_backward(mean(nn.mse(model(x), target) for x, target in XOR)).source
        assert ("left from an earlier pass" in source) == expected


def test_part_of_a_graph_says_what_came_from_the_rest():
    a = Value(2.0, "a")
    part = a * 3
    (2 * part + a).backward()
    assert " ".join(texts(draw(part))[0]).endswith("grad 7 grad: 1 from outside this graph")


@pytest.mark.parametrize(
    ("make", "label", "title"),
    [
        (lambda a, b: Value(1) * 2 + b, "n", "n = ① + b"),
        (lambda a, b: a.exp() + b.exp(), "f", "f = ① + ②"),
        (lambda a, b: a.exp() - 1, "f", f"f = ① {MINUS} 1"),
        (lambda a, b: 2 / a.exp(), "f", "f = 2 / ①"),
        (lambda a, b: a.tanh(), "y", "y = tanh(a)"),
        (lambda a, b: a + 1, "a", "a = ① + 1"),
        (lambda a, b: Value(1, "a+b") * b, "p", f"p = (a+b) {TIMES} b"),
        (lambda a, b: a * b, "a*b", "a*b"),
        (lambda a, b: b * a, "y = a * b", "y = a * b"),
        (lambda a, b: a.tanh(), "tanh(a)", "tanh(a)"),
        (lambda a, b: Value(1, "x1*w1") + Value(1, "x2*w2"), "x1*w1 + x2*w2", "x1*w1 + x2*w2"),
        (lambda a, b: a - b, "b-a", f"b-a = a {MINUS} b"),
    ],
)
def test_a_label_completes_one_true_equation(make, label, title):
    root = make(Value(1.0, "a"), Value(2.0, "b"))
    root.label = label
    drawing = draw(root)
    assert titles(drawing)[-1] == title
    assert sorted(mark for arrow in texts(drawing, "arrow") for mark in arrow) == [
        c for c in "①②" if c in title
    ]


def test_a_folded_operation_names_an_operand_only_if_every_repeat_has_it():
    x, k = Value(1.0, "x0"), Value(0.5, "k")
    for _ in range(200):
        x = (x * k).sin()
    assert [box.operation for box in picture(x.exp()).boxes if box.loop] == [f"{TIMES} k", "sin"]


@pytest.mark.parametrize("most", [400, 1])
def test_an_operation_on_arrays_is_one_box_whose_arrows_carry_the_gradients(most, monkeypatch):
    monkeypatch.setattr(hubs, "MOST_RESULTS", most)
    entries = [Value(x, name) for x, name in zip([2, 1, 0.5, 3], "abcd", strict=True)]
    x = np.linalg.solve(autograd.array(entries).reshape(2, 2), [1, 5])
    folded = picture(root := x[0] * x[1].exp())
    (box,) = (box for box in folded.boxes if box.operation == "solve")
    assert (box.value.low, box.value.high, box.grad.total) == (x[0].data, x[1].data, x[0].grad + x[1].grad)
    sent = [arrow.flow.total for arrow in folded.arrows if folded.boxes[arrow.target] is box]
    assert sent == pytest.approx([entry.grad for entry in entries])
    assert not named(folded, "a").remarks
    if most == 1:
        with pytest.raises(ValueError, match="solve in this graph is too large to step through"):
            draw(root).page()


def test_the_graph_of_a_derivative_ends_in_its_result():
    slope = autograd.jacobian(lambda x: [x[0] * x[1].sin()])([Value(2.0), Value(1.0)])[0][1]
    tape = read(slope)
    assert (len(tape), tape.value[-1]) == (len(nodes([slope])), pytest.approx(2 * math.cos(1)))
