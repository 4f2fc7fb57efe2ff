"""Named columns are matched by name, and rows whose labels disagree are refused."""

import numpy as np
import pandas as pd
import pytest

import nn

X = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 2)), columns=["a", "b"])
Y = X.a > X.b
SWAPPED = X[["b", "a"]]


def trained(X=X, y=Y, **options):
    model = nn.MLP(2, [1], output="sigmoid", seed=0)
    return model, nn.fit(model, X, y, epochs=2, seed=0, **options)


@pytest.mark.parametrize("names", [["a", "b"], [0, 1], pd.to_datetime(["2020", "2021"])], ids=str)
def test_columns_in_another_order_give_the_same_answers_also_after_loading(names, tmp_path):
    table = X.set_axis(names, axis=1)
    (model, _), swapped = trained(table), table.iloc[:, ::-1]
    nn.save(tmp_path / "model", model)
    want = model.predict(X.to_numpy())
    for each in model, nn.load(tmp_path / "model"):
        assert each.predict(swapped).tolist() == want.tolist()
        assert each.predict([swapped.iloc[0], table.iloc[1]]) == pytest.approx(want[:2])
        assert each(swapped.iloc[0]).data == pytest.approx(want[0])
        assert nn.accuracy(each, swapped, Y) == np.mean((want > 0.5) == Y)
        assert nn.evaluate(each, swapped, Y) == nn.evaluate(each, X.to_numpy(), Y)


def test_validation_and_further_training_match_by_name():
    (got, history), (want, its_history) = trained(validation=(SWAPPED, Y)), trained(validation=(X, Y))
    assert history == its_history
    assert nn.fit(got, SWAPPED, Y, epochs=2) == nn.fit(want, X.to_numpy(), Y, epochs=2)
    assert got.predict(SWAPPED).tolist() == want.predict(SWAPPED).tolist()


def test_validation_targets_match_by_name():
    got, want = (nn.fit(nn.MLP(2, [2], seed=0), X, X, validation=(X, y), epochs=1) for y in (SWAPPED, X))
    assert got == want


def test_a_callback_can_already_predict_by_name():
    model, seen = nn.MLP(2, [1], seed=0), []
    nn.fit(model, X, Y, epochs=1, callback=lambda *_: seen.extend(model.predict(SWAPPED)))
    assert seen == model.predict(X.to_numpy()).tolist()


@pytest.mark.parametrize("other", [X.rename(columns={"b": "c"}), X[["a", "a"]], X.assign(c=1)])
def test_other_columns_are_refused(other):
    model, _ = trained()
    for call in (
        lambda: model.predict(other),
        lambda: nn.accuracy(model, other, Y),
        lambda: nn.evaluate(model, other, Y),
        lambda: nn.fit(model, other, Y),
        lambda: trained(validation=(other, Y)),
    ):
        with pytest.raises(ValueError, match=r"X must match the columns \['a', 'b'\], got \['a', "):
            call()


def test_columns_that_are_only_numbered_go_by_position():
    plain, want = pd.DataFrame(X.to_numpy()), trained()[0].predict(X).tolist()
    assert trained()[0].predict(plain).tolist() == trained(plain)[0].predict(X).tolist() == want


def test_a_fit_that_is_refused_names_no_columns():
    model = nn.MLP(2, [1], output="sigmoid", seed=0)
    with pytest.raises(ValueError, match="row"):
        nn.fit(model, X, Y * 5)
    assert model.predict(SWAPPED).tolist() == model.predict(SWAPPED.to_numpy()).tolist()


def test_one_index_in_two_orders_is_refused():
    (model, _), backward = trained(), Y[::-1]
    for call in (
        lambda: trained(y=backward),
        lambda: trained(validation=(X, backward)),
        lambda: trained(X.to_numpy(), sample_weight=backward + 1),
        lambda: nn.accuracy(model, X, backward),
        lambda: nn.evaluate(model, X, backward.to_frame()),
        lambda: nn.over_batch(lambda x, y: y, X, backward),
    ):
        with pytest.raises(ValueError, match=r"same index in different orders.*sort_index"):
            call()


def test_unrelated_indices_go_by_position():
    assert trained(y=Y.set_axis(Y.index[::-1] + 100))[1] == trained()[1]
