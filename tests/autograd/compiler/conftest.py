import pytest

from autograd.compiler.codegen.llvm import Target
from autograd.compiler.plan import fusion, memory, products, sharing, tiling
from autograd.compiler.runtime import kernel, machine

OLDER_PROCESSORS = {"sse2": ("x86-64", "", 128), "avx2": ("haswell", "", 256)}


@pytest.fixture(autouse=True)
def no_code_from_other_tests(monkeypatch):
    monkeypatch.setattr(kernel, "recent", {})


@pytest.fixture
def compile_for(monkeypatch):
    """Makes the compiler generate code for another processor."""

    def choose(target):
        monkeypatch.setattr(machine, "host", lambda: target)

    return choose


@pytest.fixture(params=["host", *OLDER_PROCESSORS])
def processor(request, compile_for):
    """Runs a test on the host's own code, and on code for each older processor that the host can run."""
    host = machine.host()
    if request.param != "host":
        cpu, features, bits = OLDER_PROCESSORS[request.param]
        if not host.triple.startswith("x86_64") or f"+{request.param}" not in host.features.split(","):
            pytest.skip(f"this processor cannot run {request.param} code")
        compile_for(Target(host.triple, cpu, features, bits, 16))


@pytest.fixture
def all_is_large(monkeypatch):
    """Small arrays take the ways that are meant for large ones."""
    for module, name, value in (
        (fusion, "LARGE", 32),
        (fusion, "LONG", 16),
        (fusion, "_FETCH_COST", 0),
        (memory, "RECYCLED", 16),
        (products, "_PANEL_BYTES", 512),
        (products, "_PANEL_DEPTH", 16),
        (products, "_PANEL_ROWS", 4),
        (sharing, "SHARED_COST", 1000),
        (tiling, "_THREAD_COST", 1000),
    ):
        monkeypatch.setattr(module, name, value)
