import copy
import dataclasses
import logging
import math
import pickle
from collections import UserList, deque
from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import nn
from autograd import Value, array, dot, jit


def weights(model):
    return [weight.data for weight in model.parameters()]


def test_an_mlp_computes_its_layers_in_turn():
    model, x = nn.MLP(3, [4, 5, 2], ["tanh", "relu"], "softmax", bias_init="normal", seed=0), [0.5, -1, 2]
    w0, b0, w1, b1, w2, b2 = model.state_dict().values()
    z = np.exp(w2 @ np.maximum(w1 @ np.tanh(w0 @ x + b0) + b1, 0) + b2)
    assert [y.data for y in model(x)] == pytest.approx(z / z.sum(), rel=1e-12)


def test_one_output_is_a_value_but_a_layer_always_gives_an_array():
    assert isinstance(nn.MLP(2, (4, 1))([1, 2]), Value)
    assert isinstance(nn.Neuron(2)([1, 2]), Value)
    assert len(nn.MLP(3, [4, 1, 2])([1, 2, 3])) == 2
    assert len(nn.Layer(2, 1)([1, 2])) == 1


def test_inputs_may_be_any_sequence_or_one_number():
    model = nn.MLP(1, [3, 1], "tanh", seed=0)
    forms = [[2.0], (2,), np.array([2], np.float32), [Value(2)], iter([2]), 2, Value(2), np.array(2.0)]
    assert len({model(x).data for x in forms}) == 1


@pytest.mark.parametrize("model", [nn.MLP(3, [4, 1]), nn.Layer(3, 2), nn.Neuron(3)], ids=repr)
@pytest.mark.parametrize("length", [2, 5])
def test_the_wrong_number_of_inputs_is_refused_with_both_lengths(model, length):
    message = f"{type(model).__name__} takes 3 inputs, got {length}"
    with pytest.raises(ValueError, match=message):
        model([1.0] * length)
    with pytest.raises(ValueError, match=message):
        model.predict(np.ones((4, length)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"activation": "tahn"}, "'tahn'.*relu.*tanh"),
        ({"activation": "tahn", "sizes": [1]}, "'tahn'"),
        ({"activation": "softmax"}, "unknown activation"),
        ({"activation": ["relu", "relu"]}, "1 hidden layers but 2 activations"),
        ({"output": "softmx"}, "softmax"),
        ({"output": "softmax"}, "softmax over one output"),
        ({"init": "random"}, "'random'.*he, xavier"),
        ({"bias_init": math.nan}, "unknown init"),
        ({"sizes": []}, "sizes must list"),
        ({"sizes": 4}, "sizes must list"),
        ({"sizes": [4, 0]}, "at least 1, got 0"),
        ({"n_in": 2.5}, "n_in must be a whole number"),
    ],
    ids=str,
)
def test_bad_arguments_are_refused_at_construction(options, message):
    with pytest.raises(ValueError, match=message):
        nn.MLP(**{"n_in": 2, "sizes": [4, 1]} | options)


@pytest.mark.parametrize(
    ("init", "activation", "deviation"),
    [
        ("he", "tanh", (2 / 200) ** 0.5),
        ("xavier", "relu", (2 / 250) ** 0.5),
        ("lecun", "relu", (1 / 200) ** 0.5),
        ("normal", "relu", 1),
        ("uniform", "relu", 3**-0.5),
        (None, "relu", (2 / 200) ** 0.5),
        (None, Value.gelu, (2 / 200) ** 0.5),
        (None, "tanh", (2 / 250) ** 0.5),
    ],
)
def test_random_weights_have_the_stated_spread(init, activation, deviation):
    state = nn.Layer(200, 50, activation, init, seed=0).state_dict()
    assert state["weight"].std() == pytest.approx(deviation, rel=0.03)
    assert abs(state["weight"].mean()) < 0.03 * deviation
    assert not state["bias"].any()


def test_weights_may_be_a_constant_or_come_from_a_function():
    assert weights(nn.Neuron(2, init="ones", bias_init=-0.5)) == [1, 1, -0.5]
    assert weights(nn.Layer(1, 2, init=0, bias_init=lambda rng, n_in, n_out: n_in / n_out)) == [0, 0.5] * 2


def test_randomness_comes_from_the_seed_alone():
    before = pickle.dumps(np.random.get_state())
    first, again, other, unseeded = (weights(nn.MLP(2, [3, 1], seed=seed)) for seed in (1, 1, 2, None))
    assert first == again != other != unseeded
    assert pickle.dumps(np.random.get_state()) == before


def test_parameters_go_neuron_by_neuron_and_the_state_dict_has_pytorchs_layout():
    model = nn.MLP(3, [2, 1])
    for k, weight in enumerate(model.parameters()):
        weight.data = k
    assert {name: array.tolist() for name, array in model.state_dict().items()} == {
        "layers.0.weight": [[0, 1, 2], [4, 5, 6]],
        "layers.0.bias": [3, 7],
        "layers.1.weight": [[8, 9]],
        "layers.1.bias": [10],
    }


def test_sequential_applies_modules_and_activations_and_numbers_them_as_pytorch_does():
    mlp = nn.MLP(2, [3, 2], "tanh", "softmax", seed=0)
    steps = nn.Sequential(nn.Layer(2, 3, None), "tanh", nn.Layer(3, 2, None), lambda z: z + 1, "softmax")
    names = ["0.weight", "0.bias", "2.weight", "2.bias"]
    assert list(steps.state_dict()) == names
    steps.load_state_dict(dict(zip(names, mlp.state_dict().values(), strict=True)))
    assert [y.data for y in steps([1, 2])] == pytest.approx([y.data for y in mlp([1, 2])], rel=1e-12)


class Assorted(nn.Module):
    def __init__(self):
        self.scale, self.grid = Value(1), [[Value(2), Value(3)], [Value(4), Value(5)]]
        self.heads = {"a": nn.Neuron(1, init=6, bias_init=7), "b": (Value(8), "text", 9.0)}
        self.array = np.array([Value(10), Value(11)])
        self.again, self.table = self.scale, np.ones(3)
        self.heads["a"].owner = self


def test_a_module_finds_each_weight_once_wherever_it_is_held():
    model = Assorted()
    assert weights(model) == [1, 2, 3, 4, 5, 6, 7, 8, 10, 11]
    shapes = {name: array.shape for name, array in model.state_dict().items()}
    assert (shapes["scale"], shapes["grid"], shapes["heads.a.weight"]) == ((), (2, 2), (1,))


def test_a_list_that_holds_itself_is_searched_once():
    model = nn.Module()
    model.tree = {"weight": Value(1), "children": []}
    model.tree["children"].append({"weight": Value(2), "parent": model.tree})
    assert weights(model) == [1, 2]


def test_zero_grad_clears_every_gradient():
    model = nn.MLP(2, [3, 1], "tanh", seed=0)
    model([1, 2]).backward()
    assert all(weight.grad for weight in model.parameters())
    model.zero_grad()
    assert not any(weight.grad for weight in model.parameters())


def test_loading_a_state_keeps_the_values_and_shares_no_memory():
    source, model = nn.MLP(2, [3, 1], seed=0), nn.MLP(2, [3, 1], seed=1)
    held, state = model.parameters(), source.state_dict()
    model.load_state_dict(state)
    state["layers.0.weight"][:] = 0
    assert [weight.data for weight in held] == weights(source) == weights(nn.MLP(2, [3, 1], seed=0))


@pytest.mark.parametrize(
    "change", [{"layers.1.bias": [1, 2]}, {"layers.1.bias": ["a"]}, {"layers.1.bias": None}, {"more": 1}]
)
def test_a_state_that_does_not_fit_changes_nothing(change):
    model = nn.MLP(2, [3, 1], seed=0)
    with pytest.raises((TypeError, ValueError)):
        model.load_state_dict(nn.MLP(2, [3, 1], seed=1).state_dict() | change)
    assert weights(model) == weights(nn.MLP(2, [3, 1], seed=0))


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda pair: pickle.loads(pickle.dumps(pair))])
def test_a_copied_model_and_optimiser_are_an_independent_pair(duplicate):
    model, X, y = nn.MLP(2, [3, 1], seed=0), [[0, 1], [1, 0]], [1, 0]
    optimizer = nn.Adam(model.parameters())
    nn.fit(model, X, y, optimizer=optimizer, epochs=2)
    before, (twin, its_optimizer) = weights(model), duplicate((model, optimizer))
    nn.fit(twin, X, y, optimizer=its_optimizer, epochs=2)
    assert weights(model) == before != weights(twin)
    nn.fit(model, X, y, optimizer=optimizer, epochs=2)
    assert weights(model) == weights(twin)


def test_a_module_without_forward_says_so():
    with pytest.raises(NotImplementedError, match="Module needs a forward"):
        nn.Module()([1])


@dataclasses.dataclass(slots=True)
class Record:
    w: Value


class Holder:
    def __init__(self, w):
        self.w, self.me = w, self


class Slotted:
    __slots__ = ("__w", "unset")

    def __init__(self, w):
        self.__w = w


class SlottedModule(nn.Module):
    __slots__ = ("w",)

    def __init__(self, w):
        self.w = w


class Table(dict):
    def __init__(self, w):
        self.w = w


@pytest.mark.parametrize(
    "hold",
    [
        lambda w: SimpleNamespace(w=w),
        lambda w: deque([w]),
        lambda w: UserList([w]),
        lambda w: type("K", (), {"w": w}),
        *(Record, Holder, Slotted, type("Child", (Slotted,), {}), SlottedModule, Table),
    ],
)
def test_a_weight_in_a_namespace_is_trained_and_saved(hold):
    model = nn.Module()
    model.inside = hold(Value(3))
    model.optimizer = nn.SGD(model.parameters())
    assert weights(model) == list(model.state_dict().values()) == [3]


def test_a_weight_in_a_class_attribute_is_trained_and_saved():
    class Base(nn.Module):
        w, hidden = Value(1), Value(2)

    class Own(Base):
        def __init__(self):
            self.hidden = Value(3)

    assert Own().state_dict() == {"hidden": 3, "w": 1}


@pytest.mark.parametrize(
    ("part", "message"),
    [
        (lambda: [Value(1) * 0.1, Value(2) * 0.1], r"Module.w.0 is the result of 'mul'.*Value\(0.1 \* w\)"),
        (lambda: np.array([[Value(1), Value(2)]]) / Value(3), "result of 'div'"),
        (lambda: {Value(1)}, "is a set"),
        (lambda: partial(dot, array([1, 2])), "Module.w is a partial.*in an attribute"),
        (lambda: [partial(map, nn.Neuron(1))], "Module.w.0 is a partial"),
        (lambda: iter([Value(1)]), "is a list_iterator"),
        (lambda: pd.DataFrame({"w": [Value(1)]}), "Module.w.* no name to be trained"),
    ],
)
@pytest.mark.parametrize("use", [nn.Module.parameters, nn.Module.state_dict, nn.Sequential, lambda m: m([1])])
def test_what_cannot_be_a_weight_is_refused(part, message, use):
    model = nn.Module()
    model.w = part()
    with pytest.raises(TypeError, match=message):
        use(model)


def test_results_that_a_call_keeps_are_not_weights():
    class Keeping(nn.Module):
        def __init__(self):
            self.w = Value(2)

        def forward(self, x):
            self.input, self.double, self.output = x * 2, self.w * 2, self.w * x
            return self.output

    model = Keeping()
    model(Value(1))
    model(Value(1))
    assert weights(model) == [2]


def test_a_weight_replaced_by_its_update_is_refused_with_the_way_out():
    neuron = nn.Neuron(2, seed=0)
    before = neuron.parameters()
    with pytest.raises(TypeError, match=r"Neuron.b.*\.data"):
        neuron.b -= 0.1 * neuron.b.grad
    with pytest.raises(TypeError, match=r"Neuron.w.*\.data"):
        neuron.w = [0.99 * w - 0.1 * w.grad for w in neuron.w]
    assert set(neuron.parameters()) == set(before)


@pytest.mark.parametrize("use", [nn.Module.parameters, nn.Module.zero_grad, nn.Module.state_dict])
def test_an_item_replaced_by_its_update_is_refused_when_the_weights_are_next_listed(use):
    model, norm = nn.MLP(2, [1]), nn.LayerNorm(2)
    norm([1, 2])
    model.layers[0].neurons[0].w[1] -= 0.1
    norm.bias[0] -= 0.1
    for each in model, norm:
        with pytest.raises(TypeError, match=r"\.data"):
            use(each)


def test_an_array_of_weights_replaced_by_its_update_is_refused_and_keeps_its_leaves():
    layer = nn.Linear(2, 2)
    before = list(map(id, layer.parameters()))
    with pytest.raises(TypeError, match=r"Linear.weight.*\.data"):
        layer.weight -= 0.1 * layer.weight.grad
    with pytest.raises(TypeError, match=r"Linear.bias.*\.data"):
        layer.bias = layer.bias - 0.1 * layer.bias.grad
    assert list(map(id, layer.parameters())) == before


def test_a_result_that_any_part_of_a_constructor_left_is_refused():
    class Helped(nn.Module):
        def __init__(self):
            self.log_s, self.kept = Value(0.0), []
            self.build()

        def build(self):
            self.kept.append(self.log_s.exp())

    @dataclasses.dataclass
    class Declared(nn.Module):
        log_s: Value

        def __post_init__(self):
            self.s = self.log_s.exp()

    for make in Helped, lambda: Declared(Value(0.0)):
        with pytest.raises(TypeError, match=r"result of 'exp'.*in forward"):
            make()


@pytest.mark.parametrize("hide", [lambda w: lambda x: w * x, lambda w: nn.Layer(1, 1, lambda z, w=w: w * z)])
def test_a_weight_that_a_constructor_left_only_in_a_closure_is_refused(hide):
    class Hiding(nn.Module):
        def __init__(self, given=None, keep=False):
            w = given or Value(2.0)
            self.f, self.w = hide(w), w if keep else None

    with pytest.raises(TypeError, match="is a function"):
        Hiding()
    assert len(Hiding(keep=True).parameters()) == len(Hiding(given=Value(2.0)).parameters()) + 1


def test_what_only_points_to_weights_is_neither_searched_nor_refused():
    other, model = nn.Neuron(1), nn.Module()
    model.part = nn.Neuron(1)
    model.part.back, model.again = partial(print, model), partial(dot, model.part.w)
    model.tools = [
        jit(other),
        other.forward,
        nn.SGD(other.parameters()),
        logging.getLogger(),
        np,
        pd.Series(["a"]),
    ]
    model.w = Value(3)
    assert len(model.parameters()) == 3 and len(model.part.parameters()) == 2


def test_printing_a_module_shows_its_parts():
    model = nn.Module()
    model.inner, model.grid = nn.Module(), array(np.ones((2, 3)))
    model.inner.layers, model.inner.owner = [nn.Linear(2, 3)], model
    assert repr(model).splitlines() == [
        "Module(", "  inner: Module(", "    layers.0: Linear(2, 3)", "    owner: ...", "  )",
        "  grid: weights (2, 3)", ")",
    ]  # fmt: skip
