"""Stage 5: LLVM turns the assembly into machine code, and ctypes calls it."""

import ctypes
import functools
import weakref
from typing import Any

from .llvm import Module, Target


@functools.cache
def _llvm() -> Any:
    """LLVM, loaded on first use."""
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm


@functools.cache
def host() -> Target:
    """The processor that we are running on."""
    llvm = _llvm()
    features, triple = llvm.get_host_cpu_features(), llvm.get_process_triple()
    bits = 512 if features.get("avx512f") else 256 if features.get("avx") else 128
    registers = 16 if triple.startswith("x86") and bits < 512 else 32
    return Target(triple, llvm.get_host_cpu_name(), features.flatten(), bits, registers)


def _target_machine(target: Target) -> Any:
    return (
        _llvm()
        .Target.from_triple(target.triple)
        .create_target_machine(target.cpu, target.features, opt=2, jit=True)
    )


def assemble(module: Module) -> bytes:
    """The object file for a module."""
    llvm = _llvm()
    # LLVM frees types and constants only with their context, so each module gets its own.
    with llvm.create_context() as context, llvm.parse_assembly(str(module), context) as parsed:
        parsed.verify()
        with _target_machine(module.target) as machine:
            return machine.emit_object(parsed)  # type: ignore[no-any-return]


class Machine:
    """A module loaded for running. Its code is freed with this object."""

    def __init__(self, module: Module) -> None:
        self.callbacks = list(module.callbacks.values())
        llvm = _llvm()
        compiled = llvm.ObjectFileRef.from_data(assemble(module))
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target_machine(module.target))
        engine.add_object_file(compiled)
        engine.finalize_object()
        self._engine = engine
        weakref.finalize(self, engine.close).atexit = False  # a daemon thread may still be running it

    def function(self, name: str, pointers: int = 0, integers: int = 0, result: Any = None) -> Any:
        """A function that takes some addresses and then some integers. It runs without the GIL.

        Arguments beyond those pass unconverted, which is quicker.
        """
        prototype = ctypes.CFUNCTYPE(result, *[ctypes.c_void_p] * pointers, *[ctypes.c_int64] * integers)
        return prototype(self._engine.get_function_address(name))
