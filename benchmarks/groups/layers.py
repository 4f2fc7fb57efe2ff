"""`fit` on the layers beyond the MLP, beside JAX and PyTorch."""

from dataclasses import replace
from functools import partial

import numpy as np

from ..architectures import FIXED, drawn, library
from ..harness import OURS, DisagreementError, Row, Target, agree, fastest, flat, scaled
from ..probes import first_epoch, probed
from .training import UNIT

NAMES = OURS, "JAX", "PyTorch"


def after_an_epoch(name, job, **options):
    module = library(name)
    return module.weights(job, module.trainer(job, **options)(1)())


def best(name, job):
    module = library(name)
    length = {"seconds": 0.1, "fixed_cost": True} if name == OURS else {}
    trainers = (module.trainer(job, **form) for form in module.forms(job))
    contestant = fastest(
        scaled(each, job.batches, partial(module.weights, job), **length) for each in trainers
    )
    if not job.dropout:
        return contestant
    # Each library draws its own masks. So ours are checked eagerly, and all are compared at a rate of 0.
    if name == OURS:
        agree("dropout, compiled against eager", contestant.answer, after_an_epoch(OURS, job, compile=False))
    undropped = after_an_epoch(name, replace(job, dropout=0.0))
    if np.allclose(flat(contestant.answer), flat(undropped)):
        raise DisagreementError(f"{name}'s dropout had no effect")
    return contestant._replace(answer=undropped)


def rows(seed):
    for prefix, jobs in ("", FIXED.values()), ("drawn ", drawn(seed)):
        for job in jobs:
            targets = [Target(3, ("PyTorch",)), Target(2, ("JAX",))] if job.kind == "cnn" else Target(2)
            contestants = {name: partial(best, name, job) for name in NAMES}
            yield Row("layers", prefix + job.name, UNIT, contestants, targets, most_rounds=3)


def first_rows():
    """PyTorch compiles nothing, so its first epoch is as its others."""
    aims = {"cnn": {"limit": 1.5}, "transformer": {"target": Target(1 / 2)}}
    for key, job in FIXED.items():
        contestants = {name: partial(probed, first_epoch, key, name, figure="seconds") for name in NAMES[:2]}
        yield Row("first", job.name, "s", contestants, most_rounds=1, **aims.get(job.kind, {"limit": 2}))
