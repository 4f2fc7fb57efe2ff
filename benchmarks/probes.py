"""Measurements that need a new process, where nothing is imported, compiled or cached yet.

A probe returns its figures by name, and perhaps an "answer". Memory is read from Linux's /proc.
"""

import ctypes
import functools
import gc
import importlib
import itertools
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from .harness import OURS, Contestant, agree, clock, flat
from .networks import Job, library
from .programs import integrator_reference


def python(*arguments):
    """What a new interpreter prints."""
    command, root = [sys.executable, *arguments], Path(__file__).parent.parent
    done = subprocess.run(command, cwd=root, capture_output=True, text=True)
    print(done.stderr, end="", file=sys.stderr)
    if done.returncode:
        raise ChildProcessError(done.stderr.strip().rpartition("\n")[2] or f"exit status {done.returncode}")
    return done.stdout


@functools.cache  # rows for the time and for the memory of one job share its runs
def _run(name, arguments, repeat):
    seconds, printed = clock(lambda: python("-m", __name__, name, repr(arguments)))
    return {"process": seconds, **json.loads(printed)}


def probed(probe, *arguments, figure, per=1):
    """A contestant whose samples are one figure of a probe, or the time of its whole "process"."""
    repeats = itertools.count()
    answer = _run(probe.__name__, arguments, 0).get("answer")
    return Contestant(answer, lambda: _run(probe.__name__, arguments, next(repeats))[figure] / per)


def _memory(field):
    lines = Path("/proc/self/status").read_text().splitlines()
    return 1024 * next(int(line.split()[1]) for line in lines if line.startswith(field))


def _cost(work):
    """The time that a call takes and the most memory that it adds; and its result."""
    ctypes.CDLL(None).malloc_trim(0)  # or the call could reuse freed pages unseen
    Path("/proc/self/clear_refs").write_text("5")  # forget the peak so far
    before = _memory("VmRSS")
    seconds, result = clock(work)
    return {"seconds": seconds, "bytes": _memory("VmHWM") - before}, result


def whole_process(name):
    module = library(name)
    trained = module.trainer(Job((2, 16, 8, 1)))(100)()
    return {"answer": flat(module.weights(trained)).tolist()}


def build(name, steps):
    from .integrators import BUILDERS

    importlib.import_module("autograd" if name == "gradlet" else name.lower())
    cost, answer = _cost(lambda: BUILDERS[name](steps)())
    agree(f"{name}'s integrator of {steps} steps", answer, integrator_reference(steps))
    return cost


def _load_compiler():
    """Train a tiny net, so that loading LLVM is not charged to what follows."""
    library("gradlet").trainer(Job((2, 3, 1)))(1)()


def first_fit(sizes, batches):
    """One epoch, with its compiling."""
    _load_compiler()
    job, ours, reference = Job(sizes, batches=batches), library("gradlet"), library("NumPy")
    cost, model = _cost(ours.trainer(job)(1))
    agree(job.name, ours.weights(model), reference.trainer(job)(1)())
    return cost


def first_predict(sizes, batches):
    """One call, with its compiling. The array that it returns counts as data."""
    _load_compiler()
    job = Job(sizes, batches=batches)
    cost, outputs = _cost(library("gradlet").predictor(job, job.data[0]))
    agree(job.name, outputs, library("NumPy").predictor(job, job.data[0])())
    return {**cost, "bytes": cost["bytes"] - outputs.nbytes}


def first_call(problem, name):
    """A problem's first form, in a library that has compiled nothing but a trifle."""
    from . import problems

    problem = problems.PROBLEMS[problem]
    with tempfile.TemporaryDirectory() as folder:
        os.environ["HOME"] = os.environ["DRJIT_CACHE_DIR"] = folder  # Dr.Jit keeps its kernels on disk
        module, data = problems.library(name), problem.data()
        module.warm_up()
        seconds, answer = clock(lambda: next(problem.forms(name, data))())
    return {"seconds": seconds, "answer": problems.digest(answer)}


def first_array_call(key, name):
    """A vectorised program, likewise."""
    from . import problems, vectorised

    problems.library(name).warm_up()
    seconds, answer = clock(vectorised.JOBS[key].call(name))
    return {"seconds": seconds, "answer": problems.digest(answer)}


def array_build(key, size):
    """The build of a vectorised program on data of a size: its first call, less a later one."""
    import numpy as np

    from autograd import jit, value_and_grad

    from . import problems, vectorised

    problems.library(OURS).warm_up()
    job = vectorised.JOBS[key]
    call = functools.partial(jit(value_and_grad(job.program)), *job.data(np.random.default_rng(0), size))
    return {"seconds": clock(call)[0] - clock(call)[0]}


def first_epoch(key, name):
    """An architecture's first form, likewise. Dropout's masks differ, so its weights are no answer."""
    from . import architectures, problems

    job, module = architectures.FIXED[key], architectures.library(name)
    problems.library(name).warm_up()
    prepare = module.trainer(job, **module.forms(job)[0])
    seconds, trained = clock(prepare(1))
    answer = None if job.dropout else problems.digest(module.weights(job, trained))
    return {"seconds": seconds, "answer": answer}


def leak(kind):
    """The growth of resident memory over a thousand calls, after a hundred to fill any caches."""
    import autograd

    job, ours = Job((2, 3, 2), batches=16), library("gradlet")
    prepare, constants = ours.trainer(job), itertools.count(2)

    def compile_anew():
        k = next(constants)
        return autograd.jit(autograd.grad(lambda x: (k * x).tanh()))(0.5)

    call = {"fit": lambda: prepare(1)(), "predict": ours.predictor(job, job.data[0]), "jit": compile_anew}[
        kind
    ]
    resident = []
    for calls in 100, 1000:
        for _ in range(calls):
            call()
        gc.collect()
        resident.append(_memory("VmRSS"))
    return {"bytes": resident[1] - resident[0]}


if __name__ == "__main__":
    from ast import literal_eval

    print(json.dumps(globals()[sys.argv[1]](*literal_eval(sys.argv[2]))))
