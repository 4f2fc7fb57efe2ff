"""A training step under `jit` leaves every weight, gradient and count as eager code would."""

import math
import sys

import numpy as np
import pytest
from steps import compare, random_step, state_of
from stress import seeds

import nn
from autograd import TraceError, Value, array, grad, jacobian, jit, mean, scan, sum_over, take, vmap, where
from autograd.compiler.trace.writes import Writes

X, Y = np.array([[0.0, 1.0], [1.0, -1.0], [0.5, 2.0]]), np.array([1.0, 0.0, -1.0])


@pytest.fixture
def commits(monkeypatch):
    """Gains an item for each call that machine code answered."""
    made, commit = [], Writes.commit
    monkeypatch.setattr(Writes, "commit", lambda *arguments: made.append(commit(*arguments)))
    return made


COVERING = [0, 1, 4, 5, 10, 15, 17, 21, 28, 79]


def test_the_seeds_that_always_run_draw_every_feature():
    def features(seeds):
        return set().union(*(random_step(seed).features for seed in seeds))

    assert features(COVERING) == features(range(80))


@pytest.mark.filterwarnings("ignore:step.. did nothing")
@pytest.mark.parametrize("seed", [*COVERING, *(100 + seed for seed in seeds(10)[10:])])
def test_a_random_step_changes_what_it_would_eagerly(seed, commits):
    compare(seed, jit, calls=5)
    assert len(commits) >= 3  # eager code takes a step that is the first to miss a weight


def regression(optimizer=nn.Adam, after=lambda loss: None):
    model = nn.MLP(2, [3, 1], "tanh", seed=0)
    optimizer = optimizer(model.parameters(), 0.1)

    def step(X, y):
        loss = mean([nn.mse(model(x), t) for x, t in zip(X, y, strict=True)])
        model.zero_grad()
        loss.backward()
        optimizer.step()
        after(loss)
        return loss.data

    return step, lambda: state_of([model], [optimizer])


def same(one, other):
    return one.keys() == other.keys() and all(np.allclose(one[k], other[k], 1e-12, 1e-15) for k in one)


def test_one_path_serves_the_first_step_and_all_later_ones(commits):
    step = jit(regression()[0])
    losses = [step(X, Y) for _ in range(40)]
    assert losses[-1] < losses[0] / 10 and type(losses[0]) is float
    assert len(commits) == 40 and [len(x.paths) for x in step._paths._versions.values()] == [1]


def test_a_number_that_is_read_has_no_gradient_and_is_never_stale():
    w = Value(3.0)
    slope = jit(grad(lambda x: x * x.data * w.data + w.grad * x))
    assert slope(2.0) == 6
    w.data, w.grad = 5, 0.5
    assert slope(2.0) == 10.5
    assert vmap(lambda x: x * w.grad)(np.ones(100)).tolist() == [0.5] * 100


def test_a_use_before_a_write_keeps_the_old_number_and_one_after_it_gets_the_new():
    def twice(w):
        def step(x):
            early = w * x
            w.data = w.data + x
            late = w * w
            (early * late).backward()
            return early, late, w, grad(lambda z: z * w)(1.0)

        return step

    w = Value(3.0)
    assert jit(twice(w))(2.0) == (6, 25, 5, 5)
    assert (w.data, w.grad) == (5, 2 * 25 + 6 * 10)


def test_a_leaf_made_inside_is_new_on_each_call():
    @jit
    def descend(start):
        x = Value(start)
        optimizer = nn.SGD([x], 0.25, momentum=0.5)
        for _ in range(2):
            optimizer.zero_grad()
            (x * x).backward()
            optimizer.step()
        return x.data, x.grad, grad(lambda z: z * Value(x.data))(1.0)

    assert [descend(4.0), descend(4.0), descend(8.0)] == [(0, 4, 0), (0, 4, 0), (0, 8, 0)]


def test_the_gradient_goes_back_through_loops_arrays_and_derivatives():
    def make(wrap):
        w, W = Value(0.5), array(np.arange(4.0).reshape(2, 2) / 5 + np.eye(2))

        def step(X):
            loss = (
                sum_over(lambda x: (w * x[0]).tanh(), X) + scan(lambda s, _: (s * w, 0.0), 1.0, length=5)[0]
            )
            loss += np.linalg.solve(W, X[0]).sum() + grad(lambda z: (z * w).sin())(X[1, 0])
            loss.backward()
            w.data, W.data = w.data - 0.1 * w.grad, W.data - 0.1 * W.grad

        step = wrap(step)
        step(X), step(X + 1)
        return [w.data, w.grad, *W.data.flat, *W.grad.flat]

    assert make(jit) == pytest.approx(make(lambda f: f), rel=1e-12)


@pytest.mark.parametrize("inside", [True, False])
def test_a_weight_that_was_passed_over_does_not_decay(inside):
    a, b, table = Value(1.0), Value(1.0), [Value(1.0), Value(1.0)]
    optimizer = nn.SGD([a, b, *table], 0.5, weight_decay=1.0)

    @jit
    def step(x):
        optimizer.zero_grad()
        (0 * (where(x > 0, a, b) + take(table, x))).backward()
        if inside:
            optimizer.step()

    for x in 1.0, 1.0, 1.0, 0.0:
        step(x)
        if not inside:
            optimizer.step()
    assert [w.data for w in optimizer.params] == [0.125, 0.5, 0.5, 0.125]


def test_a_rate_may_be_an_argument_and_is_checked():
    w = Value(1.0)
    optimizer = nn.SGD([w], 0.5)

    @jit
    def step(lr):
        w.grad, optimizer.lr = 1.0, lr
        optimizer.step()

    step(0.25), step(0.5)
    with pytest.raises(ValueError, match="lr must be a number, at least 0"):
        step(-1.0)
    assert (w.data, optimizer.lr, optimizer.steps) == (0.25, 0.5, 2)


def test_a_step_that_runs_eagerly_may_compute_with_its_arguments():
    w = Value(0.0)

    @jit
    def step(x, lr):
        w.grad = 0.0
        (w * x).backward()
        for k in range(12):
            w.data -= lr * w.grad if x > k else 0.0

    with pytest.warns(RuntimeWarning, match="too many paths"):
        for x in np.arange(12.0) + 0.5:
            step(x, 2.0)
    assert w.data == -2 * sum((k + 0.5) * (k + 1) for k in range(12))


def test_an_error_in_the_first_call_or_a_later_one_changes_nothing():
    model = nn.Sequential(nn.Layer(2, 3, seed=0), nn.BatchNorm(3), nn.MLP(3, [1], output="sigmoid", seed=0))
    optimizer, probability = nn.Adam(model.train().parameters()), nn.binary_cross_entropy

    @jit
    def step(X, y):
        for targets in 0 * y, y:
            optimizer.zero_grad()
            mean(nn.over_batch(lambda x, t: probability(model(x), t), X, targets)).backward()
            optimizer.step()

    for _ in range(2):
        before = state_of([model], [optimizer])
        with pytest.raises(ValueError, match="targets from 0 to 1"):
            step(X, 5 + Y)
        assert same(state_of([model], [optimizer]), before)
        step(X, abs(Y))
    assert optimizer.steps == 4


def test_ctrl_c_at_any_line_leaves_all_as_before_or_all_as_after():
    def interrupt_at(count):
        def watch(frame, event, _):
            nonlocal count
            count -= event == "line"
            if count == 0:
                count = -1
                raise KeyboardInterrupt
            return watch

        return watch

    (plain, plain_state), (step, state) = regression(), regression()
    step, outcomes, old = jit(step), set(), sys.gettrace()
    for _ in range(3):  # until every call runs the same lines
        plain(X, Y), step(X, Y)
    for count in range(1, 10_000):
        before = state()
        sys.settrace(interrupt_at(count))
        try:
            step(X, Y)
            break
        except KeyboardInterrupt:
            pass
        finally:
            sys.settrace(old)
        outcomes.add(has_moved := not same(state(), before))
        if has_moved:
            plain(X, Y)
        assert same(state(), plain_state())
    assert outcomes == {True, False}


LOSSES, HISTORY, KEPT = [], np.zeros(3), {}


@pytest.mark.parametrize(
    "after",
    [
        lambda loss: LOSSES.append(loss.data),
        lambda loss: KEPT.update(last=2 * loss.data),
        lambda loss: HISTORY.__setitem__(0, loss.data),
        lambda loss: print(loss.data),
        lambda loss: print(loss),
        lambda loss: print(f"{loss.data:.3f}"),
        lambda loss: float(loss.data),
        lambda loss: math.sqrt(loss.data),
    ],
)
def test_a_number_that_leaves_the_step_another_way_is_refused_with_the_advice_to_return_it(after):
    step, state = regression(after=after)
    before = state()
    with pytest.raises(TraceError, match=r"test_steps.py:\d+.*Return the number"):
        jit(step)(X, Y)
    assert same(state(), before) and not LOSSES and not KEPT and not HISTORY.any()


W = Value(2.0)
OLD = W * 3


def move(x):
    W.data += x
    return x


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: vmap(move)(np.ones(100)), "for each row"),
        (lambda: vmap(lambda x: (x * W).backward())(np.ones(100)), "for each row"),
        (lambda: jit(lambda x: sum_over(move, x))(np.ones(100)), "in the body of a loop"),
        (lambda: jit(lambda x: (x * OLD).backward())(1.0), "computed before the call"),
        (lambda: jit(lambda x: (x * W).grad)(1.0), "no leaf"),
        (lambda: jit(lambda x: (x * W).slopes)(1.0), "take jit off"),
        (lambda: jit(lambda x: Value(x * W))(1.0), "gradient would be lost"),
        (lambda: jit(jacobian(lambda x: Value(x[0]) * x, sparse=True))(Y), "gradient would be lost"),
        (lambda: jit(grad(lambda x: Value(x) * 2))(1.0), "gradient would be lost"),
        (lambda: jit(grad(lambda x: Value(x[0]) * 2))(np.ones(100)), "gradient would be lost"),
        (lambda: jit(lambda x: move(x if isinstance(W.data, float) else -x) * 0)(1.0), "one answer on plain"),
    ],
)
def test_what_machine_code_cannot_keep_is_refused(call, message):
    with pytest.raises(TraceError, match=message):
        call()
    assert (W.data, W.grad) == (2, 0)


def test_a_step_within_a_step_is_part_of_it():
    plain, nested = random_step(3), random_step(3)
    inner = jit(nested.step)
    jit(lambda X, y: [inner(X, y, 0.1)[0] for _ in range(2)])(X, Y)
    plain.step(X, Y, 0.1), plain.step(X, Y, 0.1)
    assert same(*(state_of(x.modules, x.optimizers) for x in (plain, nested)))


def test_a_step_that_tests_types_harmlessly_compiles_and_runs_once(commits):
    (plain, want), (step, got) = (regression(after=lambda loss: isinstance(loss, str)) for _ in range(2))
    assert jit(step)(X, Y) == pytest.approx(plain(X, Y))
    assert same(got(), want()) and len(commits) == 1


def test_a_large_array_made_of_leaves_sees_what_is_written_to_them():
    def run(wrap):
        rng = np.random.default_rng(0)
        A, B = array(rng.normal(size=(40, 30))), array(rng.normal(size=(2, 30)))
        optimizer = nn.Adam([A, B], 0.1, eps=1e-3)

        def step(x):
            both, losses = np.concatenate([A, B])[::-1], []
            for _ in range(3):
                hidden = np.tanh(both[1:] @ x)
                losses.append((hidden * hidden.data).sum() + both[0, 0])
                optimizer.zero_grad()
                losses[-1].backward()
                optimizer.step()
            return [loss.data for loss in losses]

        step = wrap(step)
        return np.hstack([step(rng.normal(size=30)), step(rng.normal(size=30)), A.data[0], B.grad[1]])

    np.testing.assert_allclose(run(jit), run(lambda f: f), 1e-9, 1e-12)


TARGETS = {
    "predict": lambda net, X, _: net.predict(X),
    "vmap": lambda net, X, _: vmap(net)(X),
    "jit": lambda net, X, _: [jit(net)(x) for x in X],
    "of what was read": lambda net, X, out: vmap(net)(X * out.data),
    "of a result": lambda net, X, out: net.predict(X * out),
    "of a detached result": lambda net, X, out: vmap(net)(X * out.detach()),
    "of new leaves": lambda net, X, _: vmap(net)(array(X)),
    "of noise": lambda net, X, _: vmap(net)(nn.Noise(0)(X.shape)),
    "of a layer with no weights": lambda net, X, _: net.predict([nn.Flatten()(x) for x in X]),
    "of an activation": lambda net, X, _: net.predict([nn.Sequential("tanh")(x) for x in X]),
    "of Dropout": lambda net, X, _: net.predict([nn.Dropout(seed=0).train()(x) for x in X]),
    "in a loop": lambda net, X, _: [sum_over(lambda x: jit(net)(x), X)],
    "in a derivative": lambda net, X, _: [grad(lambda z: z * net.predict(X)[0])(1.0)],
}


@pytest.mark.parametrize("targets", TARGETS.values(), ids=TARGETS.keys())
def test_a_compiled_call_in_a_step_stops_the_gradient_if_it_would_give_plain_numbers(targets):
    def run(wrap):
        model, other = nn.MLP(2, [2, 1], "tanh", seed=0), nn.MLP(2, [2, 1], "tanh", seed=1)

        def step(X):
            out = model(X[0])
            mean([(out - target) ** 2 for target in targets(other, X, out)]).backward()

        wrap(step)(X)
        return state_of([model, other])

    assert same(run(jit), run(lambda f: f))


class Trainer:
    def __init__(self):
        self.model, self.target = nn.MLP(2, [2, 1], "tanh", seed=0), nn.MLP(2, [2, 1], "tanh", seed=1)
        self.optimizer = nn.SGD(self.model.parameters(), 0.1, momentum=0.5)

    def step(self, optimizer, x):
        x = array(x)
        optimizer.zero_grad()
        ((self.model(x) - self.target.predict([x.data])[0]) ** 2).backward()
        optimizer.step()
        if optimizer.steps % 2 == 0:
            self.target.load_state_dict(self.model.state_dict())
        return x.grad

    compiled = jit(step)


def test_a_method_may_take_an_optimiser_copy_a_model_and_give_the_gradient_of_its_input(commits):
    plain, fast = Trainer(), Trainer()
    for x in [*X, *X[:2]]:
        assert fast.compiled(fast.optimizer, x) == pytest.approx(plain.step(plain.optimizer, x), 1e-12)
    assert same(*(state_of([each.model, each.target], [each.optimizer]) for each in (plain, fast)))
    assert len(commits) == 5


def test_a_step_that_is_passed_its_weights_says_that_it_runs_as_python():
    w = Value(3.0)

    @jit
    def step(weights):
        (weights[0] ** 2).backward()
        weights[0].data -= 0.25 * weights[0].grad

    with pytest.warns(RuntimeWarning, match="passed Values runs as Python"):
        step([w])
    assert w.data == 1.5


def test_indexing_a_plain_array_by_an_argument_points_to_take():
    w = Value(1.0)
    with pytest.raises(TraceError, match=r"X\[rows\].*take\(table, index\)"):
        jit(lambda rows: (w * X[rows].sum()).backward())(np.array([0, 1]))
