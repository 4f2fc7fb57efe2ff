"""`save` and `load`: a model, and its optimiser, in one safetensors file.

The file's tensors are `state_dict()` and nothing else, so that PyTorch loads it as it is. All the rest
is text in the header.
"""

import json
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ..module import Module
from ..optimizers import Optimizer
from . import descriptions as records

VERSION = "1"

_HEADER_BYTES = 99_000_000  # safetensors reads up to 100 million, and the tensors' names need some


def save(path: str | os.PathLike[str], model: Module, optimizer: Optimizer | None = None) -> None:
    """Write a model's weights, and its optimiser's settings and state, to a safetensors file.

    The file is replaced in one step: if the process dies meanwhile, the old one is whole.
    """
    import safetensors.numpy

    _check(model, optimizer)
    tensors = model.state_dict()
    contents = json.dumps(
        {
            "activations": records.describe_mlp(model),
            "threshold": model._threshold,
            "optimizer": None if optimizer is None else records.describe_optimizer(optimizer, model),
        }
    )
    header = {"gradlet_version": VERSION, "contents": contents, "crc32": _checksum(contents, tensors)}
    if len(contents) > _HEADER_BYTES:
        raise ValueError("the optimiser's state is too large for a safetensors header: save the model alone")
    _replace(Path(path).resolve(), safetensors.numpy.save(tensors, header))


def load(
    path: str | os.PathLike[str], model: Module | None = None, optimizer: Optimizer | None = None
) -> Module:
    """Rebuild the MLP in a file; or fill a model, and an optimiser over its weights, in place.

    Returns the model. No code from the file is run. A file that is damaged or does not fit raises
    `ValueError`, and changes nothing.
    """
    if model is not None or optimizer is not None:
        _check(model, optimizer)
    with _reading(path):
        tensors, contents = _read(path)
        threshold = None if contents.get("threshold") is None else float(contents["threshold"])
        if model is None:
            model = records.rebuild_mlp(contents.get("activations"), tensors)
        elif optimizer is None:
            model.load_state_dict(tensors)
        else:
            attributes = records.optimizer_attributes(contents.get("optimizer"), optimizer, model)
            model.load_state_dict(tensors)
            vars(optimizer).update(attributes)
    vars(model)["_threshold"] = threshold
    return model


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


def _replace(path: Path, data: bytes) -> None:
    draft = path.with_name(f".{os.urandom(8).hex()}.partial")  # beside it: a rename stays on one disk
    try:
        with draft.open("xb") as file:
            if path.exists():
                draft.chmod(path.stat().st_mode)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None  # the name that the user knows
    finally:
        draft.unlink(missing_ok=True)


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
        tensors = {name: file.get_tensor(name) for name in names}
    if version is None and "crc32" not in header:  # bare weights, such as PyTorch's
        return tensors, {}
    if version is None or header["crc32"] != _checksum(header["contents"], tensors):
        raise ValueError("it is damaged: its checksum does not match")
    return tensors, json.loads(header["contents"])
