"""`MLPClassifier` and `MLPRegressor`: `fit` behind scikit-learn's interface."""

import warnings
from typing import Any, Self

import numpy as np

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.preprocessing import LabelBinarizer
    from sklearn.utils import check_random_state, column_or_1d
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        'nn.sklearn needs scikit-learn, the extra gradlet[sklearn]. In the clone: pip install ".[sklearn]"'
    ) from error

from .arguments import amount, count
from .data import table
from .layers.dense import MLP
from .losses import Loss, binary_cross_entropy, cross_entropy, mse
from .optimizers import SGD, Adam, Optimizer
from .training.fit import fit
from .training.history import Patience

__all__ = ["MLPClassifier", "MLPRegressor"]

_ACTIVATIONS = {"identity": None, "logistic": "sigmoid"}  # where scikit-learn's names differ from ours


class _Penalised(Optimizer):
    """A solver with an L2 penalty that spares the biases, as scikit-learn's does."""

    def __init__(self, solver: Optimizer, model: MLP, strength: float) -> None:
        super().__init__(solver.params, solver.lr)
        self.solver = solver
        biases = {neuron.b for layer in model.layers for neuron in layer.neurons}
        self.state["penalty"] = np.array([0.0 if weight in biases else strength for weight in self.params])

    def rule(self, weight: Any, grad: Any, state: dict[str, Any], step: Any) -> Any:
        return self.solver.rule(weight, grad + state["penalty"] * weight, state, step)


class _MLP(BaseEstimator):  # type: ignore[misc]
    """What the two estimators share."""

    def __init__(
        self,
        hidden_layer_sizes: Any = (100,),
        activation: Any = "relu",
        *,
        solver: str = "adam",
        alpha: float = 1e-4,
        batch_size: int | str = "auto",
        learning_rate_init: float = 1e-3,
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
        n_iter_no_change: int = 10,
    ) -> None:
        self.hidden_layer_sizes, self.activation = hidden_layer_sizes, activation
        self.solver, self.alpha, self.learning_rate_init = solver, alpha, learning_rate_init
        self.batch_size, self.max_iter, self.shuffle = batch_size, max_iter, shuffle
        self.random_state, self.verbose, self.warm_start = random_state, verbose, warm_start
        self.momentum, self.nesterovs_momentum = momentum, nesterovs_momentum
        self.beta_1, self.beta_2, self.epsilon = beta_1, beta_2, epsilon
        self.early_stopping, self.validation_fraction = early_stopping, validation_fraction
        self.tol, self.n_iter_no_change = tol, n_iter_no_change

    @property
    def coefs_(self) -> list[np.ndarray]:
        """A copy of each layer's weights, of shape (inputs, outputs)."""
        return [layer.state_dict()["weight"].T for layer in self.model_.layers]

    @property
    def intercepts_(self) -> list[np.ndarray]:
        """A copy of each layer's biases."""
        return [layer.state_dict()["bias"] for layer in self.model_.layers]

    @property
    def _continues(self) -> bool:
        return self.warm_start and hasattr(self, "model_")

    def _examples(self, X: Any, y: Any, **checks: bool) -> tuple[np.ndarray, np.ndarray]:
        X, y = validate_data(self, X, y, multi_output=True, reset=not self._continues, **checks)
        if hasattr(y, "toarray"):
            y = y.toarray()
        return X, column_or_1d(y, warn=True) if y.shape[1:] == (1,) else y

    def _train(self, X: np.ndarray, y: np.ndarray, output: str | None, loss: Loss, weights: Any) -> None:
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))
        model = self.model_ if self._continues else self._network(X.shape[1], y.shape[1], output, rng)
        held_out = amount("validation_fraction", self.validation_fraction, below=1) * self.early_stopping
        batch = 200 if self.batch_size == "auto" else count("batch_size", self.batch_size)
        batch = max(1, min(batch, len(X) - round(held_out * len(X))))
        # The penalty is shared among a batch's rows, and a row of weight 2 counts as two.
        rows = batch * (1.0 if weights is None else float(table("sample_weight", weights).mean()) or 1.0)
        epochs, idle = count("max_iter", self.max_iter), count("n_iter_no_change", self.n_iter_no_change)
        self.history_ = fit(
            model,
            X,
            y,
            loss=loss,
            optimizer=_Penalised(self._solver(model), model, amount("alpha", self.alpha) / rows),
            epochs=epochs,
            batch_size=batch,
            shuffle=self.shuffle,
            seed=rng,
            validation=held_out if self.early_stopping else None,
            sample_weight=weights,
            patience=Patience(idle + 1, amount("tol", self.tol)),  # scikit-learn stops after more than n
            progress=bool(self.verbose),
        )
        self.model_: MLP = model
        self.loss_curve_ = self.history_.loss
        self.loss_, self.n_iter_ = self.loss_curve_[-1], len(self.loss_curve_)
        if self.n_iter_ == epochs:
            warnings.warn(f"reached max_iter={epochs} before converging", ConvergenceWarning, stacklevel=3)

    def _network(self, n_in: int, n_out: int, output: str | None, rng: np.random.Generator) -> MLP:
        widths = np.atleast_1d(self.hidden_layer_sizes).tolist()
        hidden = [count("each of hidden_layer_sizes", width) for width in widths]
        activation = self.activation
        if isinstance(activation, str):
            activation = _ACTIVATIONS.get(activation, activation)
        return MLP(n_in, [*hidden, n_out], activation, output, init="xavier", seed=rng)

    def _solver(self, model: MLP) -> Optimizer:
        weights, lr = model.parameters(), amount("learning_rate_init", self.learning_rate_init)
        if self.solver == "adam":
            return Adam(weights, lr, (self.beta_1, self.beta_2), self.epsilon)
        if self.solver == "sgd":
            return SGD(weights, lr, self.momentum, nesterov=bool(self.nesterovs_momentum and self.momentum))
        raise ValueError(f'solver must be "adam" or "sgd", got {self.solver!r}')

    def _outputs(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "model_")
        return self.model_.predict(validate_data(self, X, reset=False))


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
        X, y = self._examples(X, y)
        check_classification_targets(y)
        labels = LabelBinarizer().fit(y)
        if self._continues and not np.array_equal(labels.classes_, self.classes_):
            raise ValueError(f"warm_start needs the same classes: had {self.classes_}, got {labels.classes_}")
        targets = labels.transform(y)
        if labels.y_type_ == "multiclass":
            self._train(X, targets, "softmax", cross_entropy, sample_weight)
        else:
            self._train(X, targets, "sigmoid", _scaled(binary_cross_entropy, targets.shape[1]), sample_weight)
        self._labels = labels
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
        X, y = self._examples(X, y, y_numeric=True)
        targets = y.reshape(len(y), -1)
        self._train(X, targets, None, _scaled(mse, targets.shape[1] / 2), sample_weight)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The outputs, of shape (rows,) or (rows, targets)."""
        return self._outputs(X)
