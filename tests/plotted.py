"""Small models to plot, and ways to read back what a plot put on its axes."""

import numpy as np
from matplotlib.contour import ContourSet

import nn
from autograd import Value, dot

X = np.array([[-1.0, -1.0], [-1.0, 1.0], [1.0, -1.0], [1.0, 1.0], [0.8, 0.0]])
RIGHT = (X[:, 0] > 0).astype(int)


def linear(weight, bias, output=None):
    model = nn.MLP(len(weight[0]), [len(weight)], output=output)
    model.load_state_dict({"layers.0.weight": weight, "layers.0.bias": bias})
    return model


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def cells(ax):
    return np.asarray(ax.images[0].get_array())


def contours(ax, filled):
    return [each for each in ax.collections if isinstance(each, ContourSet) and each.filled == filled]


def scatters(ax):
    return [each for each in ax.collections if not isinstance(each, ContourSet)]


def is_tint_of(pale, full):
    pale, full = 1 - np.array(pale[:3]), 1 - np.array(full[:3])
    return pale.any() and np.allclose(pale / pale.sum(), full / full.sum(), atol=0.02)


class Custom(nn.Module):
    def __init__(self):
        self.first, self.second = nn.Layer(2, 3, None, seed=0), nn.Layer(3, 1, None, seed=1)

    def forward(self, x):
        return self.second([z.sin() for z in self.first(x)])


class Line(nn.Module):
    def __init__(self):
        self.slopes, self.offset = [Value(1.0), Value(-2.0)], Value(0.5)

    def forward(self, x):
        return dot(x, self.slopes) + self.offset
