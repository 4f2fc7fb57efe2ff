"""`Module`: anything that holds weights and computes with them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from autograd import Value
from autograd.engine.graph import op_of
from autograd.engine.place import Place
from autograd.engine.tracing import LIBRARIES
from autograd.transforms.structure import as_array

LIBRARIES.add(__package__)  # an error in a trace names the user's line, not one of ours


class Module:
    """The base of all models. Keep Values and modules in attributes, and write `forward`.

    They may sit in lists, tuples, dicts and arrays, to any depth.
    """

    _kind = "module"  # what a picture calls this when it folds it
    _named = False
    _threshold: float | None = None  # between the classes of a linear output, as `fit` last trained it

    def forward(self, x: Any) -> Any:
        """Compute one row's output from its inputs."""
        raise NotImplementedError(f"{type(self).__name__} needs a forward(self, x) method")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not self._named:
            self._name_parts()
        return self.forward(*args, **kwargs)

    def parameters(self) -> list[Value]:
        """Every weight, once, in the order of the attributes that hold them."""
        return list(dict.fromkeys(chain.from_iterable(self._weights({id(self)}))))

    def zero_grad(self) -> None:
        """Set every weight's gradient to 0."""
        for weight in self.parameters():
            weight.grad = 0.0

    def state_dict(self) -> dict[str, np.ndarray]:
        """Copies of the weights as arrays, named and laid out as in PyTorch."""
        return {
            name: np.array([x.data for x in values], dtype=float).reshape(shape)
            for name, (shape, values) in self.named_tensors().items()
        }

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
        for name, (_, values) in tensors.items():
            for weight, number in zip(values, arrays[name].ravel().tolist(), strict=True):
                weight.data = number

    def predict(self, X: Any) -> np.ndarray:
        """The outputs for the rows of X, in machine code: shape (rows,) or (rows, outputs)."""
        from .prediction import predict

        return predict(self, X)

    @cached_property
    def _place(self) -> Place:
        return Place(self._kind)

    def _parts(self) -> Iterable[tuple[str, Any]]:
        """The attributes that may hold weights, under their names in `state_dict`."""
        return list(vars(self).items())

    def _members(self) -> Iterator[tuple[str, Module | Tensor]]:
        for name, part in self._parts():
            if isinstance(part, (Module, Value, list, tuple, dict, np.ndarray)):
                yield from _search(name, part)

    def _tensors(self, prefix: str, around: set[int]) -> Iterator[tuple[str, Tensor]]:
        for name, member in self._members():
            if not isinstance(member, Module):
                yield prefix + name, member
            elif id(member) not in around:  # a part may point back to its owner
                yield from member._tensors(f"{prefix}{name}.", around | {id(member)})

    def _weights(self, around: set[int]) -> Iterator[Sequence[Value]]:
        for _, member in self._members():
            if not isinstance(member, Module):
                yield member[1]
            elif id(member) not in around:
                yield from member._weights(around | {id(member)})

    def _name_parts(self) -> None:
        """Tell each part where it sits, so that pictures can name and fold it."""
        vars(self)["_named"] = True  # a frozen dataclass refuses assignment
        for name, member in self._members():
            owner, _, index = name.rpartition(".")
            short = f"{owner.removesuffix('s')}{index}" if index.isdigit() else name
            if isinstance(member, Module):
                if not self._place.lies_in(member._place):
                    member._place.name, member._place.parent = short, self._place
                if not member._named:
                    member._name_parts()
            else:
                shape, values = member
                for position, weight in zip(np.ndindex(shape), values, strict=True):
                    if weight.place is None:
                        vars(weight).update(place=self._place, role=short + ",".join(map(str, position)))


Tensor = tuple[tuple[int, ...], Sequence[Value]]  # a shape, and that many weights


def _tensor(part: Any, around: tuple[int, ...]) -> Tensor | None:
    """The part as one rectangular block of leaves, if it is that."""
    if isinstance(part, Value):
        return None if part.op else ((), [part])
    if not isinstance(part, (list, tuple)) or not part or id(part) in around:
        return None
    if all(issubclass(kind, Value) for kind in set(map(type, part))) and not any(map(op_of, part)):
        return (len(part),), list(part)
    around = (*around, id(part))
    rows = [row for item in part if isinstance(item, (list, tuple)) and (row := _tensor(item, around))]
    if len(rows) == len(part) and len({shape for shape, _ in rows}) == 1:
        return (len(rows), *rows[0][0]), [x for _, values in rows for x in values]
    return None


def _search(name: str, part: Any, around: tuple[int, ...] = ()) -> Iterator[tuple[str, Module | Tensor]]:
    """The modules and weights in a part. `around` holds the containers that lead to it, to end a cycle."""
    if id(part) in around:
        return
    inside = (*around, id(part))
    if isinstance(part, np.ndarray) and part.dtype == object:
        part = part.tolist()
    if isinstance(part, Module):
        yield name, part
    elif tensor := _tensor(part, around):
        yield name, tensor
    elif isinstance(part, (list, tuple, dict)):
        for key, item in part.items() if isinstance(part, dict) else enumerate(part):
            if not isinstance(item, (float, int, str)):
                yield from _search(f"{name}.{key}", item, inside)
