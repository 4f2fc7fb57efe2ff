"""`save` and `load`: a model, and its optimiser, in one safetensors file.

The file's tensors are `state_dict()` and nothing else, so that PyTorch loads it as it is. All the rest
is text in the header.
"""

import json
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from autograd.files import replace_file
from autograd.tracing.collector import collector_paused

from ..module import Module
from ..optimizers import Optimizer
from . import layers
from .optimizers import describe_optimizer, optimizer_attributes

VERSION = "1"

_TYPES = {"F64", "F32", "F16", "BOOL", *(f"{sign}{bits}" for sign in "IU" for bits in (8, 16, 32, 64))}
_HEADER_BYTES = 99_000_000  # safetensors reads up to 100 million, and the tensors' names need some


def save(path: str | os.PathLike[str], model: Module, optimizer: Optimizer | None = None) -> None:
    """Write a model's weights, and its optimiser's settings and state, to a safetensors file.

    The file is replaced in one step: if the process dies meanwhile, the old one is whole.
    """
    import safetensors.numpy

    _check(model, optimizer)
    tensors, ties = model.state_dict(), layers.ties_of(model.named_tensors())
    described = layers.describe(model)
    activations = None if ties or len(tensors) != 2 * len(described) - 2 else layers.activations_of(described)
    contents = json.dumps(
        {
            "activations": activations,
            **({} if activations else {"layers": described}),
            "ties": ties,
            "columns": model._columns,
            "targets": model._targets,
            "threshold": model._threshold,
            "optimizer": None if optimizer is None else describe_optimizer(optimizer, model),
        },
        default=_plain,
    )
    header = {"gradlet_version": VERSION, "contents": contents, "crc32": _checksum(contents, tensors)}
    if len(contents) > _HEADER_BYTES:
        raise ValueError("the optimiser's state is too large for a safetensors header: save the model alone")
    replace_file(path, safetensors.numpy.save(tensors, header))


def load(
    path: str | os.PathLike[str], model: Module | None = None, optimizer: Optimizer | None = None
) -> Module:
    """Rebuild a model of built-in layers; or fill a model, and an optimiser over its weights, in place.

    Returns the model. No code from the file is run. A file that is damaged or does not fit raises
    `ValueError`, and changes nothing.
    """
    if model is not None or optimizer is not None:
        _check(model, optimizer)
    with _reading(path), collector_paused():
        tensors, contents = _read(path)
        if len(contents.get("activations") or ()) > len(tensors):
            raise ValueError("it names more layers than it has tensors")
        saved = contents.get("layers", layers.from_activations(contents.get("activations")))
        threshold = None if contents.get("threshold") is None else float(contents["threshold"])
        columns, targets = (
            None if contents.get(key) is None else tuple(map(_label, contents[key]))
            for key in ("columns", "targets")
        )
        layers.check_counters(saved or {})
        if model is None:
            model = _rebuilt(saved or {}, tensors, contents.get("ties", ""))
        else:
            _check_fit(model, tensors, saved, contents.get("ties"))
        resumed = optimizer_attributes(contents.get("optimizer"), optimizer, model) if optimizer else {}
        model.load_state_dict(tensors)
    if optimizer:
        vars(optimizer).update(resumed)
    layers.resume_draws(saved or {}, model)
    vars(model).update(_threshold=threshold, _columns=columns, _targets=targets)
    return model


def _rebuilt(saved: layers.Description, tensors: dict[str, np.ndarray], ties: str) -> Module:
    model: Module = layers.Builder(saved, tensors).build()
    own = model.named_tensors()
    if own.keys() != tensors.keys() or (ties and ties != layers.ties_of(own)):  # weights were added, or tied
        raise ValueError(layers.CANNOT_REBUILD)
    return model


def _check_fit(
    model: Module, tensors: dict[str, np.ndarray], saved: layers.Description | None, ties: str | None
) -> None:
    """Compare as much of the model as the file describes."""
    own = model.named_tensors()
    if {name: x.shape for name, x in own.items()} != {name: x.shape for name, x in tensors.items()}:
        return  # `load_state_dict` says that better
    if saved is not None:
        layers.check_fit(saved, layers.describe(model))
    if ties is not None and ties != layers.ties_of(own):
        raise ValueError(f"its weights are not tied as this model's are. {layers.ANYWAY}")


def _label(saved: Any) -> Any:
    """A column's name. JSON makes a list of the tuple that names a column on several levels."""
    return tuple(map(_label, saved)) if isinstance(saved, list) else saved


def _plain(label: Any) -> Any:
    """A column's name that JSON has no form for."""
    return label.item() if isinstance(label, np.number | np.bool_) else str(label)


def _check(model: object, optimizer: object) -> None:
    if not isinstance(model, Module):
        raise TypeError(f"model must be a Module, got {type(model).__name__}. The path comes first")
    if not isinstance(optimizer, Optimizer | None):
        raise TypeError(f"optimizer must be an Optimizer, got {type(optimizer).__name__}")


def _checksum(contents: str, tensors: dict[str, np.ndarray]) -> str:
    """safetensors notices a file of the wrong length, but not a changed byte."""
    crc = zlib.crc32(contents.encode())
    for name, tensor in sorted(tensors.items()):
        crc = zlib.crc32(f"{name}{tensor.shape}".encode(), crc)
        crc = zlib.crc32(tensor.astype(tensor.dtype.newbyteorder("<")).tobytes(), crc)
    return f"{crc:08x}"


@contextmanager
def _reading(path: str | os.PathLike[str]) -> Iterator[None]:
    """Give all that can be wrong inside a file one kind of error, which names it."""
    from safetensors import SafetensorError

    try:
        yield
    except ValueError as error:
        raise ValueError(f"cannot load {path}: {error}") from error
    except (SafetensorError, AttributeError, LookupError, RecursionError, TypeError) as error:
        raise ValueError(f"cannot load {path}: it is damaged, or not a checkpoint ({error})") from error


def _read(path: str | os.PathLike[str]) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """The tensors and the contents. safetensors holds every size in the header to the file's length."""
    from safetensors import safe_open

    # `open` raises the usual errors, with the path, for a folder or a file that may not be read.
    with open(path, "rb"), safe_open(path, "numpy") as file:
        header, names = file.metadata() or {}, file.keys()
        version = header.get("gradlet_version")
        if version not in (VERSION, None):
            raise ValueError(f"it has format version {version}, and this gradlet reads {VERSION}")
        for name in names:
            if (kind := file.get_slice(name).get_dtype()) not in _TYPES:
                raise ValueError(
                    f"{name} has type {'bfloat16' if kind == 'BF16' else kind}, which gradlet does not read. "
                    "Save it as float32: in PyTorch, after model.float()"
                )
        tensors = {name: file.get_tensor(name) for name in names}
    if version is None and "crc32" not in header:  # bare weights, such as PyTorch's
        return tensors, {}
    if version is None or header["crc32"] != _checksum(header["contents"], tensors):
        raise ValueError("it is damaged: its checksum does not match")
    return tensors, json.loads(header["contents"])
