"""What `fit` records, and when that says to stop."""

import math
from dataclasses import dataclass, field

import numpy as np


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

    def __repr__(self) -> str:
        figures = "".join(f", {name}={figure:.4g}" for name, figure in self.latest().items())
        return f"History({len(self.loss)} epochs{figures})"


@dataclass(frozen=True)
class Stopping:
    """The rules for stopping early, and how the run stands against them."""

    patience: int | None
    target_loss: float | None
    epochs: int = 0
    best_epoch: int = 0  # counted from 1
    best_loss: float = math.inf
    stopped: bool = False

    def after(self, losses: np.ndarray, watched: np.ndarray) -> "Stopping":
        """The standing after more epochs, or after the one among them that ends the run."""
        epoch, best_epoch, best_loss, stopped = self.epochs, self.best_epoch, self.best_loss, False
        if self.patience is None and self.target_loss is None:
            return Stopping(None, None, epoch + len(losses))
        for loss, figure in zip(losses.tolist(), watched.tolist(), strict=True):
            epoch += 1
            if self.patience is not None and figure < best_loss:
                best_epoch, best_loss = epoch, figure
            stopped = (self.patience is not None and epoch - best_epoch >= self.patience) or (
                self.target_loss is not None and loss <= self.target_loss
            )
            if stopped:
                break
        return Stopping(self.patience, self.target_loss, epoch, best_epoch, best_loss, stopped)
