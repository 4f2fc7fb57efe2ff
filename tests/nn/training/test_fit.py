import sys

import numpy as np
import pytest
from interrupts import ended_by_ctrl_c
from stress import seeds

import nn
from nn.layers.activations import ACTIVATIONS

RNG = np.random.default_rng(0)
X = RNG.normal(size=(14, 2))
Y, LABELS = X[:, 0] * X[:, 1], X[:, 0] > X[:, 1]


@pytest.fixture(params=[True, False], ids=["compiled", "eager"])
def compile(request):
    return request.param


def network(output=None):
    return nn.MLP(2, [3, 1], "tanh", output, seed=0)


def weights(model):
    return [weight.data for weight in model.parameters()]


def descend(y=Y, X=X, lr=0.1, **options):
    """A network, its optimiser and its history after training with momentum."""
    model = network()
    optimizer = nn.SGD(model.parameters(), lr, momentum=0.5)
    options = {"batch_size": 4, "seed": 0} | options
    return model, optimizer, nn.fit(model, X, y, optimizer=optimizer, **options)


def random_problem(rng):
    rows, n_in, n_out = rng.integers(2, 80), rng.integers(1, 12), rng.integers(1, 5)
    hidden = rng.integers(1, 11, rng.integers(0, 3)).tolist()
    bits, classes = rng.integers(0, 2, (rows, n_out)), rng.integers(0, n_out + 1, rows)
    tasks = [
        (n_out, None, nn.mse, rng.normal(size=(rows, n_out))),
        (n_out, "sigmoid", None, bits),
        (n_out, None, nn.binary_cross_entropy_with_logits, rng.random((rows, n_out))),
        (n_out, "tanh", nn.hinge, 2 * bits - 1),
        (n_out + 1, "softmax", None, classes),
        (n_out + 1, None, nn.cross_entropy_with_logits, rng.dirichlet(np.ones(n_out + 1), rows)),
    ]
    optimizers = [
        lambda params: nn.SGD(params, 0.02),
        lambda params: nn.SGD(params, 0.01, 0.9, weight_decay=0.1, nesterov=True),
        lambda params: nn.RMSprop(params, 0.002, eps=1e-4, momentum=0.5, centered=True),
        lambda params: nn.Adam(params, 0.01, eps=1e-4, amsgrad=True),
        lambda params: nn.AdamW(params, 0.01, eps=1e-4),
    ]
    width, output, loss, y = tasks[rng.integers(len(tasks))]
    activations = rng.choice(list(ACTIVATIONS), len(hidden)).tolist()
    model = nn.MLP(n_in, [*hidden, width], activations, output, bias_init="uniform", seed=rng)
    return {
        "model": model,
        "X": rng.normal(size=(rows, n_in)),
        "y": y,
        "loss": loss,
        "optimizer": optimizers[rng.integers(len(optimizers))](model.parameters()),
        "batch_size": [1, 2, 3, 8, 17, 32, 65, None][rng.integers(8)],
        "validation": 0.3 if rng.random() < 0.5 else None,
        "sample_weight": rng.random(rows) if rng.random() < 0.5 else None,
        "shuffle": rng.random() < 0.8,
        "seed": rng,
    }


@pytest.mark.parametrize("seed", seeds(20))
def test_compiled_and_eager_training_agree_on_a_random_problem(seed):
    compiled, eager = (random_problem(np.random.default_rng(seed)) for _ in range(2))
    got, want = nn.fit(**compiled, epochs=2), nn.fit(**eager, epochs=2, compile=False)
    assert weights(compiled["model"]) == pytest.approx(weights(eager["model"]), rel=0, abs=1e-9)
    for name, series in vars(want).items():
        assert getattr(got, name) == pytest.approx(series, rel=0, abs=1e-9)


def test_an_epoch_is_the_loop_one_would_write_with_a_short_last_batch(compile):
    model, losses = network(), []
    optimizer = nn.SGD(model.parameters(), 0.1, momentum=0.5)
    for start in range(0, 14, 4):
        batch = [nn.mse(model(x), y) for x, y in zip(X[start : start + 4], Y[start:], strict=False)]
        optimizer.zero_grad()
        (sum(batch) / len(batch)).backward()
        optimizer.step()
        losses += [loss.data for loss in batch]
    fitted, its_optimizer, history = descend(epochs=1, shuffle=False, compile=compile)
    assert weights(fitted) == pytest.approx(weights(model), abs=1e-12)
    assert (its_optimizer.steps, history.loss) == (4, [pytest.approx(np.mean(losses))])


@pytest.mark.parametrize(("output", "loss"), [("sigmoid", nn.binary_cross_entropy), ("tanh", nn.mse)])
def test_the_default_loss_follows_the_output_and_the_default_optimiser_is_adam(output, loss):
    default, stated = network(output), network(output)
    nn.fit(default, X, LABELS, epochs=3)
    nn.fit(stated, X, LABELS, epochs=3, loss=loss, optimizer=nn.Adam(stated.parameters()))
    assert weights(default) == weights(stated) != weights(network())


def test_the_seed_decides_the_shuffling():
    first, again, other = (weights(descend(epochs=2, seed=seed)[0]) for seed in (1, 1, 2))
    assert first == again != other


def test_no_epochs_change_nothing(compile):
    model, _, history = descend(epochs=0, compile=compile)
    assert (weights(model), history) == (weights(network()), nn.History())


def test_history_has_an_entry_an_epoch_for_what_applies(compile):
    model = network("sigmoid")
    history = nn.fit(model, X[:9], LABELS[:9], epochs=3, validation=(X[9:], LABELS[9:]), compile=compile)
    assert [len(series) for series in vars(history).values()] == [3] * 4
    assert history.accuracy[0] == nn.accuracy(network("sigmoid"), X[:9], LABELS[:9])
    assert history.val_accuracy[-1] == nn.accuracy(model, X[9:], LABELS[9:])
    likelihoods = abs(model.predict(X[9:]) - ~LABELS[9:])
    assert history.val_loss[-1] == pytest.approx(-np.log(likelihoods).mean())
    assert repr(history).startswith("History(3 epochs, loss=")
    assert list(descend(epochs=1, compile=compile)[2].latest()) == ["loss"]


def test_a_validation_fraction_is_never_trained_on(compile):
    model = nn.Neuron(10, None, init=0)  # a weight moves only if its own row is trained on
    optimizer = nn.SGD(model.w, 0.1)
    history = nn.fit(model, np.eye(10), [1] * 10, optimizer=optimizer, validation=0.3, compile=compile)
    assert (sum(weight.data == 0 for weight in model.w), set(history.val_loss)) == (3, {1})


def test_sample_weights_act_as_repeats_whatever_their_scale(compile):
    repeats, options = np.arange(14) % 3, {"epochs": 3, "batch_size": None, "compile": compile}
    want, _, history = descend(Y.repeat(repeats), X.repeat(repeats, axis=0), **options)
    for scale in 1, 1e-300, 1e307:
        got, _, its_history = descend(sample_weight=repeats * scale, **options)
        assert weights(got) + its_history.loss == pytest.approx(weights(want) + history.loss, abs=1e-12)


@pytest.mark.parametrize("validation", [None, (X + 0.5, Y)], ids=["training", "validation"])
@pytest.mark.parametrize("callback", [None, lambda *_: None], ids=["alone", "with a callback"])
def test_patience_stops_and_goes_back_to_the_best_epoch(compile, validation, callback):
    options = {"validation": validation, "compile": compile}
    model, optimizer, history = descend(epochs=1000, patience=4, callback=callback, **options)
    best = np.argmin(history.val_loss or history.loss) + 1
    assert len(history.loss) == best + 4
    want, its_optimizer, _ = descend(epochs=best, **options)
    assert (weights(model), optimizer.steps) == (weights(want), its_optimizer.steps)
    np.testing.assert_equal(optimizer.state, its_optimizer.state)


def test_target_loss_stops_at_the_first_epoch_to_reach_it(compile):
    model, _, history = descend(epochs=1000, target_loss=0.1, compile=compile)
    assert history.loss[-1] <= 0.1 < min(history.loss[:-1])
    assert weights(model) == weights(descend(epochs=len(history.loss), compile=compile)[0])


def test_a_callback_sees_each_epochs_model_and_stops_the_run_with_true(compile):
    model, seen = network(), []

    def callback(epoch, history):
        seen.append((epoch, len(history.loss), np.mean((model.predict(X) - Y) ** 2)))
        return epoch == 3 or "only True stops"

    history = nn.fit(model, X, Y, validation=(X, Y), callback=callback, compile=compile)
    assert seen == [(k + 1, k + 1, pytest.approx(history.val_loss[k])) for k in range(3)]


class Scaled(nn.Module):
    def __init__(self):
        self.net, self.scale = network(), 1.0

    def forward(self, x):
        return self.net(x) * self.scale


CHANGES = {
    "rate": lambda model, optimizer: setattr(optimizer, "lr", optimizer.lr / 2),
    "momentum": lambda model, optimizer: setattr(optimizer, "momentum", 0.5),
    "attribute": lambda model, optimizer: setattr(model, "scale", model.scale - 0.5),
    "weight": lambda model, optimizer: setattr(optimizer.params[0], "data", 0.0),
    "frozen weight": lambda model, optimizer: setattr(model.parameters()[0], "data", 0.0),
    "activation": lambda model, optimizer: setattr(model.net.layers[0], "activation", "gelu"),
    "own training": lambda model, optimizer: nn.fit(model, X, -Y, optimizer=optimizer, epochs=1),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_in_a_callback_takes_effect_as_it_would_between_calls(compile, change):
    got, want = Scaled(), Scaled()
    own, other = (nn.SGD(model.parameters()[1:], 0.1) for model in (got, want))
    nn.fit(got, X, Y, optimizer=own, epochs=3, callback=lambda *_: CHANGES[change](got, own), compile=compile)
    for _ in range(3):
        nn.fit(want, X, Y, optimizer=other, epochs=1, compile=False)
        CHANGES[change](want, other)
    assert weights(got) == pytest.approx(weights(want), abs=1e-12)


def test_a_layer_added_in_a_callback_is_trained_by_the_default_optimiser(compile):
    got, want = network(), network()

    def grow(epoch, _):
        if epoch == 2:
            got.layers.insert(1, nn.Layer(3, 3, seed=1))

    nn.fit(got, X, Y, epochs=4, callback=grow, compile=compile)
    nn.fit(want, X, Y, epochs=2, compile=False)
    want.layers.insert(1, nn.Layer(3, 3, seed=1))
    nn.fit(want, X, Y, epochs=2, compile=False)
    assert weights(got) == pytest.approx(weights(want), abs=1e-12)


def test_an_error_in_a_callback_keeps_the_training_so_far(compile):
    model = network()
    with pytest.raises(ValueError, match="invalid literal"):
        nn.fit(model, X, Y, callback=lambda *_: int("x"), compile=compile)
    want = network()
    nn.fit(want, X, Y, epochs=1, compile=compile)
    assert weights(model) == weights(want)


@pytest.mark.parametrize(
    ("progress", "terminal", "delay", "shown"),
    [
        (True, False, 99, True),
        (False, True, 0, False),
        (None, False, 0, False),
        (None, True, 99, False),
        (None, True, 0, True),
    ],
)
def test_the_bar_shows_if_asked_or_in_a_terminal_after_a_while(
    capsys, monkeypatch, progress, terminal, delay, shown
):
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    monkeypatch.setattr("nn.training.progress._DELAY", delay)
    descend(epochs=3, progress=progress)
    out, err = capsys.readouterr()
    assert (out, bool(err), "epoch 3/3" in err and "loss=" in err) == ("", shown, shown)


def test_float32_comes_close_to_float64():
    single, double = (weights(descend(epochs=3, dtype=dtype)[0]) for dtype in (np.float32, "float64"))
    assert single == np.float32(single).tolist() != double
    assert single == pytest.approx(double, abs=1e-5)


@pytest.mark.parametrize("lr", [2, 5, 1e3, 1e200])
@pytest.mark.parametrize("options", [{"compile": False}, {}, {"dtype": "float32"}], ids=str)
def test_divergence_names_the_epoch_and_leaves_the_last_finite_step(lr, options):
    model, replay = network(), network()
    optimizer = nn.SGD(model.parameters(), lr)
    with pytest.raises(nn.DivergenceError, match="learning rate below") as caught:
        nn.fit(model, X, Y, optimizer=optimizer, epochs=5000, **options)
    assert f"epoch {optimizer.steps + 1}:" in str(caught.value)
    nn.fit(replay, X, Y, optimizer=nn.SGD(replay.parameters(), lr), epochs=optimizer.steps, **options)
    assert np.isfinite(weights(model)).all() and weights(model) == weights(replay)


def assert_holds_a_completed_step(model, optimizer, compile):
    """Training on the whole set takes a step an epoch, so it can be repeated up to any step."""
    want, its_optimizer, _ = descend(
        epochs=optimizer.steps, batch_size=None, lr=optimizer.lr, compile=compile
    )
    assert weights(model) == weights(want)
    np.testing.assert_equal(optimizer.state, its_optimizer.state)


@pytest.mark.parametrize("delay", [0.01, 0.03, 0.06])
def test_ctrl_c_ends_an_endless_run_on_a_completed_step(compile, delay):
    descend(epochs=1, batch_size=None)
    model = network()
    optimizer = nn.SGD(model.parameters(), 0.01, momentum=0.5)
    with ended_by_ctrl_c(delay):
        nn.fit(model, X, Y, optimizer=optimizer, epochs=10**12, compile=compile)
    assert_holds_a_completed_step(model, optimizer, compile)


@pytest.mark.parametrize("callback", [None, lambda *_: None], ids=["alone", "with a callback"])
def test_ctrl_c_at_a_random_line_leaves_a_completed_step(compile, callback):
    def interrupted(after):
        def watch(frame, event, _):
            nonlocal after
            if not frame.f_globals["__name__"].startswith(("nn.training", "nn.optimizers")):
                return None
            if (after := after - (event == "line")) == 0:
                raise KeyboardInterrupt
            return watch

        model, previous = network(), sys.gettrace()
        optimizer = nn.SGD(model.parameters(), 0.1, momentum=0.5)
        sys.settrace(watch)
        try:
            nn.fit(model, X, Y, optimizer=optimizer, epochs=2, callback=callback, compile=compile)
        except KeyboardInterrupt:
            assert_holds_a_completed_step(model, optimizer, compile)
        finally:
            sys.settrace(previous)
        return after

    descend(epochs=1, batch_size=None)
    lines = 10**9 - interrupted(10**9)
    moments = np.random.default_rng(0).integers(1, lines + 1, 25).tolist()
    assert all(interrupted(moment) == 0 for moment in moments)


def test_a_validation_loss_that_overflows_is_recorded_and_training_goes_on(compile):
    history = nn.fit(nn.MLP(2, [1], seed=0), X, Y, validation=(X * 1e200, Y), epochs=2, compile=compile)
    assert history.val_loss == [np.inf] * 2


@pytest.mark.parametrize(("slope", "dtype"), [(1e20, "float32"), (3e38, "float32"), (1e200, "float64")])
def test_a_gradient_whose_square_overflows_is_clipped_to_the_norm(compile, slope, dtype):
    model = nn.Linear(2, 1, bias=False, init=0)
    options = {"optimizer": nn.SGD(model.parameters(), 0.5), "epochs": 1, "clip_norm": 1, "dtype": dtype}
    nn.fit(model, [[0.6, -0.8]], [0], loss=lambda y, _: slope * y, compile=compile, **options)
    assert weights(model) == pytest.approx([-0.3, 0.4], rel=1e-6)


@pytest.mark.parametrize(("target", "shown"), [(-1, "nan in epoch 1"), (0, "inf in epoch 2")])
def test_patience_refuses_a_validation_loss_that_ranks_no_epoch(compile, target, shown):
    options = {"loss": lambda y, t: y * y - t.log(), "validation": (X[:2], [1, target]), "compile": compile}
    with pytest.raises(nn.DivergenceError, match=f"validation loss is {shown}.*validation row 1.*patience"):
        nn.fit(network(), X, np.ones(len(X)), patience=2, **options)
