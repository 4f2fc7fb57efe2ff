"""The names that a function's code reads and writes, and on which lines."""

import dis
import functools
import re
from collections import defaultdict
from dataclasses import dataclass, field
from types import CodeType

from ..watches import Line

Names = dict[str, Line]  # each with the first line that has it
Uses = defaultdict[str, set[str]]  # for each name, the attributes taken from it on the spot, as in `np.exp`
WHOLE = ""  # among a name's uses, any other: it is called, indexed or handed on

_ATTRIBUTE = {"LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "IMPORT_FROM"}
_VARIABLE = {"LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF"}
_STORE = {f"{verb}_{kind}" for verb in ("STORE", "DELETE") for kind in ("ATTR", "GLOBAL", "DEREF")}


@dataclass
class Reading:
    """What some code mentions, the functions inside it included."""

    attributes: Names = field(default_factory=dict)  # that it reads
    globals: Names = field(default_factory=dict)
    cells: Names = field(default_factory=dict)
    stores: Names = field(default_factory=dict)
    imports: Names = field(default_factory=dict)  # a relative one begins with its dots
    uses: Uses = field(default_factory=lambda: defaultdict(set))
    catches: bool = False  # whether it has a `try` or a `with`


@functools.lru_cache(4096)
def read(code: CodeType, file: str) -> Reading:
    """Read some code. The file is part of the cache's key, since equal code may come from two."""
    found, codes = Reading(), [code]
    for each in codes:
        codes += [constant for constant in each.co_consts if isinstance(constant, CodeType)]
        found.catches |= bool(each.co_exceptiontable) and not each.co_name.startswith("<")
        steps = [step for step in dis.get_instructions(each) if step.opname != "EXTENDED_ARG"]
        for k, step in enumerate(steps[:-1]):
            kind, name, after = step.opname, step.argval, steps[k + 1]
            line = file, (step.positions and step.positions.lineno) or each.co_firstlineno
            if (spelt := _spelt_out(steps, k)) is not None:
                for attribute in spelt:
                    found.attributes.setdefault(attribute, line)
                    found.uses[attribute].add(WHOLE)
            elif kind in _ATTRIBUTE or (kind in _VARIABLE and name.isidentifier()):  # pytest adds other names
                variables = found.cells if kind.endswith("DEREF") else found.globals
                (found.attributes if kind in _ATTRIBUTE else variables).setdefault(name, line)
                found.uses[name].add(after.argval if after.opname in _ATTRIBUTE else WHOLE)
            elif kind in _STORE:
                found.stores.setdefault(name, line)
            elif kind == "IMPORT_NAME":
                found.imports.setdefault("." * steps[k - 2].argval + name, line)
            elif kind == "MATCH_CLASS":  # a pattern may read any attribute
                found.attributes.setdefault("__getattribute__", line)
                found.uses["__getattribute__"].add(WHOLE)
    return found


def _spelt_out(steps: list[dis.Instruction], k: int) -> list[str] | None:
    """The attributes that `getattr(x, "name")` or `"{0.name}".format` reads. Else either could read any."""
    step, before = steps[k], steps[k - 1]
    if step.opname in _ATTRIBUTE and step.argval == "format" and before.opname == "LOAD_CONST":
        return None if step.is_jump_target else re.findall(r"\.(\w+)", str(before.argval))
    if step.opname == "LOAD_GLOBAL" and step.argval in ("getattr", "hasattr") and k + 3 < len(steps):
        owner, name, after = steps[k + 1 : k + 4]
        is_literal = owner.opname.startswith(("LOAD_FAST", "LOAD_DEREF", "LOAD_GLOBAL")) and (
            name.opname == "LOAD_CONST" and isinstance(name.argval, str) and isinstance(owner.argval, str)
        )
        if is_literal and ("CALL" in after.opname or type(after.argval) in (type(None), float, bool)):
            return [name.argval] if "CALL" in after.opname or after.opname == "LOAD_CONST" else None
    return None
