"""The classifier and the regressor, which turn labels into targets and outputs into answers."""

from functools import lru_cache
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.preprocessing import LabelBinarizer
from sklearn.utils.multiclass import check_classification_targets, unique_labels

from ..losses import Loss, binary_cross_entropy, cross_entropy, mse
from .base import BaseMLP


@lru_cache  # the same function each time, so that `partial_fit` finds its trace again
def _scaled(loss: Loss, factor: float) -> Loss:
    """Our losses average over the outputs, where scikit-learn's gradients sum."""
    return loss if factor == 1 else lambda output, target: loss(output, target) * factor


class MLPClassifier(ClassifierMixin, BaseMLP):  # type: ignore[misc]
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


class MLPRegressor(RegressorMixin, BaseMLP):  # type: ignore[misc]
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
