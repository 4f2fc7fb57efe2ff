"""`np.linalg` on Values. LAPACK gives the numbers, and each derivative is more linear algebra."""

from . import decompositions, least_squares, norms, square  # noqa: F401 (they hold rules)
