"""Emits the steps of a matrix product. Addresses are arguments, so products of one shape share a function."""

from collections.abc import Hashable

from ..plan.layout import Location, Matrix
from ..plan.steps import Multiply, Pack
from .elementwise import evaluate
from .llvm import Integer, Pointer, Register, spacing
from .matrices import Grid, PutVector, broadcast, copy, inner, transpose
from .tile import TileFunction


def matrices(step: Multiply | Pack) -> list[Matrix]:
    """Those whose origins a step's function takes."""
    return [x for x in step if type(x) is Matrix]


def outline(step: Multiply | Pack) -> Hashable:
    """All that a step's function depends on."""
    if isinstance(step, Multiply) and step.then:
        return object()
    shapes = [tuple((y - y[0]).tobytes() for y in (x.batch, x.down, x.across)) for x in matrices(step)]
    return *shapes, *(not x.array if type(x) is Matrix else x for x in step)


def _grids(tile: TileFunction, step: Multiply | Pack, n: Integer, row: Integer = 0) -> list[Grid]:
    """The nth matrices of the batch."""
    return [
        Grid(
            start + tile.code.lookup(x.batch - x.batch[0], n) + row,
            x.down - x.down[0],
            x.across - x.across[0],
            is_padded=not x.array,
        )
        for start, x in zip(tile.code.arguments[3:], matrices(step), strict=False)
    ]


def pack(tile: TileFunction, step: Pack) -> None:
    """Copy each matrix, transposing it unless its rows lie end to end."""
    for n in tile.code.loop(0, len(step.source.batch)):
        source, target = _grids(tile, step, n)
        _pack(source, target, step.lanes)


def _pack(source: Grid, target: Grid, lanes: int) -> None:
    code, height, width = source.start.code, len(source.down), len(source.across)

    def row(x: Grid, i: Integer) -> Pointer:
        return x.start + code.lookup(x.down, i)

    if spacing(source.across) == 1:
        for i in code.loop(0, height):
            copy(row(source, i), row(target, i), width)
    else:
        transpose(
            code,
            width,
            height,
            lambda j: source.start + code.lookup(source.across, j),
            lambda i: row(target, i),
            lambda i: code.lookup(source.down, i),
            lanes,
        )


def multiply(tile: TileFunction, step: Multiply) -> None:
    """Form each product."""
    for n in tile.code.loop(0, len(step.c.batch)):
        for row in tile.code.loop(0, tile.rows, step.lanes) if step.way == "lanewise" else [0]:
            c, a, b = _grids(tile, step, n, row)
            c, put = _passing_on(tile, step, c) if step.then else (c, _storing(c, step.adding))
            if step.way == "inner":
                inner(c, a, b, put, step.lanes)
            else:
                broadcast(c, a, b, put, step.lanes, step.way == "lanewise")


def _storing(c: Grid, adding: bool) -> PutVector:
    def put(corner: Integer, offset: Integer, result: Register, used: int) -> None:
        at = c.start + corner + offset
        at.store(result + at.load(result.lanes, used) if adding else result, used)

    return put


def _passing_on(tile: TileFunction, step: Multiply, c: Grid) -> tuple[Grid, PutVector]:
    """Run the step that reads c on each vector of it. What is then worth prefetching is where that stores."""
    then = step.then
    assert then
    own = then.lines[step.line]
    assert isinstance(own, Location)
    shift = step.c.origin - own.start

    def put(corner: Integer, offset: Integer, result: Register, used: int) -> None:
        def address(place: Location) -> Pointer:
            return tile.base(place) + corner + (offset + (place.start + shift))

        def load(line: int, place: Location) -> Register:
            if line == step.line:
                return result
            if len(place.at) == 1:
                return tile.at(place, 0).load().splat(result.lanes)
            return address(place).load(result.lanes, used)

        for place, value in evaluate(then, tile.code, tile.kind, result.lanes, load):
            address(place).store(value, used)

    return c._replace(start=tile.at(then.stores[-1][1], 0) + shift) if then.stores else c, put
