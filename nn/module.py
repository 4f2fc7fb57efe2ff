"""`Module`: anything that holds weights and computes with them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from inspect import signature
from itertools import chain, product
from reprlib import recursive_repr
from textwrap import indent
from typing import Any, Self

import numpy as np

from autograd import Value
from autograd.arrays.array import ValueArray
from autograd.compiler import BOOKKEEPING
from autograd.engine.graph import numbers, set_numbers
from autograd.engine.value import NO_GRADIENT, tracer
from autograd.tags import Place, tag
from autograd.tracing import is_library
from autograd.tracing.collector import collector_paused
from autograd.transforms.structure import as_array, pack

from . import modes
from .holdings import PLAIN, Stray, Tensor, WeightSearch, attributes_of, fields_of
from .prediction import predict
from .rows import ShapeError, as_row, by_name
from .strays import check_assignment, check_stray, checked_constructor, held_by


class Module:
    """The base of all models. Keep Values and modules in attributes, and write `forward`.

    They may sit in lists, tuples, dicts, arrays and objects of your own, to any depth.
    """

    _kind = "module"  # what a picture calls this when it folds it
    _is_built_in = True
    _named = False
    _training = False
    _buffers: tuple[str, ...] = ()  # the attributes that are saved but not trained
    _arrays: tuple[str, ...] = ()  # of a built-in layer, those that hold arrays of leaves
    _threshold: float | None = None  # between the classes of a linear output, as `fit` last trained it
    _columns: tuple[Any, ...] | None = None  # the names of the inputs, if `fit` was given any
    _targets: tuple[Any, ...] | None = None  # likewise, of the outputs
    _steps_fitted = 0  # with Dropout or Noise, by all calls of `fit`: each goes on to new numbers
    _predictions = 0  # likewise, the calls of `predict`

    def forward(self, x: Any) -> Any:
        """Compute one row's output. A row of numbers arrives as an array of Values."""
        raise NotImplementedError(f"{type(self).__name__} needs a forward(self, x) method")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not self._named:
            self._name_parts()
        if kwargs and not args:  # the row came by name
            bound = signature(self.forward).bind(**kwargs)
            args, kwargs = bound.args, bound.kwargs
        if args and hasattr(type(args[0]), "keys"):
            args = by_name(type(self).__name__, args[0], self._columns), *args[1:]
        if args and not self._is_built_in:  # those read any row themselves
            args = as_row(args[0]), *args[1:]
        try:
            if self._training and modes.is_unset():  # so that the parts share one count of sites
                return modes.alone(self.forward, *args, **kwargs)
            return self.forward(*args, **kwargs)
        except ShapeError as error:
            if not error.is_located and (path := self._place.path()):
                error.args, error.is_located = (f"{error}. That is in {path}: {self!r}",), True
            raise

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls._is_built_in = is_library(cls.__module__)
        for name in "__init__", "__post_init__":  # a dataclass has the second
            if name in vars(cls) and not cls._is_built_in:
                setattr(cls, name, checked_constructor(vars(cls)[name]))

    def __setattr__(self, name: str, new: Any) -> None:
        if type(old := vars(self).get(name)) not in PLAIN:
            check_assignment(self, name, old, new)
        super().__setattr__(name, new)

    @recursive_repr()
    def __repr__(self) -> str:
        """The class, and a line for each part and each block of weights."""
        lines = [
            indent(f"{name}: {f'weights {part.shape}' if isinstance(part, Tensor) else repr(part)}\n", "  ")
            for name, part in self._found()
            if not isinstance(part, Stray)
        ]
        return type(self).__name__ + ("(\n" + "".join(lines) + ")" if lines else "()")

    def __getstate__(self) -> Any:
        """Places and machine code are left out of a pickle: they are made again."""
        state: Any = super().__getstate__()
        attributes, slots = state if isinstance(state, tuple) else (state, {})
        kept = {name: x for name, x in (attributes or {}).items() if name not in ("_place", "_paths")}
        return kept | slots | {"_named": False}

    def __setstate__(self, state: Any) -> None:
        for part in state if isinstance(state, tuple) else [state]:
            for name, x in (part or {}).items():
                if name != "_paths":
                    object.__setattr__(self, name, x)
        for name in self._arrays:  # 0.1 and 0.2 stored these as lists, or as plain arrays
            if type(old := vars(self).get(name)) in (list, np.ndarray):
                vars(self)[name] = np.asarray(old, object).view(ValueArray)
        if self._is_built_in:
            self._name_parts()

    def train(self, mode: bool = True) -> Self:
        """Make this module and its parts train in a hand-written loop. `fit` and `predict` ignore this."""
        if not isinstance(mode, bool):
            raise TypeError(f"train takes True or False, got {type(mode).__name__}. To fit data, use nn.fit")
        for _, module in self._modules("", set()):
            vars(module)["_training"] = mode
        return self

    def eval(self) -> Self:
        """Go back to inference, the mode in which a module starts."""
        return self.train(False)

    @property
    def training(self) -> bool:
        """True under `fit`, False under `predict`, and otherwise as `train()` or `eval()` last said."""
        return modes.is_training(self._training)

    @training.setter
    def training(self, mode: bool) -> None:
        vars(self)["_training"] = mode

    def parameters(self) -> list[Value]:
        """Every weight, once, in the order of the attributes that hold them."""
        return self._leaves(buffers=False)

    def buffers(self) -> list[Value]:
        """The running statistics: Values that are in `state_dict`, but that no gradient trains."""
        return self._leaves(buffers=True)

    def zero_grad(self) -> None:
        """Set every weight's gradient to 0."""
        for weight in chain.from_iterable(self._blocks(False, {id(self)})):
            weight.grad = NO_GRADIENT

    def state_dict(self) -> dict[str, np.ndarray]:
        """Copies of the weights and running statistics as arrays, named and laid out as in PyTorch."""
        return {name: _numbers_in(tensor) for name, tensor in self.named_tensors().items()}

    def named_tensors(self) -> dict[str, Tensor]:
        """For each name in `state_dict`, the shape and the Values themselves, row by row."""
        return dict(self._tensors("", {id(self)}))

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Set the weights in place from arrays like those of `state_dict`: all of them, or none."""
        tensors = self.named_tensors()
        if tensors.keys() != state.keys():
            missing, extra = sorted(tensors.keys() - state.keys()), sorted(state.keys() - tensors.keys())
            raise ValueError(f"the weights do not fit this model: missing {missing}, unexpected {extra}")
        arrays = {name: as_array(state[name]).astype(float) for name in tensors}
        for name, (shape, _) in tensors.items():
            if arrays[name].shape != shape:
                raise ValueError(f"{name} has shape {shape} in this model, got {arrays[name].shape}")
        weights = [weight for tensor in tensors.values() for weight in tensor.values]
        given = [number for array in arrays.values() for number in array.ravel().tolist()]
        if len(set(map(id, weights))) < len(weights):
            _check_ties(tensors, arrays)
        if not tracer.get():  # a trace must see each write
            set_numbers(weights, given)
            return
        for weight, number in zip(weights, given, strict=True):
            weight.data = number

    def predict(self, X: Any) -> np.ndarray:
        """The outputs for the rows of X, in machine code: shape (rows,), or (rows, *the output's shape)."""
        return predict(self, X)

    @cached_property
    def _place(self) -> Place:
        return Place(self._kind, type_name=type(self).__name__)

    def _tagged(self, outputs: np.ndarray, start: float) -> np.ndarray:
        """The outputs, marked so that pictures draw all that was made since `start` as this layer."""
        tag(outputs, type(self).__name__, start, layer=self._place)
        return outputs

    def _key(self, name: str) -> str:
        """What `state_dict` calls a member."""
        return name

    def _found(self, in_functions: bool = False) -> list[tuple[str, Module | Tensor | Stray]]:
        """What the attributes hold: this module's own, and then those of its class if a user wrote it."""
        parts = vars(self)
        if not self._is_built_in:
            parts = (own := fields_of(self)) | attributes_of(type(self)) | own
        search = WeightSearch(Module, in_functions)
        found: list[tuple[str, Any]] = []
        for name, part in list(parts.items()):
            if type(part) not in PLAIN:
                found += search.within(name, part)
        return found

    def _members(self) -> Iterator[tuple[str, Module | Tensor]]:
        """The modules and the blocks of leaves that this one holds, under their attributes' names."""
        held: dict[int, Any] = {}
        for name, member in self._found():
            if isinstance(member, Stray):
                check_stray(self, name, member, held := held or held_by(self))
            else:
                yield name, member

    def _modules(self, prefix: str, around: set[int]) -> Iterator[tuple[str, Module]]:
        """This module and all within it, each with the prefix of its names in `state_dict`."""
        yield prefix, self
        around = around | {id(self)}
        for name, member in self._members():
            if isinstance(member, Module) and id(member) not in around:  # a part may point back to its owner
                yield from member._modules(f"{prefix}{self._key(name)}.", around)

    def _tensors(self, prefix: str, around: set[int]) -> Iterator[tuple[str, Tensor]]:
        for name, member in self._members():
            if not isinstance(member, Module):
                yield prefix + self._key(name), member
            elif id(member) not in around:
                yield from member._tensors(f"{prefix}{self._key(name)}.", around | {id(member)})

    def _leaves(self, buffers: bool) -> list[Value]:
        leaves = list(chain.from_iterable(self._blocks(buffers, {id(self)})))
        return list(dict(zip(map(id, leaves), leaves, strict=True)).values())

    def _blocks(self, buffers: bool, around: set[int]) -> Iterator[Sequence[Value]]:
        for name, member in self._members():
            if not isinstance(member, Module):
                if (name in self._buffers) == buffers:
                    yield member.values
            elif id(member) not in around:
                yield from member._blocks(buffers, around | {id(member)})

    def _prepare(self, around: tuple[int, ...] = ()) -> None:
        """Do now the naming that a first call would do, so that a traced call changes nothing."""
        if not self._named:
            self._name_parts()
        if self._kind == "module" and id(self) not in around:  # it may have been given a new part since
            for _, member in self._found():
                if isinstance(member, Module):
                    member._prepare((*around, id(self)))

    @collector_paused()
    def _name_parts(self) -> None:
        """Tell each part where it sits, so that pictures can name and fold it."""
        members, place = list(self._members()), self._place
        vars(self)["_named"] = True  # a frozen dataclass refuses assignment
        for name, member in members:
            owner, _, index = name.rpartition(".")
            short = f"{owner.removesuffix('s')}{index}" if index.isdigit() else name
            if isinstance(member, Module):
                if self._key(name).isdigit():  # a step of a Sequential has only a number, so say what it is
                    short = f"{type(member).__name__}_{index}"
                if not place.lies_in(member._place):
                    member._place.name, member._place.parent = short, place
                if not member._named:
                    member._name_parts()
            else:
                home = Place("buffers", "", place) if name in self._buffers else place
                positions = product(*(map(str, range(length)) for length in member.shape))
                for position, weight in zip(positions, member.values, strict=True):
                    if weight.place is None:
                        weight.place, weight.role = home, short + ",".join(position)


BOOKKEEPING[Module] = {
    "_named",
    "_place",
    "_threshold",
    "_columns",
    "_targets",
    "_steps_fitted",
    "_predictions",
    "_paths",
}


def _numbers_in(tensor: Tensor) -> np.ndarray:
    """A trace must see each read. With none watching, there is a quicker way."""
    if tracer.get():
        return pack([x.data for x in tensor.values], tensor.shape)
    return np.array(numbers(tensor.values), float).reshape(tensor.shape)


def _check_ties(tensors: dict[str, Tensor], arrays: dict[str, np.ndarray]) -> None:
    """A weight that has two names cannot take two numbers."""
    first: dict[Value, tuple[str, float]] = {}
    for name, tensor in tensors.items():
        for weight, number in zip(tensor.values, arrays[name].ravel().tolist(), strict=True):
            other, earlier = first.setdefault(weight, (name, number))
            if number != earlier and (number == number or earlier == earlier):
                raise ValueError(f"this model ties {name} to {other}, but the numbers given for them differ")
