import numpy as np
from stress import seeds

from autograd.arrays.strides import Strides


def random_view(rng, count):
    """Some of the numbers below a count, as NumPy views them."""
    first = rng.choice([n for n in range(1, count + 1) if count % n == 0])
    second = rng.choice([n for n in range(1, count + 1) if count // first % n == 0])
    view = np.arange(count).reshape(first, second, -1).transpose(rng.permutation(3))
    cuts = [slice(None), slice(None), slice(None, None, -1), slice(None, None, 2), slice(-2, None)]
    view = view[tuple(cuts[k] for k in rng.integers(len(cuts), size=3))]
    return np.broadcast_to(view, (rng.integers(1, 3), *view.shape))


def test_strides_say_what_numpy_says():
    composed = 0
    for seed in seeds(300):
        rng = np.random.default_rng(seed)
        table = random_view(rng, 72)
        chosen = random_view(rng, table.size)
        outer, inner = Strides.matching(table), Strides.matching(chosen)
        assert outer.span == (table.min(), table.max())
        assert outer.is_distinct == (len(np.unique(table)) == table.size)
        assert [outer.at(k) for k in range(table.size)] == table.ravel().tolist()
        if found := inner.within(outer):
            composed += 1
            assert found.positions().tolist() == table.ravel()[chosen.ravel()].tolist()
        if outer.is_distinct and table.size == 72:
            assert outer.inverse().positions().tolist() == np.argsort(table.ravel()).tolist()
    assert composed > 100


def test_uneven_positions_have_no_strides():
    assert Strides.matching(np.array([0, 1, 3])) is None
