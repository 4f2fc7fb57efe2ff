"""Neural networks made of `autograd` Values."""

import importlib
from types import ModuleType

from .checkpoints.files import load, save
from .layers import (
    GRU,
    LSTM,
    MLP,
    BatchNorm,
    Conv2d,
    Dropout,
    Embedding,
    Flatten,
    Layer,
    LayerNorm,
    Linear,
    MaxPool2d,
    Neuron,
    Noise,
    Sequential,
)
from .losses import (
    binary_cross_entropy,
    binary_cross_entropy_with_logits,
    cross_entropy,
    cross_entropy_with_logits,
    hinge,
    mse,
)
from .metrics import accuracy
from .modes import batch_mean, over_batch
from .module import Module
from .optimizers import SGD, Adam, AdamW, Optimizer, RMSprop
from .training.evaluation import evaluate
from .training.fit import fit
from .training.history import History
from .training.run import DivergenceError

__all__ = [
    "GRU",
    "LSTM",
    "MLP",
    "SGD",
    "Adam",
    "AdamW",
    "BatchNorm",
    "Conv2d",
    "DivergenceError",
    "Dropout",
    "Embedding",
    "Flatten",
    "History",
    "Layer",
    "LayerNorm",
    "Linear",
    "MaxPool2d",
    "Module",
    "Neuron",
    "Noise",
    "Optimizer",
    "RMSprop",
    "Sequential",
    "accuracy",
    "batch_mean",
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "cross_entropy",
    "cross_entropy_with_logits",
    "evaluate",
    "fit",
    "hinge",
    "load",
    "mse",
    "over_batch",
    "save",
]


def __getattr__(name: str) -> ModuleType:
    """Import `nn.plot` and `nn.sklearn` on first use: they need extras, which are slow to load."""
    if name in ("plot", "sklearn"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
