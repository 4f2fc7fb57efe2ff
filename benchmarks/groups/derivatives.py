"""`jacobian`, `hessian` and `gradcheck`. Eager calls race PyTorch's, and compiled ones JAX's."""

from functools import partial

import numpy as np

import autograd
import nn

from ..harness import OURS, Row, Target, once, timed
from ..networks import Job, library, with_gradlet


def valley(x):
    """Rosenbrock's function, in array operations that every library has."""
    return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()


def coupled(x):
    """A function whose outputs each depend on every input."""
    return x / (1 + (x * x).sum())


def ours(transform, f, x, wrap=lambda f: f):
    return timed(partial(wrap(getattr(autograd, transform)(f)), x))


def with_torch(transform, f, x):
    import torch

    derivative = getattr(torch.autograd.functional, transform)
    return timed(partial(derivative, f, torch.tensor(x), vectorize=True))


def with_jax(transform, f, x):
    import jax

    compiled, x = jax.jit(getattr(jax, transform)(f)), jax.device_put(x)
    return timed(lambda: compiled(x).block_until_ready())


def our_check(job):
    model, x, target = with_gradlet.mlp(job), job.data[0][0].tolist(), int(job.y[0])
    check = partial(autograd.gradcheck, lambda: nn.cross_entropy(model(x), target), params=model.parameters())
    return once(check, read=lambda report: report.checked)


def torch_check(job):
    import torch

    peer, x, target = library("PyTorch"), torch.tensor(job.data[0][:1]), torch.tensor(job.y[:1])
    params = peer.initial(job)

    def loss(*params):
        return peer.LOSSES[job.criterion](peer.forward(job, params, x), target)

    # Both raise if a gradient is wrong; what is left to agree on is how many they checked.
    return once(partial(torch.autograd.gradcheck, loss, params), read=lambda _: sum(map(torch.numel, params)))


def rows():
    for transform, f in ("jacobian", coupled), ("hessian", valley):
        for size in 4, 50:
            job, name = (transform, f, np.linspace(0.1, 1.5, size)), f"{transform}, {size} inputs"
            eager = {OURS: partial(ours, *job), "PyTorch": partial(with_torch, *job)}
            yield Row("derivatives", f"{name}, eager", "µs", eager, Target(1 / 2) if size == 50 else None)
            compiled = {OURS: partial(ours, *job, autograd.jit), "JAX": partial(with_jax, *job)}
            yield Row("derivatives", f"{name}, compiled", "µs", compiled)
    net = Job((40, 40, 18, 2), activation="tanh")
    checks = {OURS: partial(our_check, net), "PyTorch": partial(torch_check, net)}
    yield Row("derivatives", f"gradcheck, {net.weight_count:,} weights", "s", checks, Target(2))
