"""What a walk finds, and what it is told to pass over."""

from typing import Any

from ....tracing.bytecode import Line, Names
from ..watches import Route, Watch


class Unwatched:
    """The base of what the compiler itself keeps on things that a function can reach."""

    __slots__ = ()


# By class, the attributes in which a library keeps its own books. They count only if a user reads them.
BOOKKEEPING: dict[type, set[str]] = {}


class Reach:
    """The outcome of one walk from some roots."""

    def __init__(self) -> None:
        self.watches: list[Watch] = []  # on what the function may read
        self.outputs: list[Watch] = []  # on what it only writes to
        self.logs: set[int] = set()  # the ids of the lists that it only appends to
        self.obstacle: tuple[Route, str] | None = None  # what a trace would spoil or miss, and of which kind
        self.blind: Route | None = None  # what could change unseen
        self.doubtful = False  # whether it calls code that could not be read
        self.peeks = False  # whether it might depend on a random generator without drawing from it
        self.hashes = False  # whether it may look a number up in a set or a dict
        self.identity: Line | None = None  # where it might test a comparison by `is`
        self.asks_for_floats: Line | None = None  # where it might test whether a number is a float
        self.start = Route()  # the first of the user's functions
        self.named: Names = {}  # the attributes and builtins that the user's own code reads
        self.read_by_user: Names = {}  # the attributes alone
        self.stores: Names = {}
        self.attributes: set[str] = set()  # that any code reads
        self.seen: dict[int, Any] = {}
        self.variables: set[tuple[int, str]] = set()  # those watched, by the id of their namespace and name
