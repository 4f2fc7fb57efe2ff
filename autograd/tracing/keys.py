"""Refuses a Value as a dict key or set member, where it stands for one of the user's plain numbers.

A Value hashes by identity, so `v in {5, 6}` would be False whatever its number.
"""

import sys

from ..engine.graph import is_older, now, op_of
from ..engine.value import Value, key_check, tracer
from .failures import explanation
from .lines import TraceError, users_line
from .origins import OURS


class plain_numbers:
    """A block in which the user's function gets Values for its plain numbers."""

    def __enter__(self) -> None:
        self._since = now()
        self._token = key_check.set(key_check.get() or self._check)

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        key_check.reset(self._token)
        if error and (clearer := explanation(error)):
            raise clearer from error

    def _check(self, key: Value) -> None:
        caller = sys._getframe(2)
        is_ours = caller.f_globals.get("__name__", "").startswith(OURS)
        if is_ours or (is_older(key, self._since) and not op_of(key)):  # a weight makes a good key
            return
        error = TraceError(
            f"{users_line(caller)} uses a Value as a dict key or a set member, where it would match no "
            "number. Write int(v), compare with ==, or use take(table, v). To key by identity, use id(v)"
        )
        if not (trace := tracer.get()):
            raise error
        trace.error = trace.error or error  # raised when the trace ends, unless a plainer one comes first
