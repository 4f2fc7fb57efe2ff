"""The jobs in PyTorch, by its fused functions. An Embedding's gradient is sparse."""

import torch
from torch.nn import functional

from ..networks.with_torch import FORMS, THREADS
from . import RATE


def dense(p, name, x):
    return functional.linear(x, p[f"{name}.weight"], p[f"{name}.bias"])


def cnn(job, p, x):
    for k in 0, 3:
        x = functional.max_pool2d(functional.conv2d(x, p[f"{k}.weight"], p[f"{k}.bias"]), 2).relu()
    return dense(p, 7, x.flatten(1))


def transformer(job, p, tokens):
    count, _, width, heads, _ = job.sizes
    x = functional.embedding(tokens, p["symbols"]) + p["positions"]
    seen = functional.rms_norm(x, [width], eps=1e-5)
    parts = (functional.linear(seen, p[name]) for name in ("query", "key", "value"))
    parts = (part.view(len(x), count, heads, -1).transpose(1, 2) for part in parts)
    attended = functional.scaled_dot_product_attention(*parts, is_causal=True)
    x = x + functional.linear(attended.transpose(1, 2).flatten(2), p["mix"])
    hidden = functional.linear(functional.rms_norm(x, [width], eps=1e-5), p["up"]).relu()
    return functional.linear(x + functional.linear(hidden, p["down"]), p["head"]).flatten(0, 1)


def lstm(job, p, x):
    rest = x.new_zeros(1, len(x), job.sizes[2])
    params = [p[f"lstm.{name}_l0"] for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")]
    _, last, _ = torch.lstm(x, (rest, rest), params, True, 1, 0.0, True, False, True)  # as nn.LSTM calls it
    return dense(p, "head", last[0])


def gru(job, p, x):
    params = [p[f"gru.{name}_l0"] for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")]
    _, last = torch.gru(x, x.new_zeros(1, len(x), job.sizes[2]), params, True, 1, 0.0, True, False, True)
    return dense(p, "head", last[0])


def residual(job, p, x):
    x = functional.conv2d(x, p["stem.weight"], p["stem.bias"], padding=1).relu()
    body = functional.conv2d(x, p["body.weight"], p["body.bias"], padding=1)
    own = (p[f"norm.{name}"] for name in ("running_mean", "running_var", "weight", "bias"))
    x = x + functional.batch_norm(body, *own, training=True)
    return dense(p, "head", functional.max_pool2d(x, 3, 2).flatten(1))


def mlp(job, p, x):
    for k in 0, 1:
        x = functional.dropout(dense(p, f"layers.{k}", x).relu(), job.dropout)
    return dense(p, "layers.2", x)


def batch_norm(job, p, x):
    for k in 0, 3:
        own = (p[f"{k + 1}.{name}"] for name in ("running_mean", "running_var", "weight", "bias"))
        x = functional.batch_norm(dense(p, k, x), *own, training=True).relu()
    return dense(p, 6, x)


def embedding(job, p, x):
    return dense(p, 2, dense(p, 1, functional.embedding(x, p["0.weight"], sparse=True).flatten(1)).relu())


def forms(job):
    return FORMS


def trainer(job, threads=THREADS):
    forward = globals()[job.kind]
    batches = list(zip(*(torch.tensor(job.batched(array)) for array in job.data), strict=True))

    def prepare(laps):
        torch.set_num_threads(threads)
        p = {name: torch.tensor(w, requires_grad="running" not in name) for name, w in job.initial.items()}
        trained = [w for w in p.values() if w.requires_grad]
        optimizer = torch.optim.SGD(trained, lr=RATE, fused=job.kind != "embedding")

        def train():
            for x, t in batches * laps:
                optimizer.zero_grad()
                functional.cross_entropy(forward(job, p, x), t.ravel()).backward()
                optimizer.step()
            return p

        return train

    return prepare


def weights(job, p):
    return [w.detach().numpy() for w in p.values()]
