"""gradlet beside its peers. Run `python -m benchmarks --help`."""

import os

# A forced core type would keep the peers' BLAS from its best kernels. It is read when NumPy loads.
for variable in "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE":
    os.environ.pop(variable, None)
os.environ["JAX_ENABLE_X64"] = "1"
os.environ["JAX_PLATFORMS"] = "cpu"
# XLA compiles a loop as one kernel only below this size. Raised, it trains XOR several times as fast.
os.environ.setdefault(
    "XLA_FLAGS", "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=100000000"
)
