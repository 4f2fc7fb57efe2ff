"""Results as lines for a terminal, and as the measured part of docs/performance.md."""

import platform
import re
import tomllib
from importlib.metadata import version
from pathlib import Path

from autograd.compiler.runtime.machine import host
from autograd.compiler.runtime.threads import allowed

from .harness import OURS

PAGE = Path(__file__).parent.parent / "docs" / "performance.md"
CHART = "images/performance.png"
BEGIN, END = "<!-- results: written by python -m benchmarks -->", "<!-- end of results -->"
PACKAGES = "llvmlite numpy jax torch scikit-learn casadi drjit xad micrograd"
TITLES = {
    "eager": "Eager graphs",
    "steps": "A hand-written training step under `jit`",
    "fit": "`fit`, by SGD on cross-entropy",
    "random": "`fit` on nets drawn at random",
    "layers": "`fit` beyond the MLP, by SGD on cross-entropy",
    "calls": "The cost of a call",
    "jit": "`jit`",
    "vmap": "`vmap`",
    "spellings": "Spellings of a 48 x 40 layer under `vmap(grad)`",
    "loops": "Gradients through loops",
    "numpy": "Plain NumPy under `jit`",
    "arrays": "Large arrays under `jit`: a value and its gradient",
    "first": "First calls and epochs, with compiling",
    "optimisers": "Each optimiser, on 20-32-16-5",
    "losses": "Each loss, on 20-32-16-5",
    "activations": "Each activation, on 20-32-16-5",
    "options": "Options of `fit`, on 2-16-8-1",
    "derivatives": "Jacobians, Hessians and gradient checks",
    "predict": "`predict`, on 20-32-16-5",
    "estimators": "scikit-learn estimators",
    "models": "Large models, checkpoints and import",
    "draw": "Drawing to SVG",
    "growth": "Growth",
}


def number(x):
    return f"{x:,.0f}" if abs(x) >= 100 else f"{x:.3g}"


def _ratio(result):
    return f"{number(result.ratio())}x" if len(result.figures) > 1 else ""


def _verdict(result, target):
    verdict, peers = "met" if result.meets(target) else "missed", ", ".join(target.peers)
    aim = f"{target.times:g}x" if target.times >= 1 else f"within {1 / target.times:g}x{' of' * bool(peers)}"
    return (
        f"{aim} {peers}: {verdict}, {number(result.ratio(target.peers))}x" if peers else f"{aim}: {verdict}"
    )


def _target(result):
    if result.failure:
        return "failed"
    verdicts = [_verdict(result, target) for target in result.row.targets]
    if result.row.limit is not None:
        verdicts.append(f"at most {result.row.limit:,g}: {'missed' if result.over_limit else 'met'}")
    return "; ".join(verdicts)


def line(result):
    """One row's result."""
    if result.failure:
        return f"FAILED: {result.failure}"
    figures = ", ".join(f"{name} {number(figure)}" for name, figure in result.figures.items())
    target = _target(result)
    parts = f"{figures} {result.row.unit}", _ratio(result), target and f"target {target}", result.note
    return " | ".join(filter(None, parts))


def _cells(result):
    """Our figure, the others' from the best down, and the ratio, which is bold for a loss."""
    if result.failure:
        return "", f"failed: {result.failure.replace('|', '/')}", ""
    others = sorted(result.figures.keys() - {OURS}, key=result.figures.get)
    return (
        f"{number(result.figures[OURS])} {result.row.unit}",
        ", ".join(f"{name} {number(result.figures[name])}" for name in others),
        f"**{_ratio(result)}**" if result.loses else _ratio(result),
    )


def _table(results):
    lines = [["Work", "gradlet", "Others", "Ratio"], ["---", "--:", "---", "--:"]]
    lines += [[result.row.name, *_cells(result)] for result in results]
    notes = [f"\n{result.row.name}. {result.note}" for result in results if result.note]
    return "\n".join([*(f"|{'|'.join(cells)}|" for cells in lines), *notes])


def _setting(seed, rounds):
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    project = tomllib.loads((PAGE.parents[1] / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    return (
        f"- Hardware: {processor[1] if processor else platform.machine()} ({host().cpu}), "
        f"{allowed()} threads, {platform.system()}.\n"
        f"- Versions: Python {platform.python_version()}, gradlet {project['version']}, "
        f"{', '.join(f'{name} {version(name)}' for name in PACKAGES.split())}.\n"
        f"- Command: `python -m benchmarks --seed {seed} --rounds {rounds}`."
    )


def _by_title(results):
    """In the order of the titles, wherever in the run each row came."""
    tables = {title: [] for title in TITLES.values()}
    for result in results:
        tables[TITLES[result.row.group]].append(result)
    return {title: members for title, members in tables.items() if members}


def write(results, seed, rounds, page=PAGE):
    """Replace what lies between the page's markers, and its chart."""
    from .chart import chart

    before, rest = page.read_text(encoding="utf-8").split(BEGIN)
    chart(_by_title(result for result in results if result.has_peer), page.parent / CHART)
    parts = [_setting(seed, rounds), f"![Each row's ratio to its fastest peer]({CHART})"]
    for title, members in _by_title(results).items():
        parts += f"### {title}", _table(members)
    page.write_text("\n\n".join([before + BEGIN, *parts, END + rest.split(END)[1]]), encoding="utf-8")
    return page
