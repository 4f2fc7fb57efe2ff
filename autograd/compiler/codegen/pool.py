"""Emits the code by which threads share the parts of a step, through a work queue.

The calling thread takes parts from the front and the others from the back, so it never waits for a
thread that has not begun. Which thread runs a part changes no bit of the result.
"""

from enum import IntEnum

from .header import Word, listen, word
from .llvm import Integer, LLVMFunction, LLVMModule, Pointer, Register

_SPINS = 200_000  # before giving up the core, which a busy machine is slow to give back
_YIELDS = 10_000  # and then before sleeping, a few milliseconds in all: waking can take as long


class WorkQueue(IntEnum):
    """The words of the queue. Those that different threads write lie on different cache lines."""

    LEFT = 0  # the parts that nobody has taken: the first, and 32 bits up the end
    WORK = 1  # the address of a function (memory, part, whether on the calling thread)
    MEMORY = 2
    STEPS = 3  # how many have been offered
    DONE = 16  # parts that other threads have finished
    OWNER = 32  # 1 while a step has the queue
    CALLS = 33  # kernels that are running, and may have more work soon
    SHARE = 34  # the address of `share`
    ALONE = 35  # 1 while the calling thread is to run every part
    SIZE = 48


def queue_of(memory: Pointer) -> Pointer:
    """The queue that a kernel uses."""
    return word(memory, Word.QUEUE).follow("i64")


def share(memory: Pointer, work: str, parts: Integer) -> None:
    """Emit a call of the function `work` for each part."""
    code, queue = memory.code, queue_of(memory)
    code.call_address(
        (queue + WorkQueue.SHARE).load(), queue, f"ptr @{work}", memory, code.constant(0, "i64").like(parts)
    )


def _give_way(code: LLVMFunction) -> None:
    code.call("SwitchToThread" if "windows" in code.module.target.triple else "sched_yield")


def _has_parts(left: Register) -> Register:
    return (left & 2**32 - 1) < (left >> 32)


def write_pool(module: LLVMModule) -> None:
    """Write `share`, which the calling thread runs, and `serve`, which the others do while work comes."""
    code = LLVMFunction(module, "*i64", "*i64", "*i64", "i64")
    queue, work, memory, parts = code.arguments
    zero, one, address = parts.like(0), parts.like(1), work.as_integer()
    shared = [zero != 0]
    (queue + WorkQueue.STEPS).release((queue + WorkQueue.STEPS).acquire() + 1)
    with code.when((parts > 1) & ((queue + WorkQueue.ALONE).acquire() == 0), shared):
        shared[0] = (queue + WorkQueue.OWNER).swap(zero, one)
    for part in code.loop(0, shared[0].where(zero, parts)):
        code.call_address(address, memory, part, one)
    with code.when(shared[0]):
        (queue + WorkQueue.WORK).store(address)
        (queue + WorkQueue.MEMORY).store(memory.as_integer())
        (queue + WorkQueue.DONE).release(zero)
        (queue + WorkQueue.LEFT).release((parts << 32) + 1)
        code.call_address(address, memory, zero, one)
        mine = [one]
        with code.repeat(mine, lambda: _has_parts((queue + WorkQueue.LEFT).acquire())):
            left = (queue + WorkQueue.LEFT).acquire()
            with (
                code.when(_has_parts(left), mine),
                code.when((queue + WorkQueue.LEFT).swap(left, left + 1), mine),
            ):
                code.call_address(address, memory, left & 2**32 - 1, one)
                mine[0] += 1
        spins = [zero]
        with code.repeat(spins, lambda: (queue + WorkQueue.DONE).acquire() + mine[0] < parts):
            spins[0] += 1
            with code.when(spins[0] > _SPINS):
                _give_way(code)
                with code.when((spins[0] & 2**14 - 1) == 0):
                    listen(memory, one)
        (queue + WorkQueue.OWNER).release(zero)
    code.finish("share")

    code = LLVMFunction(module, "*i64", "i64")
    queue, until = code.arguments  # a number of steps
    idle = [zero := code.constant(0, "i64")]

    def wanted() -> Register:
        found: list[Register] = [idle[0] < _SPINS]
        with code.when(idle[0] >= _SPINS, found):
            _give_way(code)
            found[0] = ((queue + WorkQueue.CALLS).acquire() > 0) | (idle[0] < _SPINS + _YIELDS)
        waiting: Register = (queue + WorkQueue.STEPS).acquire() < until
        return found[0] & waiting

    with code.repeat(idle, wanted):
        left = (queue + WorkQueue.LEFT).acquire()
        idle[0] += 1
        with (
            code.when(_has_parts(left), idle),
            code.when((queue + WorkQueue.LEFT).swap(left, left - 2**32), idle),
        ):
            code.call_address(
                (queue + WorkQueue.WORK).load(),
                (queue + WorkQueue.MEMORY).follow("i64"),
                (left >> 32) - 1,
                zero,
            )
            (queue + WorkQueue.DONE).increase(1)
            idle[0] = zero
    code.finish("serve")
