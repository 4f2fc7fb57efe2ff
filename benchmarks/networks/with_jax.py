"""The job in JAX: the whole run is one `jit` around `lax.scan`, with the data on the device."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from . import OPTIMIZERS

FORMS = [{"unroll": 1}, {"unroll": 4}]

LOSSES = {
    "mse": lambda z, t: jnp.mean((z - t) ** 2),
    "hinge": lambda z, t: jnp.mean(jax.nn.relu(1 - t * z)),
    "binary_cross_entropy": lambda z, t: jnp.mean(jax.nn.softplus(z) - t * z),
    "cross_entropy": lambda z, t: -jnp.sum(t * jax.nn.log_softmax(z)) / len(z),
}


def sgd(w, g, state, step, lr, momentum=0, nesterov=False):
    if not momentum:
        return w - lr * g, ()
    velocity = momentum * state[0] + g
    return w - lr * (g + momentum * velocity if nesterov else velocity), (velocity,)


def rmsprop(w, g, state, step, lr):
    square = 0.99 * state[0] + 0.01 * g * g
    return w - lr * g / (jnp.sqrt(square) + 1e-8), (square,)


def adam(w, g, state, step, lr, weight_decay=0):
    mean, square = 0.9 * state[0] + 0.1 * g, 0.999 * state[1] + 0.001 * g * g
    correction = jnp.sqrt(1 - 0.999**step)
    move = lr * correction / (1 - 0.9**step) * mean / (jnp.sqrt(square) + 1e-8 * correction)
    return w * (1 - lr * weight_decay) - move, (mean, square)


RULES = {"SGD": sgd, "RMSprop": rmsprop, "Adam": adam, "AdamW": adam}


def forward(job, params, x):
    activation = getattr(jax.nn, job.activation, jnp.tanh)
    if job.activation == "gelu":
        activation = partial(activation, approximate=False)
    for w, b in zip(params[:-2:2], params[1:-2:2], strict=True):
        x = activation(x @ w + b)
    return x @ params[-2] + params[-1]


def initial(job):
    return jax.device_put([array for layer in job.initial for array in layer])


def trainer(job, unroll=1, stepwise=False):
    """With `stepwise`, Python takes over between steps, as it must to fetch a batch or to call back."""
    kind, arguments = OPTIMIZERS[job.optimizer]
    rule, start = partial(RULES[kind], **arguments), initial(job)
    gradient = jax.grad(lambda params, x, t: LOSSES[job.criterion](forward(job, params, x), t))
    lap = jax.device_put([np.concatenate([job.batched(array)] * job.epochs) for array in job.data])

    def step(carry, batch):
        params, states, count = carry
        moves = [rule(*each, count) for each in zip(params, gradient(params, *batch), states, strict=True)]
        return ([w for w, _ in moves], [state for _, state in moves], count + 1), None

    def at_rest(params):
        return params, [tuple(map(jnp.zeros_like, rule(w, w, (w, w), 1.0)[1])) for w in params], 1.0

    if stepwise:
        compiled, first, batches = jax.jit(step), at_rest(start), list(zip(*lap, strict=True))

        def by_steps(laps, carry=first):
            for batch in batches * laps:
                carry, _ = compiled(carry, batch)
            return jax.block_until_ready(carry[0])

        return lambda laps: partial(by_steps, laps)

    @jax.jit
    def train(params, lap, laps):
        def run_lap(_, carry):
            return jax.lax.scan(step, carry, lap, unroll=unroll)[0]

        return jax.lax.fori_loop(0, laps, run_lap, at_rest(params))[0]

    return lambda laps: lambda: jax.block_until_ready(train(start, lap, laps))


def weights(params):
    return params


def predictor(job, X):
    predict = jax.jit(lambda params, x: jax.nn.softmax(forward(job, params, x)))
    params, X = initial(job), jax.device_put(X)
    return lambda: predict(params, X).block_until_ready()
