"""A capture as machine code: all that the driver knows of the later stages."""

from ..trace.settling import Settling
from .call import Failed, ForCall, is_one_piece
from .hubs import evaluate, pattern
from .rows import ForRows

__all__ = ["Failed", "ForCall", "ForRows", "is_one_piece"]

Settling.evaluate, Settling.pattern = evaluate, pattern
