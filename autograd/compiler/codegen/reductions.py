"""Emits the steps that add up: totals and maxima of stretches, running totals, and sums over rows."""

import math
from collections.abc import Iterator

import numpy as np

from ...engine import ops
from ..plan.layout import Location, Offsets, run_length, separated
from ..plan.steps import Accumulate, Clear, Reduce, SumRows
from .llvm import Integer, Pointer, Register, spacing
from .matrices import lane_sums
from .tile import TileFunction, concatenated, load_run, offset, runs


def _combined(op: ops.Op, a: Register, b: Register) -> Register:
    return a + b if op is ops.total else ((a >= b) | (a != a)).where(a, b)


def _identity(tile: TileFunction, op: ops.Op, lanes: int) -> Register:
    return tile.code.constant(0 if op is ops.total else -math.inf, tile.kind, lanes)


def _stretch(
    tile: TileFunction, terms: Location, first: Integer, length: Integer, carry: list[Register]
) -> Iterator[Pointer]:
    """Loop over the addresses of the terms from one on."""
    if not isinstance(length, int) or not length:
        yield from (tile.at(terms, first + k) for k in tile.code.loop(0, length, carry=carry))
        return
    size = run_length(length, [terms])
    for start in tile.code.loop(0, length, size, carry):
        run = tile.run(terms, first + start)
        yield from map(run, tile.code.loop(0, size, carry=carry))


def _several_vectors(tile: TileFunction) -> int:
    """Lanes for up to four chains of additions, since each waits for the one before."""
    return max(k * tile.lanes for k in (1, 2, 4) if tile.rows % (k * tile.lanes) == 0)


def reduce(tile: TileFunction, step: Reduce) -> None:
    """Choose what goes in the lanes: the terms of a stretch, the stretches, or the rows."""
    length, terms = step.length if step.bounds is None else spacing(step.bounds), step.terms
    if tile.rows > 1 or step.op is ops.argmax or not length:
        return _over_rows(tile, step, length)
    is_table = terms.step is None
    if is_table:
        size = length if (np.diff(terms.offsets.reshape(-1, length)) == 1).all() else 1
    else:
        size = run_length(length, [terms]) if terms.step == 1 else 1
    if size >= 2 * tile.widest:
        _along(tile, step, length, size)
    elif len(step.out.at) >= tile.widest and is_table and not terms.array:
        _across_table(tile, step, length)
    elif len(step.out.at) > 1 and not is_table and (sides := separated(terms.at, length)):
        _across(tile, step, *sides)
    else:
        _over_rows(tile, step, length)


def _over_rows(tile: TileFunction, step: Reduce, length: int | None) -> None:
    code, op, terms = tile.code, step.op, step.terms
    lanes = tile.lanes if op is ops.argmax else _several_vectors(tile)
    for element in code.loop(0, len(step.out.at)):
        count: Integer
        if length is not None:
            first, count = element * length, length
        else:
            assert step.bounds is not None
            first, count = code.lookup(step.bounds, element), code.lookup(np.diff(step.bounds), element)
        for row in code.loop(0, tile.rows, lanes):
            state = [_identity(tile, op, lanes)]
            if op is ops.argmax:
                zero = code.constant(0, tile.kind, lanes)
                state = [zero, tile.load(terms, tile.at(terms, first), row, lanes), zero]
            for address in _stretch(tile, terms, first, count, state):
                x = tile.load(terms, address, row, lanes)
                if op is ops.argmax:
                    top, largest, position = state
                    better = x > largest
                    state[:] = better.where(position, top), better.where(x, largest), position + 1
                else:
                    state[0] = _combined(op, state[0], x)
            tile.at(step.out, element, row).store(state[0])


def _along(tile: TileFunction, step: Reduce, length: int, size: int) -> None:
    """The terms lie end to end in runs of a size."""
    code, op, lanes = tile.code, step.op, tile.widest * (4 if size > 64 else 1)
    for element in code.loop(0, len(step.out.at)):
        state = [identity := _identity(tile, op, lanes)]
        for first in code.loop(0, length, size, state):
            start = tile.at(step.terms, element * length + first)
            for k, used in code.blocks(size, lanes, state):
                x = (start + k).load(lanes, used)
                if used < lanes and op is not ops.total:
                    x = x.shuffle(identity, [*range(used), *range(lanes + used, 2 * lanes)])
                state[0] = _combined(op, state[0], x)
        (x,) = state
        while (half := x.lanes // 2) > 1:
            x = _combined(op, x.shuffle(x, range(half)), x.shuffle(x, range(half, 2 * half)))
        tile.at(step.out, element).store(_combined(op, x.lane(0), x.lane(1)))


def _across(tile: TileFunction, step: Reduce, down: Offsets, across: Offsets) -> None:
    """Each lane has a stretch, which starts at one of `down`."""
    code, starts = tile.code, step.terms._replace(at=down)
    widest = tile.widest * (4 if starts.step == 1 else 1)
    for first, count in runs(code, range(len(down)), run_length(len(down), [starts])):
        run = tile.run(starts, first)
        for k, used in code.blocks(count, widest):
            lanes, start = 1 << (used - 1).bit_length(), run(k)
            state = [_identity(tile, step.op, lanes)]
            for term in code.loop(0, len(across), carry=state):
                x = load_run(start + offset(code, across, term), starts.step or 0, lanes, used)
                state[0] = _combined(step.op, state[0], x)
            tile.at(step.out, first + k).store(state[0], used)


def _across_table(tile: TileFunction, step: Reduce, length: int) -> None:
    code, lanes, count = tile.code, tile.widest, len(step.out.at)
    offsets = step.terms.offsets.reshape(count, length)
    padded = np.concatenate([offsets, offsets[-1] + np.arange(1, 1 + -count % lanes)[:, None]])
    terms = step.terms._replace(at=padded.reshape(-1, lanes, length).transpose(0, 2, 1).ravel())
    for first in code.loop(0, count, lanes):
        state = [_identity(tile, step.op, lanes)]
        for k in code.loop(0, length, carry=state):
            x = tile.load_elements(terms, first * length + k * lanes, lanes)
            state[0] = _combined(step.op, state[0], x)
        tile.at(step.out, first).store(state[0])


def accumulate(tile: TileFunction, step: Accumulate) -> None:
    """Add the terms one by one, as NumPy does."""
    code, lanes, length = tile.code, _several_vectors(tile), step.length
    for first in code.loop(0, len(step.out.at), length):
        for row in code.loop(0, tile.rows, lanes):
            sums = [code.constant(-0.0, tile.kind, lanes)]
            for k in code.loop(0, length, carry=sums):
                element = first + (length - 1 - k if step.backward else k)
                sums[0] += tile.load(step.terms, tile.at(step.terms, element), row, lanes)
                tile.at(step.out, element, row).store(sums[0])


def sum_rows(tile: TileFunction, step: SumRows) -> None:
    """Add up each element over the rows in use."""
    code, lanes, starts = tile.code, tile.lanes, range(0, tile.rows, tile.lanes)
    numbers = concatenated([code.constant(k, tile.kind) for k in range(lanes)])
    used = tile.used.cast("sitofp", tile.kind).splat(lanes)
    masks = [numbers + row < used for row in starts]
    for first, count in code.blocks(len(step.out.at), lanes):
        sums = []
        for address in [tile.at(step.terms, first + k) for k in range(count)]:
            parts = [
                mask.where((address + row).load(lanes), 0.0) for mask, row in zip(masks, starts, strict=True)
            ]
            while len(parts) > 1:
                parts = [
                    *(a + b for a, b in zip(parts[::2], parts[1::2], strict=False)),
                    *parts[len(parts) // 2 * 2 :],
                ]
            sums += parts
        result, total = lane_sums(sums), tile.at(step.out, first)
        total.store(result + total.load(result.lanes, count), count)


def clear(tile: TileFunction, step: Clear) -> None:
    """Zero the rows that are not in use, which then add nothing to a product."""
    with tile.code.when(tile.used < tile.rows):
        for element in tile.code.loop(0, len(step.place.at)):
            for row in tile.code.loop(tile.used, tile.rows):
                tile.at(step.place, element, row).store(tile.code.constant(0, tile.kind))
