"""Generated matrix products give NumPy's answer."""

import numpy as np
import pytest

from autograd.compiler import Kernel, Program, ir
from autograd.compiler.ir.views import gather


@pytest.mark.parametrize("seed", range(12))
def test_products_of_any_shape_and_layout(seed, processor):
    rng = np.random.default_rng(seed)
    m, n, k = rng.choice([1, 2, 3, 5, 8, 17, 40, 70], 3).tolist()
    a, b = rng.integers(-4, 5, (m, k)), rng.integers(-4, 5, (n, k))

    def laid_out(x):
        orders = np.arange(x.size).reshape(x.shape), np.arange(x.size).reshape(x.T.shape).T
        places = [*orders, rng.permutation(x.size).reshape(x.shape), 3 * orders[0]][rng.integers(4)]
        numbers = np.zeros(places.max() + 1)
        numbers[places] = x
        return gather(ir.Data(numbers), places)

    compiled = Kernel(
        Program([], [ir.Product(laid_out(a), laid_out(b), k)]), [np.float64, np.float32][seed % 2]
    )
    compiled.run(memory := compiled.memory())
    np.testing.assert_array_equal(memory.numbers[compiled.outputs[0] :][: m * n], (a @ b.T).ravel())
