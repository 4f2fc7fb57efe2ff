"""Emits a plan: the loops that call its steps, and the records that each turn reads and writes."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

from ..ir.instructions import Array, Body
from ..plan.layout import Location, Strided
from ..plan.planner import MOST_BYTES
from ..plan.steps import (
    Accumulate,
    Callback,
    Clear,
    Fork,
    Fused,
    Index,
    Multiply,
    Pack,
    Reduce,
    Repeat,
    Step,
    SumRows,
    Tiles,
    Transfer,
    TurnRecords,
    TurnTape,
    Zero,
    cost,
)
from . import elementwise, lookups, products, reductions
from .elementwise import evaluate
from .header import Reason, Word, listen, word
from .llvm import BITS, Integer, LLVMFunction, Pointer, Register
from .matrices import copy
from .pool import share
from .tile import TileFunction
from .transfers import Tile, transfer

_WRITERS: dict[type, Callable[[TileFunction, Any], None]] = {
    Fused: elementwise.fused,
    Reduce: reductions.reduce,
    Accumulate: reductions.accumulate,
    SumRows: reductions.sum_rows,
    Clear: reductions.clear,
    Pack: products.pack,
    Multiply: products.multiply,
    Index: lookups.index,
    Callback: lookups.callback,
}

_UNHEARD = 2e8  # multiply-adds between chances to hear Ctrl-C
_PART_COST = 300_000  # and in the smallest part of a loop that is worth a thread
_TIGHT_LINES = 1200  # the longest turn that runs in registers alone
_FEW_PLACES = 12  # a step with more is unlikely to have a twin
_BLOCK_STEPS = 64  # in one basic block
_FEW_PLACES = 12  # a step with more is unlikely to have a twin
_FIRST_RECORDS = 64  # on a tape


class StepWriter:
    """Writes steps into one function."""

    def __init__(
        self, code: LLVMFunction, memory: Pointer, caller: Register, arrays: Sequence[Array], rows: int = 1
    ) -> None:
        self.code, self.memory, self.caller, self.arrays, self.rows = code, memory, caller, arrays, rows
        self.kind, self.frame, self.used = memory.kind, memory, caller.like(1)
        self.turns: dict[Body, Integer | Tile] = {}
        self.counts: dict[Body, Register] = {}  # of the turns that each while loop took
        self.tapes: dict[TurnTape, Register] = {}
        self.registers: dict[tuple[bool, int], Register] | None = None  # a tight loop's, in place of memory

    def write(self, steps: list[Step]) -> None:
        """Emit some steps."""
        for k, step in enumerate(steps, 1):
            if k % _BLOCK_STEPS == 0:
                self.code.new_block()
            if isinstance(step, Transfer):
                self._transfer(step)
            elif isinstance(step, Fused) and self.registers is not None:
                self._in_registers(step)
            elif isinstance(step, Repeat):
                self._repeat(step)
            elif isinstance(step, Tiles):
                self._tiles(step)
            elif isinstance(step, Fork):
                self._fork(step)
            elif isinstance(step, Zero):
                self._zero(step)
            else:
                self._call(step)

    def _call(self, step: Step) -> None:
        """Write a step as a function of its own, and call that."""
        matrices = []
        if isinstance(step, (Multiply, Pack)):
            matrices, written = products.matrices(step), self.code.module.written
            if (key := (self.rows, products.outline(step))) not in written:
                written[key] = self._function(step, len(matrices))
            name, further = written[key]
        else:
            name, further = self._function(step, 0)
        self.code.call(
            name,
            self.memory,
            self.frame,
            self.used,
            *(self._base(x.array or x.local) + x.origin for x in matrices),
            *(self._base(x) if isinstance(x, Array) else f"i64 {x}" for x in further),
        )

    def _function(self, step: Step, pointers: int) -> tuple[str, list[Hashable]]:
        """Its name, and what to pass for its further parameters."""
        tile = TileFunction(self.code.module, self.kind, self.rows, pointers)
        is_formula = isinstance(step, Fused) and len(step.places) > _FEW_PLACES
        tile.code.is_generic = self.code.module.is_long and not is_formula
        _WRITERS[type(step)](tile, step)
        return tile.code.finish(), list(tile.code.further)

    def _base(self, memory: bool | Array) -> Pointer:
        """Where offsets count from: in an array, in the frame if true, or in the block."""
        if isinstance(memory, Array):
            return self._array(memory, self.kind)
        return self.frame if memory else self.memory

    def _array(self, array: Array, kind: str) -> Pointer:
        return word(self.memory, Word.ARRAYS + self.arrays.index(array)).follow(kind)

    def _zero(self, step: Zero) -> None:
        lanes = self.code.module.lanes(self.kind, step.size)
        for start, used in self.code.blocks(step.size, lanes):
            (self._base(step.local) + step.start + start).store(self.code.constant(0, self.kind, lanes), used)

    # A short turn on one row keeps all its numbers in registers, since each waits for the turn before.

    def _get(self, local: bool, offset: int) -> Register:
        found = (self.registers or {}).get((local, offset))
        return (self._base(local) + offset).load() if found is None else found

    def _element(self, k: int, _: int, place: Location) -> Register:
        at = int(place.at[k if len(place.at) > 1 else 0])
        return (self._base(place.array) + at).load() if place.array else self._get(place.local, at)

    def _in_registers(self, step: Fused) -> None:
        assert self.registers is not None
        for k in step.elements:
            stores = evaluate(step, self.code, self.kind, 1, partial(self._element, k))
            self.registers.update(((place.local, int(place.at[k])), result) for place, result in stores)

    def _is_tight(self, step: Repeat) -> bool:
        lines = 0
        for each in step.steps:
            if not isinstance(each, (Fused, Transfer)):
                return False
            if isinstance(each, Fused) and any(type(x.at) is Strided for _, x in each.stores):
                return False  # a paste, into memory
            count = len(each.elements if isinstance(each, Fused) else each.place.at)
            lines += (
                _TIGHT_LINES if count > 16 else count * (len(each.lines) if isinstance(each, Fused) else 1)
            )
        return self.rows == 1 and lines < _TIGHT_LINES

    # Loops

    def _listening(self, turn: Integer, turns: int | None, each: float) -> None:
        """Listen now and then, if the loop may take long."""
        if not isinstance(turn, int) and (turns is None or turns * each >= 2 * _UNHEARD):
            self.code.module.listens = True
            mask = (1 << int(_UNHEARD / max(each, 10)).bit_length()) - 1
            with self.code.when((turn & mask) == mask):
                listen(self.memory, self.caller)

    def _undisturbed(self) -> Register:
        return word(self.memory, Word.STOP).acquire() == 0

    def _loop(
        self, start: Integer, stop: Integer, turns: int | None, each: float, carry: list[Register]
    ) -> Any:
        long = turns is None or turns * each >= 2 * _UNHEARD
        for turn in self.code.loop(start, stop, carry=carry, go_on=self._undisturbed if long else None):
            yield turn
            self._listening(turn, turns, each)

    def _repeat(self, step: Repeat) -> None:
        body, tight = step.body, self._is_tight(step)
        keys = (
            [(place.local, int(offset)) for place in step.carried for offset in place.offsets]
            if tight
            else []
        )
        carry = [self._get(*key) for key in keys]

        def turn(index: Integer, carry: list[Register]) -> None:
            self.turns[body], self.registers = index, dict(zip(keys, carry, strict=False)) if tight else None
            self.write(step.steps)
            carry[: len(keys)] = [self._get(*key) for key in keys]

        if step.going:
            self._while(step, step.going, turn, carry, keys)
        else:
            count = self.counts.get(body) if body.going else self._count(body)
            assert count is not None
            if step.tape:
                assert isinstance(count, Register)
                self.tapes[step.tape] = address = self._resized(step.tape, count.like(0), count + 1)
                self.counts[body] = count = (address == 0).where(0, count)
            for k in self._loop(0, count, body.turns, cost(step.steps, self.rows), carry):
                turn(count - 1 - k if step.backward else k, carry)
        self.registers = None
        for (local, at), last in zip(keys, carry, strict=False):
            (self._base(local) + at).store(last)
        for tape in step.spent:
            self.code.call("free", self.tapes[tape].address("i64"))

    def _while(
        self, step: Repeat, going: Location, turn: Callable[..., None], carry: list[Register], keys: list[Any]
    ) -> None:
        code, zero = self.code, self.caller.like(0)
        code.module.listens = True

        def go_on() -> Register:
            flag = (
                carry[keys.index((going.local, going.start))]
                if keys
                else (self._base(going.local) + going.start).load(self.rows)
            )
            return (flag != 0).any() & self._undisturbed()

        carry += zero, zero, zero  # the turn, the tape's address, and the records that it has room for
        self._grow(step.tape, carry)
        with code.when(go_on(), carry), code.repeat(carry, go_on):
            if step.tape:
                self.tapes[step.tape] = carry[-2]
            turn(carry[-3], carry)
            self._listening(carry[-3], None, cost(step.steps, self.rows))
            carry[-3] += 1
            self._grow(step.tape, carry)
        self.counts[step.body] = carry[-3]
        if step.tape:
            self.tapes[step.tape] = carry[-2]

    def _grow(self, tape: TurnTape | None, carry: list[Register]) -> None:
        """Make room for the next record."""
        if not tape:
            return
        code, (turn, old, room), state = self.code, carry[-3:], carry[-2:]
        with code.when(turn >= room, state):
            more = room * 2 + max(1, min(_FIRST_RECORDS, 2**16 // tape.stride))
            new = self._resized(tape, old, more)
            state[:] = (new == 0).where(old, new), more
        carry[-2:] = state

    def _resized(self, tape: TurnTape, old: Register, records: Register) -> Register:
        """The address of a tape with room for some records, or else 0, and the kernel stops."""
        code, size, new = self.code, records * (tape.stride * BITS[self.kind] // 8), [old.like(0)]
        with code.when(size <= MOST_BYTES, new):
            new[0] = code.call("realloc", old.address("i64"), size, kind="i64")
        with code.when(new[0] == 0):
            word(self.memory, Word.STOP).release(old.like(Reason.OUT_OF_MEMORY))
        return new[0]

    def _count(self, body: Body) -> Integer:
        if body.batches:
            return word(self.memory, Word.BATCH_SIZE).load()
        return word(self.memory, Word.COUNT).load() if body.turns is None else body.turns

    def _part(self, rows: int) -> tuple[StepWriter, Register]:
        """Begin a function that runs one part of some work."""
        code = LLVMFunction(self.code.module, f"*{self.kind}", "i64", "i64")
        memory, part, caller = code.arguments
        return StepWriter(code, memory, caller, self.arrays, rows), part

    def _fork(self, step: Fork) -> None:
        writer, part = self._part(1)
        for index, steps in enumerate(step.parts):
            with writer.code.when(part == index):
                writer.write(steps)
        share(self.memory, writer.code.finish(), len(step.parts))

    def _tiles(self, step: Tiles) -> None:
        body, rows, parts, each = step.body, step.rows, len(step.frames), cost(step.steps, step.rows)
        if body.batches:
            bounds = self._array(body.batches.bounds, "i64") + self.turns[body.batches.outer] * 2  # type: ignore[operator]
            word(self.memory, Word.BATCH_ORDER).store(
                (self._array(body.batches.order, "i64") + bounds.load()).as_integer()
            )
            word(self.memory, Word.BATCH_SIZE).store((bounds + 1).load())
        least = 1 if body.turns else int(_PART_COST / (each + 1)) + 1

        def division(writer: StepWriter) -> tuple[Register, Register, Register]:
            """The rows, the tiles, and the tiles in a part."""
            count = writer.caller.like(writer._count(body))
            tiles = (count + (rows - 1)) // rows
            most = (tiles + (parts - 1)) // parts
            return count, tiles, (most < least).where(least, most)

        writer, part = self._part(rows)
        writer.frame = writer.memory + step.frames.start + part * step.frames.step
        count, tiles, most = division(writer)
        order = word(writer.memory, Word.BATCH_ORDER).follow("i64") if body.batches else None
        writer.write(step.first)
        for tile in (
            [part]
            if step.once
            else writer._loop(
                part * most, tiles.least(part * most + most), body.turns and body.turns // rows, each, []
            )
        ):
            left = count - tile * rows
            writer.used = (left < 0).where(0, left.least(rows))
            writer.turns[body] = Tile(tile, rows, writer.used, count, order)
            writer.write(step.steps)
        work = writer.code.finish()
        if parts == 1:
            self.code.call(work, self.memory, self.caller.like(0), self.caller)
        elif body.turns:
            share(self.memory, work, parts)
        else:
            _, tiles, most = division(self)
            share(self.memory, work, (tiles + most - 1) // most)

    # Records

    def _start(self, table: TurnRecords) -> Pointer:
        base = (
            self.tapes[table.memory].address(self.kind)
            if isinstance(table.memory, TurnTape)
            else self._base(table.memory)
        )
        return base + table.start

    def _transfer(self, step: Transfer) -> None:
        code, table, place, turn, rows = self.code, step.table, step.place, self.turns[step.body], self.rows
        own, width = self._base(place.local) + place.start, len(place.at)
        if isinstance(turn, Tile) and not table.wide:
            array = table.memory if isinstance(table.memory, Array) else None
            turn = turn if array else turn._replace(order=None)  # a batch picks rows only from arrays
            if not (array and array.rare):
                return transfer(step, turn, self._start(table), own)
            with code.when((own.load(rows) != 0).any()):
                word(self.memory, Word.WRITTEN).release(self.caller.like(1))
                transfer(step, turn, self._start(table), own)
            return
        record = self._start(table) + (turn.position if isinstance(turn, Tile) else turn) * table.stride
        if self.registers is not None:
            for k, at in enumerate(place.offsets.tolist()):
                if step.outward:
                    (record + k).store(self._get(place.local, at))
                else:
                    self.registers[place.local, at] = (record + k).load()
        elif table.wide or rows == 1:
            copy(*((own, record) if step.outward else (record, own)), width * rows)
        else:
            for k in code.loop(0, width):
                (own + k * rows).store((record + k).load().splat(rows))
