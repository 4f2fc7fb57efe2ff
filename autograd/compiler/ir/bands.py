"""The Jacobian of a stencil, in one sweep that carries only the entries which are not 0.

A *band* is the derivative of some results, each with respect to one element of an instruction. While an
instruction has few bands, they need neither colours nor masks, and are read from consecutive addresses.
"""

from collections import defaultdict
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from ...engine import ops
from .instructions import Axes, Fold, Gather, Instruction, Literal, Map, Paste
from .reverse import Gradient, Sweep
from .views import by_source, gather, joined, mapped, picked, spread

_MOST = 12  # bands at one instruction: each has code of its own


class _Band(NamedTuple):
    rows: np.ndarray
    elements: np.ndarray
    gradient: Gradient


def _is_local(x: Instruction) -> bool:
    return np.diff(x.bounds).max() <= _MOST if type(x) is Fold else type(x) in (Map, Gather, Paste)


class Bands(Sweep):
    """A sweep back through elementwise operations, short sums and views."""

    def entries(self) -> tuple[np.ndarray, np.ndarray, Instruction] | None:
        """The rows, columns and values of the derivatives. None if the program is no stencil."""
        if not all(map(_is_local, self.steps)):
            return None
        self.band: _Band  # the one on its way through an instruction
        self.bands: dict[Instruction, dict[bytes, _Band]] = defaultdict(dict)
        every = np.arange(self.result.count)
        self._add(self.result, _Band(every, every, Gradient(Literal(1))))
        for x in reversed(self.steps):
            bands = list(self.bands.pop(x, {}).values())
            if len(bands) > _MOST:
                return None
            if len(bands) > 1:  # bands that overlap meet an infinity apart, where `backward` adds them first
                places = np.concatenate([band.rows * x.count + band.elements for band in bands])
                self.rules.may_make_nan |= len(np.unique(places)) < len(places)
            for self.band in bands:
                if type(x) is Map:
                    self._through_map(x, self.band.gradient)
                elif type(x) is Fold:  # the only other kind: a view passes its bands on at once
                    self._through_sum(x, self.band)
        return self._gathered()

    def _gathered(self) -> tuple[np.ndarray, np.ndarray, Instruction] | None:
        starts = np.cumsum([0] + [x.count for x in self.variables])
        found = [(k, band) for k, x in enumerate(self.variables) for band in self.bands[x].values()]
        if not found:
            return None
        rows = np.concatenate([band.rows for _, band in found])
        columns = np.concatenate([starts[k] + band.elements for k, band in found])
        amounts = joined([spread(band.gradient.masked(), len(band.rows)) for _, band in found])
        by_diagonals = (columns - rows) * self.result.count + rows
        order = np.argsort(by_diagonals, kind="stable")
        _, firsts, counts = np.unique(by_diagonals[order], return_index=True, return_counts=True)
        if counts.max() > _MOST:
            return None
        sums, places = [], []
        for count, own in by_source(counts):  # the entries that this many bands add up to
            terms = [gather(amounts, order[firsts[own] + k]) for k in range(count)]
            sums.append(spread(reduce(partial(mapped, ops.add), terms), len(own)))
            places.append(order[firsts[own]])
        return rows[np.concatenate(places)], columns[np.concatenate(places)], joined(sums)

    def _through_sum(self, x: Fold, band: _Band) -> None:
        starts, lengths = x.bounds[band.elements], np.diff(x.bounds)[band.elements]
        for k in range(lengths.max()):
            (own,) = np.nonzero(lengths > k)
            self._add(x.operands[0], _Band(band.rows[own], starts[own] + k, band.gradient.of(own)))

    def _add(self, x: Instruction, band: _Band) -> None:
        if x not in self.active:
            return
        if isinstance(x, (Gather, Paste)) and x not in self.variables:
            return self._split(x, band)
        key = band.rows.tobytes() + band.elements.tobytes()
        if earlier := self.bands[x].get(key):
            band = band._replace(gradient=self._merge(earlier.gradient, band.gradient))
        self.bands[x][key] = band

    def _split(self, x: Gather | Paste, band: _Band) -> None:
        which, elements = (table[band.elements] for table in picked(x))
        if adding := isinstance(x, Paste) and x.adding:  # nothing hides the base
            self._add(x.operands[0], band._replace(elements=band.elements % x.operands[0].count))
        for k, own in by_source(which):
            if k or not adding:
                self._add(x.operands[k], _Band(band.rows[own], elements[own], band.gradient.of(own)))

    def _aligned(self, x: Instruction) -> Instruction:
        return x if x.count == 1 else gather(x, self.band.elements)

    def _send(self, x: Instruction, gradient: Gradient, axes: Axes, count: int = 0) -> None:
        self._add(x, _Band(self.band.rows, self.band.elements % x.count, gradient))
