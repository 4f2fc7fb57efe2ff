"""`gradcheck`: compares gradients with slopes measured numerically."""

import math
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np

from ..tracing import own_context
from ..tracing.warn import warn_user
from ..transforms.structure import flatten
from .differences import Estimate, glance, slopes, usual_points
from .handwritten import Handwritten
from .recorded import Recorded, leaves_of, models_in
from .replay import Replay
from .report import Entry, GradcheckError, Report, judge
from .subject import Subject


@own_context
def gradcheck(
    f: Callable[..., Any],
    *args: Any,
    params: Any = (),
    gradient: Callable[..., Any] | None = None,
) -> Report:
    """Check the gradient of each result of `f(*args)`, by every number and weight in `args` and `params`.

    The gradients are those of `backward`, or else `gradient(*args)`, and then f gets plain floats and arrays.
    Returns a printable report, or raises `GradcheckError`. No Value's `data` or `grad` changes.

    >>> gradcheck(lambda x, y: x * y.tanh(), 2.0, 0.5).checked
    2
    >>> gradcheck(lambda x: x**3, 2.0, gradient=lambda x: 3 * x**2).checked
    1
    """
    with np.errstate(all="ignore"):  # steps may leave f's domain, which is no cause for NumPy to warn
        if gradient is None:
            subject = Recorded(f, args, params)
            with subject.differentiated():
                return _check(subject)
        if leaves_of("params", params) or any(models_in(flatten(args)[1], "args")):
            raise TypeError(
                "with gradient=, f takes plain floats and arrays, so there can be no params or model. "
                "Pass the weights as arrays"
            )
        return _check(Handwritten(f, args, gradient))


def _check(subject: Subject) -> Report:
    replay, replayed = subject.replay()
    called = sorted(set(range(len(subject.point))).difference(replayed))
    measured = sorted([*_measure(subject, replayed, replay), *_measure(subject, called, None)])
    names, point, gradients = subject.names, subject.point, subject.gradients.tolist()
    entries = []
    for result, index, left, right in measured:
        gradient = gradients[result][index]
        known = subject.result_names[result], names[index], point[index], gradient
        entry = Entry._make(known + judge(gradient, left, right))
        if not entry.ok:
            entry = Entry._make(known + judge(gradient, left, right, subject.doubt(entry, result, index)))
        entries.append(entry if entry.ok else entry._replace(note=subject.explain(entry, result, index)))

    if not all(entry.ok for entry in entries):
        subject.require_repeatable(times=20)  # a rare random choice looks like a wrong gradient
        report = Report(tuple(entries), subject.source)
        fixed = [
            entry.name for entry in report.failures if math.isnan(entry.left) and math.isnan(entry.right)
        ]
        advice = [f"If {fixed[0]} is a count or a class, let f capture it instead."] if fixed else []
        raise GradcheckError("\n".join([str(report), *advice, *subject.advice()]), report)
    unused = [
        f"f does not depend on {name} here, so the pass says nothing." for name in subject.unused(entries)
    ]
    for remark in unused:
        warn_user(f"gradcheck: {remark}", UserWarning)
    return Report(tuple(entries), subject.source, (*unused, *subject.remarks()))


def _measure(
    subject: Subject, indices: list[int], replay: Replay | None
) -> Iterator[tuple[int, int, Estimate, Estimate]]:
    """Each result and input, with the slopes to the left and right."""
    if not indices:
        return
    chosen = np.array(indices)
    xs, ys, noise = np.array(subject.point)[chosen], subject.values, subject.noise.tolist()

    def call(index: int, x: float) -> Any:
        return subject.results_at([index], [x])

    def at(columns: np.ndarray, points: np.ndarray) -> np.ndarray:
        if replay:
            return replay(chosen[columns], points)
        rows = [list(map(call, chosen[columns].tolist(), row)) for row in points.tolist()]
        return np.array(rows).transpose(2, 0, 1)

    settled, *found = glance(at, xs, np.array(ys), subject.noise)
    results, columns = np.nonzero(settled)
    estimates = list(map(Estimate, *(part[settled].tolist() for part in found)))
    yield from zip(results.tolist(), chosen[columns].tolist(), estimates, estimates, strict=True)

    (rest,) = np.nonzero(~settled.all(axis=0))
    points = usual_points(xs[rest]) if replay else np.empty((0, len(rest)))
    ahead = at(rest, points) if points.size else np.empty((len(ys), *points.shape))
    for k, column in enumerate(rest.tolist()):
        index, own = indices[column], points[:, k].tolist()
        moved = cache(partial(call, index))
        for result in np.flatnonzero(~settled[:, column]).tolist():
            known = dict(zip(own, ahead[result, :, k].tolist(), strict=True))
            f = partial(_known_or_called, known, moved, result)
            yield result, index, *slopes(f, subject.point[index], ys[result], noise[result])


def _known_or_called(
    known: dict[float, float], call: Callable[[float], list[float]], result: int, x: float
) -> float:
    y = known.get(x, math.nan)
    return y if math.isfinite(y) else call(x)[result]
