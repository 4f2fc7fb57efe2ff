"""Folding: which nodes share a box, and what the box says about them."""

import random
import time

import numpy as np
import pytest

import nn
from autograd import Value, draw, log_softmax, logsumexp, maximum, mean, softmax, total, where
from autograd.render.fold import LEVELS, foldings
from autograd.render.steps import Passes
from autograd.render.tape import read, replayed
from autograd.render.view import view


def picture(root, max_nodes=150, fold=None):
    root.backward()
    tape = read(root)
    return view(tape, next(foldings(tape, max_nodes, fold)))


def named(folded, name):
    (box,) = (box for box in folded.boxes if (box.layer.path(box.name) if box.layer else box.name) == name)
    return box


def batch_loss(model, n_in, rows, loss=nn.mse, add_up=mean):
    X = np.random.default_rng(0).normal(size=(rows, n_in)).tolist()
    return add_up(loss(model(x), k % 2) for k, x in enumerate(X))


def integrator(turns):
    x, v, k = Value(1.0, label="x"), Value(0.0, label="v"), Value(4.0, label="k")
    for _ in range(turns):
        v = v - k * x * 0.01
        x = x + v * 0.01
    return x * x


class ByHand(nn.Module):
    """Two layers, written with builtin sum and *."""

    def __init__(self):
        self.w = [[Value(0.1 * (i - j)) for i in range(2)] for j in range(3)]
        self.b = [Value(0.1) for _ in range(3)]
        self.v = [Value(0.5) for _ in range(3)]

    def forward(self, x):
        sums = [sum(w * a for w, a in zip(row, x, strict=True)) for row in self.w]
        return sum(v * (z + b).tanh() for v, z, b in zip(self.v, sums, self.b, strict=True))


@pytest.mark.parametrize(
    ("max_nodes", "boxes", "note"),
    [
        (82, 82, "each mean and each mse"),
        (81, 34, "4 rows drawn as one"),
        (33, 9, "each neuron"),
        (7, 7, "each neuron"),
        (6, 5, "each layer"),
        (3, 3, "runs"),
    ],
)
def test_a_limit_on_boxes_gets_the_most_detail_that_fits(max_nodes, boxes, note):
    folded = picture(batch_loss(nn.MLP(2, [4, 1], "tanh", "sigmoid", seed=0), 2, 4), max_nodes)
    assert len(folded.boxes) == boxes
    assert note in folded.notes[0]


@pytest.mark.parametrize(
    ("make", "says"),
    [
        (lambda: batch_loss(nn.MLP(2, [16, 16, 1], seed=0), 2, 100), "into 35: a box for each neuron"),
        (
            lambda: batch_loss(nn.MLP(784, [128, 10], output="softmax", seed=0), 784, 1, nn.cross_entropy),
            "a box for each layer",
        ),
        (lambda: integrator(1000), "1,000 turns of a loop"),
    ],
)
def test_large_graphs_draw_quickly_and_say_what_they_folded(make, says, tmp_path):
    root = make()
    root.backward()
    start = time.process_time()
    svg = draw(root).save(tmp_path / "g.svg").read_text("utf-8")
    assert time.process_time() - start < 2
    assert says in svg


def test_a_chain_of_a_million_operations_draws():
    y = Value(1.0)
    for _ in range(1_000_000):
        y = y + 1
    y.backward()
    assert "1,000,001 nodes folded into 3: 1,000,000 turns" in draw(y)._repr_svg_()


def test_a_layer_summarises_its_outputs_and_weights():
    model = nn.MLP(2, [3, 1], "tanh", seed=0)
    hidden = [model.layers[0](x) for x in ([1, 2], [-1, 0.5])]
    box = named(picture(total(model.layers[1](h)[0] ** 2 for h in hidden), fold="layer"), "layer0")
    outputs, weights = [y for h in hidden for y in h], model.layers[0].parameters()
    assert (box.operation, box.detail, box.nodes) == ("tanh", "3 neurons\n9 weights", 9 + 2 * 3 * 3)
    assert (box.value.low, box.value.high) == (min(y.data for y in outputs), max(y.data for y in outputs))
    assert box.grad.size == pytest.approx(np.mean([abs(y.grad) for y in outputs]))
    assert box.weight_grad.size == pytest.approx(np.mean([abs(w.grad) for w in weights]))


def test_a_vanishing_gradient_shows():
    folded = picture(batch_loss(nn.MLP(2, [4] * 7 + [1], "sigmoid", seed=0), 2, 4), fold="layer")
    assert named(folded, "layer0").grad.size < named(folded, "layer6").grad.size / 1000


def test_a_layer_counts_its_dead_neurons():
    model = nn.MLP(2, [3, 1], init="ones")
    model.layers[0].neurons[1].b.data = -100
    assert named(picture(model([1, 1]), fold="layer"), "layer0").detail.startswith("3 neurons, 1 dead")


@pytest.mark.parametrize("add_up", [mean, sum])
def test_the_loss_and_a_penalty_stay_out_of_the_last_neuron(add_up):
    model = nn.MLP(2, [2, 1], output="sigmoid", seed=0)
    loss = batch_loss(model, 2, 5, add_up=add_up) + 0.1 * sum(w * w for w in model.parameters())
    box = named(picture(loss, fold="neuron"), "layer1.neuron0")
    assert (box.operation, box.nodes, box.value.count) == ("sigmoid", 3 + 5 * 3, 5)


def test_a_hidden_neuron_keeps_an_activation_of_several_operations():
    model = nn.MLP(2, [2, 1], lambda z: z * z.sin(), seed=0)
    assert named(picture(model([1, 2]), fold="neuron"), "layer0.neuron1").nodes == 3 + 4


def test_neurons_and_layers_are_found_in_a_module_of_bare_weights():
    model = ByHand()
    box = named(picture(batch_loss(model, 2, 10), fold="neuron"), "layer0.neuron2")
    assert (box.operation, box.value.count) == ("tanh", 10)
    assert box.weight_grad.total == pytest.approx(sum(w.grad for w in [*model.w[2], model.b[2]]))
    assert named(picture(batch_loss(model, 2, 10), fold="layer"), "layer1").detail == "3 weights"


@pytest.mark.parametrize("loss", [nn.binary_cross_entropy, nn.cross_entropy])
@pytest.mark.parametrize("add_up", [mean, sum])
def test_more_rows_take_no_more_boxes(loss, add_up):
    width, output = (3, "softmax") if loss is nn.cross_entropy else (1, "sigmoid")
    model = nn.MLP(2, [2, width], output=output, seed=0)
    few, many = (picture(batch_loss(model, 2, rows, loss, add_up), fold="rows") for rows in (4, 40))
    assert len(few.boxes) == len(many.boxes)
    assert "40 rows drawn as one" in many.notes[0]


def test_rows_fold_without_a_network_and_keep_shared_leaves_apart():
    a, b = Value(1.0, label="a"), Value(0.5, label="b")
    folded = picture(sum((a * Value(k, label=f"x{k}") + b - k) ** 2 for k in range(100)))
    assert [box.name for box in folded.boxes if box.kind == "input"] == ["a", "b", "x0 … x99"]
    assert (named(folded, "a").grad.total, len(folded.boxes)) == (a.grad, 9)


def test_a_loop_is_drawn_as_one_turn():
    folded = picture(integrator(1000))
    assert [box.nodes for box in folded.boxes] == [1, 1, 1, 1000, 1000, 1000, 1000, 1000, 1]
    assert {(arrow.source, arrow.target) for arrow in folded.arrows if arrow.carried} == {
        (7, 3),
        (5, 5),
        (7, 7),
    }


@pytest.mark.parametrize(
    ("title", "make"),
    [
        ("softmax", lambda zs: softmax(zs)[0]),
        ("log_softmax", lambda zs: log_softmax(zs)[2]),
        ("logsumexp", logsumexp),
    ],
)
def test_a_softmax_is_one_box_unless_nothing_is_to_be_folded(title, make):
    root = make([Value(1.0), Value(3.0), Value(2.0)])
    assert [box.operation for box in picture(root).boxes] == ["", "", "", title]
    assert len(picture(root, fold="none").boxes) == len(read(root)) > 15


def test_cross_entropy_shows_no_where_but_the_users_own_does():
    loss = nn.cross_entropy_with_logits([Value(1.0), Value(3.0)], 0)
    assert [box.operation for box in picture(loss).boxes][2:] == ["log_softmax", "cross-entropy"]
    loss = nn.binary_cross_entropy(Value(1.0).sigmoid(), 1)
    assert [box.operation for box in picture(loss).boxes] == ["", "sigmoid cross-entropy"]
    assert picture(where(True, Value(1.0), 2.0)).boxes[-1].operation == "where"


def test_the_first_non_finite_node_is_found_inside_a_fold():
    model = nn.MLP(2, [2, 1], lambda z: z.log(), init=-1.0)
    folded = picture(model([1, 2]), fold="neuron")
    assert [box.name for box in folded.boxes if box.trouble] == ["neuron0"]
    assert folded.notes[-1].endswith("log(-3) in layer0.neuron0")


def tangle(seed):
    """A random graph with shared nodes, and for odd seeds a layer that is used again and again."""
    rng, layer = random.Random(seed), nn.Layer(2, 2, "tanh", seed=seed)
    pool = [Value(rng.uniform(-2, 2)) for _ in range(rng.randint(1, 12))]
    moves = [
        lambda a, b: a + b,
        lambda a, b: a * b.sin(),
        lambda a, b: a - 1,
        lambda a, b: maximum(a, b).relu(),
        lambda a, b: total([a, a, b]),
        lambda a, b: softmax([a, b])[0],
        *[lambda a, b: layer([a, b])[rng.randrange(2)]] * (seed % 2),
    ]
    for _ in range(rng.randint(0, 60)):
        pool.append(rng.choice(moves)(rng.choice(pool[-3:]), rng.choice(pool)))
    return pool[-1]


@pytest.mark.parametrize("seed", range(24))
def test_any_graph_fits_any_limit_and_loses_no_node_or_gradient(seed):
    root = tangle(seed)
    root.backward()
    tape = read(root)
    assert replayed(tape).grad.tolist() == tape.grad.tolist()
    for max_nodes in 1, 2, 3, 5, 12, 40, 1000:
        folded = view(tape, next(foldings(tape, max_nodes)))
        assert len(folded.boxes) <= max_nodes
        assert sum(box.nodes for box in folded.boxes) == len(tape)
        steps = Passes(tape, folded).backward()
        last = {box: grad for step in steps for box, cell, grad in step.writes if cell == 1}
        for number, grad in last.items():
            assert grad.total == pytest.approx(folded.boxes[number].grad.total, abs=1e-12)


@pytest.mark.parametrize("fold", LEVELS)
def test_a_recurrent_network_draws_at_every_level(fold):
    layer, state = nn.Layer(2, 2, "tanh", seed=0), [1.0, 0.5]
    for _ in range(4):
        state = layer(state)
    root = total(y * y for y in state) if fold != "rows" else batch_loss(lambda x: layer(layer(x))[0], 2, 3)
    root.backward()
    assert draw(root, fold=fold, slopes=True)._repr_svg_().count('class="node"') > 1


def test_a_tangle_of_long_arrows_lays_out_quickly():
    rng, values = random.Random(0), [Value(1.0)]
    for _ in range(148):
        values.append(values[-1] - rng.choice(values))
    start = time.process_time()
    assert draw(values[-1], 150)._repr_svg_().count('class="node"') == 149
    assert time.process_time() - start < 2
