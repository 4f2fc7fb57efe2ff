"""Plans a sum over the turns of a loop.

The gradient of a layer's weights, or of a table, is as large as those are, so it is never stored for each
row. It is added to its sum as it is made or, if every part has just one tile, made once after the loop.
"""

import numpy as np

from ...engine import ops
from ..ir.instructions import Given, Instruction, Map, Product, Put, Sum
from .layout import Location, Matrix, grid
from .products import cheapest, with_rows
from .scope import Scope
from .steps import Clear, Fused, Operate, Step, SumRows, Zero
from .tiling import Traversal


class Total:
    """One sum. `scope` is the turn of its loop. With `outer`, it goes straight into a sum further out."""

    def __init__(
        self, x: Sum, scope: Scope, traversal: Traversal, may_clear: bool, outer: Location | None
    ) -> None:
        self.x, self.scope, (self.term,) = x, scope, x.operands
        innermost = self.term
        while type(innermost) is Sum:
            (innermost,) = innermost.operands
        is_table = type(innermost) is Put or (type(innermost) is Product and may_clear)
        self.as_made = is_table and not scope.has(self.term) and (scope.frame.local or innermost is self.term)
        product = self.term if self.as_made and type(self.term) is Product else None
        self.waits = product is not None and (
            traversal is Traversal.ONE_TILE or (traversal is Traversal.A_TILE_A_PART and product.depth == 1)
        )
        is_tiled = traversal is not Traversal.IN_ORDER
        self.place = outer or scope.frame.place(0 if self.waits else x.count, packed=is_tiled)
        self.across_rows = is_tiled or self.place.pitch < scope.frame.rows
        is_own = not (outer or self.waits)
        self.zero: list[Step] = (
            [Zero(self.place.local, self.place.start, x.count * self.place.pitch)] if is_own else []
        )
        self.inner = (
            Sum(self.term.body, *self.term.operands) if self.as_made and type(self.term) is Sum else None
        )
        self.sides: list[Matrix] = []

    def wanted(self) -> list[Instruction]:
        """What a turn must compute."""
        return [self.inner] if self.inner else list(self.term.operands) if self.as_made else [self.term]

    def accumulate(self) -> None:
        """Add a turn's term."""
        scope, term, place = self.scope, self.term, self.place
        if not self.as_made and self.across_rows:
            scope.append(SumRows(scope.own(term), place))
        elif not self.as_made:
            scope.append(
                Fused(
                    range(term.count),
                    [place, scope.read(term), Operate(ops.add, False, (0, 1))],
                    [(2, place)],
                )
            )
        elif type(term) is Put:
            scope.scatter(term, place)
        elif type(term) is Product and self.across_rows:
            self._add_product(term)
        elif type(term) is Product:
            scope.multiply(term, place, adding=True)

    def _add_product(self, term: Product) -> None:
        """The rows of the tile join the product's depth."""
        scope = self.scope
        sides = [scope.matrix(side, term) for side in term.operands]
        if not any(side.local for side in sides):
            sides[0] = grid(scope.copy(term.operands[0]), term.depth, term.batch)
        clears = [step for x in sides if x.local for step in self._clear(x)]
        a, b = self.sides = [x._replace(across=with_rows(x.across, scope.frame.rows, x.local)) for x in sides]
        if self.waits:
            scope.append(*clears)
        else:
            out = grid(self.place, len(b.down), term.batch)
            scope.append(*clears, cheapest(out, a, b.T, scope.frame.hardware.lanes, True))

    def _clear(self, x: Matrix) -> list[Clear]:
        """Zero the unused rows of those elements that no other sum has had zeroed."""
        offsets = (
            set(np.ravel(x.batch[:, None, None] + x.down[:, None] + x.across).tolist()) - self.scope.cleared
        )
        self.scope.cleared |= offsets
        return [Clear(Location(True, np.array(sorted(offsets))))] if offsets else []

    def combine(self, outer: Scope, frames: range) -> None:
        """Add up the parts of a loop over tiles, in order."""
        x = self.x
        if self.waits:
            a, b = (
                side._replace(
                    local=False, across=np.concatenate([side.across + start * side.local for start in frames])
                )
                for side in self.sides
            )
            shared = [side for side in self.term.operands if outer.has(side)]
            outer.reading += shared
            out = outer.frame.place(x.count)
            c = grid(out, len(b.down), len(b.batch))
            outer.append(cheapest(c, a, b.T, outer.frame.hardware.lanes, False))
            if len(b.batch) == 1:
                outer.may_postpone(x, shared)
            outer.define(x, out)
            return
        parts: list[Instruction] = [x] if len(frames) == 1 else [Given(x.count) for _ in frames]
        for part, start in zip(parts, frames, strict=True):
            outer.define(
                part, Location(False, range(start + self.place.start, start + self.place.start + x.count))
            )
        while len(parts) > 1:
            parts[:2] = [Map(ops.add, x.count, *parts[:2])]
            outer.add(parts[0])
        if parts[0] is not x:
            outer.alias(x, parts[0])
