"""Differentiate an expression, draw it, check a network's gradients, and train on XOR and on real digits."""

from pathlib import Path

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import MinMaxScaler

import nn
from autograd import Value, draw, gradcheck

Path("output").mkdir(exist_ok=True)

# An expression records its graph, and backward gives each node its gradient.
x, w, b = Value(2.0, label="x"), Value(-0.5, label="w"), Value(1.5, label="b")
y = (x * w + b).tanh()
y.backward()
print(f"y = tanh(x * w + b) = {y:.4f}, dy/dx = {x.grad:.4f}, dy/dw = {w.grad:.4f}")
draw(y).save("output/graph.svg")
print("Its graph is in output/graph.svg")

# A network is the same kind of graph. Compare its gradients with numerical ones.
xor = nn.MLP(2, [8, 1], activation="tanh", output="sigmoid", seed=0)
report = gradcheck(lambda: nn.binary_cross_entropy(xor([0.5, -1.0]), 1), params=xor.parameters())
print(f"Gradient check: {report.checked} weights, largest error {report.max_error:.1e}")

# XOR's four rows are its whole truth table, so this shows fitting, not generalisation.
table, truth = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
nn.fit(xor, table, truth, optimizer=nn.Adam(xor.parameters(), lr=0.05), epochs=500, seed=0)
print(f"XOR: {xor.predict(table).round(3)} for the truth table {truth}")

# Handwritten digits 0 to 4, with a fifth held out. fit compiles the model's graph to machine code.
X, labels = load_digits(n_class=5, return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, labels, test_size=0.2, stratify=labels, random_state=0)
scaler = MinMaxScaler().fit(X_train)
model = nn.MLP(64, [32, 16, 5], output="softmax", seed=0)
nn.fit(model, scaler.transform(X_train), y_train, epochs=200, seed=0)
accuracy = nn.accuracy(model, scaler.transform(X_test), y_test)
print(f"Digits 0-4: {accuracy:.1%} of {len(y_test)} held-out images")
