"""Draws each row's ratio to its fastest peer."""

from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import NullLocator

from .harness import OURS

AHEAD, BEHIND = "#0072b2", "#d55e00"  # told apart by colour-blind readers too


def _panel(axes, title, results):
    for y, result in enumerate(results):
        ratio, peer = result.ratio(), min(result.figures.keys() - {OURS}, key=result.figures.get)
        axes.barh(y, ratio - 1, left=1, height=0.7, color=BEHIND if result.loses else AHEAD)
        label = f"{ratio:.0f}x {peer}" if ratio >= 10 else f"{ratio:.2g}x {peer}"
        axes.text(1.01, y, label, transform=axes.get_yaxis_transform(), va="center", fontsize=9)
    axes.set_yticks(range(len(results)), [result.row.name for result in results], fontsize=9)
    axes.set_title(title.replace("`", ""), fontsize=9, fontweight="bold", loc="left", pad=3)
    axes.use_sticky_edges = False
    axes.set(xscale="log", ylim=(len(results) - 0.4, -0.6), axisbelow=True)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.xaxis.set_minor_locator(NullLocator())
    axes.tick_params(length=0, labelbottom=True, labelsize=9)
    axes.tick_params(axis="x", labelsize=7, labelcolor="0.35", pad=2)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.grid(axis="x", color="0.9")
    axes.spines[:].set_color("0.8")


def chart(groups, path):
    """A panel for each title's results: bars from 1 on a shared logarithmic axis."""
    heights = [len(results) + 0.2 for results in groups.values()]
    figure = Figure(figsize=(9, 0.5 + 0.17 * sum(heights) + 0.38 * len(groups)), layout="constrained")
    figure.get_layout_engine().set(hspace=0)
    panels = figure.subplots(len(groups), sharex=True, height_ratios=heights, squeeze=False)
    for axes, (title, results) in zip(panels.flat, groups.items(), strict=True):
        _panel(axes, title, results)
    keys = [
        Patch(color=AHEAD, label="gradlet ahead"),
        Patch(color=BEHIND, label="gradlet behind"),
    ]
    title = "The fastest peer's figure over gradlet's (higher is better)"
    figure.legend(handles=keys, title=title, loc="outside upper center", ncols=3, frameon=False)
    path.parent.mkdir(exist_ok=True)
    figure.savefig(path, dpi=110)
