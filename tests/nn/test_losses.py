import math

import numpy as np
import pytest

import nn
from autograd import Value, gradcheck, jit, softmax, value_and_grad


@pytest.fixture(params=["eager", "compiled"])
def evaluate(request):
    """Gives a loss's value and gradient at z."""

    def run(loss, z):
        function = value_and_grad(loss)
        value, gradient = (jit(function) if request.param == "compiled" else function)(np.array(z, float))
        return [value, *gradient]

    return run


CASES = {
    "mse": (lambda z: nn.mse(z, [1, 5]), [2, 2], [5, 1, -3]),
    "mse of one": (lambda z: nn.mse(z[0], [1]), [4], [9, 6]),
    "hinge": (lambda z: nn.hinge(z, [1, -1]), [2, 0.5], [0.75, 0, 0.5]),
    "probability": (lambda z: nn.binary_cross_entropy(z, 0), [0.75], [math.log(4), 4]),
    "soft target": (lambda z: nn.binary_cross_entropy(z, 0.5), [0.5], [math.log(2), 0]),
    "certain and right": (lambda z: nn.binary_cross_entropy(z, 1), [1], [0, -1]),
    "saturated sigmoid": (lambda z: nn.binary_cross_entropy(z[0].sigmoid(), 1), [-800], [800, -1]),
    "saturated logit": (lambda z: nn.binary_cross_entropy_with_logits(z, False), [800], [800, 1]),
    "distribution": (lambda z: nn.cross_entropy(z, [0.5, 0.5]), [0.5, 0.5], [math.log(2), -1, -1]),
    "class ruled out": (lambda z: nn.cross_entropy(z, [0, 1]), [0, 1], [0, 0, -1]),
    "saturated softmax": (lambda z: nn.cross_entropy(softmax(z), 0), [0, 900], [900, -1, 1]),
    "saturated logits": (lambda z: nn.cross_entropy_with_logits(z, 0), [0, 900], [900, -1, 1]),
    "huge softmax": (lambda z: nn.cross_entropy(softmax(z), 0), [1e17] * 2, [math.log(2), -0.5, 0.5]),
    "huge logits": (lambda z: nn.cross_entropy_with_logits(z, 0), [1e17] * 2, [math.log(2), -0.5, 0.5]),
}


@pytest.mark.parametrize("case", CASES)
def test_losses_have_the_values_and_gradients_worked_by_hand(evaluate, case):
    loss, z, want = CASES[case]
    assert evaluate(loss, z) == pytest.approx(want, rel=1e-12)


@pytest.mark.parametrize(
    ("loss", "output", "target", "message"),
    [
        (nn.mse, [1, 2, 3], 1, 'output="softmax"'),
        (nn.mse, 1, [1, 2], "got 2 for 1"),
        (nn.hinge, 0.5, 0, "-1 and 1, got 0"),
        (nn.binary_cross_entropy, 1.5, 1, "binary_cross_entropy_with_logits"),
        (nn.binary_cross_entropy, 0.5, -1, "from 0 to 1, got -1"),
        (nn.cross_entropy, [2, -1], 0, "cross_entropy_with_logits"),
        (nn.cross_entropy, [0.2, 0.3], 0, "sum to 0.5.*cross_entropy_with_logits"),
        (nn.cross_entropy, [0.2, 0.3, 0.5], 5, "from 0 to 2, got 5"),
        (nn.cross_entropy, [0.5, 0.5], -1, "got -1"),
        (nn.cross_entropy, [0.5, 0.5], 0.5, "whole number"),
        (nn.cross_entropy, [0.5, 0.5], [1, 1], "sum to 1, got 2"),
        (nn.cross_entropy, [0.5, 0.5], [2, -1], "negative"),
        (nn.cross_entropy, [0.5, 0.5], [1, 0, 0], "2 probabilities, got 3"),
        (nn.cross_entropy, 0.5, 0, "use binary_cross_entropy"),
    ],
)
def test_a_loss_refuses_what_it_is_not_for(loss, output, target, message):
    with pytest.raises(ValueError, match=message):
        loss([Value(y) for y in np.atleast_1d(output)], target)


@pytest.mark.parametrize("output", [None, "softmax"])
def test_squared_error_over_several_outputs_passes_the_gradient_check(output):
    model = nn.MLP(2, [3, 3], "tanh", output, seed=0)
    report = gradcheck(lambda: nn.mse(model([0.5, -1]), [0, 1, 0]), params=model.parameters())
    assert report.checked == 21
