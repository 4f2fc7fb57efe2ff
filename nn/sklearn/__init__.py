"""`MLPClassifier` and `MLPRegressor`: `fit` behind scikit-learn's interface."""

try:
    from .estimators import MLPClassifier, MLPRegressor
except ImportError as error:
    raise ImportError(
        'nn.sklearn needs scikit-learn, the extra gradlet[sklearn]. In the clone: pip install ".[sklearn]"'
    ) from error

__all__ = ["MLPClassifier", "MLPRegressor"]
