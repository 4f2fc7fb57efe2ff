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
    identity: Line | None = None  # where it says `is`, of what could be True or False


@functools.lru_cache(4096)
def read(code: CodeType, file: str) -> Reading:
    """Read some code. The file is part of the cache's key, since equal code may come from two."""
    found = Reading()
    _read_into(found, code, file)
    return found


def _read_into(found: Reading, code: CodeType, file: str) -> None:
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    tables = 0
    for k, step in enumerate(steps[:-1]):
        kind, name, before, after = step.opname, step.argval, steps[k - 1], steps[k + 1]
        line = file, (step.positions and step.positions.lineno) or code.co_firstlineno
        if (
            kind == "LOAD_GLOBAL"
            and name in ("getattr", "hasattr")
            and (known := _literal(steps[k + 1 : k + 4]))
        ):
            found.attributes.setdefault(known, line)
        elif kind in _ATTRIBUTE or (kind in _VARIABLE and name.isidentifier()):  # pytest adds other names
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
        elif kind == "IS_OP" and before.opname not in _ATTRIBUTE and before.argval is not None:
            found.identity = found.identity or line
        elif kind in _TABLE and not (kind == "BUILD_CONST_KEY_MAP" and {*map(type, before.argval)} == {str}):
            tables += 1
        tables -= kind == "DICT_MERGE" and after.opname == "CALL_FUNCTION_EX"  # that one was for f(**options)
    found.has_table |= tables > 0
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            _read_into(found, constant, file)
        found.has_table |= isinstance(constant, frozenset)


def _literal(arguments: list[dis.Instruction]) -> str | None:
    """The name, if `getattr`'s arguments begin with a variable and a whole literal string."""
    if len(arguments) < 3:
        return None
    owner, name, after = arguments
    is_whole = "CALL" in after.opname or (after.opname == "LOAD_CONST" and not isinstance(after.argval, str))
    is_literal = owner.opname in ("LOAD_FAST", "LOAD_DEREF") and isinstance(name.argval, str)
    return name.argval if is_literal and name.opname == "LOAD_CONST" and is_whole else None
