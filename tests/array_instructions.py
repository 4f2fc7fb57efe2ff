"""Random programs of instructions on arrays, each built beside NumPy's answer to it."""

from typing import NamedTuple

import numpy as np

from autograd.arrays.strides import Strides
from autograd.compiler import Kernel, Program
from autograd.compiler.ir.instructions import (
    Array,
    Cumulative,
    Data,
    Fold,
    Given,
    Instruction,
    Literal,
    Map,
    Paste,
    Product,
    Put,
    Take,
)
from autograd.compiler.ir.views import joined, strided
from autograd.engine import ops


class Both(NamedTuple):
    """An instruction, and the array that it must give."""

    instruction: Instruction
    numbers: np.ndarray


def strides_of(shape, pick):
    """The strides of the view that a function makes of an array of a shape."""
    positions = pick(np.arange(np.prod(shape, dtype=int)).reshape(shape))
    return Strides.matching(np.asarray(positions))


def viewed(x, pick):
    return Both(strided(x.instruction, strides_of(x.numbers.shape, pick)), np.asarray(pick(x.numbers)))


def mapped(op, function, *xs):
    shape = np.broadcast_shapes(*(x.numbers.shape for x in xs))
    operands = [viewed(x, lambda a: np.broadcast_to(a, shape)).instruction for x in xs]
    result = np.asarray(function(*(x.numbers for x in xs)))
    return Both(Map(op, result.size, *operands), result)


def folded(op, function, x, axis):
    last = viewed(x, lambda a: np.moveaxis(a, axis, -1))
    return Both(Fold(op, last.instruction, last.numbers.shape[-1]), np.asarray(function(x.numbers, axis)))


def multiplied(a, b):
    """Rows by rows, for each of the leading axes."""
    result = a.numbers @ b.numbers.swapaxes(-1, -2)
    batch = int(np.prod(result.shape[:-2]))
    return Both(Product(a.instruction, b.instruction, a.numbers.shape[-1], batch), result)


def pasted(base, piece, key, adding):
    result = base.numbers.copy()
    result[key] = piece.numbers + (result[key] if adding else 0)
    strides = strides_of(result.shape, lambda a: a[key])
    return Both(Paste(result.size, base.instruction, piece.instruction, strides, adding), result)


class Builder:
    """Makes inputs of small whole numbers, so that the order of a sum hardly matters, and runs programs."""

    def __init__(self, seed, allocate=np.zeros, kinds=("data", "copied", "in place")):
        self.rng, self.allocate, self.inputs = np.random.default_rng(seed), allocate, {}
        self.kinds = kinds

    def input(self, *shape):
        numbers = self.rng.integers(-3, 4, shape).astype(float)
        kind = self.rng.choice(self.kinds)
        if kind == "data":
            return Both(Data(numbers), numbers)
        self.inputs[x := Given(numbers.size, Array(1) if kind == "in place" else None)] = numbers
        return Both(x, numbers)

    def kernel(self, results):
        arrays = [x.array for x in self.inputs if x.array]
        return Kernel(Program(list(self.inputs), [x.instruction for x in results], arrays))

    def check(self, results):
        kernel, arrays = self.kernel(results), []
        memory = kernel.memory()
        for x, numbers in self.inputs.items():
            room = self.allocate(x.count) if x.array else memory.numbers[kernel.starts[x] :][: x.count]
            room[:] = numbers.ravel()
            arrays += [room] if x.array else []
        for _ in range(2):  # the second time, on what the first left behind
            kernel.run(memory, 0, arrays)
            for start, (_, want) in zip(kernel.outputs, results, strict=True):
                got = memory.numbers[start : start + want.size]
                rounding = 1e-12 * np.abs(want[np.isfinite(want)]).max()
                np.testing.assert_allclose(got, want.ravel(), rtol=0, atol=rounding)
        for room, x in zip(arrays, (x for x in self.inputs if x.array), strict=True):
            np.testing.assert_array_equal(room, self.inputs[x].ravel())

    def random_program(self, steps=14):
        rng = self.rng
        shape = [
            int(rng.choice([19, 32, 45, 70])),
            *rng.choice([1, 2, 3, 8, 11, 20], rng.integers(3)).tolist(),
        ]
        made = [self.input(*rng.permutation(shape).tolist())]
        while len(made) < steps:
            x = made[max(0, len(made) - int(rng.geometric(0.6)))]
            y = self._step(x, made) if x.numbers.ndim else mapped(ops.add, np.add, made[0], x)
            if y.numbers.size < 40_000 and np.abs(y.numbers).max() < 1e12:
                made.append(y)
        return [made[-1], *(x for x in made if rng.random() < 0.2)]

    def _like(self, shape, made):
        """Something that broadcasts to a shape: made earlier if there is such a thing."""
        fitting = [x for x in made if x.numbers.ndim == len(shape)]
        fitting = [
            x for x in fitting if all(a in (1, b) for a, b in zip(x.numbers.shape, shape, strict=True))
        ]
        if fitting and self.rng.random() < 0.7:
            return fitting[self.rng.integers(len(fitting))]
        return self.input(*(n if self.rng.random() < 0.7 else 1 for n in shape))

    def _key(self, shape):
        def piece(n):
            start = int(self.rng.integers(min(n, 3)))
            choices = slice(None), slice(None), slice(start, None), slice(n - start), slice(start, None, 2)
            return [*choices, slice(None, None, -1), slice(start, start + 1)][self.rng.integers(7)]

        return tuple(map(piece, shape))

    def _step(self, x, made):
        rng, shape = self.rng, x.numbers.shape
        axis, order = int(rng.integers(len(shape))), rng.permutation(len(shape))
        match int(rng.integers(13)):
            case 0 | 1 | 2:
                op, function = [(ops.add, np.add), (ops.mul, np.multiply), (ops.maximum, np.maximum)][
                    axis % 3
                ]
                return mapped(op, function, x, self._like(shape, made))
            case 3:
                key = self._key(shape)
                return viewed(x, lambda a: a[key])
            case 4:
                return viewed(x, lambda a: a.transpose(order))
            case 5:
                folds = (
                    (ops.total, np.sum),
                    (ops.total, np.sum),
                    (ops.maximum, np.max),
                    (ops.argmax, np.argmax),
                )
                instruction, numbers = folded(*folds[rng.integers(4)], x, axis)
                return Both(instruction, np.expand_dims(numbers, axis).astype(float))
            case 6:
                way = slice(None, None, -1 if (backward := bool(rng.integers(2))) else 1)
                return Both(
                    Cumulative(x.instruction, shape[-1], backward), x.numbers[..., way].cumsum(-1)[..., way]
                )
            case 7 | 8:
                x = viewed(x, lambda a: np.atleast_2d(a.transpose(order)))
                *batch, _, depth = x.numbers.shape
                other = x if rng.random() < 0.3 else self.input(*batch, int(rng.choice([1, 3, 10])), depth)
                return multiplied(*((x, other) if rng.integers(2) else (other, x)))
            case 9 | 10:
                key = self._key(shape)
                own = x.numbers[key].shape
                piece = self._like(own, [*made, viewed(x, lambda a: np.flip(a[key], axis))])
                piece = viewed(piece, lambda a: np.broadcast_to(a, own))
                if rng.random() < 0.2:
                    piece = Both(Literal(2), np.array(2.0))
                elif len(own) > 1 and rng.random() < 0.5:  # as the gradient of a slice of a matrix is
                    left = piece if rng.integers(2) else self._like((*own[:-1], 1), made)
                    left = viewed(left, lambda a: np.broadcast_to(a, (*own[:-1], a.shape[-1])))
                    piece = multiplied(left, self.input(*own[:-2], own[-1], left.numbers.shape[-1]))
                return pasted(x, piece, key, adding=bool(rng.integers(3)))
            case 11:
                indices, width = rng.integers(0, 5, shape[0]), x.numbers.size // shape[0]
                table = np.zeros((5, *shape[1:]))
                np.add.at(table, indices, x.numbers)
                put = Put(table.size, x.instruction, Data(indices))
                return Both(Take(put, Data(indices[::-1]), width), table[indices[::-1]])
        other = self.input(1, *shape[1:])
        return Both(joined([x.instruction, other.instruction]), np.concatenate([x.numbers, other.numbers]))
