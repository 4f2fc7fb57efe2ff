"""Stage 5: LLVM turns the assembly into machine code, and ctypes calls it."""

import ctypes
import functools
import weakref
from typing import Any

from ..codegen.llvm import Module, Target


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


def _target_machine(target: Target, optimised: bool = False) -> Any:
    return (
        _llvm()
        .Target.from_triple(target.triple)
        .create_target_machine(target.cpu, target.features, opt=2 * optimised, jit=True)
    )


def assemble(module: Module) -> list[bytes]:
    """The object files for a module."""
    llvm, objects = _llvm(), []
    for optimised in (kind for kind, functions in module.functions.items() if functions):
        # LLVM frees types and constants only with their context, so each module gets its own.
        with (
            llvm.create_context() as context,
            llvm.parse_assembly(module.assembly(optimised), context) as parsed,
            _target_machine(module.target, optimised) as machine,
        ):
            parsed.verify()
            objects.append(machine.emit_object(parsed))
    return objects


class Machine:
    """A module loaded for running. Its code is freed with this object."""

    def __init__(self, module: Module) -> None:
        self.callbacks = list(module.callbacks.values())
        llvm = _llvm()
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target_machine(module.target))
        for compiled in assemble(module):
            engine.add_object_file(llvm.ObjectFileRef.from_data(compiled))
        engine.finalize_object()
        self._engine = engine
        weakref.finalize(self, engine.close).atexit = False  # a daemon thread may still be running it

    def function(self, name: str, pointers: int = 0, integers: int = 0, result: Any = None) -> Any:
        """A function that takes some addresses and then some integers. It runs without the GIL.

        Arguments beyond those pass unconverted, which is quicker.
        """
        prototype = ctypes.CFUNCTYPE(result, *[ctypes.c_void_p] * pointers, *[ctypes.c_int64] * integers)
        return prototype(self._engine.get_function_address(name))
