"""A capture as machine code: all that the driver knows of the later stages."""

from ..trace.resolver import Resolver
from .call import Failed, ForCall
from .hubs import evaluate, pattern
from .rows import ForRows

__all__ = ["Failed", "ForCall", "ForRows"]

Resolver.evaluate, Resolver.pattern = evaluate, pattern
