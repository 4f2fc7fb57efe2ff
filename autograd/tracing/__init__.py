"""What code that is written once, to run eagerly and compiled, must know of a trace."""

from ..engine.functions import NO_INVERSE
from .condition import Condition, require
from .lines import TraceError, line_of, quoted, refusal, users_line
from .origins import is_library
from .trace import (
    LOOP_ADVICE,
    MAX_OPERATIONS,
    RETURN_IT,
    Trace,
    needs_graph,
    own_context,
    rehearsal,
    setting,
    unwatched,
)

__all__ = [
    "LOOP_ADVICE",
    "MAX_OPERATIONS",
    "NO_INVERSE",
    "RETURN_IT",
    "Condition",
    "Trace",
    "TraceError",
    "is_library",
    "line_of",
    "needs_graph",
    "own_context",
    "quoted",
    "refusal",
    "rehearsal",
    "require",
    "setting",
    "unwatched",
    "users_line",
]
