"""Imports point one way, packages keep out of each other's insides, and heavy libraries load on first use."""

import ast
import graphlib
import re
import subprocess
import sys
from collections import Counter
from importlib.util import resolve_name
from pathlib import Path

import pytest

from autograd import Value, compiler

ROOT = Path(__file__).parent.parent
FILES = {
    ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): file
    for package in ("autograd", "nn")
    for file in (ROOT / package).rglob("*.py")
}


def running(node):
    """The nodes of a syntax tree, without those that only a type checker reads."""
    yield node
    if not (isinstance(node, ast.If) and getattr(node.test, "id", "") == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from running(child)


def names_imported_by(module):
    file = FILES[module]
    for node in running(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            package = ".".join(file.relative_to(ROOT).parts[:-1])
            source = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{source}.{alias.name}" for alias in node.names)


NAMES = {module: set(names_imported_by(module)) for module in FILES}
IMPORTS = {
    module: {name if name in FILES else name.rpartition(".")[0] for name in names} & FILES.keys()
    for module, names in NAMES.items()
}


def lies_in(module, package):
    return f"{module}.".startswith(f"{package}.")


@pytest.mark.parametrize(
    "order",
    [
        [
            *(
                f"autograd.{name}"
                for name in ("engine", "tracing", "arrays", "transforms", "check", "render", "compiler")
            ),
            "nn",
        ],
        [f"autograd.compiler.{name}" for name in ("trace", "ir", "plan", "codegen", "runtime", "building")],
    ],
    ids=["folders", "stages"],
)
def test_imports_point_one_way(order):
    ranks = {module: k for module in FILES for k, package in enumerate(order) if lies_in(module, package)}
    assert set(ranks.values()) == set(range(len(order)))
    assert [(a, b) for a in ranks for b in IMPORTS[a] if ranks.get(b, 0) > ranks[a]] == []


def test_no_imports_go_in_a_circle():
    assert set(graphlib.TopologicalSorter(IMPORTS).static_order()) == set(FILES)


def test_only_the_engine_and_pickling_read_a_values_slots():
    slots = set(Value.__slots__) - {"__dict__"}
    for module, file in FILES.items():
        nodes = ast.walk(ast.parse(file.read_text(encoding="utf-8")))
        read = {node.attr for node in nodes if isinstance(node, ast.Attribute)} & slots
        assert not read or lies_in(module, "autograd.engine") or module == "autograd.stored", module


def test_nn_uses_only_the_compilers_named_interface():
    used = {
        x for module in FILES if lies_in(module, "nn") for x in NAMES[module] if lies_in(x, compiler.__name__)
    }
    assert used and used <= {f"autograd.compiler.{name}" for name in compiler.__all__}


def test_importing_loads_no_heavy_library():
    code = "import sys, autograd, nn; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    heavy = {"llvmlite", "graphviz", "pygraphviz", "matplotlib", "scipy", "sklearn", "safetensors", "tqdm"}
    assert "nn" in loaded
    assert heavy.isdisjoint(loaded)


def test_no_two_classes_or_aliases_of_types_share_a_name():
    names = Counter()
    for file in FILES.values():
        pattern = r"^(?:class _?(\w+)|_?([A-Z][a-z]\w*)(?:: TypeAlias)? = )"
        names.update(map("".join, re.findall(pattern, file.read_text(encoding="utf-8"), re.MULTILINE)))
    assert names["Value"] == 1
    assert [name for name, count in names.items() if count > 1] == []
