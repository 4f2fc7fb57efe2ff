"""`fit` says before its first step when the last activation keeps a model from learning."""

import numpy as np
import pytest

import nn

X = np.random.default_rng(0).normal(size=(6, 2))
LABELS = X[:, 0] > 0


class Squashed(nn.Module):
    def __init__(self):
        self.last = nn.Layer(2, 1)

    def forward(self, x):
        return self.last(x)[0].sigmoid()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("compile", [True, False])
@pytest.mark.parametrize(
    ("model", "y", "loss", "message"),
    [
        (
            nn.Sequential(nn.Layer(2, 1)),
            np.full(6, -3),
            None,
            "a ReLU.*never negative.*from -3 to -3.*Linear",
        ),
        (nn.Layer(2, 2), LABELS, nn.cross_entropy_with_logits, "a ReLU.*takes raw outputs.*Linear"),
        (nn.Neuron(2), 2 * LABELS - 1, nn.hinge, "a ReLU.*hinge takes raw outputs"),
        (
            nn.Neuron(2, "sigmoid"),
            LABELS,
            nn.binary_cross_entropy_with_logits,
            "loss=nn.binary_cross_entropy$",
        ),
        (nn.Layer(2, 2, "softmax"), LABELS, nn.cross_entropy_with_logits, "softmax.*loss=nn.cross_entropy$"),
        (nn.Neuron(2, "tanh"), 5 * LABELS, None, "from -1 to 1, but y goes from 0 to 5"),
        (Squashed(), LABELS, None, "a ReLU and then a sigmoid.*from 0.5 to 1"),
    ],
)
def test_an_ending_that_cannot_reach_what_the_loss_asks_is_told(model, y, loss, message, compile):
    before = model.state_dict()
    for _ in range(2):  # the second call reuses the trace
        with pytest.raises(UserWarning, match=message):
            nn.fit(model, X, y, loss=loss, compile=compile)
    np.testing.assert_equal(model.state_dict(), before)


def test_it_is_told_once_at_the_callers_line_and_only_of_targets_out_of_reach():
    model = nn.Neuron(2)
    with pytest.warns(UserWarning) as caught:
        for y in LABELS, -1.0 * LABELS, LABELS:
            nn.fit(model, X, y, epochs=2, callback=lambda *_: None)
    assert [warning.filename for warning in caught] == [__file__]
