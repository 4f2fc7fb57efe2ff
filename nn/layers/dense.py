"""Dense layers, and stacks of layers: `Neuron`, `Layer`, `Linear`, `Sequential` and `MLP`."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np

from autograd import dot, softmax
from autograd.arrays.array import ValueArray, value_array
from autograd.arrays.elementwise import each
from autograd.engine.graph import as_value, now
from autograd.engine.reductions import Vector, vector
from autograd.engine.value import Value
from autograd.tracing.collector import collector_paused
from autograd.tracing.cuts import as_values

from ..arguments import amount, count
from ..holdings import Tensor
from ..module import Module
from ..rows import array_of, as_row, ending_in, flat, shaped, stays_whole
from .activations import Activation, activate, checked, name_of
from .dropout import Dropout
from .init import Init, initial, leaves, suited_to


@lru_cache(maxsize=1)
def _roles(n_in: int) -> list[str]:
    """The names of a neuron's weights, which the neurons of a layer share."""
    return [*(f"w{index}" for index in range(n_in)), "b"]


def _describe(step: Module | Activation) -> str:
    return getattr(step, "__name__", None) or repr(step)


def _gathered(weights: list[Value], *shape: int) -> ValueArray:
    """Weights that neurons hold, as an array. It is read-only, since a new item would not reach them."""
    array = value_array(weights, shape)
    array.flags.writeable = False
    return array


class Neuron(Module):
    """`activation(dot(w, x) + b)`. The arguments are those of `MLP`."""

    _kind = "neuron"

    def __init__(
        self,
        n_in: int,
        activation: Activation = "relu",
        init: Init = None,
        bias_init: Init = "zeros",
        seed: Any = None,
        *,
        fan_out: int = 1,
    ) -> None:
        n_in, rng = count("n_in", n_in), np.random.default_rng(seed)
        self.activation = checked(activation)
        init = suited_to(activation) if init is None else init
        self.w = list(map(Value, initial(init, rng, n_in, n_in, fan_out)))
        self.b = Value(initial(bias_init, rng, 1, n_in, fan_out)[0])
        self._name_parts()

    def _name_parts(self) -> None:
        place, vars(self)["_named"] = self._place, True
        for weight, role in zip([*self.w, self.b], _roles(len(self.w)), strict=True):
            if isinstance(weight, Value) and weight.place is None:
                weight.place, weight.role = place, role

    @property
    def weight(self) -> ValueArray:
        """`w` as an array."""
        return _gathered(self.w, len(self.w))

    @property
    def bias(self) -> Value:
        """`b`."""
        return self.b

    def forward(self, x: Any) -> Any:
        """The neuron's output, a Value."""
        if type(x) is not Vector or len(x) != len(self.w):
            x = flat(type(self).__name__, x, len(self.w))
        return activate(self.activation, dot(self.w, x) + self.b)

    def _key(self, name: str) -> str:
        return {"w": "weight", "b": "bias"}.get(name, name)

    def __repr__(self) -> str:
        return f"Neuron({len(self.w)}, activation={_describe(self.activation)})"


class Layer(Module):
    """`n_out` neurons over the same inputs. The arguments are those of `MLP`."""

    _kind = "layer"

    def __init__(
        self,
        n_in: int,
        n_out: int,
        activation: Activation = "relu",
        init: Init = None,
        bias_init: Init = "zeros",
        seed: Any = None,
    ) -> None:
        n_out, rng = count("n_out", n_out), np.random.default_rng(seed)
        init = suited_to(activation) if init is None else init
        with collector_paused():
            self.neurons = [Neuron(n_in, None, init, bias_init, rng, fan_out=n_out) for _ in range(n_out)]
        self.activation = activation
        self._name_parts()

    @property
    def n_in(self) -> int:
        """The number of inputs."""
        return len(self.neurons[0].w)

    @property
    def weight(self) -> ValueArray:
        """The neurons' own weights, in the shape (n_out, n_in). Assign another layer's to share them."""
        return _gathered([w for neuron in self.neurons for w in neuron.w], len(self.neurons), self.n_in)

    @weight.setter
    def weight(self, weights: Any) -> None:
        for neuron, row in zip(self.neurons, self._like(self.weight, weights), strict=True):
            neuron.w = row

    @property
    def bias(self) -> ValueArray:
        """The neurons' own biases."""
        return _gathered([neuron.b for neuron in self.neurons], len(self.neurons))

    @bias.setter
    def bias(self, biases: Any) -> None:
        for neuron, bias in zip(self.neurons, self._like(self.bias, biases), strict=True):
            neuron.b = bias

    def _like(self, old: ValueArray, new: Any) -> Any:
        """New leaves for the place of some old ones, as lists."""
        array = shaped("Layer", new, *old.shape, what="block of weights")
        if not all(isinstance(x, Value) and not x.op for x in array.flat):
            raise TypeError("a Layer's weights must be leaves. To set their numbers, assign to .data")
        return array.tolist()

    @property
    def activation(self) -> Activation:
        """The activation of the layer's neurons, or "softmax" over them all."""
        return "softmax" if self._softmax else self.neurons[0].activation

    @activation.setter
    def activation(self, activation: Activation) -> None:
        joint = checked(activation, softmax=True) in ("softmax", softmax)
        if joint and len(self.neurons) == 1:
            raise ValueError(
                'softmax over one output is always 1: use "sigmoid", or an output for each class'
            )
        self._softmax = joint
        for neuron in self.neurons:
            neuron.activation = None if joint else activation

    def forward(self, x: Any) -> Any:
        """The outputs of the neurons, as an array."""
        x = vector(flat(type(self).__name__, x, self.n_in))
        outputs = [neuron.forward(x) for neuron in self.neurons]
        return softmax(outputs) if self._softmax else value_array(outputs, (len(outputs),))

    def _tensors(self, prefix: str, around: set[int]) -> Iterator[tuple[str, Tensor]]:
        weights, biases = [w for n in self.neurons for w in n.w], [n.b for n in self.neurons]
        yield f"{prefix}weight", Tensor((len(biases), self.n_in), weights)
        yield f"{prefix}bias", Tensor((len(biases),), biases)
        packed = {
            f"{prefix}neurons.{k}.{name}" for k in range(len(self.neurons)) for name in ("weight", "bias")
        }
        yield from (entry for entry in super()._tensors(prefix, around) if entry[0] not in packed)

    def __repr__(self) -> str:
        return f"Layer({self.n_in}, {len(self.neurons)}, activation={_describe(self.activation)})"


class Linear(Module):
    """`weight @ x + bias` along the row's last axis, with no activation.

    `init` and `bias_init` are those of `MLP`.

    >>> Linear(3, 2, init=1, bias_init=0)([1, 2, 3]).data
    array([6., 6.])
    """

    _kind = "layer"

    def __init__(
        self,
        n_in: int,
        n_out: int,
        bias: bool = True,
        *,
        init: Init = "pytorch",
        bias_init: Init = "pytorch",
        seed: Any = None,
    ) -> None:
        n_in, n_out, rng = count("n_in", n_in), count("n_out", n_out), np.random.default_rng(seed)
        if not isinstance(bias, (bool, np.bool_)):
            raise TypeError(f"bias must be True or False, got {bias!r}. For an activation, use Layer")
        self.weight = leaves(initial(init, rng, n_out * n_in, n_in, n_out), n_out, n_in)
        self.bias = leaves(initial(bias_init, rng, n_out, n_in, n_out), n_out) if bias else None

    def forward(self, x: Any) -> np.ndarray:
        """Shape (..., n_in) in, and (..., n_out) out."""
        x, start = ending_in("Linear", x, self.weight.shape[1]), now()
        products = self.weight @ x if x.ndim == 1 else x @ self.weight.T
        return self._tagged(products if self.bias is None else products + self.bias, start)

    def __repr__(self) -> str:
        n_out, n_in = self.weight.shape
        return f"Linear({n_in}, {n_out}{', bias=False' * (self.bias is None)})"


def _unwrapped(outputs: Any) -> Any:
    is_one = len(outputs) == 1 if isinstance(outputs, list) else getattr(outputs, "shape", None) == (1,)
    return outputs[0] if is_one else outputs


def _activated(activation: Activation, x: Any) -> Any:
    """An activation on a row of any shape. Softmax acts along the last axis."""
    zs, name = array_of("Sequential", x), name_of(activation)
    zs = as_values(zs if zs.ndim else zs.reshape(1))
    if name == "softmax":
        return softmax(as_row(zs))
    if stays_whole(zs) and not callable(name):  # each call of a user's function may do something else
        return each(lambda z: activate(name, as_value(z)), zs)
    return value_array([activate(name, as_value(z)) for z in zs.ravel().tolist()], zs.shape)


def _check_order(before: Module | Activation, step: Module | Activation) -> None:
    """Refuse an activation that was meant as a Layer's only one, as it would be after PyTorch's Linear."""
    if isinstance(before, Layer) and name_of(before.activation) == "relu" and not isinstance(step, Module):
        name = name_of(step)
        if isinstance(name, str) and name not in ("relu", "linear"):
            sizes = f"{before.n_in}, {len(before.neurons)}"
            raise ValueError(
                f"Layer({sizes}) ends in a ReLU, so the {name} after it would never see a number below 0. "
                f"Use Linear({sizes}), which has no activation"
            )


class Sequential(Module):
    """Steps applied in turn. Each is a module, or an activation (a name or a function of one Value)."""

    def __init__(self, *steps: Module | Activation) -> None:
        self.steps = [step if isinstance(step, Module) else checked(step, softmax=True) for step in steps]
        for before, step in pairwise(self.steps):
            _check_order(before, step)
        self._name_parts()

    def forward(self, x: Any) -> Any:
        """The last step's output: a Value if there is one, else an array."""
        for step in self.steps:
            x = step(x) if isinstance(step, Module) else _activated(step, x)
        return _unwrapped(x)

    def _key(self, name: str) -> str:
        return name.removeprefix("steps.")  # as torch.nn.Sequential names them

    def __repr__(self) -> str:
        return f"Sequential({', '.join(map(_describe, self.steps))})"


class MLP(Module):
    """A multilayer perceptron on `n_in` inputs, with a layer for each of `sizes`.

    - `activation`: for the hidden layers, a name, a function, or a list of one for each.
    - `output`: the last layer's activation, which may also be "softmax". None is linear.
    - `init`, `bias_init`: "he", "xavier", "lecun", "pytorch", "normal", "uniform", "zeros", "ones",
      a number, or a function `(rng, fan_in, fan_out)` that returns one weight.
      By default `init` suits the activation.
    - `seed`: the only source of randomness.
    - `dropout`: the rate of a `Dropout` after each hidden layer.

    >>> len(MLP(2, [4, 1], seed=0).parameters())
    17
    """

    dropout: Dropout | None = None

    def __init__(
        self,
        n_in: int,
        sizes: Sequence[int],
        activation: Activation | Sequence[Activation] = "relu",
        output: Activation = None,
        init: Init = None,
        bias_init: Init = "zeros",
        seed: Any = None,
        dropout: float = 0.0,
    ) -> None:
        dropout = amount("dropout", dropout, below=1)
        widths = [count("each of sizes", size) for size in sizes] if isinstance(sizes, Iterable) else []
        if not widths:
            raise ValueError(f"sizes must list the width of each layer, such as [16, 1], got {sizes!r}")
        if isinstance(activation, (list, tuple)):
            hidden = [checked(own) for own in activation]
        else:
            hidden = [checked(activation)] * (len(widths) - 1)
        if len(hidden) != len(widths) - 1:
            raise ValueError(f"there are {len(widths) - 1} hidden layers but {len(hidden)} activations")
        rng = np.random.default_rng(seed)
        self.layers = [
            Layer(fan_in, fan_out, own, init, bias_init, rng)
            for fan_in, fan_out, own in zip([n_in, *widths], widths, [*hidden, output], strict=False)
        ]
        if dropout:
            self.dropout = Dropout(dropout, seed=rng)
        self._name_parts()

    def forward(self, x: Any) -> Any:
        """A Value if there is one output, else an array."""
        x = flat(type(self).__name__, x, self.layers[0].n_in) if isinstance(self.layers[0], Layer) else x
        for depth, layer in enumerate(self.layers):
            x = layer(self.dropout(x) if depth and self.dropout else x)
        return _unwrapped(x)

    def __repr__(self) -> str:
        dropout = f", dropout={self.dropout.p:g}" if self.dropout else ""
        return f"MLP({', '.join(map(repr, self.layers))}{dropout})"
