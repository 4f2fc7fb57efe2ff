import pickle
import subprocess
import sys

import joblib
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


def twins(task, **options):
    """Our estimator and scikit-learn's, set to start from the same weights."""
    kind, y = TARGETS[task]
    shared = {"hidden_layer_sizes": 4, "activation": "tanh", "solver": "sgd", "alpha": 0, "random_state": 0}
    shared |= {"batch_size": 10, "shuffle": False, "warm_start": True, "learning_rate_init": 0.05} | options
    ours, theirs = kind(**shared), getattr(neural_network, kind.__name__)(**shared)
    fresh = kind(**shared | {"learning_rate_init": 0, "max_iter": 1}).fit(X, y)
    first = zip(fresh.coefs_, fresh.intercepts_, strict=True)
    theirs._init_coef = lambda *_: next(first)
    return ours, theirs, y


def assert_alike(ours, theirs):
    for got, want in zip(ours.coefs_ + ours.intercepts_, theirs.coefs_ + theirs.intercepts_, strict=True):
        np.testing.assert_allclose(got, want, atol=1e-12)
    fitted = {name for name in vars(theirs) if name.endswith("_")} - {"coefs_", "intercepts_", "classes_"}
    assert len(fitted) >= 11
    for name in fitted:
        assert getattr(ours, name) == pytest.approx(getattr(theirs, name), abs=1e-12), name


@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("classes", {"n_iter_no_change": np.inf, "tol": 1e9}),
        ("binary", {"learning_rate": "invscaling", "power_t": 0.3}),
        ("number", {"learning_rate": "adaptive", "tol": 0.05, "n_iter_no_change": 1, "max_iter": 50}),
        ("classes", {"early_stopping": True, "validation_fraction": 0.3, "n_iter_no_change": 3}),
        ("binary", {"early_stopping": True, "validation_fraction": 0.3, "n_iter_no_change": 3}),
        ("labels", {"early_stopping": True, "validation_fraction": 0.3, "n_iter_no_change": 3}),
    ],
    ids=str,
)
def test_schedules_stopping_and_fitted_attributes_are_scikit_learns_over_a_warm_start(task, options):
    ours, theirs, y = twins(task, **{"max_iter": 12} | options)
    for _ in range(1 if "early_stopping" in options else 2):
        assert_alike(ours.fit(X, y), theirs.fit(X, y))


@pytest.mark.parametrize("task", ["binary", "classes", "labels", "number"])
def test_partial_fit_goes_on_as_scikit_learns_does_even_after_pickling(task):
    ours, theirs, y = twins(task, warm_start=False, learning_rate="invscaling")
    classes = {} if task == "number" else {"classes": range(3) if task == "labels" else np.unique(y)}
    for rows in slice(0, 1), slice(1, 21), slice(21, 40):
        for each in ours, theirs:
            each.set_params(batch_size="auto").partial_fit(X[rows], y[rows], **classes)
        ours, classes = pickle.loads(pickle.dumps(ours)), {}
        assert_alike(ours, theirs)


def test_partial_fits_add_up_to_a_fit():
    y, options = TARGETS["number"][1], {"batch_size": 7, "random_state": 0, "n_iter_no_change": np.inf}
    whole, pieces = MLPRegressor(4, max_iter=3, **options).fit(X, y), MLPRegressor(4, **options)
    for _ in range(3):
        pieces.partial_fit(X, y)
    assert pieces.loss_curve_ == pytest.approx(whole.loss_curve_, abs=1e-12)


def test_a_call_that_is_refused_leaves_the_estimator_as_it_was():
    model, y = MLPClassifier(4, max_iter=2), TARGETS["classes"][1]
    with pytest.raises(ValueError, match="classes must be passed"):
        model.partial_fit(X, y)
    before = model.partial_fit(X, y, classes=[0, 10, 20, 30]).predict_proba(X)
    for call, message in [
        (lambda: model.partial_fit(X, y + 20), r"y has \[40\]"),
        (lambda: model.partial_fit(X, y, classes=[0, 10, 20]), "same classes"),
        (lambda: model.fit(X[:, :2], y, sample_weight=-np.ones(40)), "negative"),
        (lambda: model.set_params(early_stopping=True).partial_fit(X, y), "early_stopping=False"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
        assert np.array_equal(model.predict_proba(X), before)


def test_weights_can_be_assigned_all_or_none():
    model = MLPRegressor((), max_iter=1).fit(X, X[:, 0])
    model.coefs_, model.intercepts_ = [[[1], [2], [3]]], [[4]]
    with pytest.raises(ValueError, match="shape"):
        model.coefs_ = [np.zeros((1, 3))]
    assert model.predict([[1, 10, 100]]).tolist() == [325]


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


@pytest.mark.needs_fork
def test_a_grid_search_in_two_processes_gives_the_scores_of_one():
    X, y = make_moons(120, noise=0.1, random_state=0)
    model = MLPClassifier(8, learning_rate_init=0.05, tol=0.002, random_state=0)
    grid = {"activation": ["identity", "tanh"]}
    with joblib.parallel_config("multiprocessing"):  # a forked worker need not import scikit-learn again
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
        {"validation_fraction": 0.01, "early_stopping": True},
        {"learning_rate": 0.1},
        {"power_t": -1},
        {"n_iter_no_change": 2.5},
    ],
    ids=str,
)
def test_a_bad_parameter_is_named(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        MLPClassifier(**option).fit(X, TARGETS["classes" if "early_stopping" in option else "binary"][1])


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
