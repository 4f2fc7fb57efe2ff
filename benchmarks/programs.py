"""The scalar programs that are timed, written once for any library's numbers."""

import numpy as np

START = (1.2, 0.8, 1.1, 0.4, 0.1, 0.5)  # prey, predators and four rates
OPERATIONS = 11  # in one step
DT = 0.001


def euler_step(x, y, a, b, c, d):
    """One step of Lotka and Volterra's prey and predators."""
    meetings = x * y
    return x + DT * (a * x - b * meetings), y + DT * (c * meetings - d * y)


def integrate(p, steps):
    """The number of animals at the end."""
    x, y, a, b, c, d = p
    for _ in range(steps):
        x, y = euler_step(x, y, a, b, c, d)
    return x + y


def integrator_reference(steps):
    """The value and gradient by complex steps, which need no library and are exact to rounding."""
    ends = [integrate(p.tolist(), steps) for p in np.array(START) + 1e-30j * np.eye(len(START))]
    return ends[0].real, np.imag(ends) / 1e-30


def formula(x, y, math):
    """A formula with four transcendental functions, which come from `math`."""
    return math.exp(-x * y) * math.log(1 + x * x) + math.sqrt(x + y) * math.tanh(x - y)


def many_paths(*xs):
    """A branch on each argument: 4,096 paths for twelve."""
    result = 1.0
    for x in xs:
        result = result + x * x if x > 0 else result * 0.5 - x
    return result
