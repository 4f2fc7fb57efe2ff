"""Shares the large steps of a scope among threads."""

import math

from .layout import Strided, run_length
from .products import Way, shares, steps_for
from .scope import Scope
from .steps import Fork, Fused, Step, cost

SHARED_COST = 200_000  # multiply-adds that repay handing a step to other threads
_SLICE_PENALTY = 8
_CACHED = 2048  # numbers that surely stay in the nearest cache
_REVERSED = slice(None, None, -1)


def finished(scope: Scope) -> list[Step]:
    """The scope's steps as they will run."""
    frame, hardware = scope.frame, scope.frame.hardware
    threads = 1 if frame.local else hardware.threads
    line = max(2 * hardware.lanes, 64 // hardware.size)  # no two threads write to one cache line
    found: list[Step] = []
    for index, planned in enumerate(scope.steps):
        step = scope.joined.get(index, planned)
        if isinstance(step, Way):
            c = step.product.c  # a matrix times a vector waits for memory, and so takes longer
            work = cost([step.product]) * (2 if 1 in (len(c.down), len(c.across)) else 1)
            parts = min(threads, int(work // SHARED_COST) + 1)
            pieces = [steps_for(way, frame) for way in shares(_last_first(step), parts, line)]
        elif isinstance(step, Fused) and not step.stores:
            continue
        elif isinstance(step, Fused) and _is_worth_sharing(step, line):
            run = run_length(len(step.elements), step.places)
            unit = line if run == len(step.elements) else math.lcm(run, line)
            size = math.ceil(len(step.elements) / (threads * unit)) * unit
            pieces = [
                [Fused(step.elements[k : k + size], step.lines, step.stores)] for k in step.elements[::size]
            ]
        else:
            pieces = [[step]]
        found += pieces[0] if len(pieces) == 1 else [Fork(pieces)]
    return found


def _is_worth_sharing(step: Fused, line: int) -> bool:
    """Slices of what one core's cache can hold are likely there, and slow for another core to fetch."""
    has_slices = any(type(place.at) is Strided for place in step.places)
    return (
        cost([step]) > SHARED_COST * (_SLICE_PENALTY if has_slices else 1) and len(step.elements) > 16 * line
    )


def _last_first(way: Way) -> Way:
    """An update of many weights starts with those that the forward pass left in the cache."""
    c, a, _ = way.product[:3]
    if not way.product.then or len(c.down) * len(c.across) <= _CACHED:
        return way
    return way._replace(product=way.product._replace(c=c.block(_REVERSED), a=a.block(_REVERSED)))
