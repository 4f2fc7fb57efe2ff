"""What a release stored opens, predicts the same and trains on. `write.py` made the files."""

import io
import pickle
import runpy
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import joblib
import numpy as np
import pytest

import autograd
import nn
from autograd import Value

HERE = Path(__file__).parent
written = SimpleNamespace(**runpy.run_path(str(HERE / "write.py")))
RELEASES = HERE / "f5ba657", HERE / "097bbfc"

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def files(pattern):
    found = sorted(file for release in RELEASES for file in release.glob(pattern))
    return pytest.mark.parametrize("file", found, ids=lambda file: f"{file.parent.name}-{file.stem}")


def agrees(got, file, stage):
    with np.load(file.parent / "expected.npz") as expected:
        np.testing.assert_allclose(got, expected[f"{file.stem} {stage}"], rtol=1e-9, atol=1e-12)


def named_in(data):
    names = set()

    class Listening(pickle.Unpickler):
        def find_class(self, module, name):
            if module.partition(".")[0] in ("autograd", "nn"):
                names.add(name)
            return super().find_class(module, name)

    Listening(io.BytesIO(data)).load()
    return names


def again(thing):
    """The thing after a pickle of today's, which must name nothing private."""
    data = pickle.dumps(thing)
    assert named_in(data) <= {*autograd.__all__, *nn.__all__, *nn.sklearn.__all__}
    return pickle.loads(data)


@files("leaves.pickle")
def test_leaves_open_in_a_new_process(file):
    code = (
        "import pickle, sys; a, b, (c,) = pickle.load(open(sys.argv[1], 'rb')); "
        "print(a, a is b, a.note, (a * c).data)"
    )
    shown = subprocess.run([sys.executable, "-c", code, file], capture_output=True, text=True, check=True)
    assert shown.stdout == "Value(data=1.5, grad=-2.0, label='w') True kept 4.5\n"


@files("[!l]*.pickle")
def test_a_model_and_its_optimiser_open_and_train_on(file):
    old = pickle.loads(file.read_bytes())
    model, optimizer, history = old
    agrees(model.predict(written.rows_for(file.stem)), file, "stored")
    assert len(history.loss) == 2
    twin, its_optimizer, _ = again(old)
    assert [p.label for p in twin.parameters()] == [p.label for p in model.parameters()]
    agrees(written.trained_on(file.stem, model, optimizer), file, "trained")
    agrees(written.trained_on(file.stem, twin, its_optimizer), file, "trained")


@files("*.safetensors")
def test_a_checkpoint_opens_and_trains_on(file):
    model, kind, options = next(rest for name, *rest in written.models() if name == file.stem)
    optimizer = kind(model.parameters(), **options)
    nn.load(file, model, optimizer)
    agrees(model.predict(written.rows_for(file.stem)), file, "stored")
    agrees(written.trained_on(file.stem, model, optimizer), file, "trained")


@files("*.joblib")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_an_estimator_opens_and_trains_on(file):
    y = next(y for name, _, y in written.estimators() if name == file.stem)
    estimator = joblib.load(file)
    twin = again(estimator)
    agrees(written.scores(estimator), file, "stored")
    for each in estimator, twin:
        each.partial_fit(written.X, y)
    assert len(estimator.loss_curve_) == 4 and estimator.loss_curve_[-1] < estimator.loss_curve_[0]
    np.testing.assert_array_equal(written.scores(twin), written.scores(again(estimator)))
    assert estimator.fit(written.X, y).n_iter_ == 3


def test_a_pickle_keeps_apart_a_gradient_of_zero_and_none():
    reached, unreached = Value(1.0), Value(1.0)
    (0 * reached).backward()
    optimizer = again(nn.SGD([reached, unreached], lr=0.5, weight_decay=1.0))
    optimizer.step()
    assert [p.data for p in optimizer.params] == [0.5, 1.0]
