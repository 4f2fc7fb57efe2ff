"""The engine that the manual builds agrees with the real one, and its page tells the truth about both."""

import contextlib
import io
import random
import re
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import autograd
import nn

ROOT = Path(__file__).parents[1]
FILE = ROOT / "examples" / "build_it_yourself.py"
PAGE = (ROOT / "docs" / "build-it-yourself.md").read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def toy():
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        variables = runpy.run_path(str(FILE))
    return SimpleNamespace(**variables, printed=printed.getvalue())


def lines_of(code):
    return [line for line in code.splitlines() if line]


def test_the_page_shows_the_whole_file_in_order():
    _, *code = lines_of(FILE.read_text(encoding="utf-8"))
    blocks = map(lines_of, re.findall(r"^```python\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE))
    assert [line for block in blocks if block[0] in code for line in block] == code
    assert len(code) <= 60


def test_it_learns_xor_and_prints_what_the_page_shows(toy):
    assert toy.loss.data < 1e-4
    assert f"```text\n{toy.printed}```" in PAGE


def test_random_expressions_have_the_real_engines_values_and_gradients(toy):
    steps = [
        lambda a, b: a + b,
        lambda a, b: a * b,
        lambda a, b: a - b,
        lambda a, b: (2 + a * a) ** -1.5,
        lambda a, b: 0.5 * a.tanh() - 1,
    ]

    def run(Value, backward, seed):
        rng = random.Random(seed)
        nodes = [Value(rng.uniform(-1, 1)) for _ in range(3)]
        for _ in range(12):
            nodes.append(rng.choice(steps)(nodes[-1], rng.choice(nodes)))
        backward(nodes[-1])
        return [number for node in nodes for number in (node.data, node.grad)]

    for seed in range(100):
        expected = run(autograd.Value, autograd.Value.backward, seed)
        assert run(toy.Value, toy.backward, seed) == pytest.approx(expected, rel=1e-10, abs=1e-14)


def test_the_real_network_learns_the_same_weights_from_the_same_start(toy):
    real = nn.MLP(2, [4, 1], "tanh")
    for weight, start in zip(
        real.parameters(), toy.MLP(2, [4, 1], random.Random(0)).parameters(), strict=True
    ):
        weight.data = start.data
    optimizer = nn.SGD(real.parameters(), lr=0.2)
    for _ in range(500):
        optimizer.zero_grad()
        autograd.mean(nn.mse(real(x), y) for x, y in zip(toy.X, toy.Y, strict=True)).backward()
        optimizer.step()
    found, expected = ([w.data for w in model.parameters()] for model in (toy.model, real))
    np.testing.assert_allclose(found, expected, rtol=1e-8)


def test_it_has_the_faults_that_the_page_says_the_real_core_mends(toy):
    with pytest.raises(RecursionError):
        toy.backward(sum([toy.Value(1.0)] * 2000))
    with pytest.raises(ZeroDivisionError):
        toy.Value(0.0) ** -1
    x = toy.Value(20.0)
    toy.backward(x.tanh())
    assert x.grad == 0
    shared = x * 3
    toy.backward(shared * 2)
    toy.backward(shared * 5)
    assert x.grad == 21 + 6  # the first pass's share arrives twice
