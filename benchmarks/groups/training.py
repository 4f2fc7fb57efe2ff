"""`fit`, beside JAX, NumPy and PyTorch."""

from dataclasses import replace
from functools import partial

import numpy as np

from autograd.compiler.runtime.threads import allowed

from ..harness import OURS, Row, Target, fastest, scaled
from ..networks import ACTIVATIONS, LIBRARIES, OPTIMIZERS, OUTPUTS, Job, library, with_gradlet
from ..peak import peak_flops
from ..probes import probed, whole_process

SMALL, MEDIUM, LARGE = Job((2, 16, 8, 1)), Job((64, 32, 16, 5)), Job((784, 128, 10), 64, batches=16)
UNIT = "µs a step"


def ours(job, **options):
    """A call long enough that its fixed cost, which the group "calls" measures, is a small part of it."""
    prepare = with_gradlet.trainer(job, **options)
    return scaled(prepare, job.steps, with_gradlet.weights, seconds=0.1, fixed_cost=True)


def peer(name, job):
    module = library(name)
    return fastest(scaled(module.trainer(job, **form), job.steps, module.weights) for form in module.FORMS)


def race(group, job, times=2, name="", peers=("JAX", "NumPy", "PyTorch"), **options):
    contestants = {OURS: partial(ours, job)} | {name: partial(peer, name, job) for name in peers}
    return Row(group, name or job.name, UNIT, contestants, Target(times), tolerance=job.tolerance, **options)


def share_of_peak(job, figures):
    peak = peak_flops(job.dtype, allowed())
    shares = (f"{name} {job.flops / (figure * 1e-6) / peak:.0%}" for name, figure in figures.items())
    return f"Share of the peak, {peak / 1e9:.0f} GFLOP/s on {allowed()} threads: {', '.join(shares)}."


def rows():
    yield race("fit", Job((2, 4, 1), 4, "sigmoid", batches=1), 1, "XOR, 2-4-1 sigmoid, batch 4")
    for job in Job((2, 3, 1), 1, "tanh"), Job((4, 6, 3), 2):
        yield race("fit", job, 1, peers=("JAX",))
    yield race("fit", SMALL, 4)
    for job in MEDIUM, replace(MEDIUM, dtype="float32"):
        yield race("fit", job)
    for job in LARGE, replace(LARGE, dtype="float32"):
        yield race("fit", job, 1.2, note=partial(share_of_peak, job))
    job = replace(MEDIUM, loss="cross_entropy_with_logits")
    forms = {OURS: partial(ours, job, build=with_gradlet.ByHand), "our MLP": partial(ours, job)}
    yield Row("fit", "a Module with builtin sum and *, 64-32-16-5", UNIT, forms, Target(1 / 1.5))
    names = [name for name in LIBRARIES if name != "PyTorch"]
    processes = {name: partial(probed, whole_process, name, figure="process") for name in names}
    yield Row(
        "fit", "whole process, 100 epochs of 2-16-8-1", "s", processes, Target(3, ("JAX",)), most_rounds=3
    )


def random_rows(seed, count=10):
    rng = np.random.default_rng(seed)

    def between(low, high):
        return round(float(np.exp(rng.uniform(np.log(low), np.log(high)))))

    # One batch size from each stretch of the range, so that every seed tries both ends.
    edges = np.geomspace(1, 512, count)
    for batch in 1, *map(between, edges[:-1], edges[1:]):
        job = LARGE
        while job.weight_count > 10_000:
            hidden = [between(3, 150) for _ in range(rng.integers(1, 4))]
            sizes = between(1, 200), *hidden, between(1, 12)
            job = Job(sizes, batch, str(rng.choice(ACTIVATIONS)), batches=max(16, 512 // batch))
        yield race("random", job, most_rounds=3)


def option(name, settings):
    """The cost of an option over plain training, checked against the same call run eagerly."""
    return Row(
        "options",
        name,
        UNIT,
        {
            OURS: lambda: ours(SMALL, **settings()),
            "our plain fit": lambda: ours(SMALL)._replace(answer=None),
        },
        expected=lambda: with_gradlet.weights(with_gradlet.trainer(SMALL, compile=False, **settings())(1)()),
        most_rounds=3,
    )


def breadth_rows():
    job = Job((20, 32, 16, 5), batches=16)
    vary = partial(race, peers=("JAX", "NumPy"), most_rounds=3)
    for name in OPTIMIZERS:
        yield vary("optimisers", replace(job, optimizer=name), name=name, peers=("JAX", "PyTorch"))
    for name in OUTPUTS:
        yield vary("losses", replace(job, loss=name), name=name)
    for name in ACTIVATIONS:
        yield vary("activations", replace(job, activation=name), name=name)
    count = SMALL.batch * SMALL.batches
    yield option("shuffling", lambda: {"shuffle": True, "seed": 0})
    yield option("validation on 256 more rows", lambda: {"validation": (SMALL.data[0][:256], SMALL.y[:256])})
    yield option("callback every 32 steps", lambda: {"callback": lambda epoch, history: None})
    yield option("sample weights", lambda: {"sample_weight": np.linspace(0.5, 2, count)})
