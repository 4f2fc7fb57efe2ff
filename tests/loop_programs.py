"""Random programs of nested loops and lookups."""

import random

import numpy as np

import autograd
from autograd import custom_op, dot, root, scan, sum_over, take, where, while_loop
from autograd.engine.graph import as_value

CUBE = custom_op(lambda x: x * x * x, lambda x: 3 * x * x)


def looping_program(seed):
    """A function of a few numbers, made of loops and lookups that nest and capture each other's values."""

    def block(seed, xs, depth):
        rng, xs = random.Random(seed), list(xs)
        for _ in range(rng.randint(1, 3)):
            a, b, c = (rng.choice(xs) for _ in range(3))
            inner, turns, width = rng.random(), rng.choice([1, 2, 3, 5, 9]), rng.choice([1, 1, 2, 9])
            data = np.random.default_rng(rng.randrange(99)).normal(size=(turns, 2))
            kind = rng.randrange(9) if depth < 2 else rng.randrange(4, 9)

            def body(*more, inner=inner, seen=tuple(xs[-2:])):
                return block(inner, [*seen, *more], depth + 1)

            if kind == 0:

                def step(state, row, body=body):
                    y = body(state[0], state[-1], row[0])
                    return [autograd.sin(s * row[1] + y) for s in state[::-1]], y * state[0]

                state, outputs = scan(step, [a * (k + 1) / width for k in range(width)], data)
                xs += [state[0], outputs[rng.randrange(turns)] + autograd.mean(outputs)]
            elif kind == 1:
                rows = [rng.choice(xs) for _ in range(turns)]
                xs += sum_over(lambda row, v, body=body: (body(row[0], v) / 3, v * row[1]), data, rows)
            elif kind == 2:

                def shrink(state, body=body):
                    return state[0] * (0.4 + body(*state).tanh() / 10), state[1].cos() * state[0]

                xs += while_loop(lambda state: abs(state[0]) > 0.3, shrink, (2 * a.tanh(), b))
            elif kind == 3:
                table, groups = [autograd.sin(rng.choice(xs)) for _ in range(4)], np.arange(turns) * 3 % 4
                xs.append(sum_over(lambda g, row, table=table: take(table, g) * row[0], groups, data) / 3)
            elif kind == 4:
                index = where(a > b, -1.0, where(c > 0, 0.0, 1.0))
                xs += map(as_value, take([[a, b], [c, 0.5], [b, a * c]], index))
            elif kind == 5:
                weights = np.random.default_rng(0).normal(size=(9, 3)) / 3
                hidden = [dot([w * xs[0] for w in row], [a, b, c]).tanh() for row in weights]
                xs.append(autograd.mean(hidden))
            elif kind == 6:
                xs.append(where(a > 0.1, a.sqrt(), b) + CUBE(c.tanh()))
            elif kind == 7 and depth < 2:
                xs.append(root(lambda x, a=a, b=b: x + autograd.sin(x * a.tanh()) / 2 - b, c))
            else:
                xs.append((a * b).tanh() - c / 2)
        return xs[-1] + xs[-2] / 2

    return lambda v: block(seed, [x * 1.0 for x in v], 0)
