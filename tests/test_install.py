"""On each platform, pip is asked only for what has a wheel there."""

import runpy
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
DEPENDENCIES = PROJECT["tool"]["hatch"]["metadata"]["hooks"]["custom"]["dependencies"]


def asked_for(dependencies, system, machine, python):
    platform = {"sys_platform": system, "platform_machine": machine, "python_version": python}
    requirements = map(Requirement, dependencies)
    return {
        each.name: each.specifier
        for each in requirements
        if not each.marker or each.marker.evaluate(platform)
    }


@pytest.mark.parametrize(
    ("platform", "llvmlite", "pygraphviz"),
    [
        (("linux", "x86_64", "3.11"), "0.50.0", True),
        (("linux", "aarch64", "3.11"), "0.50.0", True),
        (("darwin", "arm64", "3.11"), "0.50.0", True),
        (("darwin", "x86_64", "3.13"), "0.45.1", True),
        (("darwin", "x86_64", "3.14"), None, True),
        (("win32", "AMD64", "3.11"), "0.50.0", True),
        (("win32", "ARM64", "3.11"), None, False),
        (("win32", "ARM64", "3.12"), "0.50.0", False),
    ],
    ids=str,
)
def test_each_platform_gets_the_newest_release_that_has_a_wheel(platform, llvmlite, pygraphviz):
    asked = asked_for(DEPENDENCIES, *platform)
    releases = asked["llvmlite"].filter(["0.45.1", "0.46.0", "0.50.0"]) if "llvmlite" in asked else []
    assert (max(releases, default=None), "pygraphviz" in asked) == (llvmlite, pygraphviz)


def test_free_threaded_python_goes_without_what_has_no_wheel_for_it():
    pytest.importorskip("hatchling")
    free_threaded = runpy.run_path(str(ROOT / "hatch_build.py"))["free_threaded"]
    old, new = (asked_for(free_threaded(DEPENDENCIES, (3, n)), "linux", "x86_64", f"3.{n}") for n in (13, 14))
    assert "numpy" in old and not old.keys() & {"llvmlite", "safetensors", "pygraphviz"}
    assert new.keys() - old.keys() == {"llvmlite", "safetensors"}
    assert list(new["safetensors"].filter(["0.8.0", "0.9.0"])) == ["0.9.0"]


def test_without_llvmlite_training_is_eager_and_jit_names_the_cause():
    program = """
import sys
sys.modules["llvmlite"] = None
import nn
from autograd import jit
model = nn.MLP(1, [1], seed=0)
sgd = nn.SGD(model.parameters(), lr=0.3)
print(nn.fit(model, [0.0, 1.0], [1.0, 3.0], loss=nn.mse, optimizer=sgd, epochs=50).loss[-1] < 0.1)
jit(lambda x: x * x)(2.0)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == "True\n"
    assert "running eagerly" in done.stderr
    assert "TraceError: compiling needs llvmlite" in done.stderr.splitlines()[-1]
