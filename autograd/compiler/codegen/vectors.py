"""Emits the steps that compute: each is a function over one tile of rows.

Rows go in the lanes of the vectors. If a tile has too few to fill one, a vector's elements go there too.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ...engine import ops
from ...engine.custom import CustomOp
from ..plan.steps import (
    Callback,
    Clear,
    Fused,
    Index,
    Location,
    Matrix,
    Multiply,
    Operate,
    Pack,
    Reduce,
    SumRows,
)
from . import llvm
from .callbacks import call_on_arrays
from .llvm import LLVMFunction, LLVMModule, Pointer, Register
from .matrices import Grid, broadcast, copy, inner, lane_sums, strided, transpose
from .operations import as_number, operate

_INTERLEAVE = 2  # vectors worked on side by side, so that one's long chain of results leaves no gaps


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


def _concatenated(parts: list[Register]) -> Register:
    if parts[0].lanes == 1:
        result = parts[0].code.constant(0, parts[0].kind, len(parts))
        for lane, part in enumerate(parts):
            result = result.with_lane(lane, part)
        return result
    while len(parts) > 1:
        parts = [a.shuffle(b, range(2 * a.lanes)) for a, b in zip(parts[::2], parts[1::2], strict=True)]
    return parts[0]


class TileFunction:
    """A function of the whole memory, a frame, and how many of its rows are in use."""

    def __init__(self, module: LLVMModule, kind: str, rows: int, pointers: int = 0) -> None:
        self.code = LLVMFunction(module, f"*{kind}", f"*{kind}", "i64", *[f"*{kind}"] * pointers)
        self.memory, self.frame, self.used = self.code.arguments[:3]
        self.kind, self.rows, self.lanes = kind, rows, module.lanes(kind, rows)

    def base(self, local: bool) -> Pointer:
        """Where offsets count from."""
        return self.frame if local else self.memory  # type: ignore[no-any-return]

    def at(self, place: Location, element: llvm.Integer, row: llvm.Integer = 0) -> Pointer:
        """The address of one element's number for a row."""
        start = self.base(place.local) + self.code.lookup(place.at, element)
        return start + row if place.local else start

    def load(self, place: Location, element: llvm.Integer, row: llvm.Integer, lanes: int) -> Register:
        """One element's numbers for some rows."""
        address = self.at(place, element if len(place.at) > 1 else 0, row)
        return address.load(lanes) if place.local else address.load().splat(lanes)

    def load_elements(self, place: Location, first: llvm.Integer, elements: int) -> Register:
        """The numbers of some elements for all rows. Past the last element they may be anything."""
        rows, at = self.rows, place.at
        own = rows if place.local else 1
        step: int | None = 0 if len(at) == 1 else own if type(at) is range and at.step == own else None
        if step is None:
            gaps = np.diff(place.offsets)[np.arange(1, len(at)) % elements > 0]
            step = int(gaps[0]) if gaps[0] in (0, own) and (gaps == gaps[0]).all() else None
        if step is None:
            padded = Location(
                place.local, np.append(place.offsets, [at[-1]] * (-len(at) % elements)).astype(int)
            )
            loaded = _concatenated([self.at(padded, first + k).load(own) for k in range(elements)])
        else:
            loaded = self.at(place, first if len(at) > 1 else 0).load(own * elements if step else own)
        if loaded.lanes in (1, elements * rows):
            return loaded.splat(elements * rows) if loaded.lanes == 1 else loaded
        across = loaded.lanes // own
        return loaded.shuffle(
            loaded, [m % across * own + r % own for m in range(elements) for r in range(rows)]
        )

    def fused(self, step: Fused) -> None:
        operations, rows = [line for line in step.lines if type(line) is Operate], self.rows
        interleave = _INTERLEAVE if len(operations) > 3 else 1
        calls = any(isinstance(line.op, CustomOp) for line in operations)  # those must not see the padding
        if len(step.elements) > 1 and rows < self.code.module.lanes(self.kind) and not calls:
            lanes = self.code.module.lanes(self.kind, len(step.elements) * rows)
            self._over_elements(step, lanes * (interleave if len(step.elements) * rows >= 4 * lanes else 1))
        else:
            self._over_rows(step, self.lanes * (interleave if rows % (interleave * self.lanes) == 0 else 1))

    def _over_elements(self, step: Fused, lanes: int) -> None:
        def load(_: int, place: Location) -> Register:
            return self.load_elements(place, first, lanes // self.rows)

        for first in self.code.loop(step.elements.start, step.elements.stop, lanes // self.rows):
            for place, result in evaluate(step, self.code, self.kind, lanes, load):
                self.at(place, first).store(result)

    def _over_rows(self, step: Fused, lanes: int) -> None:
        def load(line: int, place: Location) -> Register:
            start = starts.get(line) or self.at(place, element if len(place.at) > 1 else 0)
            return (start + row).load(lanes) if place.local else start.load().splat(lanes)

        looked_up = {k: x for k, x in enumerate(step.lines) if type(x) is Location and len(x.at) > 1}
        starts: dict[int, Pointer]
        for element in self.code.loop(step.elements.start, step.elements.stop):
            starts = {k: self.at(place, element) for k, place in looked_up.items()}
            for row in self.code.loop(0, self.rows, lanes):
                for place, result in evaluate(step, self.code, self.kind, lanes, load):
                    self.at(place, element, row).store(result)

    def reduce(self, step: Reduce) -> None:
        code, terms, bounds, widest = self.code, step.terms, step.bounds, self.code.module.lanes(self.kind)
        count, length = len(bounds) - 1, llvm.spacing(bounds)
        if self.rows == 1 and step.op is ops.total and length:
            offsets = terms.offsets.reshape(count, length)
            if length >= 2 * widest and (np.diff(offsets) == 1).all():
                return self._add_along(step, length)
            if count >= widest:
                return self._add_across(step, offsets, widest)
        lanes = self.lanes * max(
            k for k in (1, 2, 4) if self.rows % (k * self.lanes) == 0 and (k == 1 or step.op is ops.total)
        )
        for element in code.loop(0, count):
            first, zero = code.lookup(bounds, element), code.constant(0, self.kind, lanes)
            for row in code.loop(0, self.rows, lanes):
                state = [zero] if step.op is ops.total else [zero, self.load(terms, first, row, lanes), zero]
                for k in code.loop(
                    0, length if length is not None else code.lookup(np.diff(bounds), element), carry=state
                ):
                    x = self.load(terms, first + k, row, lanes)
                    if step.op is ops.total:
                        state[0] = state[0] + x
                    else:
                        top, largest, position = state
                        better = x > largest
                        state[:] = better.where(position, top), better.where(x, largest), position + 1
                self.at(step.out, element, row).store(state[0])

    def _add_along(self, step: Reduce, length: int) -> None:
        code, lanes = self.code, self.code.module.lanes(self.kind) * (4 if length > 64 else 1)
        for element in code.loop(0, len(step.out.at)):
            start, sums = self.at(step.terms, element * length), [code.constant(0, self.kind, lanes)]
            for k, used in code.blocks(length, lanes, sums):
                sums[0] += (start + k).load(lanes, used)
            self.at(step.out, element).store(sums[0].sum())

    def _add_across(self, step: Reduce, offsets: np.ndarray, lanes: int) -> None:
        code, (count, length) = self.code, offsets.shape
        padded = np.concatenate([offsets, offsets[-1] + np.arange(1, 1 + -count % lanes)[:, None]])
        terms = Location(step.terms.local, padded.reshape(-1, lanes, length).transpose(0, 2, 1).ravel())
        for first in code.loop(0, count, lanes):
            sums = [code.constant(0, self.kind, lanes)]
            for k in code.loop(0, length, carry=sums):
                sums[0] += self.load_elements(terms, first * length + k * lanes, lanes)
            self.at(step.out, first).store(sums[0])

    def sum_rows(self, step: SumRows) -> None:
        code, lanes, starts = self.code, self.lanes, range(0, self.rows, self.lanes)
        numbers = _concatenated([code.constant(k, self.kind) for k in range(lanes)])
        used = self.used.cast("sitofp", self.kind).splat(lanes)
        masks = [numbers + row < used for row in starts]
        for first, count in code.blocks(len(step.out.at), lanes):
            sums = []
            for address in [self.at(step.terms, first + k) for k in range(count)]:
                parts = [
                    mask.where((address + row).load(lanes), 0.0)
                    for mask, row in zip(masks, starts, strict=True)
                ]
                while len(parts) > 1:
                    parts = [
                        *(a + b for a, b in zip(parts[::2], parts[1::2], strict=False)),
                        *parts[len(parts) // 2 * 2 :],
                    ]
                sums += parts
            result, total = lane_sums(sums), self.at(step.out, first)
            total.store(result + total.load(result.lanes, count), count)

    def clear(self, step: Clear) -> None:
        with self.code.when(self.used < self.rows):
            for element in self.code.loop(0, len(step.place.at)):
                for row in self.code.loop(self.used, self.rows):
                    self.at(step.place, element, row).store(self.code.constant(0, self.kind))

    def pack(self, step: Pack) -> None:
        code, source, target = self.code, step.source, step.target
        transpose(
            code,
            len(source.across),
            len(source.down),
            lambda j: self.base(source.local) + code.lookup(source.across, j),
            lambda k: self.base(target.local) + code.lookup(target.down, k),
            lambda k: code.lookup(source.down, k),
            step.lanes,
        )

    def multiply(self, step: Multiply) -> None:
        """The matrices' addresses are arguments, so that products of one shape share a function."""
        code, then = self.code, step.then
        for row in code.loop(0, self.rows, step.lanes) if step.way == "lanewise" else [0]:
            c, a, b = (
                Grid(start + row, x.down - x.down[0], x.across - x.across[0])
                for start, x in zip(code.arguments[3:], step[:3], strict=True)
            )

            def put(
                corner: llvm.Integer, offset: llvm.Integer, result: Register, used: int, c: Grid = c
            ) -> None:
                if not then:
                    at = c.start + corner + offset
                    return at.store(result + at.load(result.lanes, used) if step.adding else result, used)
                shift = origin(step.c) - then.lines[step.line].start  # type: ignore[union-attr]

                def address(place: Location) -> Pointer:
                    return self.base(place.local) + corner + (offset + (place.start + shift))

                def load(line: int, place: Location) -> Register:
                    if line == step.line:
                        return result
                    return (
                        address(place).load(result.lanes, used)
                        if len(place.at) > 1
                        else self.at(place, 0).load().splat(result.lanes)
                    )

                for place, value in evaluate(then, code, self.kind, result.lanes, load):
                    address(place).store(value, used)

            if then and then.stores:  # what is worth fetching ahead is where the results go
                target = then.stores[-1][1]
                c = c._replace(start=self.at(target, 0) + (origin(step.c) - then.lines[step.line].start))  # type: ignore[union-attr]
            if step.way == "inner":
                inner(c, a, b, put, step.lanes)
            else:
                broadcast(c, a, b, put, step.lanes, step.way == "lanewise")

    def index(self, step: Index) -> None:
        code, table, values, rows = self.code, step.table, step.values, self.rows
        width = len(values.at) // len(step.indices.at)
        length, pitch = len(table.at) // width, table.pitch
        for k in code.loop(0, len(step.indices.at)):

            def entry(row: llvm.Integer, k: llvm.Integer = k) -> Pointer:
                """An index that is out of range gives some entry: a check sends its row to eager code."""
                index = self.at(step.indices, k, row).load().cast("fptosi", "i64")
                index = code.assign("i64", 1, f"freeze {index}")  # NaN and the like give any integer
                whole = (index + ((index >> 63) * length)).intrinsic("umin", length - 1)
                return self.at(table, 0) + whole * (width * pitch) + (row if pitch > 1 else 0)

            if not step.adding and rows == 1:
                copy(entry(0), self.at(values, k * width), width)
            elif not step.adding and pitch == 1 and width > 1:
                transpose(code, rows, width, entry, strided(self.at(values, k * width), rows))
            else:
                for row in code.loop(0, self.used if step.adding and pitch < rows else rows):
                    start = entry(row)
                    for column in code.loop(0, width):
                        cell, value = start + column * pitch, self.at(values, k * width + column, row)
                        cell.store(cell.load() + value.load()) if step.adding else value.store(cell.load())

    def callback(self, step: Callback) -> None:
        code, numbers = self.code, self.at(step.scratch, 0).as_kind("double")
        operands, results = len(step.operands.at), len(step.results.at)
        for row in code.loop(0, self.rows):
            with code.when(self.used > row):  # other rows repeat the last, or a while loop might not end
                for k in code.loop(0, operands):
                    (numbers + k).store(self.at(step.operands, k, row).load().to("double"))
                call_on_arrays(step.op, numbers, operands, results)
            for k in code.loop(0, results):
                self.at(step.results, k, row).store((numbers + operands + k).load().to(self.kind))


def origin(x: Matrix) -> int:
    """The offset of a matrix's first number."""
    return int(x.down[0] + x.across[0])


WRITERS: dict[type, Callable[[TileFunction, Any], None]] = {
    Fused: TileFunction.fused,
    Reduce: TileFunction.reduce,
    SumRows: TileFunction.sum_rows,
    Clear: TileFunction.clear,
    Pack: TileFunction.pack,
    Multiply: TileFunction.multiply,
    Index: TileFunction.index,
    Callback: TileFunction.callback,
}
