"""The graph walked in Python, beside micrograd and XAD."""

import sys
import tracemalloc
from functools import partial

import nn
from autograd import Value, mean

from ..harness import OURS, Contestant, Row, Target, timed
from ..networks import Job, with_gradlet
from ..programs import OPERATIONS, START, integrate


def micrograd_value():
    from micrograd.engine import Value

    sys.setrecursionlimit(1_000_000)  # its backward pass recurses through the whole graph
    return Value


def by_backward(kind, steps):
    def run():
        p = [kind(x) for x in START]
        end = integrate(p, steps)
        end.backward()
        return end.data, [x.grad for x in p]

    # A run is long enough to include collecting the garbage of its own earlier graphs.
    return timed(run, OPERATIONS * steps, seconds=0.5)


def by_tape(steps):
    from xad.adj_1st import Real, Tape

    tape = Tape()  # kept between runs, with its memory
    tape.deactivate()

    def run():
        with tape:
            tape.clearAll()
            p = [Real(x) for x in START]
            tape.registerInputs(p)
            tape.newRecording()
            end = integrate(p, steps)
            tape.registerOutput(end)
            end.derivative = 1.0
            tape.computeAdjoints()
            answer = end.value, [x.derivative for x in p]
            del p, end  # they unregister from the tape that is active
        return answer

    return timed(run, OPERATIONS * steps)


def integrator(steps, times):
    contestants = {
        OURS: partial(by_backward, Value, steps),
        "micrograd": lambda: by_backward(micrograd_value(), steps),
        "XAD": partial(by_tape, steps),
    }
    name, targets = f"integrator, {steps:,} steps", [Target(times, ("micrograd",))]
    if steps > 1000:
        targets.append(Target(1 / 2, ("XAD",)))
    return Row("eager", name, "µs an operation", contestants, targets, most_rounds=3)


def training_step(job, model, average):
    """micrograd's own demonstration: hinge loss over all rows, and an update by hand."""
    params = model.parameters()
    for p, source in zip(params, with_gradlet.mlp(job).parameters(), strict=True):
        p.data = source.data
    rows = list(zip(job.data[0].tolist(), job.y[:, 0].tolist(), strict=True))

    def step():
        loss = average([(1 + -t * model(x)).relu() for x, t in rows])
        model.zero_grad()
        loss.backward()
        for p in params:
            p.data -= 0.05 * p.grad
        return loss.data

    return timed(step, read=lambda loss: (loss, [p.data for p in params]))


def micrograd_step(job):
    from micrograd.nn import MLP

    micrograd_value()
    return training_step(job, MLP(2, list(job.sizes[1:])), lambda terms: sum(terms) * (1 / len(terms)))


def node_size(kind, count=20_000):
    def chain():
        x = y = kind(1.0001)
        tracemalloc.start()
        for _ in range(count):
            y = y * x
        size = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        return y.data, size / count

    return Contestant(chain()[0], lambda: chain()[1])


def rows():
    yield from map(integrator, (10, 1000, 20_000), (5, 10, 12))
    job = Job((2, 16, 16, 1), batch=100, batches=1, loss="hinge")
    steps = {
        OURS: lambda: training_step(job, nn.MLP(2, job.sizes[1:]), mean),
        "micrograd": lambda: micrograd_step(job),
    }
    name = f"hand-written step, {job.weight_count} weights, 100 rows"
    yield Row("eager", name, "ms", steps, Target(30), most_rounds=3)
    sizes = {OURS: lambda: node_size(Value), "micrograd": lambda: node_size(micrograd_value())}
    yield Row("eager", "memory of a y * x node", "bytes", sizes, limit=200, most_rounds=1)
