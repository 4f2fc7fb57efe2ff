"""Instructions on large arrays give NumPy's answer, in little memory and with code that does not grow."""

import numpy as np
import pytest
from array_instructions import Builder
from stress import seeds

from autograd.compiler.codegen import llvm
from autograd.compiler.plan import fusion


@pytest.mark.parametrize("seed", seeds(6))
def test_random_programs_agree_with_numpy_when_fused_into_loops(seed, processor, all_is_large):
    builder = Builder(seed)
    builder.check(builder.random_program())


@pytest.mark.parametrize("seed", seeds(6))
def test_random_programs_agree_with_numpy_on_whole_arrays(seed, processor, all_is_large, monkeypatch):
    monkeypatch.setattr(fusion, "LARGE", np.inf)
    monkeypatch.setattr(llvm.LLVMModule, "is_long", seed % 2)
    builder = Builder(1000 + seed)
    builder.check(builder.random_program())
