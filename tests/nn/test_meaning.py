"""A model's weights and outputs keep their meaning as it trains."""

import numpy as np
import pandas as pd
import pytest

import nn
from autograd import Value


@pytest.mark.parametrize("hold", [lambda x: x, lambda x: [x], lambda x: {"a": np.array([x])}])
def test_a_result_of_a_weight_is_refused_in_init(hold):
    class Noise(nn.Module):
        def __init__(self):
            self.log_sigma = Value(0.0)
            self.sigma = hold(self.log_sigma.exp())

    with pytest.raises(TypeError, match=r"Noise.sigma.*'exp' in __init__.*forward"):
        Noise()


def test_targets_are_matched_by_name_also_after_loading(tmp_path):
    X = np.random.default_rng(0).normal(size=(40, 2))
    y = pd.DataFrame({"low": X[:, 0] < 0, "high": X[:, 0] >= 0})
    model, swapped = nn.MLP(2, [2], output="softmax", seed=0), y[["high", "low"]]
    nn.fit(model, X, y, optimizer=nn.Adam(model.parameters(), 0.1), seed=0)
    nn.save(tmp_path / "model", model)
    for each in model, nn.load(tmp_path / "model"):
        assert nn.accuracy(each, X, swapped) == nn.accuracy(each, X, y.to_numpy()) > 0.9
        loss = nn.evaluate(each, X, y.to_numpy())
        assert nn.evaluate(each, X, swapped) == loss
        assert nn.evaluate(each, X, y.set_axis(["p", "q"], axis=1)) == loss  # other names go by position
        assert nn.fit(each, X, swapped, epochs=1, batch_size=None).loss == [pytest.approx(loss)]
