"""The rows. A library is imported only when a row that uses it runs."""

from . import compiled, derivatives, eager, growth, models, training


def all_rows(seed):
    """Every row, with nets drawn from `seed` in the group "random"."""
    return [
        *eager.rows(),
        *training.rows(),
        *training.random_rows(seed),
        *compiled.rows(),
        *training.breadth_rows(),
        *derivatives.rows(),
        *models.rows(),
        *growth.rows(),
    ]
