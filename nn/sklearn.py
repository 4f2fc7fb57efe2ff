"""`MLPClassifier` and `MLPRegressor`: `fit` behind scikit-learn's interface."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, Self

import numpy as np

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.metrics import r2_score
    from sklearn.model_selection import train_test_split
    from sklearn.preprocessing import LabelBinarizer
    from sklearn.utils import check_random_state, column_or_1d
    from sklearn.utils.multiclass import check_classification_targets, unique_labels
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        'nn.sklearn needs scikit-learn, the extra gradlet[sklearn]. In the clone: pip install ".[sklearn]"'
    ) from error

from autograd.engine.graph import numbers, set_numbers

from .arguments import amount, count
from .data import table
from .layers.dense import MLP
from .losses import Loss, binary_cross_entropy, cross_entropy, mse
from .optimizers import SGD, Adam, Optimizer
from .training.fit import fit
from .training.history import History, Patience

__all__ = ["MLPClassifier", "MLPRegressor"]

_ACTIVATIONS = {"identity": None, "logistic": "sigmoid"}  # where scikit-learn's names differ from ours
_SCHEDULES = "constant", "invscaling", "adaptive"


class _Penalised(Optimizer):
    """A solver with an L2 penalty that spares the biases, as scikit-learn's does."""

    def __init__(self, solver: Optimizer, model: MLP) -> None:
        super().__init__(solver.params, solver.lr)
        self.solver = solver
        biases = {neuron.b for layer in model.layers for neuron in layer.neurons}
        self.penalised = np.array([weight not in biases for weight in self.params])

    def penalise(self, strength: float) -> None:
        self.state["penalty"] = strength * self.penalised

    def change_rate(self, lr: float) -> None:
        # scikit-learn's momentum remembers steps, and ours gradients: those behind keep their old rate.
        if lr and "momentum_buffer" in self.state:
            self.state["momentum_buffer"] = self.state["momentum_buffer"] * (self.lr / lr)
        self.lr = lr

    def rule(self, weight: Any, grad: Any, state: dict[str, Any], step: Any) -> Any:
        return self.solver.rule_at(self.lr, weight, grad + state["penalty"] * weight, state, step)


class _MLP(BaseEstimator):  # type: ignore[misc]
    """What the two estimators share."""

    _best_weights: list[float]  # those that gave `best_validation_score_`

    def __init__(
        self,
        hidden_layer_sizes: Any = (100,),
        activation: Any = "relu",
        *,
        solver: str = "adam",
        alpha: float = 1e-4,
        batch_size: int | str = "auto",
        learning_rate: str = "constant",
        learning_rate_init: float = 1e-3,
        power_t: float = 0.5,
        max_iter: int = 200,
        shuffle: bool = True,
        random_state: Any = None,
        tol: float = 1e-4,
        verbose: bool = False,
        warm_start: bool = False,
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        n_iter_no_change: float = 10,
    ) -> None:
        self.hidden_layer_sizes, self.activation = hidden_layer_sizes, activation
        self.solver, self.alpha, self.learning_rate_init = solver, alpha, learning_rate_init
        self.learning_rate, self.power_t = learning_rate, power_t
        self.batch_size, self.max_iter, self.shuffle = batch_size, max_iter, shuffle
        self.random_state, self.verbose, self.warm_start = random_state, verbose, warm_start
        self.momentum, self.nesterovs_momentum = momentum, nesterovs_momentum
        self.beta_1, self.beta_2, self.epsilon = beta_1, beta_2, epsilon
        self.early_stopping, self.validation_fraction = early_stopping, validation_fraction
        self.tol, self.n_iter_no_change = tol, n_iter_no_change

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

    def _check_parameters(self, partial: bool) -> None:
        count("max_iter", self.max_iter)
        for name in "alpha", "learning_rate_init", "power_t", "tol":
            amount(name, getattr(self, name))
        amount("validation_fraction", self.validation_fraction, below=1)
        if self.batch_size != "auto":
            count("batch_size", self.batch_size)
        if self.n_iter_no_change != math.inf:
            count("n_iter_no_change", self.n_iter_no_change)
        if self.solver not in ("adam", "sgd"):
            raise ValueError(f'solver must be "adam" or "sgd", got {self.solver!r}')
        if self.learning_rate not in _SCHEDULES:
            raise ValueError(f"learning_rate must be one of {_SCHEDULES}, got {self.learning_rate!r}")
        if partial and self.early_stopping:
            raise ValueError("partial_fit holds out no rows, so it needs early_stopping=False")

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
            rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))
            if not self._continues(partial):
                self._begin(self._network(X.shape[1], y.shape[1], output, rng), output)
            self._rng, self._optimizer = rng, _Penalised(self._solver(), self.model_)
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
        self.history_: History = self.history_ + history
        self.loss_curve_, self.loss_, self.n_iter_ = self.history_.loss, history.loss[-1], len(history.loss)
        if not partial and self.n_iter_ == self.max_iter:
            message = f"reached max_iter={self.max_iter} before converging"
            warnings.warn(message, ConvergenceWarning, stacklevel=4)

    def _begin(self, model: MLP, output: str | None) -> None:
        self.model_, self.history_, self.t_, self._idle = model, History(), 0, 0
        self.n_layers_, self.n_outputs_ = len(model.layers) + 1, len(model.layers[-1].neurons)
        self.out_activation_ = next((key for key, ours in _ACTIVATIONS.items() if ours == output), output)
        self.best_loss_: float | None = None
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

    @property
    def _schedule(self) -> str:
        return self.learning_rate if self.solver == "sgd" else "constant"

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

    def _network(self, n_in: int, n_out: int, output: str | None, rng: np.random.Generator) -> MLP:
        widths = np.atleast_1d(self.hidden_layer_sizes).tolist()
        hidden = [count("each of hidden_layer_sizes", width) for width in widths]
        activation = self.activation
        if isinstance(activation, str):
            activation = _ACTIVATIONS.get(activation, activation)
        return MLP(n_in, [*hidden, n_out], activation, output, init="xavier", seed=rng)

    def _solver(self) -> Optimizer:
        weights, lr = self.model_.parameters(), self.learning_rate_init
        if self.solver == "adam":
            return Adam(weights, lr, (self.beta_1, self.beta_2), self.epsilon)
        return SGD(weights, lr, self.momentum, nesterov=bool(self.nesterovs_momentum and self.momentum))

    def _outputs(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "model_")
        return self.model_.predict(validate_data(self, X, reset=False))


@lru_cache  # the same function each time, so that `partial_fit` finds its trace again
def _scaled(loss: Loss, factor: float) -> Loss:
    """Our losses average over the outputs, where scikit-learn's gradients sum."""
    return loss if factor == 1 else lambda output, target: loss(output, target) * factor


class MLPClassifier(ClassifierMixin, _MLP):  # type: ignore[misc]
    """A multilayer perceptron for two classes, several classes, or several labels to a row.

    The parameters are those of `sklearn.neural_network.MLPClassifier`. After `fit`, `model_` is the
    `MLP` and `history_` its `History`.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train on the rows of X and their labels, which may be text."""
        with self._undone_on_error():
            return self._learn(X, y, sample_weight, None, partial=False)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, classes: Any = None) -> Self:
        """Train for one more epoch on these rows. The first call needs all the `classes` that will come."""
        if classes is None and not hasattr(self, "model_"):
            raise ValueError("classes must be passed on the first call to partial_fit")
        with self._undone_on_error():
            return self._learn(X, y, sample_weight, classes, partial=True)

    def _learn(self, X: Any, y: Any, weights: Any, classes: Any, partial: bool) -> Self:
        X, y = self._examples(X, y, partial)
        check_classification_targets(y)
        if not self._continues(partial):
            labels = LabelBinarizer().fit(y if not partial or y.ndim == 2 else unique_labels(classes))
        else:
            labels, named = self._labels, classes if partial else y
            if named is not None and not np.array_equal(named := unique_labels(named), self.classes_):
                raise ValueError(f"training on needs the same classes: had {self.classes_}, got {named}")
        present = np.unique(y).tolist() if y.ndim == 1 else range(y.shape[1])
        if strangers := set(present).difference(labels.classes_.tolist()):
            raise ValueError(f"y has {sorted(strangers)}, which are not among the classes {labels.classes_}")
        targets = labels.transform(y)
        if labels.y_type_ == "multiclass":
            self._train(X, targets, weights, "softmax", cross_entropy, partial)
        else:
            loss = _scaled(binary_cross_entropy, targets.shape[1])
            self._train(X, targets, weights, "sigmoid", loss, partial)
        self._labels: LabelBinarizer = labels
        self.classes_: np.ndarray = labels.classes_
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Each row's most likely class, or its 0 or 1 for each label."""
        outputs = self._outputs(X)
        return np.asarray(self._labels.inverse_transform(outputs))

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each row's probability for each of `classes_`."""
        p = self._outputs(X)
        return p if p.ndim == 2 else np.column_stack([1 - p, p])[:, : len(self.classes_)]

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(self.predict_proba(X)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class MLPRegressor(RegressorMixin, _MLP):  # type: ignore[misc]
    """A multilayer perceptron that lowers half the squared error, on one target or several.

    The parameters are those of `sklearn.neural_network.MLPRegressor`. After `fit`, `model_` is the
    `MLP` and `history_` its `History`.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train on the rows of X and their targets."""
        with self._undone_on_error():
            return self._learn(X, y, sample_weight, partial=False)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train for one more epoch on these rows."""
        with self._undone_on_error():
            return self._learn(X, y, sample_weight, partial=True)

    def _learn(self, X: Any, y: Any, weights: Any, partial: bool) -> Self:
        X, y = self._examples(X, y, partial, y_numeric=True)
        targets = y.reshape(len(y), -1)
        self._train(X, targets, weights, None, _scaled(mse, targets.shape[1] / 2), partial)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The outputs, of shape (rows,) or (rows, targets)."""
        return self._outputs(X)
