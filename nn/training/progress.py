"""`fit`'s progress bar."""

import sys
import time
from typing import Any

from .history import History

_DELAY = 1.0  # seconds; a shorter run is over before a bar could help


class Progress:
    """A bar of epochs. With `wanted=None` it appears only if someone is watching a run that takes a while."""

    def __init__(self, wanted: bool | None, epochs: int) -> None:
        watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        self.enabled = watched if wanted is None else wanted
        self.due = time.monotonic() + (0 if wanted else _DELAY)
        self.epochs = epochs
        self.bar: Any = None

    def show(self, epochs_done: float, history: History) -> None:
        """Bring the bar up to date."""
        if self.enabled and self.bar is None and time.monotonic() >= self.due:
            from tqdm import tqdm

            layout = "{l_bar}{bar}| epoch {n:.0f}/{total} [{elapsed}<{remaining}{postfix}]"
            self.bar = tqdm(total=self.epochs, initial=epochs_done, bar_format=layout)
        if self.bar is not None:
            self.bar.set_postfix(history.latest(), refresh=False)
            self.bar.n = epochs_done
            self.bar.update(0)

    def close(self) -> None:
        """Leave the bar as it stands."""
        if self.bar is not None:
            self.bar.close()
