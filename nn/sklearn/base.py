"""What the two estimators share: training, its records, and the trained weights."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import r2_score
from sklearn.model_selection import train_test_split
from sklearn.utils import check_random_state, column_or_1d
from sklearn.utils.validation import check_is_fitted, validate_data

from autograd.engine.graph import numbers, set_numbers

from ..data import table
from ..layers.dense import MLP
from ..losses import Loss
from ..training.fit import fit
from ..training.history import History, Patience
from .hyperparameters import ACTIVATIONS, Hyperparameters
from .penalty import Penalised


class BaseMLP(Hyperparameters):
    """An estimator that trains an `MLP` on targets that are numbers already."""

    model_: MLP
    best_loss_: float | None
    history_: History
    _optimizer: Penalised
    _best_weights: list[float]  # those that gave `best_validation_score_`

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if "_optimizer" in state:  # its class is not public
            state["_optimizer"] = self._optimizer.__getstate__()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if isinstance(stored := state.get("_optimizer"), dict):
            self._optimizer = Penalised.__new__(Penalised)
            self._optimizer.__dict__ = stored
        if "learning_rate" not in state:
            self._migrate()

    def _migrate(self) -> None:
        """Give an estimator of version 0.1 what it lacks. That kept no optimiser, so a new one starts."""
        self.__dict__ = type(self)().get_params() | vars(self)
        if hasattr(self, "model_"):
            history, model = self.history_, self.model_
            self._begin(model, model.layers[-1].activation)  # type: ignore[arg-type]
            self.history_, self.best_loss_ = history, min(history.loss)
            self._restart(self._new_rng())

    def _new_rng(self) -> np.random.Generator:
        return np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))

    def _restart(self, rng: np.random.Generator) -> None:
        self._rng, self._optimizer = rng, Penalised(self._solver(self.model_), self.model_)

    @property
    def coefs_(self) -> list[np.ndarray]:
        """A copy of each layer's weights, of shape (inputs, outputs). Assign a list to set them."""
        return [layer.state_dict()["weight"].T for layer in self.model_.layers]

    @coefs_.setter
    def coefs_(self, arrays: Any) -> None:
        self._assign("weight", map(np.transpose, arrays))

    @property
    def intercepts_(self) -> list[np.ndarray]:
        """A copy of each layer's biases. Assign a list to set them."""
        return [layer.state_dict()["bias"] for layer in self.model_.layers]

    @intercepts_.setter
    def intercepts_(self, arrays: Any) -> None:
        self._assign("bias", arrays)

    def _assign(self, kind: str, arrays: Any) -> None:
        check_is_fitted(self, "model_")
        others = {name: array for name, array in self.model_.state_dict().items() if not name.endswith(kind)}
        self.model_.load_state_dict(others | {f"layers.{k}.{kind}": array for k, array in enumerate(arrays)})

    @contextmanager
    def _undone_on_error(self) -> Iterator[None]:
        """A `fit` that fails must not swap a trained network for a new one."""
        before = dict(vars(self))
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise

    def _continues(self, partial: bool) -> bool:
        return (partial or self.warm_start) and hasattr(self, "model_")

    def _examples(self, X: Any, y: Any, partial: bool, **checks: bool) -> tuple[np.ndarray, np.ndarray]:
        X, y = validate_data(self, X, y, multi_output=True, reset=not self._continues(partial), **checks)
        if hasattr(y, "toarray"):
            y = y.toarray()
        return X, column_or_1d(y, warn=True) if y.shape[1:] == (1,) else y

    def _train(
        self, X: np.ndarray, y: np.ndarray, weights: Any, output: str | None, loss: Loss, partial: bool
    ) -> None:
        """Train for `max_iter` epochs or fewer; if `partial`, for one, with the optimiser as it was left."""
        self._check_parameters(partial)
        if weights is not None:
            weights = table("sample_weight", weights)
            if weights.shape != (len(X), 1):
                raise ValueError(
                    f"sample_weight needs a number for each of {len(X)} rows, got {weights.size}"
                )
            weights = weights[:, 0]
        if not (partial and self._continues(partial)):
            rng = self._new_rng()
            if not self._continues(partial):
                self._begin(self._network(X.shape[1], y.shape[1], output, rng), output)
            self._restart(rng)
        held_out = None
        if self.early_stopping:
            (X, y, weights), held_out = self._split(X, y, weights)
        batch = min(200 if self.batch_size == "auto" else int(self.batch_size), len(X))
        # The penalty is shared among a batch's rows, and a row of weight 2 counts as two.
        self._optimizer.penalise(self.alpha / (batch * (1.0 if weights is None else weights.mean() or 1.0)))

        def after_epoch(_: int, history: History) -> bool:
            return self._after_epoch(history.loss[-1], len(X), held_out)

        # Left to itself, `fit` stays in machine code from one epoch to the next, which is faster.
        watched = not partial and (self.early_stopping or self._schedule != "constant")
        patient = watched or partial or self.n_iter_no_change == math.inf
        history = fit(
            self.model_,
            X,
            y,
            loss=loss,
            optimizer=self._optimizer,
            epochs=1 if partial else self.max_iter,
            batch_size=batch,
            shuffle=self.shuffle,
            seed=self._rng,
            validation=held_out and held_out[:2],
            sample_weight=weights,
            patience=None if patient else Patience(int(self.n_iter_no_change) + 1, self.tol),
            callback=after_epoch if watched else None,
            progress=bool(self.verbose),
        )
        if held_out:
            set_numbers(self._optimizer.params, self._best_weights)
        elif not watched:
            for figure in history.loss:
                self._after_epoch(figure, len(X), None)
        self.history_ = self.history_ + history
        self.loss_curve_, self.loss_, self.n_iter_ = self.history_.loss, history.loss[-1], len(history.loss)
        if not partial and self.n_iter_ == self.max_iter:
            message = f"reached max_iter={self.max_iter} before converging"
            warnings.warn(message, ConvergenceWarning, stacklevel=4)

    def _begin(self, model: MLP, output: str | None) -> None:
        self.model_, self.history_, self.t_, self._idle = model, History(), 0, 0
        self.n_layers_, self.n_outputs_ = len(model.layers) + 1, len(model.layers[-1].neurons)
        self.out_activation_ = next((key for key, ours in ACTIVATIONS.items() if ours == output), output)
        self.best_loss_ = None
        self.best_validation_score_: float | None = None
        self.validation_scores_: list[float] | None = None

    def _split(self, X: np.ndarray, y: np.ndarray, weights: Any) -> list[tuple[Any, Any, Any]]:
        """The rows to train on and those held out. Two classes keep their shares, as in scikit-learn."""
        parts = train_test_split(
            np.arange(len(X)),
            test_size=self.validation_fraction,
            random_state=self.random_state,
            stratify=y if is_classifier(self) and y.shape[1] == 1 else None,
        )
        if len(parts[1]) < 2:
            raise ValueError(f"validation_fraction={self.validation_fraction} holds out one row: raise it")
        return [(X[rows], y[rows], None if weights is None else weights[rows]) for rows in parts]

    def _after_epoch(self, loss: float, rows: int, held_out: tuple[Any, Any, Any] | None) -> bool:
        """Keep the records, and move the learning rate. True means stop."""
        self.t_ += rows
        gain = self._note_score(*held_out) if held_out else self._note_loss(loss)
        self._idle = 0 if gain >= self.tol else self._idle + 1
        stuck, optimizer = bool(self._idle > self.n_iter_no_change), self._optimizer
        if self._schedule == "invscaling":
            optimizer.change_rate(self.learning_rate_init / (self.t_ + 1) ** self.power_t)
        elif self._schedule == "adaptive" and stuck and optimizer.lr > 1e-6:
            optimizer.change_rate(optimizer.lr / 5)
            self._idle, stuck = 0, False
        return stuck

    def _note_loss(self, loss: float) -> float:
        """By how much the training loss beats its best."""
        best = math.inf if self.best_loss_ is None else self.best_loss_
        self.best_loss_ = min(best, loss)
        return best - loss

    def _note_score(self, X: np.ndarray, y: np.ndarray, weights: Any) -> float:
        """By how much the score of the held-out rows beats its best."""
        outputs = self.model_.predict(X).reshape(y.shape)
        if self.out_activation_ == "softmax":
            score = float(np.average(y.argmax(axis=1) == outputs.argmax(axis=1), weights=weights))
        elif self.out_activation_ == "logistic":
            score = float(np.average((y == (outputs > 0.5)).all(axis=1), weights=weights))
        else:
            score = r2_score(y, outputs, sample_weight=weights)
        self.validation_scores_ = [*(self.validation_scores_ or []), score]
        best = -math.inf if self.best_validation_score_ is None else self.best_validation_score_
        if score > best:
            self.best_validation_score_, self._best_weights = score, numbers(self._optimizer.params)
        return float(score - best)

    def _outputs(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "model_")
        return self.model_.predict(validate_data(self, X, reset=False))
