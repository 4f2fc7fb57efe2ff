"""The job in PyTorch, with its fused losses and optimisers, and no modules or data loader in the way."""

import torch
from torch.nn import functional

from . import OPTIMIZERS

THREADS = torch.get_num_threads()
FORMS = [{"threads": threads} for threads in {1, THREADS}]

LOSSES = {
    "mse": functional.mse_loss,
    "hinge": lambda z, t: torch.relu(1 - t * z).mean(),
    "binary_cross_entropy": functional.binary_cross_entropy_with_logits,
    "cross_entropy": functional.cross_entropy,
}


def initial(job):
    return [torch.tensor(array.T.copy(), requires_grad=True) for layer in job.initial for array in layer]


def forward(job, params, x):
    activation = getattr(functional, job.activation)
    for w, b in zip(params[:-2:2], params[1:-2:2], strict=True):
        x = activation(functional.linear(x, w, b))
    return functional.linear(x, *params[-2:])


def trainer(job, threads=THREADS):
    kind, arguments = OPTIMIZERS[job.optimizer]
    fused, loss = {} if kind == "RMSprop" else {"fused": True}, LOSSES[job.criterion]
    batches = list(zip(*(torch.tensor(job.batched(array)) for array in (job.data[0], job.y)), strict=True))

    def prepare(laps):
        torch.set_num_threads(threads)
        params = initial(job)
        optimizer = getattr(torch.optim, kind)(params, **arguments, **fused)

        def train():
            for _ in range(laps * job.epochs):
                for x, t in batches:
                    optimizer.zero_grad()
                    loss(forward(job, params, x), t).backward()
                    optimizer.step()
            return params

        return train

    return prepare


def weights(params):
    return [tensor.detach().numpy().T for tensor in params]


def predictor(job, X):
    torch.set_num_threads(THREADS if len(X) > 8192 else 1)  # waking threads costs more than a few rows
    params, blocks = [tensor.detach() for tensor in initial(job)], torch.from_numpy(X).split(8192)
    # Blocks of rows keep the hidden layers in the cache.
    return lambda: torch.cat([forward(job, params, x).softmax(dim=1) for x in blocks])
