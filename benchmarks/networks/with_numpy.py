"""The job in NumPy: a hand-derived backward pass and plain SGD, in arrays that are allocated once."""

import numpy as np

from . import OPTIMIZERS

FORMS = [{"threads": 1}, {}]


def sigmoid(z):
    np.exp(np.negative(z, out=z), out=z)
    z += 1
    return np.reciprocal(z, out=z)


def softmax(z):
    z -= z.max(axis=1, keepdims=True)
    np.exp(z, out=z)
    z /= z.sum(axis=1, keepdims=True)
    return z


def activate(name, z):
    """Apply an activation in place, and return its slope."""
    match name:
        case "relu":
            return np.maximum(z, 0, out=z) > 0
        case "tanh":
            return 1 - np.square(np.tanh(z, out=z))
        case "sigmoid":
            return sigmoid(z) * (1 - z)
        case "leaky_relu":
            slope = (z > 0) * 0.99 + 0.01
            z *= slope
        case "softplus":
            power = np.exp(z)
            np.log1p(power, out=z)
            slope = power / (1 + power)
        case "silu":
            gate = sigmoid(z.copy())
            z *= gate
            slope = gate + z * (1 - gate)
        case "gelu":
            from scipy.special import ndtr

            gate = ndtr(z)
            slope = gate + z * np.exp(-0.5 * z * z) * (2 * np.pi) ** -0.5
            z *= gate
    return slope


RESIDUALS = {  # each loss's slope in the raw outputs, left in their place, but for a constant factor
    "mse": lambda z, t: np.subtract(z, t, out=z),
    "hinge": lambda z, t: np.negative(t * (t * z < 1), out=z),
    "binary_cross_entropy": lambda z, t: np.subtract(sigmoid(z), t, out=z),
    "cross_entropy": lambda z, t: np.subtract(softmax(z), t, out=z),
}


def views(job, memory):
    """One flat array as each layer's weights and biases, so that one subtraction updates them all."""
    parts = iter(np.split(memory, np.cumsum([array.size for layer in job.initial for array in layer])))
    return [(next(parts).reshape(w.shape), next(parts)) for w, _ in job.initial]


def limiter(threads):
    """A decorator under which BLAS has so many threads, or all that it wants."""
    if threads is None:
        return lambda f: f
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").wrap(limits=threads)


def trainer(job, threads=None):
    start = np.concatenate([array.ravel() for layer in job.initial for array in layer])
    params, moves = np.empty_like(start), np.empty_like(start)
    layers, layer_moves, last = views(job, params), views(job, moves), len(job.initial) - 1
    outputs = [np.empty((job.batch, width), job.dtype) for width in job.sizes[1:]]
    ones, residual = np.ones(job.batch, job.dtype), RESIDUALS[job.criterion]
    terms = job.batch * (1 if job.criterion == "cross_entropy" else job.sizes[-1])
    rate = OPTIMIZERS["SGD"][1]["lr"] * (2 if job.criterion == "mse" else 1) / terms
    batches = list(zip(*map(job.batched, job.data), strict=True))

    def step(x, t):
        inputs, slopes = [x, *outputs], []
        for k, (w, b) in enumerate(layers):
            z = np.dot(inputs[k], w, out=outputs[k])
            z += b
            if k < last:
                slopes.append(activate(job.activation, z))
        delta = residual(z, t)
        delta *= rate
        for k in range(last, -1, -1):
            np.dot(inputs[k].T, delta, out=layer_moves[k][0])
            np.dot(ones, delta, out=layer_moves[k][1])
            if k:
                delta = np.dot(delta, layers[k][0].T, out=inputs[k])
                delta *= slopes[k - 1]
        np.subtract(params, moves, out=params)

    limited = limiter(threads)

    def prepare(laps):
        params[:] = start

        @limited
        def train():
            for _ in range(laps * job.epochs):
                for x, t in batches:
                    step(x, t)
            return params

        return train

    return prepare


def weights(params):
    return params.copy()


def predictor(job, X):
    def block(x):
        for k, (w, b) in enumerate(job.initial):
            x = np.dot(np.maximum(x, 0, out=x) if k else x, w)
            x += b
        return softmax(x)

    if len(X) <= 2048:
        return lambda: block(X)
    # Blocks of rows keep the hidden layers in the cache.
    return lambda: np.concatenate([block(X[start : start + 2048]) for start in range(0, len(X), 2048)])
