"""`Noise` gives standard normal numbers, fresh for each row and step, and the same ones compiled."""

import numpy as np
import pytest
from scipy import stats

import nn
from autograd import Value, gradcheck, jit

X = np.zeros((6, 2))


class Jitter(nn.Module):
    def __init__(self):
        self.noise, self.spread = nn.Noise(seed=0), Value(1.0)

    def forward(self, x):
        return x + self.spread * self.noise(x.shape)


def test_its_numbers_are_standard_normal_and_independent():
    noise = nn.Noise(seed=0)
    first, second = noise((50, 100)).data.ravel(), noise(5000).data
    assert stats.kstest([*first, *second], "norm").pvalue > 0.01
    assert abs(np.corrcoef([first, second, np.roll(first, 1)]) - np.eye(3)).max() < 0.05
    assert (nn.Noise(seed=0)(5000).data == first).all() and isinstance(noise(), Value)


def test_each_row_and_step_of_fit_gets_fresh_numbers_and_compiled_code_gets_eagers():
    def losses(**options):
        model = Jitter()
        options |= {"optimizer": nn.SGD(model.parameters(), 0.0), "epochs": 3, "validation": (X, X)}
        histories = [nn.fit(model, X[:rows], X[:rows], **options) for rows in (1, 2)]
        return [loss for history in histories for loss in history.loss + history.val_loss]

    assert len(set(losses())) == 12
    assert losses() == pytest.approx(losses(compile=False), rel=1e-12)


def test_predict_draws_afresh_for_each_row_and_call_whether_it_compiles_or_not():
    class Branching(Jitter):
        def forward(self, x):
            return super().forward(x) if x[0] == 0 else x

    compiled, eager = Jitter(), Branching()
    got = np.array([compiled.predict(X), compiled.predict(X)])
    assert len(np.unique(got)) == got.size
    with pytest.warns(RuntimeWarning, match="running eagerly"):
        np.testing.assert_allclose([eager.predict(X), eager.predict(X)], got, rtol=1e-12)


def test_evaluate_gives_each_row_its_own_numbers_and_each_call_the_same():
    model, many = Jitter(), np.zeros((5000, 2))
    assert nn.evaluate(model, many, many) == nn.evaluate(model, many, many) == pytest.approx(1, abs=0.05)


def test_a_compiled_function_draws_what_eager_calls_would():
    compiled, eager = jit(Jitter()), Jitter()
    for _ in range(3):
        assert compiled(X[0]) == pytest.approx(eager(X[0]).data, rel=1e-12)


def test_a_fixed_step_lets_it_pass_gradcheck():
    model = Jitter()
    report = gradcheck(lambda: np.sum(nn.over_batch(model, X, step=1)) ** 2, params=model.parameters())
    assert report.checked == 1


def test_a_checkpoint_goes_on_to_the_numbers_that_would_have_come_next(tmp_path):
    noise = nn.Noise()
    noise(3)
    nn.save(tmp_path / "noise", noise)
    assert (nn.load(tmp_path / "noise")(3) == noise(3)).all()


def test_many_numbers_at_once_are_eagers_too():
    def run(compile):
        model, wide = nn.Sequential(Jitter(), nn.Dropout(0.3, seed=1)), np.ones((2, 1100))
        return nn.fit(model, wide, wide, epochs=2, compile=compile).loss

    assert run(True) == pytest.approx(run(False), rel=1e-12)
