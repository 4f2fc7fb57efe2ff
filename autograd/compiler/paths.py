"""The driver: one compiled path for each way through a function's branches, for as long as it is right.

A path's guards say whether a call or a row belongs on it. The first guard that fails leads to the path that
agrees up to there, so paths form a tree. `fit` and `predict` allow no branch, so theirs is a single path.
"""

import os
import threading
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from ..tracing import LOOP_ADVICE, MAX_OPERATIONS, quoted
from ..tracing.collector import collector_paused
from ..tracing.origins import Unwatched
from ..transforms.structure import identity
from .budget import FEW_BRANCHES, PAYBACK, Budget, NotBuilt, warn_eager
from .trace.capture import Capture
from .trace.snapshot import Snapshot

MAX_PATHS = 32  # for one function, over all shapes of arguments
_MOST_SINGLE_PATHS = 4

Make = Callable[[Snapshot], tuple[Capture, Any]]  # traces a function, and builds its code


class Path:
    """One trace as machine code, and the paths that leave it at each of its guards."""

    def __init__(self, captured: Capture, code: Any) -> None:
        self.code, self.branch_lines = code, captured.trace.branch_lines
        self.others: dict[int, Path] = {}
        self.runs, self.is_current = 0, True


class Version:
    """The paths that were traced while all that the function depends on was as in one snapshot."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.first: dict[Hashable, Path] = {}  # by the structure of the arguments
        self.paths: list[Path] = []
        self.asked: Counter[Hashable] = Counter()  # the calls and rows that have wanted each missing path
        self.change = ""  # what made the version before this one stale, and the way out

    def forget(self) -> None:
        """Drop every path."""
        for path in self.paths:
            path.is_current = False
        self.first.clear()
        self.paths.clear()


class Paths(Unwatched):
    """All the compiled paths of one function. A copy of it, or a pickle, starts with none."""

    __slots__ = ("_budget", "_locks", "_versions")

    def __init__(self) -> None:
        self._versions: dict[Hashable, Version] = {}
        self._budget = Budget()
        self._locks: dict[int, threading.RLock] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Paths, ()

    def _lock(self) -> threading.RLock:
        """One for each process: after a fork, the thread that held the parent's is not there to free it."""
        return self._locks.setdefault(os.getpid(), threading.RLock())

    def version(self, roots: Sequence[Any]) -> Version:
        """The paths that are right for these functions and modules as they are now."""
        key = tuple(map(identity, roots))
        old = self._versions.get(key)
        if old and old.snapshot.holds():
            return old
        # What is unseen calls for a new trace, but not for a new search.
        version = Version(old.snapshot if old and old.snapshot.holds_where_seen() else Snapshot(roots))
        if old:
            if old.paths:
                self._budget.retire(sum(path.runs for path in old.paths))
            old.forget()
            version.change, version.snapshot.traces = old.snapshot.culprit(), old.snapshot.traces[-MAX_PATHS:]
        if old or len(self._versions) < MAX_PATHS:
            self._versions[key] = version
        return version

    def single(
        self, roots: Sequence[Any], key: Hashable, make: Make, rows: int = PAYBACK, patient: bool = False
    ) -> Any:
        """The code for some rows of a function that may not branch. Call it within `or_eagerly`.

        A `patient` caller has too little work to repay even a first build, and wants no warning.
        """
        version = self.version(roots)
        if not (path := version.first.get(key)):
            with self._lock():  # each call may bring a loss of its own, so make room rather than run out
                self._versions[tuple(map(identity, roots))] = version
                for kept in self._versions, version.first:
                    for oldest in [x for x in kept if kept[x] is not version][: 1 - _MOST_SINGLE_PATHS]:
                        del kept[oldest]
                version.paths[:] = version.first.values()
                if not (path := self.grow(version, None, key, make, rows, patient)):
                    raise NotBuilt
        path.runs += rows
        return path.code

    def grow(
        self,
        version: Version,
        parent: Path | None,
        key: Any,
        make: Make,
        waiting: int = 1,
        patient: bool = False,
    ) -> Path | None:
        """The path that leaves `parent` at a guard, or a first path, for `waiting` calls or rows.

        None if they should run eagerly.
        """
        with self._lock():
            siblings: dict[Any, Path] = parent.others if parent else version.first
            if key in siblings:  # another thread has built it
                return siblings[key]
            version.asked[parent, key] += waiting
            is_full = self._is_full(version)
            if is_full or (
                version.asked[parent, key] < PAYBACK and (patient or self._waits(version, parent))
            ):
                for_good = is_full or bool(version.snapshot.found.unseen)
                if not patient and self._budget.is_time_to_warn(waiting, for_good):
                    warn_eager(_reason(version, parent))
                return None
            moves = version.snapshot.moves
            with collector_paused():
                path = Path(*make(version.snapshot))
            if version.snapshot.moves != moves:  # the trace changed what the other paths read
                version.forget()
                if parent:
                    return path
            version.paths.append(path)
            return siblings.setdefault(key, path)

    def _is_full(self, version: Version) -> bool:
        versions = list(self._versions.values())
        paths = [path for each in versions for path in each.paths]
        size = sum(getattr(path.code, "size", 0) for path in paths)
        return len(paths) >= MAX_PATHS or size >= MAX_OPERATIONS or version not in versions

    def _waits(self, version: Version, parent: Path | None) -> bool:
        """Whether a path is unlikely to be used again."""
        if parent:
            return parent.branch_lines.total() > FEW_BRANCHES
        is_fleeting = self._budget.is_spent or bool(version.snapshot.found.unseen)
        return is_fleeting and bool(version.change) and not version.paths

    def note_failed_checks(self, version: Version, runs: int) -> None:
        """Count calls or rows that failed a check, and that eager code then answered."""
        if self._budget.is_time_to_warn(runs):
            warn_eager(
                f"{quoted(version.snapshot.found.start.line)} meets NaN or infinity in a derivative or a "
                "custom_op. Keep those out, even of numbers that are not used"
            )


def _reason(version: Version, parent: Path | None) -> str:
    """Why a path is missing."""
    if parent:
        ((line, _),) = parent.branch_lines.most_common(1)
        return f"{quoted(line)} branches into too many paths. Use where, or {LOOP_ADVICE}"
    if version.change and not version.paths:
        return version.change
    return (
        f"{quoted(version.snapshot.found.start.line)} has been traced for too many different shapes, "
        "integers, strings or functions. Pass a number that varies as a float, and keep shapes fixed"
    )
