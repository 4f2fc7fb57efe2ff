"""The jobs in JAX, with the data on the device. A model returns its logits and new running statistics."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from . import RATE


def dense(p, name, x):
    return x @ p[f"{name}.weight"].T + p[f"{name}.bias"]


def cnn(job, p, x, patches=False):
    """With `patches`, a convolution is a matrix product with shifted copies of the image."""
    x, kernel = x.transpose(0, 2, 3, 1), job.sizes[1]
    for k in 0, 3:
        w, side = p[f"{k}.weight"].transpose(2, 3, 1, 0), x.shape[1] - kernel + 1
        if patches:
            shifted = [x[:, i : i + side, j : j + side] for i, j in np.ndindex(kernel, kernel)]
            x = jnp.concatenate(shifted, axis=-1) @ w.reshape(-1, w.shape[-1])
        else:
            x = jax.lax.conv_general_dilated(
                x, w, (1, 1), "VALID", dimension_numbers=("NHWC", "HWIO", "NHWC")
            )
        half = side // 2
        tiles = x[:, : 2 * half, : 2 * half].reshape(len(x), half, 2, half, 2, -1)
        x = jax.nn.relu(tiles.max(axis=(2, 4)) + p[f"{k}.bias"])
    return dense(p, 7, x.transpose(0, 3, 1, 2).reshape(len(x), -1)), {}


def transformer(job, p, tokens):
    def normalised(x):
        return x * jax.lax.rsqrt((x * x).mean(axis=-1, keepdims=True) + 1e-5)

    count, _, width, heads, _ = job.sizes
    x = (p["symbols"][tokens] + p["positions"]).reshape(-1, width)
    seen = normalised(x)
    q, k, v = (
        (seen @ p[name].T).reshape(len(tokens), count, heads, -1) for name in ("query", "key", "value")
    )
    scores = jnp.einsum("bqhd,bkhd->bhqk", q, k) * (width // heads) ** -0.5
    shares = jax.nn.softmax(jnp.where(np.tri(count, dtype=bool), scores, -np.inf))
    x += jnp.einsum("bhqk,bkhd->bqhd", shares, v).reshape(x.shape) @ p["mix"].T
    x += jax.nn.relu(normalised(x) @ p["up"].T) @ p["down"].T
    return x @ p["head"].T, {}


def lstm(job, p, x, turns=1):
    """The inputs' products are taken before the loop, which is unrolled by so many `turns`."""

    def step(state, driven):
        i, f, g, o = jnp.split(driven + state[0] @ p["lstm.weight_hh_l0"].T, 4, axis=1)
        cell = jax.nn.sigmoid(f) * state[1] + jax.nn.sigmoid(i) * jnp.tanh(g)
        return (jax.nn.sigmoid(o) * jnp.tanh(cell), cell), None

    driven = x.swapaxes(0, 1) @ p["lstm.weight_ih_l0"].T + p["lstm.bias_ih_l0"] + p["lstm.bias_hh_l0"]
    rest = jnp.zeros((len(x), job.sizes[2]))
    return dense(p, "head", jax.lax.scan(step, (rest, rest), driven, unroll=turns)[0][0]), {}


def gru(job, p, x, turns=1):
    """As `lstm`."""

    def step(hidden, driven):
        own = jnp.split(hidden @ p["gru.weight_hh_l0"].T + p["gru.bias_hh_l0"], 3, axis=1)
        r, z, n = jnp.split(driven, 3, axis=1)
        news = jnp.tanh(n + jax.nn.sigmoid(r + own[0]) * own[2])
        return news + jax.nn.sigmoid(z + own[1]) * (hidden - news), None

    driven = x.swapaxes(0, 1) @ p["gru.weight_ih_l0"].T + p["gru.bias_ih_l0"]
    return dense(
        p, "head", jax.lax.scan(step, jnp.zeros((len(x), job.sizes[2])), driven, unroll=turns)[0]
    ), {}


def residual(job, p, x, patches=False):
    """`patches` is as in `cnn`."""

    def convolved(name, x):
        w, side = p[f"{name}.weight"].transpose(2, 3, 1, 0), x.shape[1]
        if not patches:
            return jax.lax.conv_general_dilated(
                x, w, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
            )
        x = jnp.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)])
        shifted = [x[:, i : i + side, j : j + side] for i, j in np.ndindex(3, 3)]
        return jnp.concatenate(shifted, axis=-1) @ w.reshape(-1, w.shape[-1])

    x = jax.nn.relu(convolved("stem", x.transpose(0, 2, 3, 1)) + p["stem.bias"])
    body = convolved("body", x) + p["body.bias"]
    mean, variance, count = body.mean(axis=(0, 1, 2)), body.var(axis=(0, 1, 2)), body[..., 0].size
    seen = {"norm.running_mean": mean, "norm.running_var": variance * count / (count - 1)}
    x += (body - mean) * (jax.lax.rsqrt(variance + 1e-5) * p["norm.weight"]) + p["norm.bias"]
    x = jax.lax.reduce_window(x, -np.inf, jax.lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "VALID")
    logits = dense(p, "head", x.transpose(0, 3, 1, 2).reshape(len(x), -1))
    return logits, {name: 0.9 * p[name] + 0.1 * new for name, new in seen.items()}


def mlp(job, p, x, *masks):
    for k, kept in enumerate(masks):
        x = jnp.where(kept, jax.nn.relu(dense(p, f"layers.{k}", x)) / (1 - job.dropout), 0)
    return dense(p, "layers.2", x), {}


def batch_norm(job, p, x):
    running = {}
    for k in 1, 4:
        x = dense(p, k - 1, x)
        mean, variance = x.mean(axis=0), x.var(axis=0)
        for name, seen in ("mean", mean), ("var", variance * len(x) / (len(x) - 1)):
            running[f"{k}.running_{name}"] = 0.9 * p[f"{k}.running_{name}"] + 0.1 * seen
        x = jax.nn.relu((x - mean) * (jax.lax.rsqrt(variance + 1e-5) * p[f"{k}.weight"]) + p[f"{k}.bias"])
    return dense(p, 6, x), running


def embedding(job, p, x):
    """`trainer` puts the rows that x finds in the table's place, so that the update is sparse."""
    return dense(p, 2, jax.nn.relu(dense(p, 1, p["0.weight"].reshape(len(x), -1)))), {}


def forms(job):
    """A `stepwise` run calls one compiled step from Python: XLA runs large steps faster outside a loop."""
    return {
        "cnn": [{"stepwise": True}, {"stepwise": True, "patches": True}, {"patches": True}],
        "transformer": [{}, {"stepwise": True}],
        "lstm": [{"stepwise": True}, {"stepwise": True, "turns": 4}],
        "gru": [{"stepwise": True}, {"stepwise": True, "turns": 4}],
        "residual": [{"stepwise": True}, {"stepwise": True, "patches": True}],
        "mlp": [{}, {"generator": "rbg"}, {"generator": "rbg", "unroll": 4}],
    }.get(job.kind, [{}, {"unroll": 4}])


def trainer(job, unroll=1, stepwise=False, generator="threefry2x32", **options):
    forward, start = partial(globals()[job.kind], job, **options), jax.device_put(job.initial)
    lap = jax.device_put([job.batched(array) for array in job.data])

    def loss(p, x, t, *masks):
        logits, running = forward(p, x, *masks)
        return -(
            jax.nn.one_hot(t.ravel(), logits.shape[1]) * jax.nn.log_softmax(logits)
        ).sum() / t.size, running

    def step(p, batch):
        found = {"0.weight": p["0.weight"][batch[0]]} if job.kind == "embedding" else {}
        slopes, running = jax.grad(loss, has_aux=True)(p | found, *batch)
        tables = {name: p[name].at[batch[0]].add(-RATE * slopes[name]) for name in found}
        return {name: p[name] - RATE * slopes[name] for name in p.keys() - found} | tables | running

    if stepwise:
        compiled, batches = jax.jit(step), jax.device_put(list(zip(*map(job.batched, job.data), strict=True)))

        def by_steps(laps, p=start):
            for batch in batches * laps:
                p = compiled(p, batch)
            return jax.block_until_ready(p)

        return lambda laps: partial(by_steps, laps)

    def masks(epoch):
        """Those of a whole epoch at once."""
        if job.kind != "mlp":
            return []
        key, shape = jax.random.key(epoch, impl=generator), (job.batches, job.batch, sum(job.sizes[1:]))
        return jnp.split(
            jax.random.bernoulli(key, np.float32(1 - job.dropout), shape), [job.sizes[1]], axis=2
        )

    @jax.jit
    def train(p, lap, laps):
        def run_lap(epoch, p):
            return jax.lax.scan(
                lambda p, batch: (step(p, batch), None), p, lap + masks(epoch), unroll=unroll
            )[0]

        return jax.lax.fori_loop(0, laps, run_lap, p)

    return lambda laps: lambda: jax.block_until_ready(train(start, lap, laps))


def weights(job, p):
    return [p[name] for name in job.initial]
