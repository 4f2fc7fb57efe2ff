"""A character GPT from plain Values. It learns from the Python language reference, and writes some more.

The text ships with Python, for `help()`. It is the Python Software Foundation's, under the PSF License.
"""

import argparse
import re
from pydoc_data.topics import topics

import numpy as np

import nn
from autograd import Value, dot, mean, softmax, take

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=10_000)
parser.add_argument("--width", type=int, default=32)
parser.add_argument("--context", type=int, default=16, help="how many characters it looks back")
options = parser.parse_args()
STEPS, WIDTH, CONTEXT, HEADS, BATCH = options.steps, options.width, options.context, 4, 16

# The topics repeat each other, so each paragraph is kept once: otherwise none would be truly held out.
paragraphs = dict.fromkeys(re.split(r"\n\s*\n", "\n\n".join(topics.values()).lower()))
text = re.sub(r"[^a-z.,]+", " ", " ".join(paragraphs))
alphabet, codes = np.unique(list(text), return_inverse=True)
rng = np.random.default_rng(0)


def matrix(rows, columns):
    return [[Value(w) for w in row] for row in rng.normal(0, 0.5 / columns**0.5, (rows, columns))]


def linear(weights, x):
    return [dot(row, x) for row in weights]


def add(xs, ys):
    return [x + y for x, y in zip(xs, ys, strict=True)]


def normalised(x):
    scale = 1 / (dot(x, x) / len(x) + 1e-5).sqrt()
    return [each * scale for each in x]


def attend(query, keys, values):
    """Each head averages its part of the values, by how well its part of each key matches the query's."""
    size, mixed = WIDTH // HEADS, []
    for start in range(0, WIDTH, size):
        part = slice(start, start + size)
        shares = softmax([dot(query[part], key[part]) / size**0.5 for key in keys])
        mixed += [dot(shares, [value[k] for value in values]) for k in range(start, start + size)]
    return mixed


class GPT(nn.Module):
    def __init__(self):
        self.symbols, self.positions = matrix(len(alphabet), WIDTH), matrix(CONTEXT, WIDTH)
        self.query, self.key, self.value, self.merge = (matrix(WIDTH, WIDTH) for _ in range(4))
        self.widen, self.narrow = matrix(4 * WIDTH, WIDTH), matrix(WIDTH, 4 * WIDTH)
        self.head = matrix(len(alphabet), WIDTH)

    def forward(self, characters):
        """After each character, the logits of the next. A position sees only itself and those before."""
        keys, values, logits = [], [], []
        for character, position in zip(characters, self.positions, strict=True):
            x = add(take(self.symbols, character), position)
            seen = normalised(x)
            keys.append(linear(self.key, seen))
            values.append(linear(self.value, seen))
            x = add(x, linear(self.merge, attend(linear(self.query, seen), keys, values)))
            x = add(x, linear(self.narrow, [z.relu() for z in linear(self.widen, normalised(x))]))
            logits.append(linear(self.head, normalised(x)))
        return logits


def loss(logits, following):
    return mean(map(nn.cross_entropy_with_logits, logits, following))


def windows(codes, count):
    """Stretches of text from random places, and each of them one character on."""
    drawn = codes[rng.integers(len(codes) - CONTEXT, size=(count, 1)) + np.arange(CONTEXT + 1)]
    return drawn[:, :-1], drawn[:, 1:]


model, (training, held_out) = GPT(), np.split(codes, [len(codes) * 9 // 10])
optimizer = nn.AdamW(model.parameters(), lr=lambda step: 0.01 * (1 - step / STEPS))
X, y = windows(training, STEPS * BATCH)
nn.fit(model, X, y, loss=loss, optimizer=optimizer, epochs=1, batch_size=BATCH, seed=0, dtype="float32")
surprise = nn.evaluate(model, *windows(held_out, 2000), loss)
print(f"{len(optimizer.params):,} weights, {len(text):,} characters: held-out loss {surprise:.2f} nats")

written = windows(held_out, 5)[0]
for _ in range(80):
    logits = model.predict(written[:, -CONTEXT:])[:, -len(alphabet) :]
    written = np.column_stack([written, np.argmax(logits / 0.6 + rng.gumbel(size=logits.shape), axis=1)])
print(*("".join(line) for line in alphabet[written]), sep="\n")
