"""Equal programs share their machine code."""

import numpy as np

from autograd import jit, total
from autograd.compiler.runtime import machine


def test_other_numbers_need_no_new_machine_code(monkeypatch):
    made, generate = [], machine.generate
    monkeypatch.setattr(machine, "generate", lambda *args: made.append(1) or generate(*args))
    for k, table in (1.0, np.arange(4.0, 13)), (10.0, -np.arange(9.0)), (0.25, np.arange(9.0) ** 2):
        f = jit(lambda x, k=k, table=table: (k * x + 3) * total(x * table))
        assert f(2.0) == (2 * k + 3) * 2 * table.sum()
    assert len(made) == 1
    assert jit(lambda x: (x * 3 + 10.0) * total(x * table))(2.0) == 16 * 2 * table.sum()
