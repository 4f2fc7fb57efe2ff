"""The integers at the start of a kernel's memory, through which it and its caller speak."""

from enum import IntEnum

from .llvm import Pointer, Register


class Word(IntEnum):
    """Their positions."""

    STOP = 0  # a `Reason`, once all loops must end
    LISTENER = 1  # the address of a function that hears Ctrl-C, or 0
    QUEUE = 2  # the address of the queue from which other threads take work
    COUNT = 3  # the turns of the loop whose length is known only when run
    WRITTEN = 4  # 1 once anything is in a rare array
    BATCH_SIZE = 8  # on another cache line, as these change while other threads read the above
    BATCH_ORDER = 9  # the address of its row numbers
    ARRAYS = 16  # the address of each array


class Reason(IntEnum):
    """Why a kernel stopped early."""

    INTERRUPTED = 1
    OUT_OF_MEMORY = 2


def word(memory: Pointer, position: int) -> Pointer:
    """The address of one."""
    return memory.as_kind("i64") + int(position)


def listen(memory: Pointer, caller: Register) -> None:
    """Let Python handle any signal, if this is the thread that called the kernel."""
    code, listener = memory.code, word(memory, Word.LISTENER).load()
    with code.when((caller != 0) & (listener != 0)), code.when(code.call_address(listener, kind="i64") != 0):
        word(memory, Word.STOP).release(listener.like(Reason.INTERRUPTED))
