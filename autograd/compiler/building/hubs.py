"""What a trace asks of the later stages when Python needs the numbers of a loop or a derivative."""

from collections.abc import Callable

import numpy as np

from ...engine.graph import numbers
from ...engine.value import Value
from ..ir.lowering import Lowering
from ..ir.program import Program
from ..runtime.kernel import Kernel
from .base import OutsideLoops


def evaluate(hubs: list[Value], is_true: Callable[[Value], bool]) -> list[np.ndarray | None]:
    """The numbers of some hubs, from those of the nodes that are true. None if they vary by turn."""
    lowering = Lowering()
    lowering.lower(hubs, is_true, hubs)
    found = list(map(lowering.whole, hubs))
    outputs = [x for x in found if not x.axes]
    kernel = Kernel(Program([x for x, _ in lowering.captured], outputs, exact=OutsideLoops(())))
    memory = kernel.memory()
    kernel.writer([x for x, _ in lowering.captured])(
        memory.numbers, numbers(x for _, own in lowering.captured for x in own)
    )
    kernel.run(memory)
    starts = dict(zip(outputs, kernel.outputs, strict=True))
    return [memory.numbers[starts[x] : starts[x] + x.count] if x in starts else None for x in found]


def pattern(hub: Value, is_given: Callable[[Value], bool]) -> np.ndarray:
    """The sorted places of the numbers of a `Derivative` hub that may not be 0."""
    return Lowering().pattern(hub, is_given)
