"""What `fit` records, and when that says to stop."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple


@dataclass(repr=False)
class History:
    """One entry an epoch. `loss` and `accuracy` average the batches as they were trained on.

    The validation lists are empty without validation, and the accuracies unless the loss classifies.
    """

    loss: list[float] = field(default_factory=list)
    val_loss: list[float] = field(default_factory=list)
    accuracy: list[float] = field(default_factory=list)
    val_accuracy: list[float] = field(default_factory=list)

    def latest(self) -> dict[str, float]:
        """The last epoch's figures."""
        return {name: series[-1] for name, series in vars(self).items() if series}

    def __add__(self, later: "History") -> "History":
        """One run followed by another. A figure that only one of them has is NaN in the other's epochs."""
        if not isinstance(later, History):
            return NotImplemented
        joined = History()
        for name, series in vars(joined).items():
            if getattr(self, name) or getattr(later, name):
                for run in self, later:
                    series += getattr(run, name) or [math.nan] * len(run.loss)
        return joined

    def __repr__(self) -> str:
        figures = "".join(f", {name}={figure:.4g}" for name, figure in self.latest().items())
        return f"History({len(self.loss)} epochs{figures})"


class Patience(NamedTuple):
    """Stop after `epochs` in a row in which the loss did not beat its best by more than `tolerance`."""

    epochs: int
    tolerance: float = 0.0


class Stopping(NamedTuple):
    """The rules for stopping early, and how the run stands against them."""

    patience: Patience | None
    target_loss: float | None
    epochs: int = 0
    best_epoch: int = 0  # counted from 1
    best_loss: float = math.inf
    idle: int = 0  # epochs since the last that counted as progress
    stopped: bool = False

    def after(self, losses: list[float], watched: list[float]) -> "Stopping":
        """The standing after more epochs, or after the one among them that ends the run."""
        patience, target = self.patience, self.target_loss
        if patience is None and target is None:
            return Stopping(None, None, self.epochs + len(losses))
        epoch, best_epoch, best_loss, idle = self.epochs, self.best_epoch, self.best_loss, self.idle
        stopped = False
        for loss, figure in zip(losses, watched, strict=True):
            epoch += 1
            if patience:
                idle = 0 if figure < best_loss - patience.tolerance else idle + 1
                if figure < best_loss:
                    best_epoch, best_loss = epoch, figure
                stopped = idle >= patience.epochs
            stopped |= target is not None and loss <= target
            if stopped:
                break
        return Stopping(patience, target, epoch, best_epoch, best_loss, idle, stopped)
