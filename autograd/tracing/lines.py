"""Errors that name the line which the user wrote."""

import linecache
import traceback
from collections.abc import Iterable
from types import FrameType

from .origins import library_of


class TraceError(RuntimeError):
    """The function does something that compiled code could not repeat."""


def users_line(frame: FrameType) -> str:
    """The file, number and text of the innermost line, from `frame` outwards, that the user wrote."""
    return quoted(first_of_users(traceback.walk_stack(frame)))


def line_of(error: BaseException) -> str:
    """Likewise, from where an error was raised."""
    return quoted(first_of_users(reversed(list(traceback.walk_tb(error.__traceback__)))))


def first_of_users(frames: Iterable[tuple[FrameType, int]]) -> tuple[str, int] | None:
    for frame, line in frames:
        if not library_of(frame.f_globals):
            return frame.f_code.co_filename, line
    return None


def quoted(line: tuple[str, int] | None) -> str:
    """A line's file, number and text."""
    if not line:
        return "the function"
    text = linecache.getline(*line).strip()
    return f"{line[0]}:{line[1]}" + (f": `{text}`" if text else "")


def refusal(line: str, deed: str, advice: str) -> TraceError:
    """The error for a line that does something."""
    return TraceError(f"{line} {deed}, which cannot be compiled. {advice}")
