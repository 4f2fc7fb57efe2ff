"""The jobs through `nn.fit`."""

import numpy as np

import nn
from autograd import Value, dot, mean, relu, softmax, take

from . import CLASSES, RATE


def normalised(x):
    scale = 1 / (dot(x, x) / len(x) + 1e-5).sqrt()
    return [xi * scale for xi in x]


def linear(matrix, x):
    return [dot(row, x) for row in matrix]


def added(x, y):
    return [a + b for a, b in zip(x, y, strict=True)]


class Transformer(nn.Module):
    """One block with causal attention, in lists of plain Values. It gives logits after every token."""

    def __init__(self, tokens, symbols, width, heads, hidden):
        rng = np.random.default_rng(0)

        def matrix(n_out, n_in):
            return [list(map(Value, row)) for row in rng.normal(0, n_in**-0.5, (n_out, n_in)).tolist()]

        self.symbols, self.positions = matrix(symbols, width), matrix(tokens, width)
        self.query, self.key, self.value, self.mix = (matrix(width, width) for _ in range(4))
        self.up, self.down, self.head = matrix(hidden, width), matrix(width, hidden), matrix(symbols, width)
        self.span = width // heads

    def forward(self, tokens):
        keys, values, logits = [], [], []
        for token, position in zip(tokens, self.positions, strict=True):
            x = added(take(self.symbols, token), position)
            seen, attended = normalised(x), []
            query = linear(self.query, seen)
            keys.append(linear(self.key, seen))
            values.append(linear(self.value, seen))
            for start in range(0, len(x), self.span):
                head = slice(start, start + self.span)
                shares = softmax([dot(query[head], key[head]) * self.span**-0.5 for key in keys])
                attended += linear(zip(*(value[head] for value in values), strict=True), shares)
            x = added(x, linear(self.mix, attended))
            x = added(x, linear(self.down, [z.relu() for z in linear(self.up, normalised(x))]))
            logits += linear(self.head, x)
        return logits


def loss_at_each_token(logits, targets):
    count = len(logits) // len(targets)
    return mean(
        [nn.cross_entropy_with_logits(logits[k * count : (k + 1) * count], t) for k, t in enumerate(targets)]
    )


class Reader(nn.Module):
    """Classifies a sequence by an LSTM's last state."""

    def __init__(self, n_in, width):
        self.lstm, self.head = nn.LSTM(n_in, width, seed=0), nn.Layer(width, CLASSES, None, seed=1)

    def forward(self, x):
        return self.head(self.lstm(x)[-1])


class GatedReader(nn.Module):
    """Likewise by a GRU's."""

    def __init__(self, n_in, width):
        self.gru, self.head = nn.GRU(n_in, width, seed=0), nn.Linear(width, CLASSES, seed=1)

    def forward(self, x):
        return self.head(self.gru(x)[-1])


class Residual(nn.Module):
    """A convolution, a residual one with batch norm, and a pool whose windows overlap."""

    def __init__(self, side, channels):
        self.stem = nn.Conv2d(1, channels, 3, padding="same", seed=0)
        self.body, self.norm = (
            nn.Conv2d(channels, channels, 3, padding="same", seed=1),
            nn.BatchNorm(channels),
        )
        self.pool, self.head = (
            nn.MaxPool2d(3, 2),
            nn.Linear(channels * ((side - 1) // 2) ** 2, CLASSES, seed=2),
        )

    def forward(self, x):
        x = relu(self.stem(x))
        return self.head(self.pool(x + self.norm(self.body(x))).ravel())


def model(job):
    rng = np.random.default_rng(0)

    def layer(n_in, n_out=CLASSES, activation=None):
        return nn.Layer(n_in, n_out, activation, seed=rng)

    match job.kind, *job.sizes:
        case "cnn", side, kernel, first, second:
            steps = []
            for channels in (1, first), (first, second):
                steps += nn.Conv2d(*channels, kernel, seed=rng), nn.MaxPool2d(2), "relu"
                side = (side - kernel + 1) // 2
            return nn.Sequential(*steps, nn.Flatten(), layer(second * side * side))
        case "transformer", *sizes:
            return Transformer(*sizes)
        case "lstm", _, n_in, width:
            return Reader(n_in, width)
        case "gru", _, n_in, width:
            return GatedReader(n_in, width)
        case "residual", *sizes:
            return Residual(*sizes)
        case "mlp", n_in, *hidden:
            return nn.MLP(n_in, [*hidden, CLASSES], seed=rng, dropout=job.dropout)
        case "batch_norm", n_in, a, b:
            steps = layer(n_in, a), nn.BatchNorm(a), "relu", layer(a, b), nn.BatchNorm(b), "relu"
            return nn.Sequential(*steps, layer(b))
        case "embedding", count, symbols, width, hidden:
            table = nn.Embedding(symbols, width, seed=rng)
            return nn.Sequential(table, layer(count * width, hidden, "relu"), layer(hidden))


def forms(job):
    return [{}]


def trainer(job, **options):
    net, (X, y) = model(job), job.data
    initial = net.state_dict()
    loss = loss_at_each_token if job.kind == "transformer" else nn.cross_entropy_with_logits
    options |= {"loss": loss, "batch_size": job.batch, "shuffle": False, "seed": 0, "progress": False}

    def prepare(laps):
        net.load_state_dict(initial)
        optimizer = nn.SGD(net.parameters(), lr=RATE)

        def train():
            nn.fit(net, X, y, optimizer=optimizer, epochs=laps, **options)
            return net

        return train

    return prepare


def weights(job, net):
    state = net.state_dict()
    return [state[name] for name in job.initial]
