"""The built-in modules."""

from .dense import MLP, Layer, Neuron, Sequential
from .embedding import Embedding

__all__ = ["MLP", "Embedding", "Layer", "Neuron", "Sequential"]
