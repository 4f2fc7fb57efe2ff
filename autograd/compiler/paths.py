"""The driver: one compiled path for each way through a function's branches, for as long as it is right.

A path's guards say whether a call or a row belongs on it. The first guard that fails leads to the path that
agrees up to there, so paths form a tree. `fit` and `predict` allow no branch, so theirs is a single path.
"""

import sys
import threading
import traceback
import warnings
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from ..tracing import LOOP_ADVICE, MAX_OPERATIONS, is_library, quoted
from ..tracing.collector import collector_paused
from ..transforms.structure import identity
from .trace.capture import Capture
from .trace.reach import Unwatched
from .trace.snapshot import Snapshot

MAX_PATHS = 32  # for one function, over all shapes of arguments

# What is worth building is reckoned in eager runs, not in seconds, so that every run decides alike.
_PRICE = 25  # a build takes at least as long as this many eager runs
_RISKED = 0.1  # the share of the time spent running eagerly that may go on builds
_FEW_BRANCHES = 8  # a path with no more is likely to be taken again, and is built at once
_MANY_BRANCHES = 32  # even a first path with more is built only once it has been taken twice
_FREE_RETRACES = 16
_GRACE = 8  # fewer eager runs than this cost less than the build that they saved, so need no warning
_MOST_SINGLE_PATHS = 4


class Path:
    """One trace as machine code, and the paths that leave it at each of its guards."""

    def __init__(self, captured: Capture, code: Any, was_paid_for: bool) -> None:
        self.code, self.was_paid_for = code, was_paid_for
        self.branch_lines = captured.trace.branch_lines
        self.others: dict[int, Path] = {}
        self.runs, self.is_current = 0, True


class Version:
    """The paths that were traced while all that the function can reach was as in one snapshot."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.first: dict[Hashable, Path] = {}  # by the structure of the arguments
        self.paths: list[Path] = []
        self.unbuilt: dict[Hashable, list[int]] = {}  # likewise, which ways the traces not built went
        self.branch_lines: Counter[Any] = Counter()  # of the last of those
        self.change = ""  # the line that reads whatever made the version before this one stale
        self.single_rows = 0  # calls so far on one row

    def repays_building(self, key: Hashable) -> bool:
        """Count a call on a single row, and say whether it should use machine code."""
        self.single_rows += 1
        return key in self.first or self.single_rows > _PRICE


class Paths(Unwatched):
    """All the compiled paths of one function. A copy of it, or a pickle, starts with none."""

    __slots__ = ("_lock", "_retraces", "_spare", "_versions", "_warned")

    def __init__(self) -> None:
        self._versions: dict[Hashable, Version] = {}
        self._spare = 0.0  # the credit for builds, besides what the present paths have earned
        self._retraces, self._warned = 0, 0
        self._lock = threading.RLock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Paths, ()

    def version(self, roots: Sequence[Any]) -> Version:
        """The paths that are right for these functions and modules as they are now."""
        key = tuple(map(identity, roots))
        old = self._versions.get(key)
        if old and old.snapshot.holds():
            return old
        version = Version(Snapshot(roots))
        if old:
            self._drop(old)
            version.change, version.snapshot.traces = old.snapshot.culprit(), old.snapshot.traces[-MAX_PATHS:]
        if old or len(self._versions) < MAX_PATHS:
            self._versions[key] = version
        return version

    def single(
        self, roots: Sequence[Any], key: Hashable, make: Callable[[Snapshot], tuple[Capture, Any]]
    ) -> Any:
        """The code for a function that may not branch. If there is none that is right, `make` gives it."""
        version = self.version(roots)
        if not (path := version.first.get(key)):
            with self._lock, collector_paused():
                moves = version.snapshot.moves
                path = Path(*make(version.snapshot), was_paid_for=False)
                if version.snapshot.moves != moves:
                    version.first.clear()
                version.first[key] = path
                for kept in self._versions, version.first:
                    for oldest in list(kept)[:-_MOST_SINGLE_PATHS]:
                        del kept[oldest]
        return path.code

    def grow(
        self,
        version: Version,
        parent: Path | None,
        key: Any,
        trace: Callable[[], Capture],
        build: Callable[[Capture], Any],
        waiting: int = 1,
    ) -> Path | None:
        """The path that leaves `parent` at a guard, or a first path. None if it is not worth building.

        `waiting` calls or rows must otherwise run eagerly.
        """
        with self._lock:
            siblings: dict[Any, Path] = parent.others if parent else version.first
            if key in siblings:  # another thread has built it
                return siblings[key]
            self._spare += _RISKED * waiting
            price = self._price(version, parent, key, waiting)
            if price is None or (price and price > self._credit()):
                self._warn(version, parent, _GRACE if price is None else waiting)
                return None
            self._spare -= price
            self._retraces += bool(version.change and not version.paths)
            with collector_paused():
                moves, captured = version.snapshot.moves, trace()
                if has_moved := version.snapshot.moves != moves:  # it changed what the other paths read
                    self._drop(version)
                if not (parent or price or waiting >= _PRICE or _may_recur(version, key, captured)):
                    return None
                path = Path(captured, build(captured), was_paid_for=bool(price))
            if has_moved and parent:
                return path
            version.paths.append(path)
            return siblings.setdefault(key, path)

    def _drop(self, version: Version) -> None:
        for path in version.paths:
            self._spare, path.is_current = self._spare + path.runs, False
        version.first.clear()
        version.paths.clear()

    def _all(self) -> list[Path]:
        return [path for version in list(self._versions.values()) for path in version.paths]

    def _credit(self) -> float:
        return self._spare + sum([path.runs for path in self._all()])

    def _price(self, version: Version, parent: Path | None, key: Any, waiting: int) -> float | None:
        """The credit that one more path takes, or None if there is no room for it."""
        paths = self._all()
        if len(paths) >= MAX_PATHS or sum([path.code.size for path in paths]) >= MAX_OPERATIONS:
            return None
        if version not in self._versions.values():
            return None
        if parent is None:
            if version.change and version.snapshot.reach.blind and waiting < _PRICE:
                return None  # it would be stale by the next call
            is_restless = version.change and not version.paths and self._retraces >= _FREE_RETRACES
            return _PRICE if is_restless or len(version.unbuilt.get(key, ())) > 1 else 0
        if parent.branch_lines.total() <= _FEW_BRANCHES:
            return 0
        # Each path that has not paid for itself doubles the price of the next.
        return float(_PRICE << sum([path.was_paid_for and path.runs < _PRICE for path in paths]))

    def _passes_grace(self, runs: int) -> bool:
        was_quiet, self._warned = self._warned < _GRACE, self._warned + runs
        return was_quiet and self._warned >= _GRACE

    def note_doubts(self, version: Version, runs: int) -> None:
        """Count calls or rows that failed a check, and that eager code then answered."""
        if self._passes_grace(runs):
            warn_eager(
                f"{quoted(version.snapshot.reach.start.line)} meets NaN or infinity in a derivative or a "
                "custom_op. Keep those out, even of numbers that are not used"
            )

    def _warn(self, version: Version, parent: Path | None, runs: int) -> None:
        if not self._passes_grace(runs):
            return
        if branch_lines := (parent or version).branch_lines:
            ((line, _),) = branch_lines.most_common(1)
            warn_eager(f"{quoted(line)} branches into too many paths. Use where, or {LOOP_ADVICE}")
        elif version.change and not version.paths:
            warn_eager(
                f"{version.change} from call to call. Pass it in as an argument, or hold it in a Value"
            )
        else:
            warn_eager(
                f"{quoted(version.snapshot.reach.start.line)} has been traced for too many different shapes, "
                "integers, strings or functions. Pass a number that varies as a float, and keep shapes fixed"
            )


def _may_recur(version: Version, key: Hashable, captured: Capture) -> bool:
    """Whether a first path is likely to be taken again. An adaptive solver's, say, is not."""
    if captured.trace.branch_lines.total() <= _MANY_BRANCHES:
        return True
    way, earlier = hash(tuple(guard.op for guard in captured.guards)), version.unbuilt.setdefault(key, [])
    if way in earlier:
        return True
    earlier.append(way)
    version.branch_lines = captured.trace.branch_lines
    return False


def warn_eager(reason: object) -> None:
    """Say, at the user's line, why something is slow and what would make it fast."""
    frames = enumerate(traceback.walk_stack(sys._getframe()), 1)
    level = next((k for k, (frame, _) in frames if not is_library(frame.f_globals.get("__name__"))), 1)
    warnings.warn(f"running eagerly, which is far slower: {reason}", RuntimeWarning, level)
