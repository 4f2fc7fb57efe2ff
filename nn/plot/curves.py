"""`history`: the loss or accuracy of training runs."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from autograd import Value

from ..training.history import History
from .axes import panel
from .style import colour, ruled, whole_ticks


def history(runs: Any, ax: Axes | None = None, *, metric: str = "loss") -> Axes:
    """Draw the "loss" or "accuracy" of each epoch: solid in training, dashed in validation.

    `runs` is one run, or several in a list, or in a dict under their names. A run is what `fit` returned,
    such as `first + second` for one after another, or a plain list with a number for each step.
    A loss that spans more than a factor of 30 gets a log scale.
    """
    if metric not in ("loss", "accuracy"):
        raise ValueError(f'metric must be "loss" or "accuracy", got {metric!r}')
    alone = _is_one_run(runs)
    named = {"training": runs} if alone else _named(runs)
    curves = {name: _curves(run, metric) for name, run in named.items()}
    ax = panel(ax)
    for k, (name, (training, validation)) in enumerate(curves.items()):
        _draw(ax, training, "-", color=colour(k), label=name)
        _draw(ax, validation, "--", color=colour(k + alone), label="validation" if alone else None)
    if not alone and any(validation for _, validation in curves.values()):
        ax.plot([], [], "--", color="grey", label="validation")
    figures = [
        figure for pair in curves.values() for curve in pair for figure in curve if math.isfinite(figure)
    ]
    if metric == "loss" and 0 < 30 * min(figures, default=0) < max(figures, default=0):
        ax.set_yscale("log")
    ax.xaxis.set_major_locator(whole_ticks())
    ax.set(
        xlabel="epoch" if any(isinstance(run, History) for run in named.values()) else "step", ylabel=metric
    )
    ax.legend(loc="best", edgecolor="none")
    return ruled(ax)


def _is_one_run(runs: Any) -> bool:
    if isinstance(runs, (list, tuple)):
        return not any(isinstance(run, History) or np.iterable(run) for run in runs)
    return not (isinstance(runs, Mapping) or hasattr(runs, "columns"))


def _named(runs: Any) -> dict[str, Any]:
    if isinstance(runs, (list, tuple)):
        return {f"run {k}": run for k, run in enumerate(runs, 1)}
    if not len(runs):
        raise TypeError("runs must hold at least one run, got none")
    return {str(name): run for name, run in runs.items()}


def _curves(run: Any, metric: str) -> tuple[list[float], list[float]]:
    """A run's figures in training and in validation."""
    if isinstance(run, History):
        training, validation = getattr(run, metric), getattr(run, f"val_{metric}")
    elif np.iterable(run) and not isinstance(run, (str, Mapping)):
        training, validation = list(map(_figure, run)), []
    else:
        raise TypeError(f"a run is the History that fit returns, or a list of numbers, got {run!r:.60}")
    if not training:
        raise ValueError(f"a run has no {metric}: it needs an epoch, and for accuracy a loss that classifies")
    return training, validation


def _figure(item: Any) -> float:
    number = item.item() if isinstance(item, np.ndarray) and item.size == 1 else item  # as in a column
    if isinstance(number, Value):
        return number.data
    if not hasattr(number, "__float__") or np.iterable(number):
        raise TypeError(f"a run must hold one number for each step, but has {item!r:.60}")
    return float(number)


def _draw(ax: Axes, figures: list[float], dashes: str, **look: Any) -> None:
    if figures:
        marker = "o" if np.isfinite(figures).sum() <= 10 else ""  # a line through one epoch is invisible
        ax.plot(range(1, len(figures) + 1), figures, dashes, marker=marker, **look)
