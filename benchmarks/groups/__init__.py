"""The rows. A library is imported only when a row that uses it runs."""

from . import (
    arrays,
    calls,
    compiled,
    derivatives,
    eager,
    growth,
    layers,
    linear_algebra,
    models,
    problems,
    roots,
    spellings,
    steps,
    training,
)


def all_rows(seed):
    """Every row, with nets drawn from `seed` in the groups "random" and "layers"."""
    return [
        *eager.rows(),
        *steps.rows(),
        *training.rows(),
        *training.random_rows(seed),
        *layers.rows(seed),
        *calls.rows(),
        *compiled.rows(),
        *spellings.rows(),
        *problems.rows(),
        *roots.rows(),
        *problems.first_rows(),
        *arrays.rows(),
        *linear_algebra.rows(),
        *layers.first_rows(),
        *training.breadth_rows(),
        *derivatives.rows(),
        *models.rows(),
        *growth.rows(),
    ]
