"""`jit`: a function as machine code, one call at a time."""

import functools
import struct
from collections.abc import Callable
from typing import Any

import numpy as np

from ..engine.tracing import recording
from ..transforms.structure import NUMBER, Shape, dimensions, holds_values, rebuild, scalars, size, split
from .codegen.callbacks import raise_if_interrupted
from .ir.program import Lowering
from .paths import Budget, Function, Path, call, check_static, collector_paused, eagerly
from .runtime.kernels import RowKernel
from .trace.capture import capture
from .vmap import is_vmapped

Reader = Callable[[np.ndarray], Any]

_PLAIN = frozenset((float, int, np.float64))
_DOUBLE = np.dtype(float)
_PATIENCE = 16  # after this many more misses than hits, only one call in this many searches the tree


class _Failed(int):
    """What a path returns in place of results: the number of its guard that failed."""


def _reader(shape: Shape, start: int) -> Reader:
    """A function that takes results of a shape out of memory. It does as little as can be on each call."""
    stop, extent = start + size(shape), dimensions(shape)
    if shape.kind is float:
        return lambda memory: memory.item(start)
    if shape.kind is bool:
        return lambda memory: memory.item(start) != 0
    if shape.kind is np.bool_:
        return lambda memory: memory[start:stop].reshape(shape.detail) != 0
    if extent is not None and len(extent) == 1:
        return lambda memory: memory[start:stop].copy()
    if extent is not None:
        return lambda memory: memory[start:stop].reshape(extent).copy()
    readers = []
    for part in shape.parts:
        readers.append(_reader(part, start))
        start += size(part)
    if shape.kind is tuple and len(readers) == 2:  # a value and its gradient
        first, second = readers
        return lambda memory: (first(memory), second(memory))
    if shape.kind is tuple:
        return lambda memory: tuple([read(memory) for read in readers])
    outline = shape._replace(parts=(NUMBER,) * len(readers))
    return lambda memory: rebuild(outline, (read(memory) for read in readers))


def _runner(path: Path, arguments: list[Any]) -> Callable[[Any], Any]:
    """A function from the blocks of a call's arguments to the path's results, or to `_Failed`."""
    kernel = RowKernel(path.program)
    run, guards, callbacks, numbers = kernel.run, path.guards, kernel.machine.callbacks, path.numbers
    read, captured = _reader(path.shape, kernel.plan.outputs + 1), list(path.values.values())
    # Each call copies captured[sources[k]] to addresses[k]. One Value may have several addresses.
    (addresses,) = np.nonzero(np.isin(kernel.plan.layout, list(path.values)))
    sources = np.searchsorted(list(path.values), kernel.plan.layout[addresses])
    addresses += kernel.uniforms
    spare: list[tuple[Any, np.ndarray]] = []  # each call in progress has memory of its own
    write = _writer(arguments)

    def runner(blocks: Any) -> Any:
        try:
            address, memory = own = spare.pop()
        except IndexError:
            address, memory = own = kernel.memory(numbers)
        write(memory, 0, *blocks)
        if captured:
            memory[addresses] = np.array([value._number for value in captured])[sources]
        held = run(address)
        if callbacks:
            raise_if_interrupted()
        result = read(memory) if held == guards else _Failed(held)
        spare.append(own)
        return result

    return runner


def _writer(arguments: list[Any]) -> Callable[..., None]:
    """A function that puts arguments like these in memory, called as `Struct.pack_into` is."""
    if not any(isinstance(block, np.ndarray) for block in arguments):
        return struct.Struct(f"{len(arguments)}d").pack_into

    def write(memory: np.ndarray, start: int, *blocks: Any) -> None:
        for block in blocks:
            if type(block) is not np.ndarray:
                memory[start] = block
                start += 1
            else:
                memory[start : start + block.size] = block.ravel()
                start += block.size

    return write


class _CallTree:
    """A path, and the paths that leave it at each of its guards."""

    def __init__(self, path: Path, arguments: list[Any]) -> None:
        self.run, self.branches = _runner(path, arguments), path.branches
        self.others: dict[Any, _CallTree] = {}


class _Paths:
    """All the paths of one function."""

    def __init__(self, f: Function) -> None:
        self.f, self.budget = f, Budget()
        self.trees: dict[Any, _CallTree] = {}  # by the shape of the arguments
        self.debt = self.calls = 0

    def call(self, shape: Shape, blocks: list[Any], failed: _Failed | None = None) -> Any:
        """Run the path that these arguments take. `failed` is what the first path said, if it has run."""
        self.calls += 1
        if self.debt < _PATIENCE or self.calls % _PATIENCE == 0 or failed is None:
            result = self._search(shape, blocks, failed)
            if type(result) is not _Failed:
                self.debt = max(0, self.debt - 1)
                return result
            self.debt = min(self.debt + 1, 2 * _PATIENCE)
        results, result_shape = eagerly(self.f, shape, scalars(blocks), keep_graph=False)
        return rebuild(result_shape, iter(results))

    def _search(self, shape: Shape, blocks: list[Any], failed: _Failed | None) -> Any:
        tree = self.trees.get(shape)
        if tree is None:
            return self._grow(self.trees, shape, shape, blocks) if self.budget else _Failed()
        result = tree.run(blocks) if failed is None else failed
        while type(result) is _Failed and result < tree.branches:
            if result not in tree.others:
                return self._grow(tree.others, result, shape, blocks) if self.budget else result
            tree = tree.others[result]
            result = tree.run(blocks)
        return result

    @collector_paused()
    def _grow(self, trees: dict[Any, _CallTree], key: Any, shape: Shape, blocks: list[Any]) -> Any:
        f, row = self.f, list(map(float, scalars(blocks)))
        path = Path(Lowering(capture(lambda xs, _: call(f, shape, xs), row, may_branch=True)), exact=True)
        self.budget.spend(len(path.program.code))
        return trees.setdefault(key, _CallTree(path, blocks)).run(blocks)


def jit(f: Function) -> Function:
    """f as machine code, which gives eager's answer on every call, whatever f's branches.

    Numbers reach f as Values; strings, bools and None select a version. Values that f captures are
    read on every call, and all else that it captures is fixed when it is traced.

    >>> jit(lambda x: x * x if x > 0 else -3 * x)(-1.0)
    3.0
    """
    if not callable(f):
        raise TypeError(f"jit takes a function, got {type(f).__name__}")
    if is_vmapped(f):
        return f
    paths = _Paths(f)
    # Taking arguments apart costs more than a small function does, so the usual ones skip it.
    shortcuts: dict[Any, tuple[Shape, Callable[[Any], Any]]] = {}
    is_plain, is_recording = _PLAIN.issuperset, recording.get

    @functools.wraps(f, updated=())
    def compiled(*args: Any, **kwargs: Any) -> Any:
        key: Any = len(args) if is_plain(map(type, args)) else tuple(map(_extent, args))
        if not kwargs and (shortcut := shortcuts.get(key)) and not is_recording():
            result = shortcut[1](args)
            return paths.call(shortcut[0], list(args), result) if type(result) is _Failed else result
        blocks: list[Any] = []
        shape = split((args, kwargs), blocks)
        if is_recording() or holds_values(blocks):
            results, result_shape = eagerly(f, shape, scalars(blocks), keep_graph=True)
            return rebuild(result_shape, iter(results))
        check_static(shape)
        result = paths.call(shape, blocks)
        if not kwargs and None not in map(_extent, args) and shape in paths.trees:
            shortcuts[key] = shape, paths.trees[shape].run
        return result

    return compiled


def _extent(argument: Any) -> Any:
    """A float array's shape, `float` for a plain number, and None for anything else."""
    if type(argument) is np.ndarray:
        return argument.shape if argument.dtype is _DOUBLE else None
    return float if type(argument) in _PLAIN else None
