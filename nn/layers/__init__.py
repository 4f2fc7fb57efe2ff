"""The built-in modules."""

from .dense import MLP, Layer, Linear, Neuron, Sequential
from .dropout import Dropout, Noise
from .embedding import Embedding
from .images import Conv2d, Flatten, MaxPool2d
from .norms import BatchNorm, LayerNorm
from .recurrent import GRU, LSTM

__all__ = [
    "GRU", "LSTM", "MLP", "BatchNorm", "Conv2d", "Dropout", "Embedding", "Flatten", "Layer", "LayerNorm",
    "Linear", "MaxPool2d", "Neuron", "Noise", "Sequential",
]  # fmt: skip
