"""Emits a `Fused` step: a loop that does some operations on each element."""

from collections.abc import Callable, Iterator

from ...engine.custom import CustomOp
from ..plan.layout import Location, Strided, run_length
from ..plan.steps import Fused, Operate
from .llvm import LLVMFunction, Register
from .operations import as_number, operate
from .tile import TileFunction, concatenated, load_run, runs, store_run

_INTERLEAVE = 2  # vectors worked on side by side, so that one's long chain of results leaves no gaps
_TABULATED = 4096  # up to this many elements, short runs go by a table of offsets, which fills the lanes


def evaluate(
    step: Fused, code: LLVMFunction, kind: str, lanes: int, load: Callable[[int, Location], Register]
) -> Iterator[tuple[Location, Register]]:
    """Run a step's lines on what `load` gives for each place, and yield what is to be stored.

    A result is stored at once, which frees its register, unless its place is yet to be loaded.
    """
    loads = {(line.local, line.start): k for k, line in enumerate(step.lines) if type(line) is Location}
    due: dict[int, list[tuple[int, Location]]] = {}
    for source, place in step.stores:
        due.setdefault(max(source, loads.get((place.local, place.start), 0)), []).append((source, place))
    lines: list[Register] = []
    for k, line in enumerate(step.lines):
        if isinstance(line, Operate):
            lines.append(operate(line.op, line.exact, [lines[x] for x in line.lines], kind))
        else:
            lines.append(load(k, line) if isinstance(line, Location) else code.constant(line, kind, lanes))
        if k in due:
            yield from ((place, as_number(lines[source], kind)) for source, place in due[k])


def fused(tile: TileFunction, step: Fused) -> None:
    """Choose what goes in the lanes."""
    operations, rows, places = [line for line in step.lines if type(line) is Operate], tile.rows, step.places
    count, interleave = len(step.elements), _INTERLEAVE if len(operations) > 3 else 1
    length = run_length(max(len(place.at) for place in places), places)
    # The block has room for a vector that runs past the end of a place. A slice, or an array, has none.
    is_bounded = any(x.array for x in places) or any(type(x.at) is Strided for _, x in step.stores)
    has_runs = Strided in (type(x.at) for x in places) and (length >= tile.widest or count > _TABULATED)
    has_calls = any(isinstance(line.op, CustomOp) for line in operations)  # those must not see the padding
    if count == 1 or rows >= tile.widest or has_calls or (rows > 1 and (is_bounded or count > _TABULATED)):
        _over_rows(tile, step, length, tile.lanes * (1 if rows % (interleave * tile.lanes) else interleave))
    elif rows == 1 and (is_bounded or has_runs):
        _over_runs(tile, step, length, tile.widest * (interleave if length >= 4 * tile.widest else 1))
    else:
        lanes = tile.code.module.lanes(tile.kind, count * rows)
        _over_elements(tile, step, lanes * (interleave if count * rows >= 4 * lanes else 1))


def _over_elements(tile: TileFunction, step: Fused, lanes: int) -> None:
    def load(_: int, place: Location) -> Register:
        return tile.load_elements(place, first, lanes // tile.rows)

    for first in tile.code.loop(step.elements.start, step.elements.stop, lanes // tile.rows):
        for place, result in evaluate(step, tile.code, tile.kind, lanes, load):
            tile.at(place, first).store(result)


def _over_runs(tile: TileFunction, step: Fused, length: int, widest: int) -> None:
    def load(_: int, place: Location) -> Register:
        run = starts[id(place)]
        if place.step is None:
            return concatenated([run(k + lane).load() for lane in range(used)], lanes)
        return load_run(run(k), place.step, lanes, used)

    for first, count in runs(tile.code, step.elements, length):
        starts = {id(place): tile.run(place, first) for place in step.places}
        for k, used in tile.code.blocks(count, widest):
            lanes = min(widest, max(2, 1 << (used - 1).bit_length()))
            for place, result in evaluate(step, tile.code, tile.kind, lanes, load):
                store_run(starts[id(place)](k), place.step or 0, result, used)


def _over_rows(tile: TileFunction, step: Fused, length: int, lanes: int) -> None:
    def load(_: int, place: Location) -> Register:
        return tile.load(place, addresses.get(id(place)) or tile.at(place, 0), row, lanes)

    vectors = [place for place in step.places if len(place.at) > 1]
    for first, count in runs(tile.code, step.elements, length):
        starts = {id(place): tile.run(place, first) for place in vectors}
        for k in tile.code.loop(0, count):
            addresses = {key: start(k) for key, start in starts.items()}
            for row in tile.code.loop(0, tile.rows, lanes):
                for place, result in evaluate(step, tile.code, tile.kind, lanes, load):
                    ((addresses.get(id(place)) or tile.at(place, 0)) + row).store(result)
