"""A capture as machine code: all that the driver knows of the later stages."""

from ..trace.settling import Settling
from .call import Failed, ForCall
from .hubs import evaluate, pattern
from .rows import ForRows

__all__ = ["Failed", "ForCall", "ForRows"]

Settling.evaluate, Settling.pattern = evaluate, pattern
