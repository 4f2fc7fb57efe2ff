"""Random scalar programs with shared nodes, which run on Values and, as a reference, in mpmath."""

import random
from dataclasses import dataclass

import mpmath as mp
import numpy as np
from edges import FUNCTIONS, TRUTHS

SMOOTH = ["add", "sub", "mul", "div", "neg", "exp", "expm1", "log", "log1p", "sqrt", "sin", "cos", "atan"]
SMOOTH += ["tanh", "erf", "sigmoid", "softplus", "gelu", "silu", "hypot", "pow", "add", "mul", "mul"]
SMOOTH += ["asinh", "log10", "logaddexp", "log_ndtr", "lgamma"]
KINKED = ["relu", "abs", "leaky_relu", "maximum", "minimum"]
BINARY = {"add", "sub", "mul", "div", "hypot", "pow", "maximum", "minimum", "logaddexp"}
POSITIVE = {"pow", "log", "log10", "sqrt", "lgamma"}  # in their first operand


@dataclass
class Program:
    """Each step is an operation's name and its operands: constants, or the indices of earlier results."""

    point: list[float]
    steps: list[tuple[str, list[int | float]]]

    def run(self, functions, xs):
        results = list(xs)
        for name, operands in self.steps:
            results.append(functions[name](*(results[x] if isinstance(x, int) else x for x in operands)))
        return results[-1]

    def __call__(self, *xs):
        return self.run(FUNCTIONS, xs)

    def truth(self, *indices):
        """The derivative at the point with respect to the inputs at `indices`, in turn."""
        with mp.workdps(60):
            orders = [indices.count(k) for k in range(len(self.point))]
            return float(mp.diff(lambda *xs: self.run(TRUTHS, xs), self.point, orders))


def random_program(seed, names=SMOOTH + KINKED, decades=0, largest=50.0, length=12):
    """A program whose every step is finite. Its inputs and constants span 10**-decades to 10**decades."""
    rng = random.Random(seed)

    def constant():
        return rng.uniform(-2, 2) * 10 ** rng.uniform(-decades, decades)

    program = Program([constant() for _ in range(rng.randint(1, 3))], [])
    values, length = list(program.point), rng.randint(2, length)
    while len(program.steps) < length:
        name = rng.choice(names)
        operands = [len(values) - 1 if rng.random() < 0.7 else rng.randrange(len(values))]
        if name in BINARY:
            operands.append(constant() if rng.random() < 0.3 else rng.randrange(len(values)))
            rng.shuffle(operands)
        xs = [values[x] if isinstance(x, int) else x for x in operands]
        inside = xs[0] > 1 / largest if name in POSITIVE else name != "hypot" or any(xs)
        if inside and abs(y := FUNCTIONS[name](*xs)) < largest:
            program.steps.append((name, operands))
            values.append(y)
    return program


# Each takes two vectors of one length, and gives a third.
ARRAY_STEPS = [
    lambda a, b: a * b - a / 2,
    lambda a, b: np.where((a > b) | ~(b < 1), np.sqrt(a), b),
    lambda a, b: (a > 0) * b + (a == b).sum(),
    lambda a, b: a - np.max(b),
    lambda a, b: np.minimum(a, np.nanmin(b)),
    lambda a, b: np.clip(a, -1, np.abs(b)),
    lambda a, b: np.sort(a) * b,
    lambda a, b: a + np.nanmedian(b) - np.median(a),
    lambda a, b: np.cumsum(a) + np.nanmean(b),
    lambda a, b: np.outer(a, b) @ a,
    lambda a, b: np.fmax(a, b) * np.linalg.norm(a),
    lambda a, b: np.interp(a, [-2, 0, 0.5, 1], [1, 3, -2, 5]) * b,
    lambda a, b: np.nan_to_num(a, posinf=3, neginf=-3) + np.floor(b),
    lambda a, b: np.piecewise(a, [b < 0, a > 1], [np.sinc, np.sqrt, 2]),
    lambda a, b: np.gradient(a) + np.bincount([3, 0, 3, 1], b),
]


def random_array_program(seed):
    """A function of four numbers, written in NumPy."""

    def f(x):
        rng, arrays = random.Random(seed), [x, x[::-1]]
        for _ in range(rng.randint(1, 4)):
            arrays.append(rng.choice(ARRAY_STEPS)(arrays[-1], rng.choice(arrays)))
        return arrays[-1] @ [1.0, -2.0, 0.5, 4.0]

    return f
