"""What a run trains: a model, its loss and its optimiser, which give and take a `TrainingState`."""

import struct
from collections.abc import Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from autograd import Value
from autograd.engine.graph import nodes, numbers, set_numbers

from ..data import Dataset
from ..layers.norms import BatchNorm
from ..module import Module
from ..optimizers import Adam, Optimizer
from .objective import Objective
from .state import TrainingState


class _Held(NamedTuple):
    weights: list[Value]
    buffers: list[Value]
    norms: list[BatchNorm]
    checked: list[Value]  # the last optimiser's weights that were all found to belong
    addresses: bytes  # theirs


# Searching a model takes longer than a step. What its snapshot does not watch, the loss cannot reach.
_held: WeakKeyDictionary[Any, _Held] = WeakKeyDictionary()


def addresses(values: Sequence[Value]) -> bytes:
    """What is equal only for lists of the very same Values. Their `==` would compare their numbers."""
    return np.fromiter(values, object, len(values)).tobytes()


def are_same(these: Sequence[Value], those: Sequence[Value]) -> bool:
    """Whether two lists hold the very same Values."""
    return these is those or (
        len(these) == len(those) and (not these or addresses(these) == addresses(those))
    )


class Trainee:
    """A model, its loss and its optimiser. The default, `Adam`, follows the model's weights."""

    def __init__(self, objective: Objective, optimizer: Optimizer | None, clip_norm: float | None) -> None:
        self.objective, self.clip_norm, self.follows_model = objective, clip_norm, optimizer is None
        self._find()
        self.optimizer = optimizer or Adam(self.held.weights)
        self._addresses = addresses(self.optimizer.params)
        is_known = self._addresses == self.held.addresses
        self.weights = (
            self.held.checked if is_known else list(self.optimizer.params)
        )  # never changed in place
        self._stored: tuple[list[float], np.ndarray] = [], np.empty(0)
        self._freeze()

    def _find(self) -> None:
        model, found = self.objective.model, self.objective.version.snapshot.found
        if (held := _held.get(found)) is None:
            modules = [root for root in self.objective.roots if isinstance(root, Module)]
            buffers = [x for root in modules for x in root.buffers()]
            parts = [part for root in modules if buffers for _, part in root._modules("", set())]
            norms = [part for part in parts if isinstance(part, BatchNorm)]
            held = _held[found] = _Held(model.parameters(), buffers, norms, [], b"")
        self.held, self.buffers, self._found = held, held.buffers, found

    def _freeze(self) -> None:
        """A BatchNorm with no weight in the optimiser is frozen."""
        trained = set(map(id, self.weights)) if self.held.norms else set()
        frozen = [x for x in self.held.norms if trained.isdisjoint(map(id, [*x.weight, *x.bias]))]
        self.objective.frozen = frozenset(map(id, frozen))

    def look_again(self) -> bool:
        """Take up what a callback did to the model and the optimiser. True if it changed what is trained."""
        weights, buffers, held = self.weights, self.buffers, self.held
        self.objective.look_again()
        self._find()
        if self.follows_model and self.held is not held and set(self.held.weights) != set(weights):
            self.optimizer = Adam(self.held.weights)
        if (found := addresses(self.optimizer.params)) != self._addresses:
            self.weights, self._addresses = list(self.optimizer.params), found
        if self.weights is not weights or self.held is not held:
            self._freeze()
        return self.weights is not weights or not are_same(self.buffers, buffers)

    def check_weights(self, data: Dataset) -> None:
        """An optimiser may move the model's weights, and any others that the loss uses."""
        if self.weights is self.held.checked:
            return
        if not are_same(self.weights, self.held.weights):
            strays = set(self.weights).difference(self.objective.model.parameters())
            if strays and not strays.issubset(self._used(data)):
                raise ValueError(
                    "the optimiser holds weights that are not this model's: build it from model.parameters()"
                )
        self.held = _held[self._found] = self.held._replace(checked=self.weights, addresses=self._addresses)

    def _used(self, data: Dataset) -> list[Value]:
        undo = self.objective.version.snapshot.undo()  # this run of the model is not one of training's
        try:
            return nodes([self.objective.sample(data.training, data.first, training=True)])
        finally:
            undo()

    def state(self) -> TrainingState:
        """What the model and the optimiser hold now."""
        optimizer, found, (stored, weights) = self.optimizer, numbers(self.weights), self._stored
        if found != stored:  # quick, while they are the very floats that were stored
            weights = np.frombuffer(struct.pack(f"{len(found)}d", *found))  # a third of the time of `array`
        draws = max(self.objective.model._steps_fitted, optimizer.steps)
        return TrainingState(
            weights, dict(optimizer.state), optimizer.steps, np.array(numbers(self.buffers)), draws
        )

    def restore(self, state: TrainingState) -> None:
        """Put a state into the model and the optimiser."""
        self._stored = state.weights.tolist(), state.weights
        set_numbers(self.weights, self._stored[0])
        set_numbers(self.buffers, state.buffers.tolist())
        self.optimizer.state, self.optimizer.steps = dict(state.memory), state.steps
        if self.objective.draws:  # a model whose attributes stay as they are is quicker to check
            vars(self.objective.model)["_steps_fitted"] = state.draws
