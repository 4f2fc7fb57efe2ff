"""Each example runs once, in an empty directory, and must reach its figure and save its pictures."""

import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import matplotlib.pyplot as plt
import numpy as np
import pytest
import sklearn.datasets
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

import nn

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs an example, checks that it saved so many pictures, and returns its variables and `printed`."""

    def run(name, *arguments, pictures):
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        variables = runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
        saved = [path for path in tmp_path.rglob("*") if path.is_file()]
        assert len(saved) == pictures
        assert all(path.parent.name == "output" and path.stat().st_size > 1000 for path in saved)
        return SimpleNamespace(**variables, printed=capsys.readouterr().out)

    plt.switch_backend("agg")
    monkeypatch.chdir(tmp_path)
    yield run
    plt.close("all")


def test_quickstart_differentiates_draws_checks_and_learns(run):
    example = run("quickstart", pictures=1)
    assert example.w.grad == pytest.approx(2 / np.cosh(0.5) ** 2)
    assert "<svg" in Path("output/graph.svg").read_text(encoding="utf-8")
    assert example.report.checked == len(example.xor.parameters())
    assert nn.accuracy(example.xor, example.table, example.truth) == 1
    assert example.accuracy >= 0.98 and f"{example.accuracy:.1%} of 181" in example.printed


def test_xor_is_learnt_in_three_ways(run):
    example = run("xor", pictures=4)
    assert example.history.loss[-1] < 0.001
    assert nn.accuracy(example.tanh, example.X, example.y) == 1
    assert np.median(example.errors) < 0.1
    assert "truth table" in example.printed


def test_xor_needs_width_and_fails_at_times_with_relu(run):
    solved = run("xor_sweeps", pictures=1).solved
    assert len(solved) == 10
    assert 0 == solved["width", 1] < solved["width", 2] < solved["width", 4] == solved["width", 8] == 5
    assert solved["activation", "relu"] < solved["activation", "sigmoid"]


def test_matching_signs_needs_a_hidden_layer_an_activation_and_random_weights(run):
    example = run("signs", pictures=2)
    assert example.scores.pop("8 tanh units") > 0.95
    assert list(example.scores.values()) == pytest.approx([0.5] * 3, abs=0.1)
    assert example.distinct == {"8 tanh units": 8, "zero initialisation": 1}


def test_moons_and_circles_are_separated(run):
    example = run("moons_and_circles", pictures=3)
    assert example.moons["relu"].val_accuracy[-1] >= 0.995
    assert example.moons["sigmoid"].val_loss[-1] > example.moons["tanh"].val_loss[-1]
    assert example.circles.val_accuracy[-1] >= 0.985


def test_digits_are_recognised(run):
    confusion = run("digits", pictures=2).confusion.confusion_matrix
    assert confusion.sum() == 181 and confusion.trace() / 181 >= 0.99


def test_mnist_is_recognised(run):
    example = run("mnist", pictures=2)
    assert len(example.y_test) == 1000 and np.mean(example.guesses == example.y_test) >= 0.92


def test_mnist_takes_the_full_set_as_openml_gives_it(run, monkeypatch):
    def fetch_openml(name, **options):
        assert name == "mnist_784"
        labels = np.arange(200) % 10
        return np.eye(10, dtype=int)[labels].repeat(79, axis=1)[:, :784] * 255, labels.astype(str).astype(
            object
        )

    monkeypatch.setattr(sklearn.datasets, "fetch_openml", fetch_openml)
    assert "100.0% of 40 held-out" in run("mnist", "--full", pictures=2).printed


def test_the_autoencoder_rebuilds_every_bit(run):
    example = run("autoencoder", pictures=2)
    assert example.history.loss[-1] < example.history.loss[0] / 100
    assert (example.model.predict(example.X).round() == example.X).all()


def test_the_variational_autoencoder_gathers_like_digits_without_their_labels(run):
    example = run("vae", "--epochs=40", pictures=1)
    assert example.history.val_loss[-1] < example.history.val_loss[0] - 2
    centres = np.array([example.codes[example.labels == digit].mean(axis=0) for digit in range(10)])
    nearest = np.linalg.norm(example.codes[:, None] - centres, axis=2).argmin(axis=1)
    assert np.mean(nearest == example.labels) > 0.5


def test_a_faint_change_along_the_gradient_fools_a_network(run):
    example = run("saliency", "--epochs=3", pictures=1)
    assert example.accuracy > 0.9 and example.under_attack < 0.4 and len(example.fooled) == 3
    assert abs(example.attacked - example.X_test).max() < example.LIMIT + 1e-12
    compiled = example.slopes(example.X_test, example.y_test)[example.k, 0]
    np.testing.assert_allclose(example.gradient, -compiled, rtol=1e-6, atol=1e-12)


def test_a_million_options_have_the_textbook_greeks(run):
    example = run("black_scholes", pictures=1)
    assert example.results["gamma"].shape == (1_000_000,)
    assert len(example.errors) == 6 and all(error < 1e-11 for error in example.errors.values())


def test_the_network_solves_the_differential_equation(run):
    assert run("ode_network", pictures=1).error < 0.01


def test_the_gaussian_process_finds_scikit_learns_optimum(run):
    example = run("gaussian_process", pictures=1)
    kernel = kernels.ConstantKernel() * kernels.RBF() + kernels.WhiteKernel()
    reference = GaussianProcessRegressor(kernel, alpha=0, optimizer=None).fit(example.x[:, None], example.y)
    likelihood, slopes = reference.log_marginal_likelihood(example.result.x * [2, 1, 2], eval_gradient=True)
    assert example.result.fun == pytest.approx(-likelihood, abs=1e-9)
    assert abs(slopes).max() < 1e-2
    assert example.noise == pytest.approx(example.NOISE, rel=0.1)


def test_dropout_cures_overfitting(run):
    plain, dropping = run("dropout", pictures=1).histories.values()
    assert plain.accuracy[-1] == 1 and plain.val_loss[-1] > 1.5 * min(plain.val_loss)
    assert dropping.val_loss[-1] < 1.15 * min(dropping.val_loss)
    assert dropping.val_accuracy[-1] > plain.val_accuracy[-1] + 0.05


def test_a_convolutional_network_reads_mnist(run):
    example = run("cnn", "--epochs=5", pictures=1)
    assert len(example.y_test) == 1000 and np.mean(example.guesses == example.y_test) >= 0.965


def test_a_small_gpt_beats_the_best_guess_from_one_character_and_writes(run):
    example = run("gpt", "--steps=3000", "--width=16", "--context=6", pictures=0)
    pairs = np.ones((len(example.alphabet),) * 2)
    np.add.at(pairs, (example.training[:-1], example.training[1:]), 1)
    bigram = -np.log(pairs / pairs.sum(1, keepdims=True))[example.held_out[:-1], example.held_out[1:]].mean()
    assert example.surprise < bigram - 0.15
    assert " the " in example.printed and len((EXAMPLES / "gpt.py").read_text("utf-8").splitlines()) < 100


def test_the_gan_covers_the_whole_ring(run):
    example = run("gan", pictures=1)
    assert example.on_ring > 0.9 and example.sectors.min() > 0.06


def test_reinforce_keeps_the_pole_up(run):
    example = run("reinforce", pictures=1)
    assert example.first < 30 and example.last > 170
