"""Folding: which nodes share a box, and what the box says about them."""

import gc
import random
import time

import numpy as np
import pytest
from pictures import (
    XOR,
    batch_loss,
    integrator,
    lookups,
    named,
    picture,
    recurrence,
    square_roots,
    tangle,
    xor_loss,
)

import nn
from autograd import Value, array, draw, log_softmax, logsumexp, mean, scan, softmax, total, where
from autograd.engine.graph import nodes
from autograd.render.fold import LEVELS, foldings
from autograd.render.reading import read
from autograd.render.steps import Passes
from autograd.render.tape import replayed
from autograd.render.view import view

TIMES = "\N{MULTIPLICATION SIGN}"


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


def test_a_neuron_that_fires_is_not_dead_though_no_gradient_reaches_it():
    model = nn.MLP(1, [3, 1], init="ones")
    model.layers[0].neurons[1].b.data = -100
    loss = mean(nn.hinge(model([x]), 1) for x in (1, 2, 3))
    assert named(picture(loss, fold="layer"), "layer0").detail.startswith("3 neurons, 1 dead")
    assert [box.name for box in picture(loss, fold="neuron").boxes if box.dead] == ["neuron1"]
    assert not any(w.grad for w in model.parameters())


@pytest.mark.parametrize("add_up", [mean, sum])
def test_the_loss_and_a_penalty_stay_out_of_the_last_neuron(add_up):
    model = nn.MLP(2, [2, 1], output="sigmoid", seed=0)
    loss = batch_loss(model, 2, 5, add_up=add_up) + 0.1 * sum(w * w for w in model.parameters())
    box = named(picture(loss, fold="neuron"), "layer1.neuron0")
    assert (box.operation, box.nodes, box.value.count) == ("sigmoid", 3 + 5 * 3, 5)


def test_a_hidden_neuron_keeps_an_activation_of_several_operations():
    model = nn.MLP(2, [2, 1], lambda z: z * z.sin(), seed=0)
    assert named(picture(model([1, 2]), fold="neuron"), "layer0.neuron1").nodes == 3 + 4


def test_a_module_of_bare_weights_is_one_box_with_no_neurons_made_up():
    model = ByHand()
    box = named(picture(batch_loss(model, 2, 10), fold="neuron"), "ByHand")
    assert (box.detail, box.value.count) == ("12 weights", 10)
    assert not any(arrow.carried for arrow in picture(batch_loss(ByHand(), 2, 10), fold="layer").arrows)
    assert box.weight_grad.total == pytest.approx(sum(w.grad for w in model.parameters()))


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


def operations(folded):
    return [box.operation for box in folded.boxes if box.operation]


def chain_of(folded):
    """The boxes' names from the first to the result, if each feeds just the next."""
    arrows = [arrow for arrow in folded.arrows if not arrow.carried]
    feeds = {arrow.target: arrow.source for arrow in arrows}
    assert len(feeds) == len(arrows) == len(folded.boxes) - 1
    found = [next(k for k, box in enumerate(folded.boxes) if box.kind == "result")]
    while found[-1] in feeds:
        found.append(feeds[found[-1]])
    return [folded.boxes[k].name or folded.boxes[k].operation for k in reversed(found)]


@pytest.mark.parametrize(
    ("before", "after", "outside"),
    [
        (lambda u: u, lambda u, v: u * u + v * v, 3),
        (lambda u: u, lambda u, v: v * 0.5 + u, 2),
        (lambda u: u - u * 2, lambda u, v: (u * v).exp(), 4),
    ],
)
def test_a_loop_counts_whole_turns_and_leaves_out_what_only_looks_like_one(before, after, outside):
    u, v = before(Value(1.0, "u")), Value(0.0, "v")
    for _ in range(300):
        u, v = u + v * 0.01, v - u * 0.01
    folded = picture(after(u, v))
    assert "300 turns" in folded.notes[0]
    assert [(box.nodes, box.loop.name) for box in folded.boxes if box.loop] == [(300, "loop · 300 turns")] * 4
    assert sum(bool(box.operation) for box in folded.boxes if not box.loop) == outside


@pytest.mark.parametrize("turns", [2, 3, 50])
def test_a_scan_is_one_turn_in_a_frame(turns):
    folded = picture(recurrence(turns))
    inside = [box for box in folded.boxes if box.loop]
    assert [box.operation for box in inside] == [f"{TIMES} a", f"{TIMES} b", "+", "tanh"]
    assert {(box.loop.name, box.nodes) for box in inside} == {(f"scan · {turns} turns", turns)}
    carried = [(folded.boxes[a.source], folded.boxes[a.target]) for a in folded.arrows if a.carried]
    assert carried == [(inside[-1], inside[0])]
    assert named(folded, "data").grad is None


def test_loops_nest_and_say_how_many_turns_they_took():
    folded = picture(square_roots())
    frames = {box.loop.path() for box in folded.boxes if box.loop}
    assert frames == {"sum_over · 4 rows.while_loop · 4 to 9 turns"}
    assert (folded.boxes[-1].operation, folded.boxes[-1].loop) == ("Σ of 4", None)


def test_a_lookup_is_one_box_fed_by_its_table():
    folded = picture(lookups())
    (lookup,) = (k for k, box in enumerate(folded.boxes) if box.operation == "take")
    assert folded.boxes[lookup].detail == "from a table\n20 times"
    assert [folded.boxes[a.source].name for a in folded.arrows if a.target == lookup] == ["p0 … p4"]
    assert not any(arrow.carried for arrow in folded.arrows)


def test_a_loop_with_too_long_a_turn_is_one_box():
    def step(x, _):
        for k in range(200):
            x = (x.sin, x.cos, x.tanh)[k * k % 7 % 3]()
        return x, None

    assert operations(picture(scan(step, Value(1.0), length=5)[0].exp())) == ["scan · 5 turns", "exp"]


def test_only_a_tag_makes_a_box():
    zs = [Value(1.0), Value(2.0)]
    assert operations(picture(mean(z.exp() for z in zs))) == ["exp", "exp", "mean of 2"]
    assert operations(picture(nn.mse((z.exp() for z in zs), [0, 1]))) == ["exp", "exp", "mse"]
    assert operations(picture(total(where(k == 0, z, 0.0) for k, z in enumerate(zs)))) == [
        "where",
        "where(0)",
        "Σ of 2",
    ]


def test_tags_add_no_attribute_name_and_no_cycle():
    model = nn.MLP(2, [3, 3], output="softmax", seed=0)
    gc.collect()
    loss = mean([nn.cross_entropy(model([1, 2]), 0)]) + square_roots()
    assert {name for node in nodes([loss]) for name in vars(node)} == {"place", "role", "_label"}
    assert [node.label for node in nodes([loss]) if node.op and node.label] == []
    gc.collect()
    del loss
    assert gc.collect() == 0


@pytest.mark.parametrize("wrap", [float, Value])
def test_a_folded_network_shows_its_inputs(wrap):
    model = nn.MLP(2, [3, 1], seed=0)
    loss = mean(nn.mse(model([wrap(k), wrap(-10 * k)]), 1) for k in range(4))
    for fold, spans in ("neuron", ["0 … 3", "-30 … 0"]), ("layer", ["-30 … 3"]):
        boxes = picture(loss, fold=fold).boxes
        assert [box.value.span for box in boxes if box.kind in ("input", "data")] == spans


def test_a_loss_is_called_a_loss_and_an_output_is_not():
    model = nn.MLP(2, [3, 1], seed=0)
    for root, name in (xor_loss(3), "loss"), (model([1, 2]).exp() * 2, ""):
        assert [box.name for box in picture(root, fold="neuron").boxes if box.kind == "result"] == [name]


@pytest.mark.parametrize("penalty", [lambda w: w * w, lambda w: 0.5 * w * w, lambda w: w**2, abs])
def test_a_penalty_is_one_box_and_a_dead_neuron_stays_marked(penalty):
    model = nn.MLP(2, [3, 1], init="ones")
    model.layers[0].neurons[1].b.data = -100
    loss = mean(nn.mse(model(x), target) for x, target in XOR) + 0.1 * sum(map(penalty, model.parameters()))
    folded = picture(loss, fold="neuron")
    assert [box.name for box in folded.boxes if box.dead] == ["neuron1"]
    (box,) = (k for k, box in enumerate(folded.boxes) if box.operation == "penalty")
    assert folded.boxes[box].detail == "on 13 weights"
    assert [arrow.implied for arrow in folded.arrows if arrow.target == box] == [True] * 4
    assert named(picture(loss, fold="layer"), "layer0").detail.startswith("3 neurons, 1 dead")


class Table(nn.Module):
    """An embedding that hands out its weights themselves."""

    def __init__(self):
        self.rows = [[Value(i - j / 3) for j in range(2)] for i in range(3)]

    def forward(self, index):
        return self.rows[index]


@pytest.mark.parametrize("table", [Table, lambda: nn.Embedding(3, 2, seed=0)])
def test_an_embedding_is_the_first_link_of_a_chain(table):
    model = nn.Sequential(table(), nn.Layer(2, 4, "tanh", seed=0), nn.Layer(4, 1, None, seed=0))
    folded = picture(mean(nn.mse(model(k), k) for k in range(3)), fold="layer")
    assert chain_of(folded) == [f"{type(model.steps[0]).__name__}_0", "Layer_1", "Layer_2", "mse", "loss"]
    assert named(folded, "Layer_1").detail == "4 neurons\n12 weights"


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize(
    ("make", "shape", "names", "detail"),
    [
        (
            lambda: [nn.Conv2d(1, 2, 3, padding=1, seed=0), "relu", nn.MaxPool2d(2), nn.Flatten()],
            (1, 4, 4),
            ["Conv2d_0", "MaxPool2d_2", "Layer_4"],
            ("Conv2d_0", "2 channels, 1 dead\n20 weights"),
        ),
        (
            lambda: [nn.Conv2d(1, 2, 3, padding="same"), nn.BatchNorm(2), nn.MaxPool2d(3, 1), nn.Flatten()],
            (1, 4, 4),
            ["Conv2d_0", "BatchNorm_1", "MaxPool2d_2", "Layer_4"],
            ("BatchNorm_1", "4 weights"),
        ),
        (
            lambda: [nn.GRU(3, 2, seed=0), nn.Linear(2, 2, bias=False), nn.Flatten()],
            (4, 3),
            ["GRU_0", "Linear_1", "Layer_3"],
            ("GRU_0", "42 weights"),
        ),
        (
            lambda: [nn.Layer(3, 8, None, seed=0), nn.BatchNorm(8), "tanh", nn.LayerNorm(8)],
            (3,),
            ["Layer_0", "BatchNorm_1", "LayerNorm_3", "Layer_4"],
            ("BatchNorm_1", "16 weights"),
        ),
        (
            lambda: [nn.LSTM(3, 2, seed=0), nn.Flatten()],
            (4, 3),
            ["LSTM_0", "Layer_2"],
            ("LSTM_0", "56 weights"),
        ),
    ],
)
def test_each_kind_of_layer_is_one_link_of_a_chain(make, shape, names, detail, training):
    model = nn.Sequential(*make(), nn.Layer(8, 1, None, seed=0)).train(training)
    X = np.random.default_rng(0).random((3, *shape))
    folded = picture(mean(nn.over_batch(lambda x: nn.mse(model(x), 1), X)), fold="layer")
    assert chain_of(folded) == ["inputs", *names, "mse", "loss"]
    assert named(folded, detail[0]).detail == detail[1]
    assert any(arrow.carried for arrow in folded.arrows) == (detail[0] in ("LSTM_0", "GRU_0"))


def test_the_dead_units_of_a_linear_layer_are_those_that_histograms_counts():
    model = nn.Sequential(nn.Linear(2, 12, seed=0), "relu", nn.Linear(12, 1, seed=0))
    X = np.random.default_rng(0).random((5, 2))
    dead = int((model.steps[0].predict(X) <= 0).all(axis=0).sum())
    folded = picture(mean(nn.mse(model(x), 1) for x in X), fold="layer")
    assert 0 < dead < 12 and named(folded, "Linear_0").detail == f"12 units, {dead} dead\n36 weights"


class Noisy(nn.Module):
    def __init__(self, make):
        self.spread, self.noise, self.head = make(2, 2), nn.Noise(seed=0), nn.Linear(2, 1)

    def forward(self, x):
        self.z = self.spread(x)
        return self.head(x + self.z * self.noise(2))


@pytest.mark.parametrize("make", [nn.Linear, lambda *sizes: nn.Layer(*sizes, "tanh")])
def test_noise_and_a_skip_connection_are_no_part_of_the_layer_before_them(make):
    model = Noisy(make)
    folded = picture(nn.mse(model([1, 2]), 0), fold="layer")
    (layer,) = (box for box in folded.boxes if box.name.endswith("spread"))
    assert (layer.value.low, layer.value.high) == (model.z.data.min(), model.z.data.max())
    (join,) = (k for k, box in enumerate(folded.boxes) if box.detail == "mul, add")
    sources = {folded.boxes[arrow.source].name for arrow in folded.arrows if arrow.target == join}
    assert sources == {"inputs", layer.name, "noise"}


def test_a_batch_norm_on_one_image_is_one_box():
    model = nn.Sequential(nn.Conv2d(1, 2, 2, seed=0), nn.BatchNorm(2), nn.Flatten(), nn.Linear(8, 1)).train()
    (loss,) = nn.over_batch(lambda x: nn.mse(model(x), 1), np.eye(3)[None, None])
    assert chain_of(picture(loss, fold="layer")) == ["inputs", "Conv2d_0", "BatchNorm_1", "Linear_3", "loss"]


def test_a_network_without_layers_is_drawn_as_its_operations_on_arrays():
    class Bare(nn.Module):
        def __init__(self):
            self.W, self.v = array(np.ones((20, 9))), array(np.ones(20))

        def forward(self, x):
            return self.v @ np.tanh(self.W @ x)

    folded = picture(batch_loss(Bare(), 9, 30))
    assert operations(folded) == ["dot of 9", "tanh", "dot of 20", "mse", "mean of 30"]


def test_dropout_gets_a_box_wherever_it_acts():
    model = nn.MLP(2, [4, 4, 1], dropout=0.5, seed=0).train()
    links = chain_of(picture(batch_loss(model, 2, 3), fold="layer"))
    assert links == ["inputs", "layer0", "dropout", "layer1", "dropout", "layer2", "mse", "loss"]


def test_code_on_arrays_gets_a_box_for_each_operation():
    length, x = Value(0.5, "length"), np.linspace(0, 3, 12)
    covariance = np.exp(-((x[:, None] - x) ** 2) / length) + np.eye(12)
    folded = picture(np.log(np.diag(np.linalg.cholesky(array(covariance)))).sum())
    assert operations(folded) == ["data / length", "exp", "+ data", "cholesky", "log", "Σ of 12"]
