"""Replaces an attribute only while some thread needs that, so that other code does not pay for it."""

import threading
from collections.abc import Callable
from typing import Any

_lock = threading.RLock()


class Swap:
    """A block in which `owner.name` is `wrap` of what it was. Blocks may nest, and overlap across threads."""

    def __init__(self, owner: Any, name: str, wrap: Callable[[Any], Any]) -> None:
        self.owner, self.name, self.wrap, self.users = owner, name, wrap, 0

    def __enter__(self) -> None:
        with _lock:
            if not self.users:
                self.original = getattr(self.owner, self.name)
                setattr(self.owner, self.name, self.wrap(self.original))
            self.users += 1

    def __exit__(self, *_: object) -> None:
        with _lock:
            self.users -= 1
            if not self.users:
                setattr(self.owner, self.name, self.original)
