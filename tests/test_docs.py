"""The manual's code runs, its links lead somewhere, and every public name explains itself."""

import doctest
import importlib
import inspect
import pkgutil
import re
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import pytest

import autograd
import nn
from autograd.engine import ops

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
MODULES = [
    importlib.import_module(module.name)
    for package in (autograd, nn)
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
]


def name_of(page):
    return str(page.relative_to(ROOT))


def code_of(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", list(filter(code_of, PAGES)), ids=name_of)
def test_the_code_on_a_page_runs(page, tmp_path, monkeypatch):
    matplotlib.use("Agg")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(ops, "TABLE", dict(ops.TABLE))  # one page declares an operation
    namespace = {"__name__": "__main__"}
    for number, block in enumerate(code_of(page), 1):
        exec(compile(block, f"{page.name}, block {number}", "exec"), namespace)
    plt.close("all")


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_to_files(page):
    links = re.findall(
        r"\]\((?!http)([^)#\s]+)", re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)
    )
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_to_headings(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#([^)]+)\)", page.read_text("utf-8")):
        headings = re.findall(
            r"^#+ (.*)", (page.parent / (file or page.name)).read_text("utf-8"), re.MULTILINE
        )
        assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_examples_in_docstrings_hold():
    results = [doctest.testmod(module, extraglobs=vars(autograd)) for module in MODULES]
    assert sum(result.attempted for result in results) > 0
    assert sum(result.failed for result in results) == 0


def test_every_public_name_has_a_docstring():
    public = {name: getattr(package, name) for package in (autograd, nn) for name in package.__all__}
    for module in nn.plot, nn.sklearn:
        public |= {name: getattr(module, name) for name in module.__all__}
    for name, thing in list(public.items()):
        if inspect.isclass(thing):
            members = vars(thing).items()
            public |= {
                f"{name}.{key}": x for key, x in members if inspect.isfunction(x) or type(x) is property
            }
    missing = [name for name, x in public.items() if not re.search(r"(^|\.)_", name) and not x.__doc__]
    assert missing == []


def test_ci_runs_the_readmes_test_command():
    (command,) = re.findall(r"^python3 .*pytest.*$", PAGES[0].read_text(encoding="utf-8"), re.MULTILINE)
    assert command in (ROOT / ".ci" / "run").read_text().splitlines()
