"""The processor's peak rate of arithmetic, measured by a loop of nothing but fused multiply-adds."""

import ctypes
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from .harness import clock, settle

CHAINS = 12  # independent sums: enough to hide the latency, and few enough for sixteen registers
TURNS = 20_000_000


def _loop(kind, lanes):
    vector = f"<{lanes} x {kind}>"
    fma = f"{vector} @llvm.fmuladd.v{lanes}f{64 if kind == 'double' else 32}"

    def each(line):
        return "\n".join(line.replace("#", str(k)) for k in range(CHAINS))

    # Volatile loads and stores keep LLVM from merging the chains or dropping them.
    return f"""
        declare {fma}({vector}, {vector}, {vector})
        define void @spin(ptr %p) "min-legal-vector-width"="512" {{
        entry:
            %x = load volatile {vector}, ptr %p, align 4
            {each(f"%start# = load volatile {vector}, ptr %p, align 4")}
            br label %loop
        loop:
            %turn = phi i64 [0, %entry], [%next, %loop]
            {each(f"%sum# = phi {vector} [%start#, %entry], [%more#, %loop]")}
            {each(f"%more# = call {fma}({vector} %x, {vector} %x, {vector} %sum#)")}
            %next = add i64 %turn, 1
            %done = icmp eq i64 %next, {TURNS}
            br i1 %done, label %exit, label %loop
        exit:
            {each(f"store volatile {vector} %more#, ptr %p, align 4")}
            ret void
        }}"""


def peak_flops(dtype, threads):
    """Operations a second with this many threads at once, the best of five runs."""
    import llvmlite.binding as llvm

    from autograd.compiler.runtime.machine import host

    target = host()
    bits = 512 if "+avx512f" in target.features else 256 if "+avx" in target.features else 128
    lanes = bits // (8 * np.dtype(dtype).itemsize)
    machine = llvm.Target.from_triple(target.triple).create_target_machine(target.cpu, target.features)
    module = llvm.parse_assembly(_loop("double" if dtype == "float64" else "float", lanes))
    with llvm.create_mcjit_compiler(module, machine) as engine, ThreadPoolExecutor(threads) as pool:
        engine.finalize_object()
        spin = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(engine.get_function_address("spin"))

        def work(_):
            numbers = np.full(lanes, 0.7, dtype)
            spin(numbers.ctypes.data)

        settle()
        seconds = min(clock(lambda: list(pool.map(work, range(threads))))[0] for _ in range(5))
    return 2 * lanes * CHAINS * TURNS * threads / seconds
