"""Running `gradcheck` on gradients that may be wrong, and ways to make them wrong."""

import pytest

from autograd import GradcheckError, custom_op, gradcheck


def report_of(f, *args, **options):
    """The report, whether or not the check passes."""
    try:
        return gradcheck(f, *args, **options)
    except GradcheckError as error:
        return error.report


def failure_of(f, *args, **options):
    with pytest.raises(GradcheckError) as caught:
        gradcheck(f, *args, **options)
    return caught.value


def doubling(slope):
    return custom_op(lambda x: 2 * x, lambda x: slope, name="double")


def skewed(f, error):
    """f with the same values, and every gradient too large by a relative error."""
    skew = custom_op(lambda x: x, lambda x: 1 + error)
    return lambda *xs: skew(f(*xs))
