"""`take`, eagerly and under `jit`."""

import math

import numpy as np
import pandas as pd
import pytest

from autograd import Value, grad, hessian, jit, sum_over, take, value_and_grad, vmap

TABLE = np.array([10.0, 20.0, 30.0])


@pytest.fixture(params=["eager", "jit"])
def run(request):
    return jit if request.param == "jit" else lambda f: f


def test_an_index_counts_from_either_end(run):
    f = run(take)
    assert [f(TABLE, float(index)) for index in range(-3, 3)] == [10, 20, 30] * 2


def test_the_gradient_adds_into_the_item_and_not_the_index():
    table, index = list(map(Value, TABLE)), Value(1)
    (take(table, index) * take(table, -2) + take(table, 0)).backward()
    assert [item.grad for item in table] == [1, 40, 0] and index.grad == 0


def test_rows_that_find_one_item_all_add_to_its_derivatives(run):
    def f(table, groups):
        return sum_over(lambda group: take(table, group) ** 2, groups)

    groups = np.array([2, 0, -1] * 11)
    assert run(grad(f))(TABLE, groups).tolist() == [220, 0, 1320]
    assert run(hessian(f))(TABLE, groups).tolist() == np.diag([22, 0, 44]).tolist()


def test_a_table_of_rows_gives_a_row_and_an_array_of_indices_an_array(run):
    matrix = np.arange(6.0).reshape(3, 2)
    assert run(take)(matrix, 1.0).tolist() == [2, 3]
    assert run(take)(TABLE, np.array([[2, 0], [1, 1]])).tolist() == [[30, 10], [20, 20]]
    assert run(grad(lambda m, i: take(m, i)[1]))(matrix, 2.0).tolist() == [[0, 0], [0, 0], [0, 1]]


@pytest.mark.parametrize(
    "table",
    [
        [10, 20, 30],
        (10.0, 20.0, 30.0),
        range(10, 40, 10),
        TABLE.astype(np.uint8),
        pd.Series(TABLE, [2, 0, 1]),
    ],
    ids=type,
)
def test_a_table_may_be_data_as_users_hold_it_and_is_read_by_position(run, table):
    assert run(lambda index: 100 * take(table, index))(2.0) == 3000


@pytest.mark.parametrize("index", [2, np.int8(2), np.uint64(2), np.float32(2), np.array(2)], ids=repr)
def test_an_index_may_be_any_whole_number(run, index):
    assert run(take)(TABLE, index) == 30


def test_the_items_that_are_not_found_do_no_harm(run):
    assert run(take)(np.array([math.inf, 5.0, math.nan]), 1.0) == 5
    value, slopes = run(value_and_grad(lambda x, i: take(np.sqrt(x), i)))(np.array([0.0, 4.0]), 1.0)
    assert (value, slopes.tolist()) == (2, [0, 0.25])


@pytest.mark.parametrize("index", [3.0, -4.0, 0.5, -0.5, 2.0**32, 1e300, math.inf, math.nan])
def test_an_index_that_is_not_whole_or_is_out_of_range_is_refused(run, index):
    f = run(value_and_grad(take))
    assert f(TABLE, 1.0)[0] == 20  # so that the bad index meets compiled code
    with pytest.raises(IndexError, match="whole index into a table of 3 items"):
        f(TABLE, index)
    assert f(TABLE, 2.0)[0] == 30


@pytest.mark.parametrize("bad", [3.0, 0.5])
def test_one_bad_index_among_many_rows_is_refused(run, bad):
    indices = np.append(np.ones(40), bad)
    with pytest.raises(IndexError, match=f"got {bad:g}"):
        run(grad(lambda table, indices: sum_over(lambda i: take(table, i), indices)))(TABLE, indices)
    with pytest.raises(IndexError, match=f"got {bad:g}"):
        vmap(lambda i: take(TABLE, i))(indices)


def test_an_empty_table_is_refused(run):
    with pytest.raises(IndexError, match="take needs"):
        run(take)(np.empty(0), 0.0)


def test_every_index_takes_one_compiled_path():
    table = np.arange(100.0) ** 2  # more items than jit keeps paths, past which it would warn
    f = jit(take)
    assert [f(table, float(index)) for index in range(100)] == table.tolist()
