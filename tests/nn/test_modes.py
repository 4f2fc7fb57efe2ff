import itertools
import sys
from contextvars import copy_context

import numpy as np
import pandas as pd
import pytest

import nn
from autograd import TraceError, Value, grad, jit, scan, vmap
from autograd.tracing import setting
from nn import modes

ONES = [1.0] * 400
X = np.random.default_rng(0).normal(size=(4, 2))


def agreement(a, b):
    return np.mean(np.equal(a, b))


def test_a_module_starts_in_inference_and_train_reaches_all_its_parts():
    model = nn.Sequential(nn.MLP(2, [50, 1], dropout=0.5, seed=0))
    plain = nn.MLP(2, [50, 1], seed=0)([1, 2]).data
    assert not model.training and model([1, 2]).data == plain
    assert model.train() is model and model.steps[0].dropout.training
    assert model([1, 2]).data != plain
    assert model.eval()([1, 2]).data == plain


def test_predict_is_inference_whatever_the_mode():
    model = nn.Sequential(nn.BatchNorm(2), nn.MLP(2, [8, 1], dropout=0.5, seed=0))
    want = [model(x).data for x in X]
    assert model.train().predict(X) == pytest.approx(want, rel=1e-12)
    assert model.training


def test_dropout_zeroes_its_share_and_scales_the_rest():
    outputs = nn.Dropout(0.2, seed=0).train()(np.ones((20, 10, 20)))
    assert outputs.shape == (20, 10, 20) and set(outputs.flat) == {0, 1.25}
    assert np.mean(outputs == 0) == pytest.approx(0.2, abs=0.02)


def test_masks_come_from_the_seed_and_differ_by_call_row_and_site():
    class Twice(nn.Module):
        def __init__(self, seed):
            self.dropout, self.twin = nn.Dropout(seed=seed), nn.Dropout(seed=seed)

        def forward(self, x):
            return [self.dropout(x), self.dropout(x), self.twin(x)]

    def masks(seed):
        model = Twice(seed).train()
        return [*model(ONES), *model(ONES), *np.reshape(nn.over_batch(model, [ONES, ONES]), (6, -1)).tolist()]

    assert np.array_equal(masks(0), masks(0))
    drawn = masks(0) + masks(1)
    assert all(0.38 < agreement(a, b) < 0.62 for k, a in enumerate(drawn) for b in drawn[:k])


def test_the_passes_over_a_batch_all_see_one_mask():
    model = nn.Sequential(nn.Dropout(seed=0), nn.BatchNorm(2, eps=0)).train()
    outputs = [[y.data for y in row] for row in nn.over_batch(model, np.tile(X, (3, 1)))]
    assert [*np.mean(outputs, 0), *np.var(outputs, 0)] == pytest.approx([0, 0, 1, 1], abs=1e-12)


def test_the_batch_of_fit_trains_any_module_and_leaves_it_unchanged():
    dropout = nn.Dropout(seed=0)
    dropout._prepare()
    before = dict(vars(dropout))
    by_fit = list(modes.EagerBatch(2, step=1).run(lambda row: dropout(ONES)))
    assert vars(dropout) == before
    assert np.array_equal(by_fit, nn.over_batch(dropout.train(), [ONES, ONES]))


def test_a_step_and_row_that_are_values_give_the_masks_of_plain_numbers():
    dropout = nn.Dropout(seed=0)
    with setting(modes.current, modes.Batch(Value(7), Value(1), Value(2))):
        got = dropout(ONES)
    assert (got == nn.over_batch(dropout.train(), [ONES, ONES], step=7)[1]).all()


def test_a_compiled_function_draws_afresh_on_each_call_but_not_for_each_row():
    plain, dropout = nn.Dropout(seed=0).train(), nn.Dropout(seed=0).train()
    compiled, row = jit(lambda x: dropout(x)), np.ones(40)
    masks = [compiled(row).tolist() for _ in range(3)]
    assert masks == [plain(row).tolist() for _ in range(3)]
    assert masks[0] != masks[1]
    with pytest.raises(TraceError, match="changes `draws` for each row"):
        vmap(lambda x: dropout(x))(np.ones((100, 2)))


def test_dropout_in_a_loop_differs_by_turn_and_is_refused_in_a_trace():
    dropout = nn.Dropout(seed=0)

    def loop(x):
        with setting(modes.current, modes.Batch(step=1)):
            return scan(lambda state, _: (state, dropout([x] * 40)), 0.0, length=2)[1]

    assert agreement(*loop(1.0)) < 0.8
    with pytest.raises(TraceError, match="Dropout inside the body of a loop"):
        jit(loop)(1.0)


def test_batch_norm_refuses_a_batch_of_one_and_changes_nothing():
    norm = nn.BatchNorm(2).train()
    for call in lambda: norm(X[0]), lambda: nn.over_batch(norm, X[:1]):
        with pytest.raises(ValueError, match=r"batch of one row.*over_batch"):
            call()
    assert [buffer.data for buffer in norm.buffers()] == [0, 0, 1, 1, 0]


def test_running_statistics_are_saved_but_not_trained_and_eval_freezes_them():
    model = nn.Sequential(nn.BatchNorm(2, momentum=1), nn.BatchNorm(2)).train()
    model.steps[1].eval()
    nn.over_batch(model, X)
    state = model.state_dict()
    assert [*state["0.running_mean"], *state["0.running_var"]] == pytest.approx(
        [*X.mean(0), *X.var(0, ddof=1)]
    )
    assert (state["0.num_batches_tracked"], state["1.num_batches_tracked"]) == (1, 0)
    assert (len(model.parameters()), len(model.buffers())) == (8, 10)


def test_a_batch_that_fails_leaves_the_running_statistics():
    norm = nn.BatchNorm(2).train()
    with pytest.raises(ZeroDivisionError):
        nn.over_batch(lambda x, y: norm(x)[0] + 1 / y, X, [1, 1, 1, 0])
    assert [buffer.data for buffer in norm.buffers()] == [0, 0, 1, 1, 0]


def test_a_loss_may_use_the_mean_and_its_gradient_reaches_every_row():
    xs = [Value(1), Value(2), Value(6)]
    first, *_ = nn.over_batch(lambda x: nn.batch_mean([x * x])[0], xs)
    first.backward()
    assert [x.grad for x in xs] == pytest.approx([2 / 3, 4 / 3, 4])


def test_a_batch_may_be_pandas_objects():
    rows = nn.over_batch(
        lambda x, y: x[0] + y, pd.DataFrame([[5, 0], [6, 0]]), pd.Series([1, 2], index=[9, 8])
    )
    assert rows == [6, 8]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.batch_mean([1.0]), "needs a batch.*over_batch"),
        (lambda: nn.over_batch(lambda x: x and nn.batch_mean([x]), [0, 1]), "the same calls"),
        (lambda: nn.over_batch(nn.batch_mean, [[1], [1, 2]]), "of one length"),
        (lambda: nn.over_batch(max, [1, 2], [1]), r"one number of rows, got \[2, 1\]"),
    ],
)
def test_a_mean_without_a_like_batch_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_ctrl_c_at_any_line_leaves_no_mode_on():
    def press(frame, event, _):
        nonlocal left
        if frame.f_code.co_name != "<genexpr>" and (left := left - 1) == 0:  # none while one is collected
            raise KeyboardInterrupt
        return press

    dropout, old = nn.Dropout(seed=0).train(), sys.gettrace()
    for call in lambda: nn.over_batch(grad(lambda x: x * x), [1.0]), lambda: dropout([1.0]):
        call()
        before = dict(copy_context())
        for count in itertools.count(1):
            left = count
            try:
                sys.settrace(press)
                call()
                break
            except KeyboardInterrupt:
                assert dict(copy_context()) == before
            finally:
                sys.settrace(old)
        assert count > 20
