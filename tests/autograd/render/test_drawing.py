"""What a picture shows, and how it is saved."""

import math
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from pictures import SVG, after_backward, groups, texts, titles

import nn
from autograd import TraceError, Value, array, custom_op, dot, draw, jit, maximum
from autograd.render import dot as look
from autograd.render.notation import short

LABELS = [
    "<w>",
    "|err|",
    "w_{1}",
    "l1:b",
    'a"b',
    "θ₁",
    "</script>",
    "end\\",
    "\\N\\n",
    "&lt;",
    "a[0]]>",
    "$x",
]


def expression():
    x, w = Value(2.0, label="x"), Value(-0.25, label="w")
    return (x * w + 1).tanh()


def test_a_box_has_label_operation_value_and_gradient():
    y = expression()
    y.label = "y"
    assert texts(after_backward(y)) == [
        ["x", "value", "2", "grad", "-0.1966"],
        ["w", "value", "-0.25", "grad", "1.573"],
        ["x \N{MULTIPLICATION SIGN} w", "value", "-0.5", "grad", "0.7864"],
        ["+ 1", "value", "0.5", "grad", "0.7864"],
        ["y = tanh", "value", "0.4621", "grad", "1"],
    ]


def test_gradients_show_once_any_node_holds_one():
    x = Value(3.0)
    assert "grad" not in draw(x * x).source
    (x * 2).backward()
    assert texts(draw(x * x))[0][-3:] == ["grad", "2", "arrows bring 0"]


@pytest.mark.parametrize("hold", [list, array, lambda xs: array(xs).reshape(2, 1)])
def test_an_array_draws_as_all_its_values(hold):
    a, b = Value(2.0, "a"), Value(3.0, "b")
    a.grad = 5
    assert texts(draw(hold([a, b]))) == [["a", "value", "2", "grad", "5"], ["b", "value", "3", "grad", "0"]]
    drawing = draw(hold([a.exp(), a - b]))
    fills = [next(shape.get("fill") for shape in box if shape.get("fill")) for box in groups(drawing, "box")]
    assert fills == [look.COLOURS[kind][0] for kind in ("input", "input", "result", "result")]
    assert "Each result" in drawing.page().html


def test_large_arrays_fold():
    layer = nn.Layer(30, 40, "tanh", seed=0)
    assert "1,240 weights" in draw(layer.parameters()).source
    assert "1,240 weights" in draw(layer([1.0] * 30)).source
    assert "900 values" in draw(array(np.ones((30, 30)))).source


def test_labels_show_as_typed():
    drawing = draw(sum(Value(1.0, label=label) for label in LABELS))
    assert set(LABELS) <= set(titles(drawing))


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs pdftotext, from Poppler, on the PATH")
def test_labels_show_as_typed_in_a_pdf(tmp_path):
    path = draw(dot([Value(1.0, label=label) for label in LABELS], range(len(LABELS)))).save(
        tmp_path / "g.pdf"
    )
    text = subprocess.run(["pdftotext", path, "-"], capture_output=True, check=True).stdout.decode()
    assert set(LABELS) <= set(text.split())


def test_odd_labels_and_operation_names_stay_text():
    odd = custom_op(math.sin, math.cos, name="<b>")
    assert titles(draw(odd(Value(1.0, label="a\n\0\ud800")))) == ["a\\n\\x00\\ud800", "<b>"]
    assert titles(draw(Value(1.0, label=7))) == ["7"]
    assert "".join(texts(draw(Value(1.0, label="x" * 50_000)))[0][:-2]) == "x" * 120 + "…"


def test_a_square_has_one_operand_and_two_arrows():
    x = Value(3.0, label="x")
    drawing = draw(x * x)
    assert (len(texts(drawing)), drawing.source.count("n0 -> n1")) == (2, 2)


@pytest.mark.parametrize(
    ("make", "title"),
    [
        (lambda a, b: b / a, "b / a"),
        (lambda a, b: 2 / a, "2 / a"),
        (lambda a, b: 2 / a.exp(), "2 / (·)"),
        (lambda a, b: a.exp() / 2, "/ 2"),
        (lambda a, b: a + 1.000001, "a + 1.000001"),
        (lambda a, b: (-2) ** a, "(-2) ** a"),
        (lambda a, b: a.clip(-1, 1), "clip(a, -1, 1)"),
        (lambda a, b: maximum(a, b), "maximum(a, b)"),
    ],
)
def test_constants_and_operand_order_show_in_the_title(make, title):
    assert titles(draw(make(Value(1.0, label="a"), Value(2.0, label="b"))))[-1] == title


def test_unnamed_operands_are_numbered_where_order_matters():
    a, b = Value(1.0), Value(2.0)
    drawing = draw(b / a)
    assert titles(drawing)[-1] == "① / ②"
    marks = {
        arrow.find(f"{SVG}title").text: arrow.find(f"{SVG}text").text for arrow in groups(drawing, "arrow")
    }
    assert marks == {"n1->n2": "①", "n0->n2": "②"}
    assert texts(draw(a + b), "arrow") == [[], []]


def test_slopes_go_on_the_arrows_on_request():
    assert texts(draw(expression(), slopes=True), "arrow") == [["-0.25"], ["2"], ["1"], ["0.7864"]]


@pytest.mark.parametrize(
    ("number", "text"),
    [
        (-0.0, "0"),
        (-1e-9, "-1e-9"),
        (2.0, "2"),
        (1 / 3, "0.3333"),
        (123456.0, "1.23e5"),
        (1.5e-100, "1.5e-100"),
        (-math.inf, "-inf"),
        (math.nan, "nan"),
    ],
)
def test_numbers_are_short(number, text):
    assert short(number) == text


def test_weights_are_named_for_their_place_and_each_kind_looks_different():
    drawing = draw(nn.MLP(1, [1], seed=0)([Value(1.0, label="x")]))
    assert titles(drawing)[:3] == ["layer0.neuron0.w0", "layer0.neuron0.b", "x"]
    fills = [next(shape.get("fill") for shape in box if shape.get("fill")) for box in groups(drawing, "box")]
    assert fills == [look.COLOURS[kind][0] for kind in ("parameter", "parameter", "input", "inner", "result")]


def test_arrows_show_the_sign_and_size_of_the_gradient_and_dead_paths():
    small, large, dead = Value(1.0), Value(1.0), Value(1.0)
    drawing = after_backward(dot([small, large, dead], [-0.1, 5, 0]))
    paths = [arrow.find(f"{SVG}path") for arrow in groups(drawing, "arrow")]
    assert [path.get("stroke") for path in paths] == [look.NEGATIVE, look.POSITIVE, look.DEAD]
    assert float(paths[0].get("stroke-width", 1)) < float(paths[1].get("stroke-width"))


def test_only_the_first_non_finite_node_stands_out():
    drawing = after_backward(((Value(1.0) - 6).log() * 2).tanh())
    marked = [any(shape.get("fill") == look.TROUBLE for shape in box) for box in groups(drawing, "box")]
    assert marked == [False, False, True, False, False]
    assert "first non-finite value comes from log(-5)" in drawing.source
    assert "first non-finite gradient comes from sqrt(0)" in after_backward(Value(0.0).sqrt() + 1).source


def test_the_same_graph_gives_the_same_source():
    def source(fold):
        model = nn.MLP(2, [3, 2], output="softmax", seed=0)
        return after_backward(sum(nn.cross_entropy(model([k, 1]), k) for k in (0, 1)), fold=fold).source

    for fold in None, "rows", "neuron", "layer", "runs":
        assert source(fold) == source(fold)


def test_drawing_changes_no_gradient_and_later_changes_leave_the_picture_alone(tmp_path):
    x = Value(3.0)
    drawing = draw(x * x)
    before = drawing.save(tmp_path / "g.html").read_bytes()
    assert x.grad == 0
    x.data, x.label = 5.0, "new"
    assert drawing.save(tmp_path / "g.html").read_bytes() == before


def test_changes_to_the_digraph_are_saved(tmp_path):
    drawing = draw(expression())
    drawing.graph.attr(label="Lecture 3")
    assert "Lecture 3" in drawing.save(tmp_path / "g.svg").read_text("utf-8")


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("g.svg", b"<?xml"),
        ("g.PNG", b"\x89PNG"),
        ("g.pdf", b"%PDF"),
        ("g.dot", b"digraph"),
        ("g.html", b"<!doc"),
    ],
)
def test_save_writes_exactly_that_file(tmp_path, name, start):
    draw(expression()).save(str(tmp_path / name))
    assert os.listdir(tmp_path) == [name]
    assert (tmp_path / name).read_bytes().startswith(start)


def test_a_failed_save_loses_nothing(tmp_path, monkeypatch):
    path = tmp_path / "g.svg"
    path.write_text("old")

    def disk_full(descriptor):
        raise OSError(28, "no space left")

    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match="no space"):
        draw(expression()).save(path)
    assert (os.listdir(tmp_path), path.read_text()) == (["g.svg"], "old")


def test_threads_can_draw_at_once():
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(lambda _: draw(expression())._repr_svg_(), range(8)))) == 1


def test_graphviz_loads_on_first_use_needs_no_dot_and_says_nothing(tmp_path):
    program = """if True:
        import sys, autograd
        assert not {"graphviz", "pygraphviz"} & sys.modules.keys()
        drawing = autograd.draw(autograd.Value(1.0, label="θ").exp())
        for suffix in "svg", "png", "pdf":
            drawing.save(f"g.{suffix}")
        print("heard", end="", file=sys.stderr)
    """
    run = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, env=os.environ | {"PATH": ""}, capture_output=True
    )
    assert (run.stderr, run.returncode, len(os.listdir(tmp_path))) == (b"heard", 0, 3)


@pytest.mark.skipif(sys.platform == "win32", reason="closes a file descriptor")
def test_drawing_needs_no_stderr(tmp_path):
    program = """if True:
        import os, sys, autograd
        sys.stderr = None
        os.close(2)
        for suffix in "svg", "png", "html":
            autograd.draw(autograd.Value(1.0).exp()).save(f"g.{suffix}")
    """
    assert subprocess.run([sys.executable, "-c", program], cwd=tmp_path).returncode == 0
    assert (tmp_path / "g.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz's dot on the PATH")
def test_without_pygraphviz_the_dot_program_draws(monkeypatch, tmp_path):
    expected = texts(after_backward(expression()))
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    drawing = after_backward(expression())
    assert texts(drawing) == expected
    assert drawing.save(tmp_path / "g.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(("platform", "tool"), [("linux", "apt"), ("darwin", "brew"), ("win32", "winget")])
def test_with_no_graphviz_at_all_the_error_gives_the_command(monkeypatch, platform, tool):
    draw(expression())
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(sys, "platform", platform)
    with pytest.raises(RuntimeError, match=f"{tool} install graphviz"):
        draw(expression())


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda y: draw(2.0), TypeError, "takes a Value.*got 2.0"),
        (lambda y: draw(np.ones(2)), TypeError, "an array of Values, got array"),
        (lambda y: draw(y, 1.5), TypeError, "max_nodes must be a whole number"),
        (lambda y: draw(y, 0), ValueError, "at least 1"),
        (lambda y: draw(y, fold="layers"), ValueError, "unknown fold 'layers'.*layer"),
        (lambda y: draw(y, fold="layer"), ValueError, "no weights"),
        (lambda y: draw(y, fold="rows"), ValueError, "no sum of like terms"),
        (lambda y: draw(y, fold="loop"), ValueError, "no loop"),
        (lambda y: draw(y, 3, fold="none"), ValueError, "takes 5 boxes but max_nodes is 3"),
        (lambda y: draw(y).save("g.gif"), ValueError, r"must end in one of \.svg"),
        (lambda y: draw(y).save("no/such/g.svg"), FileNotFoundError, "no directory"),
    ],
)
def test_bad_arguments_get_clear_errors(call, error, message):
    with pytest.raises(error, match=message):
        call(expression())


def test_drawing_in_compiled_code_is_refused():
    with pytest.raises(TraceError, match="draws a graph"):
        jit(lambda x: (draw(x * x), x)[1])(2.0)
