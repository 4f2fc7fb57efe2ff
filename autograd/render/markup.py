"""The pieces of Graphviz's HTML-like labels, and the colours."""

import html
import math
import textwrap

from .view import Summary

FONT = "Helvetica,Arial,sans-serif"
SMALL, LARGE = 12, 13  # font sizes: close, since the smallest decides how much fits on a slide
INK, FAINT, DEAD, PAPER = "#1f2933", "#56616d", "#9aa1aa", "#ffffff"
# Blue and vermilion, from Okabe and Ito's palette, stay apart for colour-blind readers.
POSITIVE, NEGATIVE, MIXED, TROUBLE = "#0072b2", "#d55e00", "#4b3585", "#b0005a"
LONGEST_LINE, LONGEST_TEXT = 30, 120


def text(words: str, colour: str = INK, size: float = SMALL, bold: bool = False) -> str:
    """Any text as part of a label, to be shown as typed."""
    words = "".join(c if c.isprintable() else repr(c)[1:-1] for c in words)
    words = html.escape(words).replace("\\", "\\\\") or " "  # Graphviz would expand \N
    return f'<font color="{colour}" point-size="{size}">{f"<b>{words}</b>" if bold else words}</font>'


def lines(words: str, longest: int = LONGEST_LINE) -> list[str]:
    """Text cut into lines, and cut short if there is no end to it."""
    words = words if len(words) <= LONGEST_TEXT else words[:LONGEST_TEXT] + "…"
    return [words] if len(words) <= longest else textwrap.wrap(words, longest, break_on_hyphens=False) or [""]


def roomy(words: str) -> str:
    """A line with spaces after it, since browsers draw it wider than Graphviz expects."""
    return words + " " * (len(words) // 10)


def cell(content: str, **attributes: object) -> str:
    """A cell of a table."""
    return "<td" + "".join(f' {name}="{value}"' for name, value in attributes.items()) + f">{content}</td>"


def table(rows: list[str]) -> str:
    """A table, from rows of cells."""
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    return f'<table border="0" cellspacing="0" cellpadding="2">{body}</table>'


def tint(colour: str, strength: float) -> str:
    """The colour at strength 1, fading to white at 0."""
    return "#" + bytes(round(255 - (255 - c) * strength) for c in bytes.fromhex(colour[1:])).hex()


def hue(grad: Summary) -> str:
    """The colour that gives a gradient's sign."""
    if not math.isfinite(grad.size):
        return TROUBLE
    return DEAD if grad.size == 0 else POSITIVE if grad.low >= 0 else NEGATIVE if grad.high <= 0 else MIXED
