"""Pictures of training runs and of models.

Each function draws on the matplotlib axes `ax`, or on a new figure. None calls `show`.
"""

try:
    import matplotlib  # noqa: F401
except ImportError as error:
    raise ImportError(
        'nn.plot needs matplotlib, from the extra gradlet[plot]. In a clone, run: pip install ".[plot]"'
    ) from error

from .animation import boundary_animation
from .boundary import decision_boundary
from .curves import history
from .diagram import network
from .functions import activation_functions
from .recording import Recording
from .sizes import gradients
from .units import activations, histograms
from .weight_maps import weights

__all__ = [
    "Recording",
    "activation_functions",
    "activations",
    "boundary_animation",
    "decision_boundary",
    "gradients",
    "histograms",
    "history",
    "network",
    "weights",
]
