"""The gradients of networks agree with numerical slopes, for every activation and loss."""

import numpy as np
import pytest

import nn
from autograd import GradcheckError, custom_op, gradcheck
from nn.layers.activations import ACTIVATIONS

# Each loss, with the output that it takes and a target for a given number of outputs.
LOSSES = {
    "mse": (nn.mse, None, lambda n: np.linspace(-1, 2, n)),
    "hinge": (nn.hinge, None, lambda n: [1, 1, -1][:n]),
    "binary": (nn.binary_cross_entropy, "sigmoid", lambda n: [1, 0, 0.3][:n]),
    "binary logits": (nn.binary_cross_entropy_with_logits, None, lambda n: [1, 0, 0.3][:n]),
    "class": (nn.cross_entropy, "softmax", lambda n: n - 1),
    "class logits": (nn.cross_entropy_with_logits, None, lambda n: n - 1),
    "distribution": (nn.cross_entropy, "softmax", lambda n: np.full(n, 1 / n)),
}
SHAPES = [(1, [3, 1]), (3, [4, 3]), (2, [3, 1, 2]), (2, [2, 3, 2, 2])]
CASES = [
    pytest.param(name, n_in, sizes, id=f"{name}-{n_in}-{sizes}")
    for name in LOSSES
    for n_in, sizes in SHAPES
    if sizes[-1] > 1 or not name.startswith(("class", "distribution"))
]


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize(("name", "n_in", "sizes"), CASES)
def test_every_activation_and_loss_has_right_gradients(activation, name, n_in, sizes):
    loss, output, target = LOSSES[name]
    model = nn.MLP(n_in, sizes, activation=activation, output=output, bias_init=0.1, seed=1)
    x, t = np.linspace(0.7, -1.3, n_in), target(sizes[-1])
    # Two rows, since one alone may meet only dead neurons.
    report = gradcheck(lambda x: loss(model(x), t) + loss(model(-2 * x), t), x, params=model.parameters())
    assert report.checked == n_in + len(model.parameters())
    assert report.max_error < 1e-7
    assert any(entry.backward for entry in report.entries)


@pytest.mark.parametrize("seed", range(5))
def test_relu_with_zero_biases_and_a_zero_input_passes_with_kinks_at_biases(seed):
    model = nn.MLP(2, [4, 4, 1], seed=seed)
    report = gradcheck(lambda: nn.mse(model([0, 0]), 1), params=model.parameters())
    assert {entry.name.rpartition(".")[2] for entry in report.kinks} == {"b"}


@pytest.mark.parametrize("activation", ["relu", "tanh", "sigmoid"])
def test_a_saturated_network_passes(activation):
    model = nn.MLP(2, [4, 3], activation=activation, output="softmax", seed=0)
    rows = [([300.0, -200.0], 0), ([-40.0, 25.0], 2)]
    report = gradcheck(lambda: sum(nn.cross_entropy(model(x), t) for x, t in rows), params=model.parameters())
    assert report.checked == 27


def test_a_slightly_wrong_activation_fails_for_the_weights_before_it():
    activation = custom_op(np.tanh, lambda x: (1 + 1e-5) / np.cosh(x) ** 2)
    model = nn.MLP(2, [4, 1], activation=activation, seed=0)
    with pytest.raises(GradcheckError) as caught:
        gradcheck(lambda: nn.mse(model([0.5, -1.0]), 1), params=model.parameters())
    wrong = [entry.name for entry in caught.value.report.failures]
    assert wrong == [weight.label for weight in model.layers[0].parameters()]
