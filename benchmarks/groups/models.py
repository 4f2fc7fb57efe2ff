"""What is done with a model besides training it: predicting, wrapping, building, keeping and drawing."""

import importlib
import tempfile
import warnings
from functools import cache, partial, reduce
from pathlib import Path

import numpy as np

import nn
from autograd import Value, draw, mean

from ..harness import OURS, Contestant, Row, Target, agree, once, timed
from ..networks import LIBRARIES, Job, library, with_gradlet
from ..probes import first_fit, probed, python
from ..programs import START, integrate

PREDICTED = Job((20, 32, 16, 5))
HUGE = Job((784, 400, 10))


def predict(name, count):
    X = np.random.default_rng(0).standard_normal((count, PREDICTED.sizes[0]))
    return timed(library(name).predictor(PREDICTED, X))


def drjit_predict(count):
    import drjit

    from ..problems import with_drjit

    def larger(a, b):
        return drjit.select(a > b, a, b)  # LLVM 15 aborts on drjit.maximum

    def row(x):
        for depth, (w, b) in enumerate(PREDICTED.initial):
            x = with_drjit.layer(w.T, [larger(z, 0) for z in x] if depth else x, b)
        top = reduce(larger, x)
        powers = [drjit.exp(z - top) for z in x]
        scale = 1 / sum(powers)
        return [power * scale for power in powers]

    X = np.random.default_rng(0).standard_normal((count, PREDICTED.sizes[0]))
    return timed(with_drjit.over_rows(row, X))


def estimator(package, kind, epochs=50):
    """Each draws its own weights and order, so they agree on the score and the epochs, not on weights."""
    from sklearn.datasets import load_digits, make_friedman1
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.preprocessing import scale

    X, y = load_digits(return_X_y=True) if kind == "MLPClassifier" else make_friedman1(1800, random_state=0)
    X, y = scale(X), y if kind == "MLPClassifier" else scale(y)
    settings = {"batch_size": 32, "max_iter": epochs, "n_iter_no_change": epochs, "random_state": 0}
    make = partial(getattr(importlib.import_module(package), kind), hidden_layer_sizes=(32, 16), **settings)

    def fit():
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return make().fit(X, y)

    def score(fitted):
        agree(f"epochs of {package}.{kind}", fitted.n_iter_, epochs)
        return fitted.score(X, y)

    return once(fit, read=score)


@cache
def _folder():
    return tempfile.TemporaryDirectory()


def scratch(name):
    """A path that lasts as long as the process."""
    return Path(_folder().name, name)


def saving():
    from safetensors.numpy import load_file

    model, path = with_gradlet.mlp(HUGE), scratch("model.safetensors")
    return once(lambda: nn.save(path, model), read=lambda _: [load_file(path)[k] for k in model.state_dict()])


def loading():
    nn.save(path := scratch("model.safetensors"), with_gradlet.mlp(HUGE))
    return once(lambda: nn.load(path), read=lambda model: list(model.state_dict().values()))


def building():
    return once(lambda: nn.MLP(HUGE.sizes[0], HUGE.sizes[1:], seed=0), read=lambda m: len(m.parameters()))


def batch_loss(job):
    model, rows = with_gradlet.mlp(job), zip(job.data[0].tolist(), job.y.tolist(), strict=True)
    return mean([getattr(nn, job.loss_name)(model(x), target) for x, target in rows])


def drawing(graph):
    root, path = graph(), scratch("graph.svg")
    root.label = "the_root"
    root.backward()
    return once(lambda: draw(root).save(path), read=lambda _: root.label in path.read_text(encoding="utf-8"))


def importing(modules):
    code = f"import time; t = time.perf_counter(); import {modules}; print(time.perf_counter() - t)"
    return Contestant(None, lambda: float(python("-c", code)))


def rows():
    for name, count in ("one row", 1), ("8 rows", 8), ("100 rows", 100), ("a million rows", 10**6):
        unit, target = ("µs", Target(1, ("PyTorch",))) if count <= 100 else ("ms", None)
        contestants = {each: partial(predict, each, count) for each in LIBRARIES}
        contestants["Dr.Jit"] = partial(drjit_predict, count)
        yield Row("predict", name, unit, contestants, target, most_rounds=3)
    for kind in "MLPClassifier", "MLPRegressor":
        packages = {OURS: "nn.sklearn", "scikit-learn": "sklearn.neural_network"}
        contestants = {name: partial(estimator, package, kind) for name, package in packages.items()}
        yield Row("estimators", f"{kind}, 50 epochs", "ms", contestants, tolerance=0.02, most_rounds=3)

    huge, size = partial(Row, "models", unit="s", limit=1, most_rounds=3), f"{HUGE.weight_count:,} weights"
    arrays = partial(with_gradlet.arrays, HUGE)
    yield huge(f"build, {size}", contestants={OURS: building}, expected=lambda: HUGE.weight_count)
    compiling = partial(probed, first_fit, HUGE.sizes, 16, figure="seconds")
    yield huge(f"compile and 16 steps, {size}", contestants={OURS: compiling})
    yield huge(f"save, {size}", contestants={OURS: saving}, expected=arrays)
    yield huge(f"load, {size}", contestants={OURS: loading}, expected=arrays)
    modules = {OURS: "autograd, nn", "JAX": "jax", "PyTorch": "torch"}
    yield Row("models", "import", "s", {k: partial(importing, v) for k, v in modules.items()}, most_rounds=3)

    graphs = {
        "the XOR loss": partial(batch_loss, Job((2, 4, 1), 4, "sigmoid", batches=1)),
        "a 2-16-16-1 loss over 100 rows": partial(batch_loss, Job((2, 16, 16, 1), 100, batches=1)),
        "a 784-128-10 loss": partial(batch_loss, Job((784, 128, 10), 1, batches=1)),
        "1,000 Euler steps": lambda: integrate(list(map(Value, START)), 1000),
    }
    for name, graph in graphs.items():
        yield Row(
            "draw", name, "s", {OURS: partial(drawing, graph)}, limit=2, expected=lambda: True, most_rounds=3
        )
