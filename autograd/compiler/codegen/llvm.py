"""Writes LLVM assembly as text. Python's operators on a `Register` append instructions."""

from __future__ import annotations

import struct
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

BITS = {"double": 64, "float": 32, "i64": 64, "i32": 32, "i1": 1, "ptr": 64}
_ESCAPE = "\\"
_SUFFIX = {"double": "f64", "float": "f32"}

# LLVM takes ten times as long over a line if it optimises, which gains little on straight-line code.
# So a module's functions are optimised only up to this many lines, or five times as many for loops.
OPTIMISED_LINES = 6000
_MANY_TWINS = 8  # a loop that serves this many steps is optimised whatever the length
_LEAST_PARAMETER, _MOST_PARAMETERS = 64, 24  # see `is_generic`


class Target(NamedTuple):
    """A processor to generate code for."""

    triple: str
    cpu: str
    features: str
    vector_bits: int
    registers: int


def type_name(kind: str, lanes: int = 1) -> str:
    """LLVM's name for a scalar or vector type."""
    return kind if lanes == 1 else f"<{lanes} x {kind}>"


def _arithmetic(real: str, whole: str, swap: bool = False) -> Callable[[Register, Any], Register]:
    def operator(self: Register, other: Any) -> Register:
        a, b = (self.like(other), self) if swap else (self, self.like(other))
        op = real if self.kind in _SUFFIX else whole
        return self.code.assign("i1" if "cmp" in op else self.kind, self.lanes, f"{op} {a}, {b.name}")

    return operator


class Register:
    """A scalar or a vector in generated code."""

    __slots__ = ("code", "kind", "lanes", "name", "number")

    def __init__(
        self, code: LLVMFunction, kind: str, lanes: int, name: str, number: float | None = None
    ) -> None:
        self.code, self.kind, self.lanes, self.name = code, kind, lanes, name
        self.number = number  # what every lane holds, if that is known

    def __str__(self) -> str:
        return f"{self.kind} {self.name}" if self.lanes == 1 else f"<{self.lanes} x {self.kind}> {self.name}"

    __add__ = __radd__ = _arithmetic("fadd", "add")
    __mul__ = __rmul__ = _arithmetic("fmul", "mul")
    __sub__, __rsub__ = _arithmetic("fsub", "sub"), _arithmetic("fsub", "sub", swap=True)
    __truediv__, __rtruediv__ = _arithmetic("fdiv", ""), _arithmetic("fdiv", "", swap=True)
    __xor__ = _arithmetic("", "xor")
    __floordiv__ = _arithmetic("", "sdiv")
    __and__, __or__ = _arithmetic("", "and"), _arithmetic("", "or")
    __lshift__, __rshift__ = _arithmetic("", "shl"), _arithmetic("", "lshr")
    __lt__, __gt__ = _arithmetic("fcmp olt", "icmp slt"), _arithmetic("fcmp ogt", "icmp sgt")
    __le__, __ge__ = _arithmetic("fcmp ole", "icmp sle"), _arithmetic("fcmp oge", "icmp sge")
    __eq__ = _arithmetic("fcmp oeq", "icmp eq")  # type: ignore[assignment]
    __ne__ = _arithmetic("fcmp une", "icmp ne")  # type: ignore[assignment]

    def __neg__(self) -> Register:
        return self.code.assign(self.kind, self.lanes, f"fneg {self}")

    def __abs__(self) -> Register:
        return self.intrinsic("fabs")

    def like(self, x: Register | float) -> Register:
        """A Python number as a constant of this register's type."""
        return x if isinstance(x, Register) else self.code.constant(x, self.kind, self.lanes)

    def where(self, a: Any, b: Any) -> Register:
        """a in the lanes where this condition holds, else b. One of them may be a Python number."""
        model = a if isinstance(a, Register) else b
        return self.code.assign(model.kind, model.lanes, f"select {self}, {model.like(a)}, {model.like(b)}")

    def intrinsic(self, name: str, *others: Any) -> Register:
        """One of LLVM's own functions, on operands of this type."""
        operands = [self, *map(self.like, others)]
        return self.code.call(f"llvm.{name}.{self.suffix}", *operands, kind=self.kind, lanes=self.lanes)

    def fma(self, factor: Any, term: Any) -> Register:
        """self * factor + term, in one instruction where the processor has it."""
        return self.intrinsic("fmuladd", factor, term)

    def cast(self, op: str, kind: str) -> Register:
        """Convert each lane with the LLVM instruction `op`."""
        return self.code.assign(kind, self.lanes, f"{op} {self} to {type_name(kind, self.lanes)}")

    def to(self, kind: str) -> Register:
        """Convert between float and double."""
        return self if kind == self.kind else self.cast("fpext" if kind == "double" else "fptrunc", kind)

    def shuffle(self, other: Register, picks: Sequence[int]) -> Register:
        """Lanes picked from this vector and the other, numbered across both."""
        indices = ", ".join(f"i32 {pick}" for pick in picks)
        return self.code.assign(
            self.kind, len(picks), f"shufflevector {self}, {other}, <{len(picks)} x i32> <{indices}>"
        )

    def splat(self, lanes: int) -> Register:
        """This scalar in every lane."""
        if lanes == 1:
            return self
        first = self.code.constant(0, self.kind, lanes).with_lane(0, self)
        return first.shuffle(first, [0] * lanes)

    def lane(self, index: int) -> Register:
        """One lane, as a scalar."""
        return (
            self if self.lanes == 1 else self.code.assign(self.kind, 1, f"extractelement {self}, i32 {index}")
        )

    def with_lane(self, index: int, scalar: Register) -> Register:
        """This vector with one lane replaced."""
        if self.lanes == 1:
            return scalar
        return self.code.assign(self.kind, self.lanes, f"insertelement {self}, {scalar}, i32 {index}")

    def sum(self) -> Register:
        """The sum of the lanes."""
        half = self.lanes // 2
        if half <= 1:
            return self.lane(0) + self.lane(1) if half else self
        return (self.shuffle(self, range(half)) + self.shuffle(self, range(half, 2 * half))).sum()

    def any(self) -> Register:
        """Whether this condition holds in any lane."""
        return (
            self
            if self.lanes == 1
            else self.code.call(f"llvm.vector.reduce.or.{self.suffix}", self, kind="i1")
        )

    def least(self, other: Integer) -> Register:
        """The smaller of two integers."""
        return (self < other).where(self, other)

    def address(self, kind: str) -> Pointer:
        """This integer as a pointer."""
        return Pointer(self.code, kind, self.cast("inttoptr", "ptr").name)

    @property
    def suffix(self) -> str:
        """The type as the names of intrinsics spell it."""
        return (f"v{self.lanes}" if self.lanes > 1 else "") + _SUFFIX.get(self.kind, self.kind)


Integer = Register | int
Integers = np.ndarray | range  # of integers


class Pointer:
    """The address of a number of some kind. Adding to it steps by whole numbers."""

    __slots__ = ("code", "kind", "name")

    def __init__(self, code: LLVMFunction, kind: str, name: str) -> None:
        self.code, self.kind, self.name = code, kind, name

    def __str__(self) -> str:
        return f"ptr {self.name}"

    def __add__(self, offset: Integer) -> Pointer:
        if isinstance(offset, int) and offset == 0:
            return self
        step = offset if isinstance(offset, Register) else self.code.constant(offset, "i64")
        return Pointer(
            self.code,
            self.kind,
            self.code.assign("ptr", 1, f"getelementptr {self.kind}, {self}, {step}").name,
        )

    def load(self, lanes: int = 1, used: int | None = None) -> Register:
        """Read a vector. With `used`, only that many numbers are read, and the other lanes are 0."""
        align = BITS[self.kind] // 8
        if used is None or used == lanes:
            return self.code.assign(
                self.kind, lanes, f"load {type_name(self.kind, lanes)}, {self}, align {align}"
            )
        zero = self.code.constant(0, self.kind, lanes)
        if used == 1:
            return zero.with_lane(0, self.load())
        operands = self, f"i32 {align}", _mask(lanes, used), zero
        return self.code.call(f"llvm.masked.load.{zero.suffix}.p0", *operands, kind=self.kind, lanes=lanes)

    def store(self, x: Register, used: int | None = None) -> None:
        """Write a vector, or only its first `used` lanes."""
        align = BITS[self.kind] // 8
        if used is None or used == x.lanes:
            self.code.lines.append(f"store {x}, {self}, align {align}")
        elif used & (used - 1) == 0:
            self.store(x.lane(0) if used == 1 else x.shuffle(x, range(used)))
        elif self.code.module.target.vector_bits == 512:
            self.code.call(f"llvm.masked.store.{x.suffix}.p0", x, self, f"i32 {align}", _mask(x.lanes, used))
        else:  # older masked stores take tens of cycles
            half = 1 << used.bit_length() - 1
            self.store(x, half)
            (self + half).store(x.shuffle(x, range(half, half + x.lanes)), used - half)

    def as_kind(self, kind: str) -> Pointer:
        """The same address, for numbers of another kind."""
        return Pointer(self.code, kind, self.name)

    def as_integer(self) -> Register:
        """The address itself."""
        return self.code.assign("i64", 1, f"ptrtoint {self} to i64")

    def prefetch(self, write: bool = False) -> None:
        """Ask for the cache line here, ahead of need. It is only a hint, so any address is safe."""
        self.code.call("llvm.prefetch.p0", self, f"i32 {int(write)}", "i32 3", "i32 1")

    def acquire(self) -> Register:
        """Read a counter, and see all that another thread wrote before it released that count."""
        return self.code.assign(self.kind, 1, f"load atomic {self.kind}, {self} acquire, align 8")

    def release(self, count: Register) -> None:
        """Write a counter for another thread to acquire."""
        self.code.lines.append(f"store atomic {count}, {self} release, align 8")

    def increase(self, amount: int) -> None:
        """Add to a counter that threads share."""
        self.code.assign(self.kind, 1, f"atomicrmw add {self}, {self.kind} {amount} acq_rel")

    def swap(self, expected: Register, new: Register) -> Register:
        """Replace a counter if it is as expected, and say whether it was."""
        pair = self.code.assign(self.kind, 1, f"cmpxchg {self}, {expected}, {new} acq_rel acquire")
        return self.code.assign("i1", 1, f"extractvalue {{ {self.kind}, i1 }} {pair.name}, 1")

    def follow(self, kind: str) -> Pointer:
        """The pointer that is stored here."""
        return Pointer(self.code, kind, self.code.assign("ptr", 1, f"load ptr, {self}").name)


def _mask(lanes: int, used: int) -> str:
    return f"<{lanes} x i1> <{', '.join(f'i1 {int(lane < used)}' for lane in range(lanes))}>"


def _phi(a: Register, from_a: str, b: Register, from_b: str) -> str:
    return f"phi {type_name(a.kind, a.lanes)} [{a.name}, %{from_a}], [{b.name}, %{from_b}]"


class LLVMFunction:
    """A function being written. Each of `parameters` is a kind, with a leading * for a pointer."""

    def __init__(self, module: LLVMModule, *parameters: str) -> None:
        self.module = module
        self.lines: list[str] = []
        self.tables: set[bytes] = set()
        self.block, self.count, self.loops = "entry", 0, False
        self.arguments: list[Any] = []
        for kind in parameters:
            self._argument(kind)
        self.further: dict[Hashable, Any] = {}  # parameters, by what the caller is to pass for each
        # If so, large integers are parameters. Steps that differ only in offsets and lengths then share code.
        self.is_generic = False

    def _argument(self, kind: str) -> Any:
        name = f"%a{len(self.arguments)}"
        self.arguments.append(
            Pointer(self, kind[1:], name) if kind[0] == "*" else Register(self, kind, 1, name)
        )
        return self.arguments[-1]

    def parameter(self, passed: Hashable, kind: str) -> Any:
        """A further parameter, for which the caller is to pass something."""
        if passed not in self.further:
            self.further[passed] = self._argument(kind)
        return self.further[passed]

    def assign(self, kind: str, lanes: int, instruction: str) -> Register:
        """Append an instruction, and name its result."""
        self.count += 1
        name = f"%v{self.count}"
        self.lines.append(instruction if kind == "void" else f"{name} = {instruction}")
        return Register(self, kind, lanes, name)

    def constant(self, number: float, kind: str, lanes: int = 1) -> Register:
        """The number in every lane."""
        is_offset = kind == "i64" and lanes == 1 and abs(number) >= _LEAST_PARAMETER
        if is_offset and self.is_generic and len(self.further) < _MOST_PARAMETERS:
            return self.parameter(int(number), kind)  # type: ignore[no-any-return]
        if kind == "float":
            with np.errstate(all="ignore"):
                number = float(np.float32(number))
        text = f"0x{struct.pack('>d', number).hex()}" if kind in _SUFFIX else str(int(number))
        return Register(self, kind, lanes, text if lanes == 1 else f"splat ({kind} {text})", number)

    def call(self, name: str, *operands: Any, kind: str = "void", lanes: int = 1) -> Register:
        """Call a function of this module, of LLVM or of the C library."""
        result, texts = type_name(kind, lanes), list(map(str, operands))
        if name not in self.module.declarations:
            types = (x[: x.index(">") + 1] if x[0] == "<" else x.split()[0] for x in texts)
            self.module.declarations[name] = f"declare {result} @{name}({', '.join(types)})"
        text = f"call {result} @{name}({', '.join(texts)})"
        return self.assign(kind, lanes, text)

    def call_address(self, address: Register, *operands: Any, kind: str = "void") -> Register:
        """Call the function at an address."""
        return self.assign(
            kind, 1, f"call {kind} {address.address('i64').name}({', '.join(map(str, operands))})"
        )

    def stack(self, kind: str, count: int) -> Pointer:
        """Room for some numbers until the function returns. Not for use inside a loop."""
        return Pointer(self, kind, self.assign("ptr", 1, f"alloca {kind}, i32 {count}").name)

    def lookup(self, table: Integers, index: Integer) -> Integer:
        """table[index], by arithmetic if the entries are evenly spaced."""
        if isinstance(index, int):
            return int(table[index])
        if (gap := spacing(table)) is not None:
            scaled = index if gap == 1 else index * gap
            return (scaled + int(table[0]) if table[0] else scaled) if gap else int(table[0])
        entries = np.asarray(table, "<i4").tobytes()
        name = self.module.tables.setdefault(entries, f"@table{len(self.module.tables)}")
        self.tables.add(entries)
        return (Pointer(self, "i32", name) + index).load().cast("sext", "i64")

    def _label(self) -> str:
        self.count += 1
        return f"b{self.count}"

    def _enter(self, label: str, jump: str) -> None:
        self.lines += [jump, f"{label}:"]
        self.block = label

    def new_block(self) -> None:
        """Go on in a new basic block. LLVM's time for one block grows with the square of its calls."""
        label = self._label()
        self._enter(label, f"br label %{label}")

    @contextmanager
    def when(self, condition: Register, state: list[Register] | None = None) -> Iterator[None]:
        """Run the block only if the condition holds. It may replace registers in `state`."""
        before, then, after, initial = self.block, self._label(), self._label(), list(state or ())
        self._enter(then, f"br {condition}, label %{then}, label %{after}")
        yield
        last = self.block
        self._enter(after, f"br label %{after}")
        if state:
            state[:] = [
                self.assign(old.kind, old.lanes, _phi(old, before, new, last))
                for old, new in zip(initial, state, strict=True)
            ]

    @contextmanager
    def repeat(self, state: list[Register], again: Callable[[], Register]) -> Iterator[None]:
        """Run the block, then again while `again()`. What it leaves in `state` starts the next round."""
        before, head, after = self.block, self._label(), self._label()
        self.loops = True
        self._enter(head, f"br label %{head}")
        initial, phis = list(state), self.lines
        state[:] = carried = [Register(self, x.kind, x.lanes, f"%{head}.{k}") for k, x in enumerate(state)]
        self.lines = []
        yield
        jump, last = f"br {again()}, label %{head}, label %{after}", self.block
        for phi, first, later in zip(carried, initial, state, strict=True):
            phis.append(f"{phi.name} = {_phi(first, before, later, last)}")
        self.lines = phis + self.lines
        self._enter(after, jump)

    def loop(
        self,
        start: Integer,
        stop: Integer,
        step: int = 1,
        carry: list[Register] | None = None,
        go_on: Callable[[], Register] | None = None,
    ) -> Iterator[Any]:
        """`for i in code.loop(...)` writes its body once, inside a loop. `carry` is as `repeat`'s state.

        The loop ends early once `go_on()` fails.
        """
        carry = [] if carry is None else carry
        if isinstance(start, int) and isinstance(stop, int):
            if len(range(start, stop, step)) <= 1:
                yield from range(start, stop, step)
            else:
                yield from self._count(self.constant(start, "i64"), stop, step, carry, go_on)
        else:
            first = start if isinstance(start, Register) else self.constant(start, "i64")
            with self.when(first < stop, carry):
                yield from self._count(first, stop, step, carry, go_on)

    def _count(
        self,
        first: Register,
        stop: Integer,
        step: int,
        carry: list[Register],
        go_on: Callable[[], Register] | None,
    ) -> Iterator[Register]:
        state = [first, *carry]
        with self.repeat(state, lambda: (state[0] < stop) & go_on() if go_on else state[0] < stop):
            carry[:] = state[1:]
            yield state[0]
            state[:] = [state[0] + step, *carry]

    def blocks(
        self, length: int, size: int, carry: list[Register] | None = None
    ) -> Iterator[tuple[Any, int]]:
        """Loop over blocks of `size` and then the shorter rest, giving the start and size of each."""
        whole = length - length % size
        for start in self.loop(0, whole, size, carry):
            yield start, size
        if whole < length:
            yield whole, length - whole

    def finish(self, name: str | None = None, result: Register | None = None) -> str:
        """Add the function to its module. It gets a name if it has none, or that of its twin."""
        module = self.module
        kind = type_name(result.kind, result.lanes) if result else "void"
        body = "\n".join([*self.lines, f"ret {result or 'void'}"])
        signature = f"({', '.join(map(str, self.arguments))})"
        text = f"{signature} nounwind {{\nentry:\n{body}\n}}"
        if text not in module.names:
            name = module.names[text] = name or f"step{len(module.names)}"
            module.lines += len(self.lines)
            optimised = module.lines <= OPTIMISED_LINES * (5 if self.loops else 1)
            module.functions[optimised][name] = f"define {kind} @{name}{text}"
            module.used[optimised] |= self.tables
            module.declarations[name] = f"declare {kind} @{name}{signature}"
        name = module.names[text]
        module.twins[name] += 1
        if module.twins[name] == _MANY_TWINS and self.loops and name in module.functions[False]:
            module.functions[True][name] = module.functions[False].pop(name)
            module.used[True] |= self.tables
        return name


class LLVMModule:
    """Functions that are compiled together."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.functions: dict[bool, dict[str, str]] = {True: {}, False: {}}  # by whether to optimise, and name
        self.names: dict[str, str] = {}  # of the functions, by their text
        self.twins = Counter[str]()  # how often each was written
        self.written: dict[Hashable, tuple[str, list[Hashable]]] = {}  # for what a writer wants to remember
        self.declarations: dict[str, str] = {}  # of all that is called
        self.tables: dict[bytes, str] = {}  # their names, by their contents
        self.used: dict[bool, set[bytes]] = {True: set(), False: set()}
        self.lines = 0
        self.objects: list[bytes] = []  # its machine code, once there is some
        self.listens = False  # whether the code may be stopped part of the way
        self.callbacks: dict[Any, Any] = {}  # Python functions that the code calls, and so must outlive it

    @property
    def is_long(self) -> bool:
        """Whether it has become worth a little speed to write fewer functions."""
        return self.lines > 2 * OPTIMISED_LINES

    def lanes(self, kind: str, length: int | None = None) -> int:
        """The lanes of the widest vector, or of the narrowest that holds `length` numbers."""
        widest = self.target.vector_bits // BITS[kind]
        return widest if length is None else min(widest, 1 << (length - 1).bit_length())

    def assembly(self, optimised: bool) -> str:
        """The text of the functions that are to be optimised, or of the others."""
        tables = [
            f'{name} = private constant [{len(entries)} x i8] c"{_ESCAPE}{entries.hex(_ESCAPE)}", align 4'
            for entries, name in self.tables.items()
            if entries in self.used[optimised]
        ]
        return "\n".join([*tables, *(self.declarations | self.functions[optimised]).values()])


def spacing(numbers: Integers) -> int | None:
    """The gap between the numbers, if it is the same throughout."""
    if len(numbers) < 2 or type(numbers) is range:
        return numbers.step if type(numbers) is range else 0
    gaps = np.diff(numbers)
    return int(gaps[0]) if (gaps == gaps[0]).all() else None
