import numpy as np
import pytest

import nn
from autograd import Value, jit

SETTINGS = [
    ("SGD", {}),
    ("SGD", {"lr": 0.1, "momentum": 0.9, "dampening": 0.3, "weight_decay": 0.1}),
    ("SGD", {"lr": 0.1, "momentum": 0.9, "nesterov": True}),
    ("RMSprop", {}),
    ("RMSprop", {"alpha": 0.8, "eps": 1e-3, "weight_decay": 0.1, "momentum": 0.5, "centered": True}),
    ("Adam", {}),
    ("Adam", {"lr": 0.1, "betas": (0.7, 0.6), "eps": 1e-2, "weight_decay": 0.1, "amsgrad": True}),
    ("Adam", {"betas": (0.0, 0.0)}),
    ("AdamW", {}),
    ("AdamW", {"lr": 0.1, "betas": (0.7, 0.6), "eps": 1e-2, "weight_decay": 0.5, "amsgrad": True}),
]


@pytest.fixture(params=["step", "fit"])
def descend(request):
    """Gives the weights after each of some gradients, by `step()` or in machine code."""

    def run(kind, options, start, gradients):
        model = nn.Neuron(len(start), None)
        model.load_state_dict({"weight": start, "bias": 0})
        optimizer, path = kind(model.w, **options), []
        for gradient in gradients:
            if request.param == "fit":
                nn.fit(model, [gradient], [0], loss=lambda y, _: y, optimizer=optimizer, epochs=1)
            else:
                optimizer.zero_grad()
                model(gradient).backward()
                optimizer.step()
            path.append([weight.data for weight in model.w])
        return np.array(path)

    return run


@pytest.mark.parametrize(("name", "options"), SETTINGS, ids=str)
def test_each_step_is_pytorchs(descend, name, options):
    torch = pytest.importorskip("torch")
    start, *gradients = np.random.default_rng(0).normal(size=(9, 3)) * [1, 1e-4, 30]
    weights = torch.tensor(start, requires_grad=True)
    optimizer, want = getattr(torch.optim, name)([weights], **options), []
    for gradient in gradients:
        weights.grad = torch.tensor(gradient)
        optimizer.step()
        want.append(weights.tolist())
    np.testing.assert_allclose(descend(getattr(nn, name), options, start, gradients), want, rtol=1e-12)


@pytest.mark.parametrize(
    ("kind", "options", "want"),
    [
        (nn.SGD, {}, [0.7, 0.6]),
        (nn.SGD, {"weight_decay": 1}, [1 - 0.4, 0.6 - 0.16]),
        (nn.SGD, {"momentum": 0.5}, [0.7, 0.7 - 0.25]),
        (nn.SGD, {"momentum": 0.5, "dampening": 0.5}, [0.7, 0.7 - 0.2]),
        (nn.SGD, {"momentum": 0.5, "nesterov": True}, [1 - 0.45, 0.55 - 0.225]),
        (nn.RMSprop, {"alpha": 0.75, "eps": 0}, [0.8, 0.8 - 0.1 / 1.9375**0.5]),
        (nn.RMSprop, {"alpha": 0.5, "eps": 0, "centered": True}, [0.8, 0.8 - 0.1 / 1.1875**0.5]),
        (nn.RMSprop, {"alpha": 0, "eps": 1, "momentum": 0.5}, [0.925, 0.925 - 0.0875]),
        (nn.Adam, {"betas": (0.5, 0.5), "eps": 0}, [0.9, 0.9 - 0.1 * (5 / 3) / (11 / 3) ** 0.5]),
        (nn.Adam, {"betas": (0, 0), "eps": 0, "amsgrad": True}, [0.9, 0.9 - 0.1 / 3]),
        (nn.Adam, {"betas": (0, 0), "eps": 1, "weight_decay": 1}, [0.92, 0.92 - 0.192 / 2.92]),
        (nn.AdamW, {"betas": (0, 0), "eps": 0, "weight_decay": 1}, [0.9 - 0.1, 0.72 - 0.1]),
    ],
    ids=str,
)
def test_two_steps_from_1_with_gradients_3_and_1_are_as_worked_by_hand(descend, kind, options, want):
    assert descend(kind, {"lr": 0.1, **options}, [1], [[3], [1]])[:, 0] == pytest.approx(want, rel=1e-12)


def test_adams_first_step_is_its_learning_rate(descend):
    assert descend(nn.Adam, {"lr": 0.01}, [0], [[3]]).item() == pytest.approx(-0.01, rel=1e-8)


def test_a_users_rule_runs_in_both_engines(descend):
    class Adagrad(nn.Optimizer):
        def rule(self, weight, grad, state, step):
            state["sum"] += grad * grad
            return weight - self.lr * grad / np.sqrt(state["sum"]) / step

    assert descend(Adagrad, {"lr": 1}, [0], [[3], [4]])[:, 0] == pytest.approx([-1, -1.4], rel=1e-12)


def test_a_rule_that_works_in_place_leaves_earlier_state_alone():
    class Summing(nn.Optimizer):
        def rule(self, weight, grad, state, step):
            state["sum"] += 1
            return weight

    optimizer = Summing([Value(0)], lr=1)
    optimizer.params[0].backward()
    optimizer.step()
    earlier = optimizer.state["sum"]  # fit keeps such arrays, to go back to the best epoch
    optimizer.step()
    assert (earlier.item(), optimizer.state["sum"].item()) == (1, 2)


def test_a_repeated_weight_steps_once_at_the_latest_rate():
    w = Value(1)
    optimizer = nn.SGD([w, w])
    optimizer.lr, w.grad = 0.25, 2
    optimizer.step()
    assert w.data == 0.5


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda w: nn.SGD([w * 2]), ValueError, "only move leaves"),
        (lambda w: nn.SGD([]), ValueError, "at least one"),
        (lambda w: nn.SGD([1.0]), TypeError, "takes Values"),
        (lambda w: nn.SGD(nn.Neuron(1)), TypeError, r"model.parameters\(\)"),
        (lambda w: nn.SGD([w], lr=-1), ValueError, "lr"),
        (lambda w: nn.SGD([w], nesterov=True), ValueError, "momentum"),
        (lambda w: nn.Adam([w], betas=(0.9, 1)), ValueError, r"betas\[1\]"),
        (lambda w: nn.RMSprop([w], eps=float("nan")), ValueError, "eps"),
    ],
)
def test_bad_arguments_are_refused(make, error, message):
    with pytest.raises(error, match=message):
        make(Value(1))


def test_a_weight_that_the_loss_does_not_reach_is_left_alone_but_a_dead_one_decays():
    used, unused, detached, dead = weights = [Value(1) for _ in range(4)]
    optimizer = nn.AdamW(weights, lr=0.1, weight_decay=1)
    for _ in range(2):
        (used * detached.detach() + (-dead).relu()).backward()
        optimizer.step()
        optimizer.zero_grad()
    assert (unused.data, detached.data, dead.data) == (1, 1, pytest.approx(0.81))


@pytest.mark.parametrize(("name", "options"), SETTINGS, ids=str)
def test_weights_that_only_some_steps_reach_move_as_pytorchs(name, options):
    torch = pytest.importorskip("torch")
    ours = [Value(w) for w in (1, 2, 3)]
    theirs = [torch.tensor(w.data, dtype=float, requires_grad=True) for w in ours]
    for library, weights in (nn, ours), (torch.optim, theirs):
        optimizer = getattr(library, name)(weights, **options)
        for reached in [0], [0, 1], [2], [0, 1, 2], [1, 2]:
            optimizer.zero_grad()
            sum(weights[k] ** 3 for k in reached).backward()
            optimizer.step()
    assert [w.data for w in ours] == pytest.approx([w.item() for w in theirs], rel=1e-12)


@pytest.mark.parametrize(
    "clear", [lambda model, _: model.zero_grad(), lambda _, optimizer: optimizer.zero_grad()]
)
def test_a_step_with_no_backward_warns_and_changes_nothing(clear):
    model = nn.Neuron(1, init=1)
    optimizer = nn.AdamW(model.parameters())
    model([1]).backward()
    clear(model, optimizer)
    with pytest.warns(RuntimeWarning, match=r"no backward\(\) has reached") as caught:
        optimizer.step()
    assert (model.w[0].data, optimizer.steps, caught[0].filename) == (1, 0, __file__)


def test_the_rate_may_be_a_function_of_the_step():
    w = Value(0)
    optimizer, path = nn.SGD([w], lr=lambda step: 1 / step), []
    for _ in range(3):
        w.grad = -6.0
        optimizer.step()
        path.append(w.data)
    assert (path, optimizer.lr) == ([6, 9, 11], 0.25)
    optimizer.lr = lambda step: -1
    with pytest.raises(ValueError, match=r"lr\(4\) must be a number, at least 0"):
        optimizer.step()
    assert (w.data, optimizer.steps) == (11, 3)


def test_a_rule_can_be_given_its_rate_as_a_traced_value():
    optimizer = nn.SGD([Value(0)], lr=lambda step: 1 / step)
    update = jit(lambda lr: optimizer.rule_at(lr, 1.0, 2.0, {}, 1.0))
    assert [update(0.25), update(2.0)] == [0.5, -3]
