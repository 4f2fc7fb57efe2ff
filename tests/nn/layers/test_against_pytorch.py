"""Each layer computes and trains as PyTorch's does, in a hand-written loop and through `fit`."""

from functools import partial

import numpy as np
import pytest

import nn
from autograd import dot, grad, gradcheck, jit, value_and_grad

# For each model: how to build ours, how to build PyTorch's, and the shape of a row.
MODELS = {
    "layer norm": (
        lambda: [nn.Layer(3, 4, None, seed=0), nn.LayerNorm(4), "tanh"],
        lambda t: [t.Linear(3, 4), t.LayerNorm(4), t.Tanh()],
        (3,),
    ),
    "batch norm": (
        lambda: [nn.BatchNorm(3), nn.Layer(3, 4, "tanh", seed=0), nn.BatchNorm(4, 1e-3, momentum=0.3)],
        lambda t: [t.BatchNorm1d(3), tanh_of(t.Linear(3, 4)), t.BatchNorm1d(4, 1e-3, 0.3)],
        (3,),
    ),
    "one batch norm twice": (
        lambda: [norm := nn.BatchNorm(3), "tanh", norm],
        lambda t: [norm := t.BatchNorm1d(3), t.Tanh(), norm],
        (3,),
    ),
    "convolutions": (
        lambda: [nn.Conv2d(2, 2, 3, padding=1, seed=0), "tanh", nn.MaxPool2d(2), nn.Conv2d(2, 2, 2, seed=1)],
        lambda t: [t.Conv2d(2, 2, 3, padding=1), t.Tanh(), t.MaxPool2d(2), t.Conv2d(2, 2, 2)],
        (2, 5, 6),
    ),
    "oblong kernels and strides": (
        lambda: [nn.Conv2d(1, 2, (2, 3), (2, 1), (0, 2), seed=0), nn.MaxPool2d((1, 3)), nn.Flatten()],
        lambda t: [t.Conv2d(1, 2, (2, 3), (2, 1), (0, 2)), t.MaxPool2d((1, 3)), t.Flatten()],
        (1, 5, 5),
    ),
    "lstm": (lambda: [nn.LSTM(2, 3, seed=0)], lambda t: [states_of(t.LSTM(2, 3, batch_first=True))], (4, 2)),
    "gru": (lambda: [nn.GRU(2, 3, seed=0)], lambda t: [states_of(t.GRU(2, 3, batch_first=True))], (4, 2)),
    "linear, at each position": (
        lambda: [nn.Linear(3, 4, seed=0), nn.LayerNorm(4), "tanh", nn.Linear(4, 2, bias=False, seed=1)],
        lambda t: [t.Linear(3, 4), t.LayerNorm(4), t.Tanh(), t.Linear(4, 2, bias=False)],
        (2, 3),
    ),
    "same padding, overlapping pools and batch norm": (
        lambda: [nn.BatchNorm(2), nn.Conv2d(2, 2, (2, 3), padding="same", seed=0), nn.MaxPool2d(3, (1, 2))],
        lambda t: [t.BatchNorm2d(2), t.Conv2d(2, 2, (2, 3), padding="same"), t.MaxPool2d(3, (1, 2))],
        (2, 4, 5),
    ),
    "embedding": (lambda: [nn.Embedding(20, 2, seed=0)], lambda t: [t.Embedding(20, 2)], (2,)),
}


def tanh_of(module):
    module.register_forward_hook(lambda module, x, y: y.tanh())
    return module


def states_of(module):
    module.register_forward_hook(lambda module, x, y: y[0])
    return module


def batches_for(name, count):
    rng, shape = np.random.default_rng(0), (count, 3, *MODELS[name][2])
    return rng.integers(0, 20, shape) if name == "embedding" else rng.normal(size=shape)


def cost(outputs):
    """A loss that treats no two outputs alike."""
    ys = np.ravel(outputs)
    return dot(np.cos(np.arange(len(ys))), ys) + dot(ys, ys)


def numbers(outputs):
    return [y.data for y in np.ravel(outputs)]


def by_hand(model, optimizer, batches):
    for X in batches:
        optimizer.zero_grad()
        (sum(map(cost, nn.over_batch(model.train(), X))) / len(X)).backward()
        optimizer.step()


def by_fit(model, optimizer, batches, **options):
    X = np.concatenate(batches)
    options |= {"epochs": 1, "batch_size": 3, "shuffle": False, "loss": lambda y, _: cost(y)}
    nn.fit(model, X, np.zeros(len(X)), optimizer=optimizer, **options)


@pytest.mark.filterwarnings("ignore:Using padding='same' with even kernel")
@pytest.mark.parametrize(
    "train", [by_hand, by_fit, partial(by_fit, compile=False)], ids=["hand", "fit", "eager"]
)
@pytest.mark.parametrize("name", MODELS)
def test_from_pytorchs_weights_it_trains_to_pytorchs_weights(name, train):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    ours, theirs = nn.Sequential(*MODELS[name][0]()), torch.nn.Sequential(*MODELS[name][1](torch.nn)).double()
    ours.load_state_dict(theirs.state_dict())
    *batches, unseen = batches_for(name, 5)
    train(ours, nn.AdamW(ours.parameters(), 0.05), batches)
    optimizer = torch.optim.AdamW(theirs.parameters(), 0.05)
    for X in batches:
        optimizer.zero_grad()
        ys = theirs(torch.tensor(X)).flatten(1)
        (ys @ torch.arange(ys.shape[1], dtype=float).cos() + (ys * ys).sum(1)).mean().backward()
        optimizer.step()
    assert list(ours.state_dict()) == list(theirs.state_dict())
    for key, got in ours.state_dict().items():
        np.testing.assert_allclose(got, theirs.state_dict()[key], rtol=0, atol=1e-9, err_msg=key)
    want = pytest.approx(theirs.eval()(torch.tensor(unseen)).ravel().tolist(), rel=0, abs=1e-9)
    assert numbers(list(map(ours.eval(), unseen))) == want
    assert train is not by_fit or ours.predict(unseen).ravel() == want


@pytest.mark.parametrize("name", MODELS)
def test_it_passes_gradcheck(name):
    model, (X,) = nn.Sequential(*MODELS[name][0](), nn.Dropout(0.3, seed=0)).train(), batches_for(name, 1)
    X = X if "batch" in name else X[:1]
    report = gradcheck(lambda: cost(nn.over_batch(model, X, step=1)), params=model.parameters())
    assert report.checked == len(model.parameters())


@pytest.mark.parametrize("kind", ["GRU", "LSTM"])
def test_a_first_state_gives_pytorchs_outputs_and_gets_its_gradient(kind):
    torch = pytest.importorskip("torch")
    ours, theirs = getattr(nn, kind)(2, 3, seed=0), getattr(torch.nn, kind)(2, 3).double()
    theirs.load_state_dict({name: torch.tensor(x) for name, x in ours.state_dict().items()})
    rng, paired = np.random.default_rng(0), tuple if kind == "LSTM" else sum
    x, first = rng.normal(size=(4, 2)), rng.normal(size=(2, 1, 3))
    leaf = torch.tensor(first, requires_grad=True)
    want = (theirs(torch.tensor(x), paired(leaf))[0] ** 2).sum()
    want.backward()
    f = value_and_grad(lambda state: (ours(x, paired(state)) ** 2).sum())
    got, slopes = jit(f)(first)
    assert got == pytest.approx(want.item(), rel=1e-12) == f(first)[0].data
    np.testing.assert_allclose(slopes, leaf.grad, rtol=1e-9)


def test_a_tie_in_a_pool_gives_its_gradient_to_the_first_as_pytorchs_does():
    slopes = grad(lambda x: nn.MaxPool2d(2)(x).sum())(np.array([[[1.0, 1, 0, 2], [1, 1, 2, 2]]]))
    assert slopes.tolist() == [[[1, 0, 0, 1], [0, 0, 0, 0]]]


PINNED = {
    "layer norm": 3.9953456413950565,
    "batch norm": 12.999036170679194,
    "one batch norm twice": 14.708247651744543,
    "convolutions": 39.868604610887225,
    "oblong kernels and strides": 102.3444774311916,
    "lstm": 1.7281833951826782,
}


@pytest.mark.parametrize("name", PINNED)
def test_it_gives_the_numbers_that_pytorch_gave(name):
    model, shape = nn.Sequential(*MODELS[name][0]()).train(), (3, *MODELS[name][2])
    state = {key: np.sin(1 + np.arange(x.size)).reshape(x.shape) for key, x in model.state_dict().items()}
    model.load_state_dict(state)
    X = np.cos(np.arange(np.prod(shape)) ** 2).reshape(shape)
    assert cost(nn.over_batch(model, X)).data == pytest.approx(PINNED[name], rel=1e-12)
