import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn import neural_network
from sklearn.datasets import load_iris, make_moons
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from nn.sklearn import MLPClassifier, MLPRegressor

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

RNG = np.random.default_rng(0)
X = RNG.normal(size=(40, 3))
TARGETS = {
    "binary": (MLPClassifier, np.where(X[:, 0] > 0, "yes", "no")),
    "classes": (MLPClassifier, X.argmax(axis=1) * 10),
    "labels": (MLPClassifier, (X > 0).astype(int)),
    "number": (MLPRegressor, X[:, 0] * X[:, 1]),
    "numbers": (MLPRegressor, X[:, :2] ** 2),
}


@pytest.mark.parametrize("kind", [MLPClassifier, MLPRegressor])
def test_scikit_learns_own_checks_pass(kind):
    estimator = kind((8,), learning_rate_init=0.02, max_iter=100)
    results = check_estimator(estimator, on_skip=None, on_fail=None)
    assert len(results) > 40
    assert {each["check_name"]: each["exception"] for each in results if each["status"] == "failed"} == {}


@pytest.mark.parametrize("kind", [MLPClassifier, MLPRegressor])
def test_parameters_have_scikit_learns_names_and_defaults(kind):
    assert kind().get_params().items() <= getattr(neural_network, kind.__name__)().get_params().items()


@pytest.mark.parametrize("task", TARGETS)
def test_from_the_same_weights_it_takes_scikit_learns_steps(task):
    kind, y = TARGETS[task]
    options = {"hidden_layer_sizes": 4, "activation": "logistic", "solver": "sgd", "alpha": 0.5}
    options |= {"batch_size": 10, "shuffle": False, "warm_start": True, "learning_rate_init": 0.01}
    ours = kind(max_iter=1, random_state=0, **options).fit(X, y)
    theirs = getattr(neural_network, kind.__name__)(max_iter=1, **options).fit(X, y)
    theirs.coefs_, theirs.intercepts_ = ours.coefs_, ours.intercepts_
    for each in ours, theirs:
        each.fit(X, y)
    for got, want in zip(ours.coefs_ + ours.intercepts_, theirs.coefs_ + theirs.intercepts_, strict=True):
        np.testing.assert_allclose(got, want, atol=1e-12)
    if kind is MLPClassifier:
        np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-12)
        assert np.array_equal(ours.predict(X), theirs.predict(X))


def test_tol_and_n_iter_no_change_stop_it_when_they_stop_scikit_learns():
    y, options = TARGETS["number"][1], {"hidden_layer_sizes": 4, "tol": 1e9, "n_iter_no_change": 3}
    theirs = neural_network.MLPRegressor(**options).fit(X, y)
    assert MLPRegressor(**options).fit(X, y).n_iter_ == theirs.n_iter_ == 5
    with pytest.warns(ConvergenceWarning, match="max_iter=30"):
        assert MLPRegressor(4, tol=0, max_iter=30, random_state=0).fit(X, y).n_iter_ == 30


def test_early_stopping_watches_held_out_rows():
    noise = np.random.default_rng(1).normal(size=40)
    model = MLPRegressor(30, learning_rate_init=0.05, early_stopping=True, tol=0, random_state=0)
    history = model.fit(X, noise).history_
    assert model.n_iter_ == np.argmin(history.val_loss) + 12 < 200


def test_a_weight_of_two_is_a_repeated_row():
    y, repeats = TARGETS["number"][1], RNG.integers(0, 4, 40)
    weighted, repeated = (MLPRegressor(4, alpha=1.0, max_iter=20, random_state=0) for _ in range(2))
    weighted.fit(X, y, sample_weight=repeats)
    repeated.fit(X.repeat(repeats, axis=0), y.repeat(repeats))
    np.testing.assert_allclose(weighted.predict(X), repeated.predict(X), atol=1e-9)


def test_a_pipeline_learns_text_labels_from_a_data_frame():
    iris = load_iris(as_frame=True)
    names = pd.Series(iris.target_names[iris.target], dtype="category")
    pipeline = make_pipeline(StandardScaler(), MLPClassifier(8, learning_rate_init=0.02, random_state=0))
    assert pipeline.fit(iris.data, names).score(iris.data, names) > 0.95
    assert pipeline.predict(iris.data[:1]).tolist() == ["setosa"]


def test_a_grid_search_in_two_processes_gives_the_scores_of_one():
    X, y = make_moons(120, noise=0.1, random_state=0)
    model = MLPClassifier(8, learning_rate_init=0.05, tol=0.002, random_state=0)
    grid = {"activation": ["identity", "tanh"]}
    one, two = (GridSearchCV(model, grid, cv=2, n_jobs=jobs).fit(X, y) for jobs in (1, 2))
    assert two.cv_results_["mean_test_score"].tolist() == one.cv_results_["mean_test_score"].tolist()
    assert two.best_params_ == {"activation": "tanh"}


@pytest.mark.parametrize(
    "option",
    [
        {"solver": "lbfgs"},
        {"hidden_layer_sizes": (4, 0)},
        {"activation": "tahn"},
        {"alpha": -1},
        {"max_iter": 0},
        {"batch_size": "all"},
        {"learning_rate_init": "fast"},
        {"validation_fraction": 1.5},
    ],
    ids=str,
)
def test_a_bad_parameter_is_named(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        MLPClassifier(**option).fit(X, TARGETS["binary"][1])


def test_warm_start_refuses_other_classes():
    model = MLPClassifier(4, warm_start=True, max_iter=1).fit(X, TARGETS["binary"][1])
    with pytest.raises(ValueError, match="same classes"):
        model.fit(X, TARGETS["classes"][1])


def test_importing_nn_loads_no_extra_and_a_missing_one_is_named():
    code = """
import sys, nn
assert not {"sklearn", "matplotlib", "safetensors", "llvmlite", "tqdm"} & sys.modules.keys()
assert not hasattr(nn, "nothing")
sys.modules["sklearn"] = None
nn.sklearn
"""
    error = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert "ImportError: nn.sklearn needs scikit-learn, the extra gradlet[sklearn]" in error
