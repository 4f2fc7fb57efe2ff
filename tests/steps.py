"""Random training steps, written by hand as users write them, for comparing `jit` with eager code."""

import random
from types import SimpleNamespace

import numpy as np

import nn
from autograd import Value, array, mean, take, total, where

OPTIMISERS = [
    lambda ps, lr: nn.SGD(ps, lr),
    lambda ps, lr: nn.SGD(ps, lr, momentum=0.9, dampening=0.2, weight_decay=0.1),
    lambda ps, lr: nn.SGD(ps, lr, momentum=0.8, nesterov=True),
    lambda ps, lr: nn.RMSprop(ps, lr, eps=1e-3, centered=True, momentum=0.5),
    lambda ps, lr: nn.Adam(ps, lr, eps=1e-3, amsgrad=True, weight_decay=0.1),
    lambda ps, lr: nn.AdamW(ps, lr, eps=1e-3, weight_decay=0.5),
    lambda ps, lr: Signs(ps, lr),
]


class Signs(nn.Optimizer):
    """A user's rule, which looks at what its memory holds and changes it in place."""

    def rule(self, weight, grad, state, step):
        if "seen" not in state:
            weight = weight * 0.5
        state["seen"] += np.tanh(grad)
        return weight - self.lr * state["seen"] / step


class Net(nn.Module):
    """Two inputs and one output. Each of its extras is a way for a weight to be reached, or not."""

    def __init__(self, extras, width, seed):
        self.extras = extras
        self.first = nn.Layer(2, width, "tanh", seed=seed)
        self.norm = nn.BatchNorm(width) if "norm" in extras else None
        self.drop = nn.Dropout(0.3, seed=seed) if "dropout" in extras else None
        self.noise = nn.Noise(seed)
        self.matrix = array(np.random.default_rng(seed).normal(size=(width, width)) / width)
        self.last = nn.Neuron(width, None, seed=seed + 1)
        self.rare, self.unused = Value(0.5), Value(-0.5)
        self.table, self.symbols = [Value(0.1 * k) for k in range(4)], nn.Embedding(3, 1, seed=seed)

    def forward(self, x):
        h = self.first(x)
        h = self.norm(h) if self.norm else h
        h = self.drop(h) if self.drop else h
        if "matrix" in self.extras:
            h = np.tanh(self.matrix @ array(h))
        out, index = self.last(h), where(x[1] > 0.8, 2.0, where(x[1] > 0, 1.0, 0.0))
        if "noise" in self.extras:
            out = out + 0.1 * self.noise(1)[0]
        if "where" in self.extras:
            out = where(x[0] > 1.2, out * self.rare, out)
        if "take" in self.extras:
            out = out + take(self.table, index) + self.symbols(index)[0]
        return out


def random_step(seed):
    """A step, the things that it trains, and a function that meddles with them between calls."""
    rng = random.Random(seed)

    def some(names, share=0.3):
        return {name for name in names.split() if rng.random() < share}

    extras = some("norm dropout noise matrix where take")
    width = rng.choice([2, 3, 3, 9, 33])  # 33 makes whole arrays
    habits = some("accumulate clear_last branch clip twice second penalty anneal schedule saliency", 0.22)
    model, critic = Net(extras, width, seed).train(), nn.MLP(1, [2, 1], "tanh", seed=seed)
    update = rng.choice(["data", "data", "array", "none", *OPTIMISERS])
    lr = (lambda step: 0.1 / step) if "schedule" in habits else 0.05
    optimizer = (update if callable(update) else nn.SGD)(model.parameters(), lr)
    other = rng.choice(OPTIMISERS)(critic.parameters(), 0.02)

    def loss_of(X, y):
        if "norm" in extras:
            return mean(nn.over_batch(lambda x, t: nn.mse(model(x), t), X, y))
        return mean([nn.mse(model(x), t) for x, t in zip(X, y, strict=True)])

    def descend(rate):
        if callable(update):
            optimizer.step()
        elif update == "data":
            for p in model.parameters():
                p.data -= rate * p.grad
        elif update == "array":
            model.matrix.data -= rate * (model.matrix.grad + 0.1 * model.matrix.data)

    def step(X, y, rate):
        loss, seen = loss_of(X, y), {}
        if "penalty" in habits:
            loss = loss + 0.01 * total(p * p for p in model.first.parameters())
        if "saliency" in habits:
            probe = Value(X[0][0])
            loss = loss + critic([probe]) * probe
        if not habits & {"accumulate", "clear_last"}:
            model.zero_grad()
        loss.backward()
        if "saliency" in habits:
            seen["probe"] = probe.grad
        if "clip" in habits:
            seen["norm"] = sum(p.grad**2 for p in model.parameters()) ** 0.5
            for p in model.first.parameters():
                p.grad *= 1 / (1 + seen["norm"])
        if "branch" not in habits or loss.data < 1.0:
            descend(rate)
        if "twice" in habits:
            loss_of(X[::-1], y).backward()
            descend(rate)
        if "second" in habits:
            other.zero_grad()
            (critic([model.last.b * loss.detach()]) ** 2).backward()
            other.step()
        if "anneal" in habits and "schedule" not in habits:
            optimizer.lr *= 0.9
        if "clear_last" in habits:
            optimizer.zero_grad()
        return loss.data, seen, model.last.b, optimizer.lr, optimizer.steps

    def meddle(rng):
        if rng.random() < 0.3:
            rng.choice(model.parameters()).data += 0.3
        if rng.random() < 0.2:
            rng.choice(model.parameters()).grad = 0.25
        if rng.random() < 0.3:
            optimizer.lr = rng.choice(
                [0.01, 0.02, lambda step: 0.01 * step] if "anneal" not in habits else [0.03]
            )
        if rng.random() < 0.1:
            optimizer.state, optimizer.steps = {}, 0

    return SimpleNamespace(
        step=step,
        modules=[model, critic],
        optimizers=[optimizer, other],
        meddle=meddle,
        features={*extras, *habits, update, width},
    )


def state_of(modules, optimizers=()):
    """All that a step may change, as a dict of numbers and arrays."""
    found = {}
    for k, module in enumerate(modules):
        weights = module.parameters()
        found |= {(k, name): x for name, x in module.state_dict().items()}
        found[k, "grads"] = [p.grad for p in weights]
        found[k, "reached"] = [p.grad is not Value(0.0).grad for p in weights]
        found[k, "draws"] = [x.draws for x in vars(module).values() if hasattr(x, "draws")]
    for k, optimizer in enumerate(optimizers):
        found |= {(k, "memory", name): x.copy() for name, x in optimizer.state.items()}
        found[k, "optimiser"] = [optimizer.steps, type(optimizer.steps) is int, optimizer.lr]
    return found


def compare(seed, wrap, calls=5):
    """Run a random step several times, as it is and wrapped, and see that all stays the same."""
    plain, wrapped, data = random_step(seed), random_step(seed), np.random.default_rng(seed)
    step, rows = wrap(wrapped.step), int(data.choice([3, 4, 10]))
    for call in range(calls):
        count = rows - (call == calls - 2)  # an epoch's last batch is short
        X, y, rate = data.normal(size=(count, 2)), data.normal(size=count), float(data.uniform(0, 0.1))
        (loss, seen, bias, *settings), got = plain.step(X, y, rate), step(X, y, rate)
        assert got[1].keys() == seen.keys()
        np.testing.assert_allclose(
            [got[0], *got[1].values(), *got[2:]], [loss, *seen.values(), bias.data, *settings], 1e-9, 1e-12
        )
        want, found = (state_of(x.modules, x.optimizers) for x in (plain, wrapped))
        assert found.keys() == want.keys()
        for name in want:
            np.testing.assert_allclose(found[name], want[name], 1e-9, 1e-12, err_msg=f"{name}, call {call}")
        for each in plain, wrapped:
            each.meddle(random.Random(f"{seed} {call}"))
