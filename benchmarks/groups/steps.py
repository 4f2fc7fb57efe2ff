"""The four lines of a training step, with a Python loop over the rows, under `jit` and as they stand."""

from functools import partial

import nn
from autograd import jit, mean

from ..harness import OURS, Contestant, Row, Target, clock, fastest, timed
from ..networks import OPTIMIZERS, Job, library, with_gradlet
from .eager import micrograd_value

SMALL = Job((2, 16, 14, 1), 80, "relu", "mse", "Adam", batches=1)
LARGE = Job((64, 100, 32, 10), 32, "relu", "cross_entropy_with_logits", "SGD", batches=1)


def our_step(job):
    model, (kind, arguments) = with_gradlet.mlp(job), OPTIMIZERS[job.optimizer]
    optimizer, criterion = getattr(nn, kind)(model.parameters(), **arguments), getattr(nn, job.loss_name)

    def step(X, y):
        loss = mean([criterion(model(x), t) for x, t in zip(X, y, strict=True)])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss.data

    return step


def after_two_steps(step, *data):
    """Its answer is the loss that the third step meets, which depends on the two before."""
    step(*data), step(*data)
    return timed(partial(step, *data))


def ours(job, wrap):
    return after_two_steps(wrap(our_step(job)), job.data[0], job.y)


def first_call(job):
    def sample():
        from autograd.compiler.runtime.kernel import recent

        recent.clear()  # or it would find the machine code of the last round
        return clock(partial(jit(our_step(job)), job.data[0], job.y))[0]

    return Contestant(None, sample)


def with_torch(job):
    import torch

    module, (kind, arguments) = library("PyTorch"), OPTIMIZERS[job.optimizer]

    def form(threads):
        params = module.initial(job)
        optimizer = getattr(torch.optim, kind)(params, **arguments, fused=True)

        def step(X, y):
            torch.set_num_threads(threads)
            loss = module.LOSSES[job.criterion](module.forward(job, params, X), y)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            return loss.item()

        return after_two_steps(step, torch.tensor(job.data[0]), torch.tensor(job.y))

    return fastest(form(**options) for options in module.FORMS)


def with_micrograd(job):
    """It has no optimisers, so Adam is written out."""
    from micrograd.nn import MLP

    micrograd_value()
    model, lr = MLP(job.sizes[0], list(job.sizes[1:])), OPTIMIZERS["Adam"][1]["lr"]
    params, steps = model.parameters(), []
    for p, source in zip(params, with_gradlet.mlp(job).parameters(), strict=True):
        p.data, p.mean, p.square = source.data, 0.0, 0.0

    def step(X, y):
        loss = sum((model(x) - t) ** 2 for x, (t,) in zip(X, y, strict=True)) * (1 / len(X))
        model.zero_grad()
        loss.backward()
        steps.append(None)
        first, second = 1 - 0.9 ** len(steps), 1 - 0.999 ** len(steps)
        for p in params:
            p.mean, p.square = 0.9 * p.mean + 0.1 * p.grad, 0.999 * p.square + 0.001 * p.grad**2
            p.data -= lr * p.mean / first / ((p.square / second) ** 0.5 + 1e-8)
        return loss.data

    return after_two_steps(step, job.data[0].tolist(), job.y.tolist())


def rows():
    for job, times in (SMALL, 2), (LARGE, 0.5):
        name = f"{job.weight_count:,} weights, {job.batch} rows, {job.optimizer}"
        contestants = {
            OURS: partial(ours, job, jit),
            "our eager loop": partial(ours, job, lambda step: step),
            "PyTorch": partial(with_torch, job),
        } | ({"micrograd": partial(with_micrograd, job)} if job is SMALL else {})
        yield Row("steps", name, "µs", contestants, Target(times), most_rounds=3)
        yield Row(
            "steps", f"{name}: the first call", "s", {OURS: partial(first_call, job)}, limit=2, most_rounds=3
        )
