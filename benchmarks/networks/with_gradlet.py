"""The job through `nn.fit`."""

import nn

from . import OPTIMIZERS, OUTPUTS

FORMS = [{}]


def mlp(job):
    """An MLP with the job's initial weights."""
    model = nn.MLP(job.sizes[0], job.sizes[1:], job.activation, OUTPUTS[job.loss_name], seed=0)
    model.load_state_dict(dict(zip(model.state_dict(), arrays(job), strict=True)))
    return model


def arrays(job):
    """The initial weights in the order and layout of `state_dict`."""
    return [array.T for layer in job.initial for array in layer]


def trainer(job, build=mlp, stepwise=False, **options):
    """With `stepwise`, each batch has a call of `fit` to itself."""
    model = build(job)
    initial, (kind, arguments) = model.state_dict(), OPTIMIZERS[job.optimizer]
    options = {"batch_size": job.batch, "shuffle": False, "dtype": job.dtype, "progress": False, **options}

    def prepare(laps):
        model.load_state_dict(initial)
        optimizer = getattr(nn, kind)(model.parameters(), **arguments)
        X, y, loss = job.data[0], job.y, getattr(nn, job.loss_name)
        calls, epochs = [(X, y)], laps * job.epochs
        if stepwise:
            calls, epochs = list(zip(job.batched(X), job.batched(y), strict=True)) * epochs, 1

        def train():
            for data in calls:
                nn.fit(model, *data, loss=loss, optimizer=optimizer, epochs=epochs, **options)
            return model

        return train

    return prepare


def weights(model):
    return [array.T for array in model.state_dict().values()]


def predictor(job, X):
    model = mlp(job)
    return lambda: model.predict(X)


class ByHand(nn.Module):
    """A ReLU classifier as a micrograd user writes it, with builtin `sum` and `*`."""

    def __init__(self, job):
        self.layers = [
            ([neuron.w for neuron in layer.neurons], [neuron.b for neuron in layer.neurons])
            for layer in mlp(job).layers
        ]

    def forward(self, x):
        for rows, biases in self.layers:
            zs = [
                sum((w * xi for w, xi in zip(row, x, strict=True)), bias)
                for row, bias in zip(rows, biases, strict=True)
            ]
            x = [z.relu() for z in zs]
        return zs
