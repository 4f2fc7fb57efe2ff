"""The built-in modules."""

from .dense import MLP, Layer, Neuron, Sequential
from .dropout import Dropout
from .embedding import Embedding
from .images import Conv2d, Flatten, MaxPool2d
from .norms import BatchNorm, LayerNorm
from .recurrent import LSTM

__all__ = [
    "LSTM", "MLP", "BatchNorm", "Conv2d", "Dropout", "Embedding", "Flatten", "Layer", "LayerNorm",
    "MaxPool2d", "Neuron", "Sequential",
]  # fmt: skip
