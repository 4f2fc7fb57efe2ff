"""Every number and equation in a picture is true, whatever has happened to the graph's Values."""

import math
import random

import numpy as np
import pytest
from pictures import (
    SVG,
    XOR,
    after_backward,
    groups,
    lookups,
    named,
    picture,
    recurrence,
    square_roots,
    tangle,
    texts,
    titles,
)

import autograd
import nn
from autograd import Value, custom_op, dot, draw, mean, total
from autograd.engine import ops
from autograd.engine.graph import nodes
from autograd.engine.value import apply
from autograd.render import hubs
from autograd.render.notation import short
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
def test_a_leaf_shows_what_it_holds_and_what_it_no_longer_gives_is_marked(f, new):
    a = Value(2.0, "a")
    (c := f(a)).backward()
    assert "changed" not in draw(c).source
    a.data = new
    boxes = texts(drawing := draw(c))
    assert boxes[0] == ["a", "value", str(new), "grad", short(a.grad)]
    assert any(box[-1].startswith("inputs ") for box in boxes[1:])
    assert "have changed since" in drawing.source


@pytest.mark.parametrize("op", [op for op in ops.TABLE.values() if op.partials], ids=lambda op: op.name)
def test_any_operation_is_marked_when_its_operands_no_longer_give_it(op):
    rng = random.Random(op.name)
    for trial in range(4):
        leaves = [Value(rng.uniform(*span)) for span in op.domain]
        root = apply(op, *leaves)
        assert not read(root).stale
        leaves[trial % len(leaves)].data = rng.uniform(*op.domain[trial % len(leaves)])
        if (now := apply(op, *leaves).data) != root.data:
            assert read(root).stale == {len(leaves): now}


def test_a_changed_slope_and_a_changed_inner_node_are_marked():
    x, w = Value(0.0, "x"), Value(2.0, "w")
    y = (product := x * w).exp()
    w.data = 3.0
    assert texts(draw(y))[2][-1] == "inputs changed"
    product.data = 1.0
    assert [box[-1] for box in texts(draw(y))[2:]] == ["inputs now give 0", "inputs now give 2.718"]


@pytest.mark.parametrize("make", [lookups, square_roots, lambda: recurrence(5), lambda: tangle(3)])
def test_a_fresh_pass_has_no_marks(make):
    assert not any(box.remarks for box in picture(make(), 10_000, "none").boxes)


@pytest.mark.parametrize("fold", [None, "none", "rows", "neuron", "layer"])
def test_a_step_and_zero_grad_are_marked_at_any_fold_and_kill_no_neuron(fold):
    model = nn.MLP(2, [5, 1], "tanh", seed=0)
    loss = mean(nn.mse(model(x), target) for x, target in XOR)
    loss.backward()
    nn.SGD(model.parameters(), lr=0.5).step()
    model.zero_grad()
    source = draw(loss, fold=fold).source
    assert "inputs changed" in source or "inputs now give" in source
    assert "differ from what their arrows bring" in source
    assert "dead" not in source


def gradients_and_remarks(root):
    return {box[0][0]: box[4:] for box in texts(draw(root))}


def test_backpropagation_by_hand_shows_each_gradient_and_what_has_yet_to_be_added():
    a, b, c = Value(2.0, "a"), Value(-3.0, "b"), Value(10.0, "c")
    d = a * b
    L = d * c
    d.label, L.label = "d", "L"
    L.grad = 1
    assert gradients_and_remarks(L) == {
        "a": ["0"],
        "b": ["0"],
        "c": ["0", "arrows bring -6"],
        "d": ["0", "arrows bring 10"],
        "L": ["1"],
    }
    assert "dashed" not in draw(L).source  # which would say that no gradient can get there
    L.backward_step()
    assert gradients_and_remarks(L) == {
        "a": ["0", "arrows bring -30"],
        "b": ["0", "arrows bring 20"],
        "c": ["-6"],
        "d": ["10"],
        "L": ["1"],
    }
    d.backward_step()
    assert gradients_and_remarks(L) == {"a": ["-30"], "b": ["20"], "c": ["-6"], "d": ["10"], "L": ["1"]}
    a.grad = 5
    assert gradients_and_remarks(L)["a"] == ["5", "arrows bring -30"]


def test_a_second_pass_or_the_rest_of_a_graph_shows_as_a_difference_with_no_story():
    a = Value(2.0, "a")
    part = a * 3
    (2 * part + a).backward()
    assert texts(draw(part))[0][3:] == ["grad", "7", "arrows bring 6"]
    drawing = after_backward(a * 3)
    assert texts(drawing)[0][3:] == ["grad", "10", "arrows bring 3"]
    assert "earlier" not in drawing.source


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


def test_a_custom_operation_is_not_run_again_unless_a_value_was_written():
    seen = []
    root = custom_op(lambda x: seen.append(x) or x**2, lambda x: 2 * x)(Value(3.0))
    draw(root)
    assert seen == [3.0]


def test_boxes_keep_their_order_through_a_pass_by_hand():
    x1, w1, x2, w2 = leaves = [Value(k, name) for k, name in enumerate(["x1", "w1", "x2", "w2"])]
    y = (x1 * w1 + x2 * w2 + Value(1)).tanh()
    y.grad = 1
    for node in reversed(nodes([y], leaves=False)):
        for slopes in False, True:
            boxes = groups(draw(y, slopes=slopes), "box")[: len(leaves)]
            heights = [float(next(box.iter(f"{SVG}text")).get("y")) for box in boxes]
            assert heights == sorted(heights)
        node.backward_step()


def test_a_gradient_typed_to_the_digits_shown_is_not_marked():
    x = Value(0.5, "x")
    y = x.tanh()
    y.grad, x.grad = 1, 0.7864
    assert "bring" not in draw(y).source
    x.grad = 0.786
    assert gradients_and_remarks(y)["x"] == ["0.786", "arrows bring 0.7864"]


def test_a_folded_box_says_which_of_its_gradients_differ():
    root = autograd.softmax([Value(1.0), Value(2.0)])[1].log()
    root.grad = 1
    assert texts(draw(root))[2][-1] == "arrows bring 1.368"
    root.backward_step()
    assert texts(draw(root))[2][-1] == "grads inside differ"
    neuron = nn.Neuron(2, "tanh", seed=0)
    (root := neuron([1, 2]).exp()).backward()
    neuron.zero_grad()
    assert "w grads differ" in draw(root, fold="neuron").source


@pytest.mark.parametrize("f", [lambda x: x, np.exp, lambda x: x * Value(2.0)])
def test_an_array_is_drawn_from_the_top_down(f):
    boxes = groups(draw({"x": f(autograd.array([1.0, 2.0, 3.0]))}), "box")[-3:]
    heights = [float(next(box.iter(f"{SVG}text")).get("y")) for box in boxes]
    assert heights == sorted(heights)
