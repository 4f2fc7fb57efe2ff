"""Training and inference: what a layer can know about the batch that its row is in.

A module computes one row. Dropout also needs to know which row that is, and batch norm needs a mean over
all the rows. They ask the `Batch` in the context variable `current`, which whoever runs the rows has set.
"""

from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import Any, TypeVar

import numpy as np

from autograd import Value, mean
from autograd.engine.graph import as_value
from autograd.engine.value import Scalar, tracer
from autograd.tracing import needs_graph, own_context
from autograd.transforms.structure import pack

from .arguments import count
from .labels import check_indices
from .rows import array_of, rows_of

T = TypeVar("T")

HOW_TO_PASS_A_BATCH = "Use fit, or pass the rows together with nn.over_batch(model, X)"


class Batch:
    """A batch, as one run of one of its rows sees it. This base class is a row that came alone.

    In compiled code `step`, `row` and `size` are traced Values, so a layer uses them only through
    arithmetic, `where` and `require`.
    """

    frozen: frozenset[int] = frozenset()  # the ids of the BatchNorms that `fit` leaves as they are

    def __init__(
        self, step: Scalar | None = None, row: Scalar = 0, size: Scalar = 1, training: bool | None = True
    ) -> None:
        self.step = step  # counts from 1. None in a hand-written loop, where each Dropout counts for itself
        self.size = size
        self.training = training  # None leaves it to each module's `train()` and `eval()`
        self.own_steps: dict[int, int] = {}  # those counts, by the Dropout's id
        self.begin(row)

    def begin(self, row: Scalar) -> None:
        """Start a run of the row at this position."""
        self.row, self.sites = row, 0
        self.kept: dict[Value, Scalar] = {}

    def next_sites(self, layer: str, count: int) -> range:
        """Numbers for some random choices, which no other choice in this run of the row will have."""
        _refuse_in_a_loop(f"uses {layer}")
        self.sites += count
        return range(self.sites - count, self.sites)

    def mean(self, xs: list[Scalar]) -> list[Any]:
        """The mean over the batch's rows of each of this row's xs."""
        raise ValueError(f"batch_mean needs a batch, but this row came alone. {HOW_TO_PASS_A_BATCH}")

    def keep(self, buffer: Value, new: Scalar) -> None:
        """Set a running statistic after the step. `new` must be the same for every row."""
        self.kept[buffer] = new

    def latest(self, buffer: Value) -> Scalar:
        """A running statistic as it will be after the step, for a layer that runs twice in a row."""
        return self.kept.get(buffer, buffer)


current: ContextVar[Batch] = ContextVar("batch")  # until someone sets it, each module's own mode decides


def is_training(own_mode: bool) -> bool:
    """Whether a module whose own mode is this should train now."""
    training = current.get(_NOBODY).training
    return own_mode if training is None else training


def is_unset() -> bool:
    """Whether the caller has said nothing of a batch or of inference."""
    return current.get(_NOBODY) is _NOBODY


def this_batch() -> Batch:
    """The batch that the row being computed is in."""
    return current.get(None) or Batch(training=None)


@own_context
def alone(forward: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
    """Compute a row that came in no batch."""
    current.set(this_batch())
    return forward(*args, **kwargs)


_NOBODY = Batch(training=None)


def _refuse_in_a_loop(deed: str) -> None:
    """A loop's body is traced once, so all its turns would share what each should have its own of."""
    trace: Any = tracer.get()
    if trace and trace.open:
        trace.refuse(
            f"{deed} inside the body of a loop",
            "Apply it to the loop's rows or outputs, or write a Python for loop",
        )


class TracedBatch(Batch):
    """One traced row, which stands for every row of every batch."""

    def mean(self, xs: list[Scalar]) -> list[Any]:
        """A sum over the rows, left for the compiler to take."""
        trace: Any = tracer.get()
        return [x / self.size for x in trace.across(xs)] if xs else []


class _Waiting(BaseException):
    """Ends a row's run at a mean that needs the other rows. A user's `except Exception` lets it pass."""


class EagerBatch(Batch):
    """Runs the rows in Python, with one more pass over them for each mean."""

    def __init__(self, size: int, step: Scalar | None = None, training: bool | None = True) -> None:
        super().__init__(step, 0, size, training)
        self.positions = range(size)
        self.means: list[list[Any]] = []  # those that earlier passes found, in the order asked for

    def begin(self, row: Scalar) -> None:
        """Start a run of the row at this position."""
        super().begin(row)
        self.asked = 0

    def mean(self, xs: list[Scalar]) -> list[Any]:
        """The mean if an earlier pass found it. If not, the row hands in its xs and stops."""
        if self.asked == len(self.means):
            raise _Waiting(xs)
        self.asked += 1
        return list(self.means[self.asked - 1])

    def run(self, f: Callable[[int], T]) -> Iterator[T]:
        """`f(row)` for each position in the batch, in order."""
        while True:
            waiting: list[list[Scalar]] = []
            for row in self.positions:
                self.begin(row)
                try:
                    result = self._as_current(f, row)
                except _Waiting as stop:
                    waiting.append(stop.args[0])
                else:
                    yield result
            if not waiting:
                return
            if len(waiting) != self.size or len(set(map(len, waiting))) > 1:
                raise ValueError("every row of a batch must make the same calls of batch_mean, of one length")
            self.means.append([mean(column) for column in zip(*waiting, strict=True)])

    @own_context
    def _as_current(self, f: Callable[[int], T], row: int) -> T:
        current.set(self)
        needs_graph.set(True)
        return f(row)

    def commit(self) -> None:
        """Write the running statistics that the rows kept."""
        numbers = [as_value(new).data for new in self.kept.values()]
        for buffer, new in zip(self.kept, numbers, strict=True):
            buffer.data = new


def batch_mean(xs: Iterable[Any]) -> np.ndarray:
    """For each of this row's xs, its mean over the rows of the batch. Gradients flow to every row.

    A module or a loss may call it under `fit` or `over_batch`.
    """
    _refuse_in_a_loop("takes a mean over the batch")
    row = array_of("batch_mean", xs)
    return pack(this_batch().mean(row.ravel().tolist()), row.shape or (1,))


def over_batch(f: Callable[..., T], *arrays: Any, step: int | None = None) -> list[T]:
    """`f(*row)` for each row of the arrays, as one batch: how a hand-written loop trains a `BatchNorm`.

    Modules keep the mode that `train()` or `eval()` gave them. f runs once more for each `batch_mean`.
    Dropout and Noise draw afresh for each batch, unless `step` gives them the numbers of that step.

    >>> over_batch(lambda x: x - batch_mean(x), [[1.0], [5.0]])
    [array([-2.]), array([2.])]
    """
    check_indices({f"array {k}": array for k, array in enumerate(arrays)})
    columns = list(map(rows_of, arrays))
    lengths = list(map(len, columns))
    if len(set(lengths)) != 1:
        raise ValueError(f"over_batch needs one or more arrays with one number of rows, got {lengths}")
    around = current.get(_NOBODY)
    batch = EagerBatch(lengths[0], None if step is None else count("step", step), around.training)
    batch.frozen = around.frozen
    results = list(batch.run(lambda row: f(*(column[row] for column in columns))))
    batch.commit()
    return results
