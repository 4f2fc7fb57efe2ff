"""Errors that name the line which the user wrote."""

import ast
import linecache
import traceback
from collections.abc import Iterable
from itertools import takewhile
from types import FrameType

from .origins import library_of

_LOOPS = ast.For, ast.While, ast.ListComp, ast.GeneratorExp, ast.DictComp, ast.SetComp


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


def is_in_a_loop(frame: FrameType) -> bool:
    """Whether a line of the user's, from `frame` out to the compiler, lies in a loop or cannot be read."""
    inside = takewhile(
        lambda each: not each[0].f_globals.get("__name__", "").endswith(".capture"),
        traceback.walk_stack(frame),
    )
    lines = [line for each in inside if (line := first_of_users([each]))]
    try:
        sources = {file: ast.parse("".join(linecache.getlines(file))) for file, _ in lines}
    except SyntaxError:
        return True
    return not all(source.body for source in sources.values()) or any(
        isinstance(node, _LOOPS) and node.lineno <= number <= (node.end_lineno or 0)
        for file, number in lines
        for node in ast.walk(sources[file])
    )


def quoted(line: tuple[str, int] | None) -> str:
    """A line's file, number and text."""
    if not line:
        return "the function"
    text = linecache.getline(*line).strip()
    return f"{line[0]}:{line[1]}" + (f": `{text}`" if text else "")


def refusal(line: str, deed: str, advice: str) -> TraceError:
    """The error for a line that does something."""
    return TraceError(f"{line} {deed}, which cannot be compiled. {advice}")
