"""Imports point one way, and heavy libraries load on first use."""

import ast
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def imported_by(pattern):
    """The dotted names that the matching files import."""
    names = set()
    for file in set(ROOT.glob(pattern)) - {ROOT / "autograd" / "__init__.py"}:
        package = ".".join(file.relative_to(ROOT).parts[:-1])
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                names |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                module = resolve_name("." * node.level + (node.module or ""), package)
                names |= {f"{module}.{alias.name}" for alias in node.names}
    assert names
    return names


@pytest.mark.parametrize(
    ("files", "forbidden"),
    [
        ("autograd/**/*.py", ["nn"]),
        (
            "autograd/engine/*.py",
            ["autograd.arrays", "autograd.transforms", "autograd.compiler", "autograd.render"],
        ),
        ("autograd/compiler/*.py", ["autograd.render"]),
        ("autograd/render/*.py", ["autograd.compiler"]),
    ],
)
def test_imports_point_one_way(files, forbidden):
    prefixes = tuple(f"{name}." for name in forbidden)
    assert [name for name in imported_by(files) if f"{name}.".startswith(prefixes)] == []


def test_nn_uses_only_the_compilers_named_interface():
    from autograd import compiler

    used = {name for name in imported_by("nn/**/*.py") if name.startswith("autograd.compiler")}
    assert used <= {f"autograd.compiler.{name}" for name in compiler.__all__}


def test_importing_loads_no_heavy_library():
    code = "import sys, autograd, nn; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    heavy = {"llvmlite", "graphviz", "pygraphviz", "matplotlib", "sklearn", "safetensors", "tqdm"}
    assert "nn" in loaded
    assert heavy.isdisjoint(loaded)
