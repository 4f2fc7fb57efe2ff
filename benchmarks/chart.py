"""Draws each row's ratio to its fastest peer."""

from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from .harness import OURS

AHEAD, BEHIND = "#0072b2", "#d55e00"  # told apart by colour-blind readers too


def chart(results, path):
    """Bars from 1 on a logarithmic axis, with a mark at each target that is set against the fastest peer."""
    figure = Figure(figsize=(10, 1.2 + 0.2 * len(results)), layout="constrained")
    axes = figure.subplots()
    for y, result in enumerate(results):
        ratio, target = result.ratio(), result.row.target
        peer = min(result.figures.keys() - {OURS}, key=result.figures.get)
        axes.barh(y, ratio - 1, left=1, height=0.7, color=BEHIND if result.loses else AHEAD)
        label = f"{ratio:.0f}x {peer}" if ratio >= 10 else f"{ratio:.2g}x {peer}"
        axes.text(1.01, y, label, transform=axes.get_yaxis_transform(), va="center", fontsize=8)
        if target and (not target.peers or peer in target.peers):
            axes.plot(target.times, y, "k|", markersize=9, markeredgewidth=2)
        if y and result.row.group != results[y - 1].row.group:
            axes.axhline(y - 0.5, color="0.8", linewidth=0.6)
    axes.set_yticks(range(len(results)), [f"{r.row.group}: {r.row.name}" for r in results], fontsize=8)
    axes.use_sticky_edges = False
    axes.set(xscale="log", ylim=(len(results) - 0.4, -0.6), axisbelow=True)
    axes.set_xlabel("The fastest peer's figure over gradlet's (higher is better)")
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.tick_params(axis="x", top=True, labeltop=True)
    axes.tick_params(axis="y", length=0)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.grid(axis="x", color="0.9")
    keys = [
        Patch(color=AHEAD, label="gradlet ahead"),
        Patch(color=BEHIND, label="gradlet behind"),
        Line2D([], [], color="k", marker="|", markersize=9, markeredgewidth=2, linestyle="", label="target"),
    ]
    figure.legend(handles=keys, loc="outside upper center", ncols=3, frameon=False)
    path.parent.mkdir(exist_ok=True)
    figure.savefig(path, dpi=110)
