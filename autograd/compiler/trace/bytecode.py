"""The names that a function's code reads and writes, and on which lines."""

import dis
import functools
from dataclasses import dataclass, field
from types import CodeType

Line = tuple[str, int]  # a file, and a number
Names = dict[str, Line]  # each with the first line that has it

_ATTRIBUTE = {"LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "IMPORT_FROM"}
_VARIABLE = {"LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF"}
_STORE = {f"{verb}_{kind}" for verb in ("STORE", "DELETE") for kind in ("ATTR", "GLOBAL", "DEREF")}
_TABLE = {"BUILD_MAP", "BUILD_SET", "BUILD_CONST_KEY_MAP"}


@dataclass
class Reading:
    """What some code mentions, the functions inside it included."""

    attributes: Names = field(default_factory=dict)  # that it reads
    globals: Names = field(default_factory=dict)
    cells: Names = field(default_factory=dict)
    logs: Names = field(default_factory=dict)  # names of any kind that are loaded only to append or extend
    stores: Names = field(default_factory=dict)
    imports: Names = field(default_factory=dict)
    has_table: bool = False  # whether it writes out a set or a dict, whose keys may be numbers
    identity: Line | None = None  # where it says `is`, of anything but None


@functools.lru_cache(4096)
def read(code: CodeType, file: str) -> Reading:
    """Read some code. The file is part of the cache's key, since equal code may come from two."""
    found = Reading()
    _read_into(found, code, file)
    return found


def _read_into(found: Reading, code: CodeType, file: str) -> None:
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for before, step, after in zip(steps[-1:] + steps, steps, steps[1:], strict=False):
        kind, name = step.opname, step.argval
        line = file, (step.positions and step.positions.lineno) or code.co_firstlineno
        if kind in _ATTRIBUTE or kind in _VARIABLE:
            variables = found.cells if kind.endswith("DEREF") else found.globals
            is_log = after.opname in _ATTRIBUTE and after.argval in ("append", "extend")
            (found.logs if is_log else found.attributes if kind in _ATTRIBUTE else variables).setdefault(
                name, line
            )
        elif kind in _STORE:
            found.stores.setdefault(name, line)
        elif kind == "IMPORT_NAME":
            package = name.partition(".")[0]
            found.imports |= {name: line, package: line}
        elif kind == "MATCH_CLASS":  # a pattern reads attributes as `getattr` does
            found.globals.setdefault("getattr", line)
        elif kind == "IS_OP" and not (before.opname == "LOAD_CONST" and before.argval is None):
            found.identity = found.identity or line
        elif kind in _TABLE and not (kind == "BUILD_CONST_KEY_MAP" and {*map(type, before.argval)} == {str}):
            found.has_table = True
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            _read_into(found, constant, file)
        found.has_table |= isinstance(constant, frozenset)
