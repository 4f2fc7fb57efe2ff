"""A graph becomes the instructions that one would write by hand."""

from autograd import Value, scan
from autograd.compiler import capture, ir
from autograd.compiler.ir.expand import expanded
from autograd.engine.graph import is_older


def lowered(f, width):
    captured, lowering = capture(lambda row, _: f(row), [1.0] * width, may_branch=False), ir.Lowering()
    lowering.start_from(captured.inputs, ir.Given(width))
    lowering.lower(captured.results, lambda x: is_older(x, captured.trace.start))
    return [lowering.vector(captured.results)]


def test_a_program_prints_and_computes_a_repeated_term_once():
    w = Value(3.0)
    program = expanded(lowered(lambda x: (x[0] * w).tanh() + x[0] * w / 2, 1), ())
    assert ir.listing(program).splitlines() == [
        "v0 = given",
        "v1 = given",
        "v2 = data",
        "v3 = mul v0 v1",
        "v4 = tanh v3",
        "v5 = div v3 v2",
        "v6 = add v4 v5",
    ]


def test_a_loop_is_one_body_and_what_does_not_vary_lies_outside_it():
    program = lowered(lambda x: scan(lambda s, _: (s * x[0].exp(), None), x[0], length=10**6)[0], 1)
    assert ir.listing(program).splitlines() == [
        "v0 = given",
        "  v1 = state v0 then v3",
        "v2 = exp v0",
        "  v3 = mul v1 v2",
        "v4 = final v1",
    ]
