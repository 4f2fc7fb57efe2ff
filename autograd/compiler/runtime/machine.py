"""Stage 5: LLVM turns the assembly into machine code, and ctypes calls it."""

import ctypes
import functools
import os
import sys
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ...tracing import TraceError
from ..codegen.llvm import LLVMModule, Target

# A fork waits until no thread is inside LLVM, whose locks would stay shut for ever in the child.
_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


@contextmanager
def _in_llvm() -> Iterator[None]:
    with _lock:
        yield


@functools.cache
def _llvm() -> Any:
    """LLVM, loaded on first use."""
    try:
        import llvmlite.binding as llvm
    except ImportError as error:
        raise TraceError(
            "compiling needs llvmlite, which is not installed: it has no wheel for this Python. "
            "Python 3.12 and 3.13, with the GIL, have one"
        ) from error

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm


@functools.cache
@_in_llvm()
def host() -> Target:
    """The processor that we are running on."""
    llvm = _llvm()
    features, triple = llvm.get_host_cpu_features(), llvm.get_process_triple()
    bits = 512 if features.get("avx512f") else 256 if features.get("avx") else 128
    registers = 16 if triple.startswith("x86") and bits < 512 else 32
    return Target(triple, llvm.get_host_cpu_name(), features.flatten(), bits, registers)


def _target_machine(target: Target, optimised: bool = False) -> Any:
    return (
        _llvm()
        .Target.from_triple(target.triple)
        .create_target_machine(target.cpu, target.features, opt=2 * optimised, jit=True)
    )


@_in_llvm()
def generate(assembly: str, target: Target, optimised: bool) -> bytes:
    """An object file."""
    llvm = _llvm()
    # LLVM frees types and constants only with their context, so each module gets its own.
    with (
        llvm.create_context() as context,
        llvm.parse_assembly(assembly, context) as parsed,
        _target_machine(target, optimised) as machine,
    ):
        parsed.verify()
        return bytes(machine.emit_object(parsed))


def assemble(module: LLVMModule) -> list[bytes]:
    """The object files for a module, which then lets go of its text."""
    if not module.objects:
        levels = [optimised for optimised, functions in module.functions.items() if functions]
        module.objects = [
            generate(module.assembly(optimised), module.target, optimised) for optimised in levels
        ]
        module.functions, module.names, module.tables, module.used, module.written = {}, {}, {}, {}, {}
    return module.objects


def _use_pythons_library(module: LLVMModule) -> None:
    """On Windows, LLVM would find `exp` and the rest in an older C library, whose last bits differ."""
    library = ctypes.CDLL("ucrtbase")
    for name in module.declarations:
        if hasattr(library, name):
            _llvm().add_symbol(name, ctypes.cast(library[name], ctypes.c_void_p).value)


class Machine:
    """A module loaded for running. Its code is freed with this object."""

    @_in_llvm()
    def __init__(self, module: LLVMModule) -> None:
        self.callbacks = list(module.callbacks.values())
        llvm = _llvm()
        if sys.platform == "win32":
            _use_pythons_library(module)
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target_machine(module.target))
        for compiled in assemble(module):
            engine.add_object_file(llvm.ObjectFileRef.from_data(compiled))
        engine.finalize_object()
        self._engine = engine
        weakref.finalize(self, _in_llvm()(engine.close)).atexit = False  # a daemon thread may be running it

    @_in_llvm()
    def address(self, name: str) -> int:
        """Where a function's code is."""
        return int(self._engine.get_function_address(name))

    def function(self, name: str, pointers: int = 0, integers: int = 0, result: Any = None) -> Any:
        """A function that takes some addresses and then some integers. It runs without the GIL.

        Arguments beyond those pass unconverted, which is quicker.
        """
        prototype = ctypes.CFUNCTYPE(result, *[ctypes.c_void_p] * pointers, *[ctypes.c_int64] * integers)
        return prototype(self.address(name))
