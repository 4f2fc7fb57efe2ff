"""`fit` trains, and validation and `evaluate` infer, alike in both engines."""

import numpy as np
import pytest
from stress import seeds

import nn
from autograd import Value, array, softmax, take, where
from autograd.compiler.runtime import threads

RNG = np.random.default_rng(0)
X = RNG.normal(size=(14, 2))
Y = X[:, 0] * X[:, 1]


@pytest.fixture(params=[True, False], ids=["compiled", "eager"])
def compile(request):
    return request.param


def network():
    return nn.Sequential(nn.BatchNorm(2), nn.MLP(2, [3, 1], "tanh", seed=0, dropout=0.3))


def held(model):
    return [x.data for x in model.parameters() + model.buffers()]


def near(numbers):
    return pytest.approx(numbers, rel=0, abs=1e-9)


def leaves(rng, *shape):
    return np.vectorize(Value, otypes=[object])(rng.normal(size=shape) / 2).tolist()


def products(a, b):
    return sum(x * y for x, y in zip(a, b, strict=True))


class OwnConvolution(nn.Module):
    def __init__(self, rng):
        self.kernels = leaves(rng, rng.integers(1, 4), rng.integers(1, 3), 2)

    def forward(self, x):
        down, (height, width) = len(self.kernels[0]), np.shape(x)

        def at(kernel, i, j):
            return sum(kernel[a][b] * x[i + a][j + b] for a in range(down) for b in range(2)).tanh()

        return [at(k, i, j) for k in self.kernels for i in range(height - down + 1) for j in range(width - 1)]


class OwnAttention(nn.Module):
    def __init__(self, rng, width):
        self.matrices = leaves(rng, 3, rng.integers(1, 5), width)

    def forward(self, x):
        queries, keys, values = ([[products(w, token) for w in m] for token in x] for m in self.matrices)
        shares = [softmax([products(q, k) for k in keys[: t + 1]]) for t, q in enumerate(queries)]
        return [products(s, column) for s in shares for column in zip(*values[: len(s)], strict=True)]


class Centred(nn.Module):
    def forward(self, x):
        return [a - b for a, b in zip(x, nn.batch_mean(x), strict=True)] if self.training else x


def random_problem(seed):
    rng = np.random.default_rng(seed)
    a, b, c = rng.integers(2, 5, 3).tolist()
    shape, first = [
        ((a,), lambda: [nn.Layer(a, b, "tanh", seed=rng)]),
        ((2, a + 1, b + 1), lambda: [nn.Conv2d(2, c - 1, 2, padding=seed % 2, seed=rng), nn.MaxPool2d(2)]),
        ((a, b), lambda: [nn.LSTM(b, c - 1, seed=rng)]),
        ((a, b), lambda: [OwnConvolution(rng)]),
        ((a, b), lambda: [OwnAttention(rng, b)]),
        ((a,), lambda: [nn.Embedding(7, b, seed=rng)]),
    ][seed % 6]
    batch = int(rng.choice([3, 5, 9]))
    rows = batch * int(rng.integers(1, 3)) + int(rng.choice([0, 2]))
    X = rng.integers(0, 7, (rows + 3, *shape)) if seed % 6 == 5 else rng.normal(size=(rows + 3, *shape))
    body = nn.Sequential(*first(), nn.Flatten())
    width, y = np.size(body(X[0])), rng.normal(size=rows + 3)
    extras = [nn.Dropout(0.3, seed=rng), nn.BatchNorm(width, 0.01), nn.LayerNorm(width, 0.01), Centred()]
    chosen = [extras[k] for k in rng.permutation(4)[:2]]
    model = nn.Sequential(body, nn.Flatten(), *chosen, nn.Layer(width, 1, None, seed=rng))
    lr = [0.02, lambda step: 0.03 / step][rng.integers(2)]
    return {
        "model": model,
        "X": X[3:],
        "y": y[3:],
        "optimizer": nn.AdamW(model.parameters(), lr, eps=1e-4),
        "batch_size": batch,
        "validation": (X[:3], y[:3]) if rng.random() < 0.5 else None,
        "sample_weight": rng.random(rows) if rng.random() < 0.3 else None,
        "clip_norm": 1.0 if rng.random() < 0.5 else None,
        "seed": seed,
    }


@pytest.mark.parametrize("seed", seeds(12))
def test_compiled_and_eager_training_agree_on_random_layers(seed):
    compiled, eager = random_problem(seed), random_problem(seed)
    got, want = nn.fit(**compiled, epochs=2), nn.fit(**eager, epochs=2, compile=False)
    assert held(compiled["model"]) == near(held(eager["model"]))
    assert got.loss + got.val_loss == near(want.loss + want.val_loss)


def test_dropout_and_batch_norm_train_alike_on_any_number_of_threads(monkeypatch):
    rows, found = np.random.default_rng(0).normal(size=(1024, 24)), []
    for cores in 1, 3:
        monkeypatch.setattr(threads, "allowed", lambda cores=cores: cores)
        model = nn.Sequential(nn.BatchNorm(24), nn.MLP(24, [48, 1], seed=0, dropout=0.5))
        nn.fit(model, rows, rows[:, 0], epochs=3, batch_size=None)
        found.append(held(model))
    assert found[0] == near(found[1])


def test_fit_is_the_hand_written_loop_with_clipping_and_a_schedule(compile):
    got, want = network(), network().train()
    own, other = (nn.SGD(model.parameters(), lambda step: 0.2 / step) for model in (got, want))
    options = {"epochs": 1, "batch_size": 4, "shuffle": False, "compile": compile}
    nn.fit(got, X, Y, optimizer=own, clip_norm=1.0, **options)
    norms = []
    for start in range(0, 14, 4):
        losses = nn.over_batch(lambda x, y: nn.mse(want(x), y), X[start : start + 4], Y[start : start + 4])
        other.zero_grad()
        (sum(losses) / len(losses)).backward()
        norms.append(np.linalg.norm([w.grad for w in other.params]))
        for w in other.params:
            w.grad *= min(1, 1.0 / (norms[-1] + 1e-6))
        other.step()
    assert min(norms) < 1.0 < max(norms)
    assert held(got) == near(held(want))


def test_validation_and_evaluate_are_inference(compile):
    model = network().train()
    history = nn.fit(model, X, Y, validation=(X[:5], Y[:5]), epochs=2, compile=compile)
    want = np.mean((model.predict(X[:5]) - Y[:5]) ** 2)
    assert [history.val_loss[-1], nn.evaluate(model, X[:5], Y[:5])] == near([want, want])
    assert model.steps[0].num_batches_tracked.data == 2


def test_a_loss_may_use_the_mean_of_its_batch(compile):
    def spread(y, _):
        return (y - nn.batch_mean([y])[0]) ** 2

    model = nn.MLP(2, [3, 1], "tanh", seed=0)
    before = model.predict(X).var()
    history = nn.fit(model, X, Y, loss=spread, validation=(X[:5], Y[:5]), epochs=1, compile=compile)
    assert history.loss + history.val_loss == near([before, model.predict(X[:5]).var()])
    many = np.sort(np.random.default_rng(0).normal(size=(100_000, 2)), axis=0)
    assert nn.evaluate(model, many, many[:, 0], spread) == near(model.predict(many).var())


def test_evaluate_has_fits_default_loss_and_names_a_bad_row():
    model = nn.MLP(2, [1], output="sigmoid", init=0)
    assert nn.evaluate(model, X, Y > 0) == near(np.log(2))
    with pytest.raises(ValueError, match=r"row 2: .*got 7"):
        nn.evaluate(model, X[:3], [0, 1, 7])


def test_each_call_goes_on_to_new_masks_whatever_its_optimiser(compile):
    def epochs(model, count):
        optimizer = nn.SGD(model.parameters(), 0.0)
        return nn.fit(model, X, Y, optimizer=optimizer, epochs=count, seed=0, compile=compile).loss

    model = network()
    apart = [*epochs(model, 1), *epochs(model, 1), *epochs(model, 1)]
    assert len(set(apart)) == 3 and apart == epochs(network(), 3)


def test_eager_training_goes_on_from_the_masks_of_compiled_training():
    got, want = network(), network()
    for compile in True, False, True:
        nn.fit(got, X, Y, epochs=1, compile=compile)
        nn.fit(want, X, Y, epochs=1)
    assert held(got) == near(held(want))


def test_training_from_a_checkpoint_draws_the_masks_that_would_have_come(tmp_path):
    model, loaded = network(), network()
    own, other = nn.Adam(model.parameters()), nn.Adam(loaded.parameters())
    nn.fit(model, X, Y, optimizer=own, epochs=2)
    nn.save(tmp_path / "model", model, own)
    nn.load(tmp_path / "model", loaded, other)
    for each, optimizer in (model, own), (loaded, other):
        nn.fit(each, X, Y, optimizer=optimizer, epochs=2)
    assert held(loaded) == held(model)


def test_patience_goes_back_to_the_best_epochs_running_statistics(compile):
    model, want, options = network(), network(), {"validation": (X, -Y), "compile": compile}
    best = np.argmin(nn.fit(model, X, Y, patience=3, epochs=500, **options).val_loss) + 1
    nn.fit(want, X, Y, epochs=best, **options)
    assert held(model) == held(want) and model.steps[0].num_batches_tracked.data == best


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch_size": 13}, "14 training rows in batches of 13"),
        ({"batch_size": 1}, "batch of one row"),
        ({"batch_size": 4, "loss": nn.hinge, "y": [1] * 13 + [5]}, "row 13"),
        ({"every": 0}, "every"),
        ({"clip_norm": -1}, "clip_norm"),
    ],
)
def test_a_refusal_leaves_the_running_statistics(compile, options, message):
    model = network()
    with pytest.raises(ValueError, match=message):
        nn.fit(model, **{"X": X, "y": Y} | options, shuffle=False, compile=compile)
    assert held(model) == held(network())


def test_ctrl_c_while_the_statistics_are_written_leaves_a_completed_step(monkeypatch):
    def commit(batch):
        if batch.step == 3:
            next(iter(batch.kept)).data = 99.0
            raise KeyboardInterrupt
        whole(batch)

    model, want, whole = network(), network(), nn.modes.EagerBatch.commit
    monkeypatch.setattr(nn.modes.EagerBatch, "commit", commit)
    with pytest.raises(KeyboardInterrupt):
        nn.fit(model, X, Y, compile=False)
    nn.fit(want, X, Y, epochs=2)
    assert held(model) == near(held(want))


def test_float32_draws_the_masks_of_float64():
    single, double = network(), network()
    for model, dtype in (single, "float32"), (double, "float64"):
        nn.fit(model, X, Y, optimizer=nn.SGD(model.parameters(), 0.1), epochs=3, dtype=dtype)
    assert held(single) == pytest.approx(held(double), abs=1e-5)


def test_every_spaces_the_callbacks(compile):
    seen = []
    history = nn.fit(
        network(), X, Y, epochs=7, every=3, callback=lambda k, _: seen.append(k), compile=compile
    )
    assert (seen, len(history.loss)) == ([3, 6], 7)


def test_rows_targets_and_predictions_keep_their_shapes(compile):
    model, images = nn.Conv2d(1, 2, 2, seed=0), RNG.normal(size=(5, 1, 3, 4))
    outputs = model.predict(images)
    assert outputs.shape == (5, 2, 2, 3) and model.predict(images[:0]).shape == (0, 2, 2, 3)
    assert nn.fit(model, images.tolist(), outputs + 2, epochs=1, compile=compile).loss == near([4])
    with pytest.raises(ValueError, match=r"target of shape \(2, 2, 3\), got \(2, 3, 2\)"):
        nn.fit(model, images, outputs.reshape(5, 2, 3, 2), compile=compile)
    with pytest.raises(ValueError, match=r"flat row, got shape \(2, 2, 3\).*each position"):
        nn.fit(model, images, [0] * 5, loss=nn.cross_entropy_with_logits, compile=compile)
    images[3, 0, 2, 1] = np.nan
    with pytest.raises(ValueError, match=r"row 3, at \[0, 2, 1\]"):
        model.predict(images)


class Switched(nn.Module):
    def __init__(self):
        self.a, self.b, self.unused, self.detached, self.passed_over = (Value(1.0) for _ in range(5))
        self.table, self.uses_b = [Value(1.0), Value(1.0)], False

    def forward(self, x):
        rest = self.detached.detach() + where(x[0] > 99, self.passed_over, take(self.table, x[0] * 0))
        return self.a * x[0] + (self.b * x[1] if self.uses_b else 0) + rest


def test_a_weight_moves_only_in_the_steps_that_can_reach_it(compile):
    model = Switched()
    optimizer = nn.AdamW(model.parameters(), 0.1, weight_decay=0.5)

    def switch(epoch, _):
        model.uses_b = epoch == 2

    nn.fit(model, X, Y, optimizer=optimizer, epochs=4, callback=switch, compile=compile)
    assert optimizer.state["steps_missed"].tolist() == [0, 3, 4, 4, 0, 0, 0]
    # b took Adam's first step, which is as long as the rate. A gradient of 0 leaves only the decay.
    assert held(model)[1:5] == pytest.approx([0.95 - 0.1, 1, 1, 0.95**4])
    assert model.table[1].data == pytest.approx(0.95**4)


@pytest.mark.parametrize("count", [4, 2000])
def test_weights_behind_an_argmax_do_not_decay_however_many_they_are(compile, count):
    class Choosing(nn.Module):
        def __init__(self):
            self.keys, self.w = array(np.linspace(1, 2, count)), Value(1.0)

        def forward(self, x):
            return self.w * x[0] + np.argmax(self.keys * x[0])

    model = Choosing()
    optimizer = nn.SGD(model.parameters(), 1e-4, weight_decay=1.0)
    nn.fit(model, [[1.0]], [0.0], loss=nn.mse, optimizer=optimizer, epochs=1, compile=compile)
    assert model.keys[0].data == 1 and model.w.data != 1


def test_fit_goes_on_from_the_steps_that_a_hand_written_loop_missed():
    def trained(compile):
        model = Switched()
        optimizer = nn.Adam(model.parameters(), 0.1)
        model([1, 2]).backward()
        optimizer.step()
        model.uses_b = True
        nn.fit(model, X, Y, optimizer=optimizer, epochs=3, batch_size=5, seed=0, compile=compile)
        return held(model) + np.ravel([optimizer.state[name] for name in sorted(optimizer.state)]).tolist()

    assert trained(True) == near(trained(False))


@pytest.mark.parametrize("compile", [True, False])
def test_a_batch_norm_with_no_weight_in_the_optimiser_is_frozen_until_it_has_one(compile):
    rows = np.random.default_rng(0).normal(size=(9, 2))
    body, head = nn.Sequential(nn.Linear(2, 3, seed=0), nn.BatchNorm(3)), nn.Linear(3, 1, seed=1)
    model, options = nn.Sequential(body, head), {"epochs": 2, "compile": compile, "shuffle": False}
    nn.fit(model, rows, rows[:, 0], **options)
    features, twin = body.predict(rows + 10), nn.Linear(3, 1)
    twin.load_state_dict(head.state_dict())
    for each, x, trained in (model, rows + 10, head), (twin, features, twin):  # the last batch has one row
        nn.fit(each, x, rows[:, 0], optimizer=nn.Adam(trained.parameters()), batch_size=4, **options)
    assert (body.predict(rows + 10) == features).all()
    np.testing.assert_allclose(head.weight.data, twin.weight.data, rtol=1e-9)
    nn.fit(model, rows, rows[:, 0], optimizer=nn.Adam(body.steps[1].bias), **options)
    assert body.steps[1].num_batches_tracked.data == 4


def test_a_batch_norm_can_train_on_a_single_image():
    image, norm = np.arange(4.0).reshape(1, 1, 2, 2), nn.BatchNorm(1, momentum=1)
    nn.fit(norm, image, image, epochs=1)
    assert [*norm.running_mean.data, *norm.running_var.data] == pytest.approx([1.5, 5 / 3])
