"""Three classic ways to learn XOR. Its four rows are a truth table, not a test of generalisation."""

from pathlib import Path

import nn
from nn import plot

Path("output").mkdir(exist_ok=True)
X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
print("XOR's four rows are a truth table: fitting them is no test of generalisation.")

# Sigmoids throughout and weights from N(0, 1/fan_in). A sigmoid output gets binary cross-entropy.
sigmoid = nn.MLP(2, [4, 1], activation="sigmoid", output="sigmoid", init="lecun", seed=0)
history = nn.fit(sigmoid, X, y, optimizer=nn.SGD(sigmoid.parameters(), lr=2), epochs=10_000, batch_size=None)
print(f"2-4-1 sigmoid: loss {history.loss[-1]:.5f}, outputs {sigmoid.predict(X).round(3)}")
plot.history(history).figure.savefig("output/xor_loss.png")
plot.decision_boundary(sigmoid, X, y).figure.savefig("output/xor_probability.png")

# Hidden tanh units and weights from U(-1, 1). The picture shows how they recode each input.
tanh = nn.MLP(2, [4, 1], activation="tanh", output="sigmoid", init="uniform", seed=0)
nn.fit(tanh, X, y, optimizer=nn.SGD(tanh.parameters(), lr=0.3), epochs=5_000, batch_size=None)
print(f"2-4-1 tanh: {nn.accuracy(tanh, X, y):.0%} right, outputs {tanh.predict(X).round(3)}")
plot.activations(tanh, X)[0].figure.savefig("output/xor_activations.png")
plot.network(tanh).figure.savefig("output/xor_network.png")

# The smallest network that can do it, one row a step. Some seeds stall, so try ten.
errors = []
for seed in range(10):
    layers = nn.MLP(2, [2, 1], activation="sigmoid", init="normal", bias_init="normal", seed=seed)
    small = nn.Sequential("sigmoid", layers)
    nn.fit(small, X, y, optimizer=nn.SGD(small.parameters(), lr=0.1), epochs=50_000, batch_size=1, seed=seed)
    errors.append(abs(small.predict(X) - y).max())
print(f"2-2-1, squared error: {sum(error < 0.1 for error in errors)} of 10 seeds have all outputs within 0.1")
print("  largest error for each seed:", *(f"{error:.1g}" for error in errors))
