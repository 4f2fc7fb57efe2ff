"""`gradcheck` tests the gradients that the user's own `backward` leaves, in the user's own weights."""

import numpy as np
import pytest
from checking import failure_of, skewed

import nn
from autograd import Value, gradcheck, jit, total, vmap

X, Y = np.array([[0.5, -1.0], [1.5, 0.2], [-0.3, 0.8]]), np.array([1.0, 0.0, -1.0])


def network(seed=0):
    return nn.MLP(2, [3, 1], "tanh", seed=seed)


def penalty(model):
    return 0.01 * total(w * w for w in model.parameters())


@pytest.mark.parametrize("hold", [lambda m: m, lambda m: [m], lambda m: {"net": (m, "name")}])
def test_the_weights_of_a_model_among_the_arguments_are_checked(hold):
    model = network()
    assert gradcheck(lambda _, x: model(x), hold(model), X[0]).checked == 2 + 13
    assert len(failure_of(skewed(lambda _, x: model(x), 1e-5), hold(model), X[0]).report.failures) == 15


def test_anything_with_parameters_is_a_model():
    class Line:
        slope = Value(2.0)

        def parameters(self):
            yield self.slope

    (entry,) = gradcheck(lambda line: line.slope**2, Line()).entries
    assert (entry.name, entry.backward) == ("args[0].parameters()[0]", 4)


def test_a_weight_is_checked_once_and_two_models_are_told_apart():
    a, b = network(), network(1)
    report = gradcheck(lambda a, b: a(X[0]) * b(X[1]), a, b, params=a.parameters())
    assert report.checked == len({entry.name for entry in report.entries}) == 26


@pytest.mark.parametrize("hold", [lambda m: m, lambda m: np.array(m.parameters()).reshape(1, -1)])
def test_params_may_be_a_model_or_an_array(hold):
    model = network()
    assert gradcheck(lambda: model(X[0]), params=hold(model)).checked == 13


def test_a_leaf_that_is_passed_is_the_very_leaf_that_f_captures():
    model, x = network(), Value(3.0)
    assert gradcheck(lambda a, b: a * b * x, x, x).entries[0].backward == 27
    assert all(entry.backward for entry in gradcheck(lambda _: model(X[0]), model.parameters()).entries)


def test_an_argument_that_is_a_result_is_checked_as_a_variable():
    assert gradcheck(lambda y: y * y, Value(1.0) + 2).entries[0].backward == 6


def test_a_pass_counts_the_leaves_that_it_left_out():
    model = network()
    assert "Not checked: 13 more" in str(gradcheck(model, X[0]))
    assert "Not checked" not in str(gradcheck(model, X[0], params=model))


def test_a_models_running_statistics_are_left_as_found():
    model = nn.Sequential(nn.Layer(2, 2, "tanh", seed=0), nn.BatchNorm(2))
    model.train()
    before = model.state_dict()
    assert gradcheck(lambda m: [y**3 for y in nn.over_batch(m, X)[0]], model).checked == 20
    np.testing.assert_equal(model.state_dict(), before)


# Inputs that play no part


@pytest.mark.parametrize(
    ("check", "unused"),
    [
        (lambda m: gradcheck(lambda x: 0.0, 1.0), "any of its inputs"),
        (lambda m: gradcheck(lambda x: Value(2.0) * 3, 1.0), "any of its inputs"),
        (lambda m: gradcheck(lambda: m(X[0]), params=network(1).parameters()), "params"),
        (lambda m: gradcheck(m, X[0], params=network(1).parameters()), "params"),
        (lambda m: gradcheck(lambda a, b: a(X[0]), m, network(1)), r"args\[1\].parameters\(\)"),
    ],
)
def test_a_check_of_what_f_does_not_depend_on_says_so(check, unused):
    with pytest.warns(UserWarning, match=f"f does not depend on {unused}") as caught:
        report = check(network())
    assert [warning.filename for warning in caught] == [__file__]
    assert "f does not depend on" in str(report)


def test_one_unused_input_among_others_is_no_cause_to_warn():
    assert gradcheck(lambda x, y: x * x, 1.0, 2.0).checked == 2


# Compiled calls, which return floats unless they are given Values


CUTS = {
    "vmap": lambda model, X: vmap(model)(X),
    "predict": lambda model, X: model.predict(X),
    "predict of one row": lambda model, X: model.predict(X[:1]),
    "jit": lambda model, X: jit(model)(X[0]),
}


@pytest.mark.parametrize("passed", [False, True], ids=["captured", "passed"])
@pytest.mark.parametrize("name", CUTS)
def test_a_loss_through_a_call_that_returned_floats_fails_and_names_it(name, passed):
    def loss(model, X=X):
        return ((CUTS[name](model, X) - Y) ** 2).mean() + penalty(model)

    model = nn.Neuron(2, "tanh", seed=0)
    error = failure_of(loss, model, *[X] * passed)
    loss(model).backward()
    assert [entry.backward for entry in error.report.failures] == [w.grad for w in model.parameters()]
    assert f"{name.split()[0]} returned floats at {__file__}" in str(error)
    assert f'"{name}": lambda' in str(error)


def test_a_cut_loss_is_compiled_once_and_not_for_every_weight():
    model, compiled = nn.MLP(2, [12, 1], "tanh", seed=0), []

    def loss(model):
        outputs = vmap(model)(X)
        compiled.append(outputs.dtype == float)
        return (outputs**2).mean() + penalty(model)

    assert len(failure_of(loss, model).report.failures) == 49
    assert sum(compiled) == 1


def test_a_class_among_the_arguments_fails_with_the_way_out():
    model = nn.MLP(2, [3], output="softmax", seed=0)
    error = failure_of(lambda m, target: nn.cross_entropy(m(X[0]), target), model, 1)
    assert "If args[1] is a count or a class" in str(error)


def test_a_loss_that_is_itself_a_float_fails_too():
    model = nn.Neuron(2, "tanh", seed=0)
    assert "predict returned floats" in str(failure_of(lambda m, X: m.predict(X).sum(), model, X))


def test_a_compiled_call_that_is_given_values_passes():
    model, rows = network(), np.array([[Value(x) for x in row] for row in X])
    assert gradcheck(lambda m: (vmap(m)(rows) ** 2).mean(), model).checked == 13
    assert gradcheck(jit(model), X[0], params=model).checked == 15


def test_floats_from_a_model_that_is_not_checked_are_constants_and_get_no_blame():
    student, teacher = network(), vmap(network(1))

    def loss(model):
        return total((model(x) - t) ** 2 for x, t in zip(X, teacher(X), strict=True))

    assert gradcheck(loss, student).checked == 13
    assert "returned floats" not in str(failure_of(skewed(loss, 0.1), student))
