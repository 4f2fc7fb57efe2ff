"""Random programs in plain NumPy, with views, writes in place, masks, broadcasting and repeated indices.

A program keeps a pool of arrays. Each step makes one or writes into one, and the result weighs them all:
so a view that should have been a copy, or the reverse, changes it. The choices depend on shapes alone.
"""

import random

import numpy as np

SHAPES = [(6,), (3, 4), (4, 4), (2, 3, 4), (5, 1), (9, 2), (90,), (11, 12), (4, 5, 6)]


class Draws(random.Random):
    """The choices of one run."""

    def __init__(self, seed, pool):
        super().__init__(seed)
        self.pool = pool

    def axis(self, a):
        return self.randrange(-a.ndim, a.ndim)

    def axes(self, a):
        return self.choice([None, self.axis(a), tuple(self.sample(range(a.ndim), self.randint(1, a.ndim)))])

    def numbers(self, shape):
        return np.reshape([self.choice([-2, -1, 0.5, 1, 1.5, 3]) for _ in range(int(np.prod(shape)))], shape)

    def like(self, a):
        """Something that broadcasts to a's shape, from the pool if that has any."""
        fits = [b for b in self.pool if b.ndim <= a.ndim and b.shape in (a.shape[a.ndim - b.ndim :], (1,))]
        if self.random() < 0.2 or not fits:
            return self.numbers(a.shape[self.randint(0, a.ndim) :])
        return self.choice(fits)

    def slices(self, a):
        def part(n):
            step = self.choice([1, 1, 1, 2, -1])
            whole = slice(self.choice([None, 1]), self.choice([None, -1, n]))
            return self.choice(
                [slice(None, None, step), whole, whole, *[self.randrange(-n, n or 1)] * bool(n)]
            )

        return (*map(part, a.shape[: self.randint(0, a.ndim)]), *self.choice([(...,), (..., None)]))

    def picks(self, a):
        """An index with repeats."""
        axis = self.randrange(a.ndim)
        return (*[slice(None)] * axis, [self.randrange(-a.shape[axis], a.shape[axis]) for _ in range(5)])

    def mask(self, a):
        return self.choice([a > 0.25, ~(a < self.like(a)), np.isnan(a) | (a <= -1), (a > -1) & (a < 2)])


def through_rows(r, a):
    mask = r.mask(a)
    for row in mask if a.ndim > 1 else [mask]:
        row[r.randrange(len(row))] = False
    mask.T[0] |= a.T[0] < 0
    return mask * a


def item_by_item(r, a):
    y, flat = np.zeros_like(a), a.ravel()
    for k, index in enumerate(np.ndindex(a.shape)):
        if r.random() < 0.5:
            y[index] = flat[k - 1] * a[index]
    return y


# Each takes the choices and an array, which may be empty or have no axes.
ANY = [
    lambda r, a: a * r.like(a) - 0.5,
    lambda r, a: np.tanh(a) + r.like(a) ** 2,
    lambda r, a: np.where(r.mask(a), np.sqrt(abs(a) + 1), r.like(a)),
    lambda r, a: np.where(a > 0, np.log(a), 0.5),
    lambda r, a: np.clip(a, -1, 1.25) * r.mask(a) + r.mask(a).sum(),
    lambda r, a: np.maximum(a, r.like(a)),
    lambda r, a: a[r.slices(a)],
    lambda r, a: a[r.slices(a)],
    lambda r, a: a.T,
    lambda r, a: r.choice([a.ravel, a.flatten, a.copy])(r.choice("CF")),
    lambda r, a: a.reshape(-1, order=r.choice("CF")),
    lambda r, a: np.broadcast_to(a, (2, *a.shape)),
    lambda r, a: np.stack([a, r.numbers(a.shape), a], r.randint(0, a.ndim)),
    lambda r, a: np.nan_to_num(a, nan=0.75, posinf=2, neginf=-2),
    lambda r, a: np.asanyarray(a),
    lambda r, a: np.nansum(a, keepdims=True),
    lambda r, a: np.append(a, r.choice([*r.pool, []])),
    lambda r, a: np.multiply.outer(a, r.numbers(2)),
]
# These need some items, and an axis.
FULL = [
    lambda r, a: r.choice([np.sum, np.mean, np.max, np.min, np.var])(a, r.axes(a), keepdims=r.random() < 0.5),
    lambda r, a: r.choice([np.cumsum, np.sort, np.flip])(a, r.axis(a)),
    lambda r, a: r.choice([np.cumprod, np.prod, np.median])(np.tanh(a), r.axis(a)),
    lambda r, a: np.diff(a, axis=r.axis(a)),
    lambda r, a: np.roll(a, r.randint(-2, 2), r.axis(a)),
    lambda r, a: np.pad(a, (1, 0), r.choice(["constant", "edge", "wrap"])),
    lambda r, a: np.concatenate([a, a * 2], r.axis(a)),
    lambda r, a: np.delete(np.tile(a, 2), 1, -1),
    lambda r, a: np.repeat(a, 2, r.axis(a)),
    lambda r, a: np.moveaxis(a, r.axis(a), r.axis(a)),
    lambda r, a: a[r.picks(a)],
    lambda r, a: a @ r.numbers((a.shape[-1], 3)),
    lambda r, a: np.tanh(a @ np.swapaxes(a, -1, -min(2, a.ndim))),
    lambda r, a: np.einsum("...i,j,...i->j...", a, r.numbers(2), np.tanh(a)).copy(),
    lambda r, a: np.tril(np.outer(a.ravel()[:4], a.ravel()[-3:])),
    lambda r, a: np.where(r.mask(a).any(r.axis(a), keepdims=True), a, 1.0),
    through_rows,
    item_by_item,
]


def assign(r, a):
    index = r.slices(a)
    a[index] = r.like(a[index])


def update(r, a):
    index = r.slices(a)
    a[index] += np.tanh(r.like(a[index]))


def scale(r, a):
    a *= r.like(a)


def by_mask(r, a):
    a[r.mask(a)] = 0.25


def by_ufunc(r, a):
    np.sin(r.like(a), out=a, where=r.mask(a))


def at_repeats(r, a):
    index = r.picks(a)
    a[index] = r.numbers(a[index].shape) * a[index]


def add_at(r, a):
    index = r.picks(a)
    np.add.at(a, index, np.tanh(a[index]))


def one_item(r, a):
    a[tuple(map(r.randrange, a.shape))] = a[tuple(map(r.randrange, a.shape))] * 1.5


def behind_its_back(r, a):
    np.asarray(a)[tuple(map(r.randrange, a.shape))] = 2.0


WRITES = [
    assign,
    assign,
    update,
    update,
    scale,
    by_mask,
    by_ufunc,
    at_repeats,
    add_at,
    one_item,
    behind_its_back,
]


def random_program(seed, steps=10):
    """A function of one array, and the shape of that."""

    def f(x):
        r = Draws(seed, pool := [x.copy(), x * 0.5])
        for _ in range(steps):
            a = r.choice(pool[-4:])
            if a.size and a.ndim and a.flags.writeable and r.random() < 0.4:
                r.choice(WRITES)(r, a)
            else:
                made = r.choice(ANY + FULL if a.size and a.ndim else ANY)(r, a)
                if np.size(made) <= 4 * x.size + 50:
                    pool.append(made if isinstance(made, np.ndarray) else np.stack([made * 1.0])[0, ...])
        return sum(np.sum(np.where(a == a, a, 0.0) * r.numbers(a.shape)) for a in pool)

    return f, random.Random(seed).choice(SHAPES)
