"""Each stage of the compiler, alone."""

import numpy as np
import pytest

import nn
from autograd import Value
from autograd.compiler.codegen.llvm import Function, Module
from autograd.compiler.codegen.matrices import Matrix, accumulate, multiply
from autograd.compiler.ir.program import Lowering
from autograd.compiler.plan.planner import Dense, Map, plan
from autograd.compiler.runtime import machine
from autograd.compiler.trace.capture import capture
from autograd.compiler.trace.sums import with_dots


def lowered(f, width):
    captured = capture(lambda row, _: f(row), [1.0] * width, may_branch=False)
    captured = with_dots(captured)
    lowering = Lowering(captured)
    lowering.lower(captured.graph(captured.results))
    return lowering.program(captured.results)


def test_a_program_prints_and_computes_a_repeated_term_once():
    w = Value(3.0)
    program = lowered(lambda x: (x[0] * w).tanh() + x[0] * w / 2, 1)
    assert str(program).splitlines() == [
        "v0 = input",
        "v1 = mul v0 u0",
        "v2 = tanh v1",
        "v3 = div v1 2.0",
        "v4 = add v2 v3",
        "return v4",
    ]


class ByHand(nn.Module):
    def __init__(self, model):
        self.layers = model.layers

    def forward(self, x):
        for layer in self.layers:
            x = [sum((w * xi for w, xi in zip(n.w, x, strict=True)), n.b).tanh() for n in layer.neurons]
        return x


@pytest.mark.parametrize("wrap", [lambda model: model, ByHand])
def test_a_layer_is_one_product_and_one_loop_however_it_is_written(wrap):
    steps = plan(lowered(wrap(nn.MLP(30, [20, 10], "tanh", "tanh")), 30)).forward
    assert [type(step) for step in steps] == [Dense, Map, Dense, Map]
    assert [(step.weights.n_out, step.weights.n_in) for step in steps[::2]] == [(20, 30), (10, 20)]
    assert [step.count for step in steps[1::2]] == [20, 10]


def test_regrouping_a_sum_does_not_disturb_its_gradient():
    X = np.random.default_rng(0).normal(size=(6, 30))
    models = [nn.MLP(30, [20, 1], "tanh", "tanh", bias_init="normal", seed=0) for _ in range(2)]
    for model in models[0], ByHand(models[1]):
        nn.fit(model, X, X[:, 0], epochs=2)
    np.testing.assert_allclose(*([p.data for p in model.parameters()] for model in models), atol=1e-9)


@pytest.mark.parametrize("seed", range(12))
def test_products_of_any_shape_and_layout(seed, processor):
    rng = np.random.default_rng(seed)
    m, n, k = rng.choice([1, 2, 3, 5, 8, 17, 40, 70], 3).tolist()
    dtype, kind = [(np.float64, "*double"), (np.float32, "*float")][seed % 2]
    arrays = [
        np.array(rng.integers(-4, 5, shape), dtype, order=rng.choice(["C", "F"]))
        for shape in ((m, n), (m, k), (k, n))
    ]
    want, scratch = arrays[0] + arrays[1] @ arrays[2], np.zeros(10_000, dtype)
    code = Function(Module(machine.host()), *[kind] * 4)
    matrices = [
        Matrix(start, *x.shape, *(stride // x.itemsize for stride in x.strides))
        for start, x in zip(code.arguments, arrays, strict=False)
    ]
    multiply(*matrices, accumulate, code.arguments[3])
    code.finish("run")
    compiled = machine.Machine(code.module)
    compiled.function("run", 4)(*(x.ctypes.data for x in [*arrays, scratch]))
    np.testing.assert_array_equal(arrays[0], want)
