"""An autograd engine and a neural network from nothing. docs/build-it-yourself.md explains each part."""

import math
import random


class Value:
    def __init__(self, data, *links):
        self.data, self.grad = data, 0.0
        self.links = links  # a pair for each operand: the operand, and our slope with respect to it

    def __add__(self, other):
        other = other if isinstance(other, Value) else Value(other)
        return Value(self.data + other.data, (self, 1.0), (other, 1.0))

    def __mul__(self, other):
        other = other if isinstance(other, Value) else Value(other)
        return Value(self.data * other.data, (self, other.data), (other, self.data))

    def __pow__(self, n):
        return Value(self.data**n, (self, n * self.data ** (n - 1)))

    def tanh(self):
        y = math.tanh(self.data)
        return Value(y, (self, 1 - y * y))

    def __sub__(self, other):
        return self + other * -1

    __radd__, __rmul__ = __add__, __mul__  # for 2 + x and 2 * x


def backward(result):
    order, seen = [], set()

    def visit(node):  # lists a node after all of its operands
        if node not in seen:
            seen.add(node)
            for operand, _ in node.links:
                visit(operand)
            order.append(node)

    visit(result)
    result.grad = 1.0
    for node in reversed(order):
        for operand, slope in node.links:
            operand.grad += node.grad * slope  # the chain rule


class MLP:
    def __init__(self, n_in, widths, rng):
        self.layers = []  # a layer is a list of neurons, and a neuron is its weights and then its bias
        for width in widths:
            self.layers.append([[Value(rng.uniform(-1, 1)) for _ in range(n_in + 1)] for _ in range(width)])
            n_in = width

    def __call__(self, xs):
        for layer in self.layers:
            sums = [sum(w * x for w, x in zip(neuron, [*xs, 1.0], strict=True)) for neuron in layer]
            xs = [s.tanh() for s in sums]
        return sums  # the last layer has no tanh, so it can give any number

    def parameters(self):
        return [w for layer in self.layers for neuron in layer for w in neuron]


X, Y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
model = MLP(2, [4, 1], random.Random(0))
for _ in range(500):
    loss = sum((model(x)[0] - y) ** 2 for x, y in zip(X, Y, strict=True)) * (1 / len(X))
    for w in model.parameters():
        w.grad = 0.0
    backward(loss)
    for w in model.parameters():
        w.data -= 0.2 * w.grad
print([f"{model(x)[0].data:z.2f}" for x in X])
