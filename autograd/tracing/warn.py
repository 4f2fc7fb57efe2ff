"""Warnings that point to the line which the user wrote."""

import sys
import traceback
import warnings

from . import is_library


def warn_user(message: str, category: type[Warning]) -> None:
    """Warn at the innermost line that is no library's."""
    frames = enumerate(traceback.walk_stack(sys._getframe()), 1)
    level = next((k for k, (frame, _) in frames if not is_library(frame.f_globals.get("__name__"))), 1)
    warnings.warn(message, category, level)
