"""A picture can be read on a slide."""

import re
import runpy
import struct
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from pictures import SVG, XOR, after_backward, batch_loss, groups, integrator, square_roots, tangle, xor_loss

import nn
from autograd import Value, draw, mean, total


def smallest_text(drawing):
    """In pixels, when the picture is fitted to 1280 x 720."""
    svg = ElementTree.fromstring(drawing._repr_svg_())
    _, _, width, height = map(float, svg.get("viewBox").split())
    sizes = [float(text.get("font-size")) for text in svg.iter(f"{SVG}text")]
    return min(sizes) * min(1280 / width, 720 / height)


def chain(length):
    y = Value(0.5)
    for k in range(length):
        y = (y.sin, y.cos, y.tanh)[int(k**1.5) % 3]()
    return y


def penalised():
    model = nn.MLP(2, [8, 8, 1], seed=0)
    return mean(nn.mse(model(x), y) for x, y in XOR) + 0.01 * sum(w * w for w in model.parameters())


GRAPHS = {
    "xor": lambda: xor_loss(4),
    "wide": lambda: xor_loss(24, 24),
    "deep": lambda: xor_loss(*[2] * 30),
    "penalty": penalised,
    "classes": lambda: batch_loss(nn.MLP(9, [9, 9], output="softmax", seed=0), 9, 3, nn.cross_entropy),
    "chain": lambda: chain(800),
    "loop": lambda: integrator(20),
    "nested": square_roots,
    "fan": lambda: total(Value(k, f"x{k}") for k in range(40)),
    "labels": lambda: total(Value(k, "W" * 500).exp() for k in range(7)),
} | {f"tangle{seed}": lambda seed=seed: tangle(seed) for seed in range(6)}


@pytest.mark.parametrize("graph", GRAPHS)
def test_by_default_text_has_11_pixels_on_a_slide(graph):
    assert smallest_text(after_backward(GRAPHS[graph](), slopes=graph.startswith("tangle"))) >= 11


def test_a_limit_on_boxes_takes_the_place_of_the_slide():
    drawing = after_backward(xor_loss(4), max_nodes=150)
    assert len(groups(drawing, "box")) > 70
    assert smallest_text(drawing) < 11


def test_a_long_chain_winds_down_the_page_rather_than_fold():
    drawing = after_backward(chain(29))
    heights = [float(next(box.iter(f"{SVG}text")).get("y")) for box in groups(drawing, "box")]
    assert len(heights) == 30
    assert heights == sorted(heights)
    assert len(set(heights)) > 2


def test_a_layer_heads_its_columns():
    drawing = after_backward(xor_loss(4))
    frame = next(
        g for g in ElementTree.fromstring(drawing._repr_svg_()).iter() if g.get("class") == "cluster"
    )
    title, *heads = frame.iter(f"{SVG}text")
    assert [text.text.strip() for text in (title, *heads)] == [
        "layer0 · tanh",
        "neuron",
        "value",
        "|grad|",
        "|w grad|",
    ]
    for row in groups(drawing, "box")[:4]:
        starts = [float(text.get("x")) for text in row.iter(f"{SVG}text")]
        assert starts == pytest.approx([float(head.get("x")) for head in heads], abs=2)


def points(path):
    return np.array(re.findall(r"(-?[\d.]+),(-?[\d.]+)", path), float)


def with_skip():
    model = nn.MLP(4, [4, 4, 1], "tanh", seed=0)
    first, second, last = model.layers
    hidden = first([1, 2, 3, 4])
    return last([a + b for a, b in zip(hidden, second(hidden), strict=True)])[0] ** 2


@pytest.mark.parametrize("make", [penalised, with_skip])
def test_no_arrow_strikes_through_a_box(make):
    drawing = after_backward(make(), fold="neuron")
    t = np.linspace(0, 1, 40)[:, None]
    weights = np.hstack([(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3])
    curves = [points(arrow.find(f"{SVG}path").get("d")) for arrow in groups(drawing, "arrow")]
    inked = np.vstack([weights @ curve[k : k + 4] for curve in curves for k in range(0, len(curve) - 1, 3)])
    for box in groups(drawing, "box"):
        outline = next(points(shape.get("points") or shape.get("d")) for shape in box if shape.get("fill"))
        assert not ((inked > outline.min(0) + 5) & (inked < outline.max(0) - 5)).all(1).any()


def png_size(drawing, folder):
    return struct.unpack(">II", drawing.save(folder / "g.png").read_bytes()[16:24])


def test_a_png_has_the_dpi_that_was_asked_for(tmp_path):
    default, sharp, coarse = (draw(chain(2)) for _ in range(3))
    sharp.graph.attr(dpi="300")
    coarse.graph.graph_attr["dpi"] = "48"
    widths = [png_size(drawing, tmp_path)[0] for drawing in (default, sharp, coarse)]
    assert widths == pytest.approx([widths[0] * dpi / 192 for dpi in (192, 300, 48)], abs=2)


def test_a_png_is_readable_or_refused(tmp_path):
    assert png_size(draw(chain(130), 1000, legend=False), tmp_path)[1] > 60
    with pytest.raises(ValueError, match=r"a readable PNG .* pixels\. Save it as \.svg"):
        draw(chain(800), 1000).save(tmp_path / "long.png")


def test_the_example_draws_every_graph_of_the_manual(tmp_path, monkeypatch):
    root = Path(__file__).parents[3]
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(root / "examples" / "pictures.py"))
    drawn = {path.name for path in tmp_path.glob("output/*.svg")}
    assert drawn == {path.name for path in root.glob("docs/images/*.svg")}
    assert "max(" in (tmp_path / "output" / "image.html").read_text(encoding="utf-8")
