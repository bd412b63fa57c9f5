"""Inputs that every process makes alike."""

import sys
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

# The examples' networks are the ones timed.
sys.path.insert(0, str(Path(__file__).parent.parent / "examples"))


def normal(*shape: int, seed: int = 0) -> np.ndarray:
    """Return float32 normal deviates."""
    return np.random.default_rng([seed, *shape]).standard_normal(shape, dtype=np.float32)


def filters(outputs: int, inputs: int) -> np.ndarray:
    """Return 3x3 convolution weights that keep the scale of their input."""
    return normal(outputs, inputs, 3, 3) / np.float32(3 * inputs**0.5)


GREY = 114  # of the bars around a letterboxed frame
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
SMALL_CNN_CHANNELS = (3, 32, 64, 128)


def frames(shape: tuple[int, ...]) -> np.ndarray:
    """Return random uint8 pixels."""
    return np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)


def letterbox(frame: tuple[int, int], side: int) -> tuple[list[int], list[int]]:
    """Return the size at which a frame fits a square, and the left, right, top and bottom bars."""
    size = [length * side // max(frame) for length in frame]
    return size, [(side - length + end) // 2 for length in size[::-1] for end in (0, 1)]


def labels(count: int) -> np.ndarray:
    """Return class numbers below 10."""
    return np.arange(count) % 10


def tokens(count: int) -> np.ndarray:
    """Return one sequence of GPT-2's token numbers."""
    return np.random.default_rng(0).integers(50_000, size=(1, count))


def causal_attention(F: Any, operands: list[Any], backward: bool) -> Callable[[], Any]:
    """Return a call for query, key, value and the result's gradient, in either library."""
    *inputs, grad = operands

    def with_gradients() -> Any:
        for x in inputs:
            x.requires_grad, x.grad = True, None
        forward().backward(grad)
        return inputs[1].grad

    forward = partial(F.scaled_dot_product_attention, *inputs, is_causal=True)
    return with_gradients if backward else forward


def initial_state(model: Any) -> dict[str, np.ndarray]:
    """Return weights and statistics, for either library's model, that keep activations in scale."""

    def initial(name: str, shape: tuple[int, ...]) -> np.ndarray:
        if not shape:  # a count of batches
            return np.zeros((), np.int64)
        if len(shape) > 1:
            return normal(*shape) * np.float32(np.sqrt(2 / np.prod(shape[1:])))
        return normal(*shape) / 10 + name.endswith(("weight", "running_var"))

    return {name: initial(name, tuple(x.shape)) for name, x in model.state_dict().items()}


def bias_gelu(x: Any, bias: Any, tanh: Callable[[Any], Any]) -> Any:
    """Return the tanh approximation of GELU, written out in operators."""
    h = x + bias
    return 0.5 * h * (1 + tanh(0.7978845608028654 * (h + 0.044715 * h**3)))


def small_cnn(nn: Any, side: int) -> Any:
    """Return three 3x3 convolutions with ReLU and pooling, and a linear layer, from either `nn`."""
    layers = []
    for inputs, outputs in pairwise(SMALL_CNN_CHANNELS):
        layers += [nn.Conv2d(inputs, outputs, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
    return nn.Sequential(
        *layers, nn.Flatten(), nn.Linear(SMALL_CNN_CHANNELS[-1] * (side // 8) ** 2, 10)
    )


# Each block's output channels, as a multiple of the stack's input channels, and its stride.
_SEPARABLE_BLOCKS = ((2, 1), (4, 2), (4, 1), (8, 2), (8, 1), (16, 2), (16, 1))


def separable_stack(nn: Any, channels: int) -> Any:
    """Return depthwise-separable blocks like MobileNet's first seven, from either `nn`."""
    layers, inputs = [], channels
    for multiple, stride in _SEPARABLE_BLOCKS:
        outputs = multiple * channels
        depthwise = nn.Conv2d(inputs, inputs, 3, stride, padding=1, groups=inputs, bias=False)
        layers += [depthwise, nn.BatchNorm2d(inputs), nn.ReLU()]
        layers += [nn.Conv2d(inputs, outputs, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()]
        inputs = outputs
    return nn.Sequential(*layers)


def small_operation(name: str, library: Any) -> Callable[[], Any]:
    """Return a call of one operation on 24 elements, in either library."""
    a, b, c = (
        library.asarray(normal(*shape, seed=seed), copy=True)
        for seed, shape in enumerate([(4, 6), (4, 6), (6, 4)])
    )
    return {
        "add": lambda: a + b,
        "multiply by a scalar": lambda: a * 2.5,
        "exp": lambda: library.exp(a),
        "sum": lambda: a.sum(),
        "index": lambda: a[1],
        "reshape": lambda: a.reshape(6, 4),
        "matmul": lambda: a @ c,
    }[name]


def training_step(model: Any, optimizer: Any, loss_of: Callable[..., Any]) -> Callable[..., Any]:
    """Return one step of training, the same for either library."""

    def step(images: Any, classes: Any) -> Any:
        optimizer.zero_grad()
        loss = loss_of(model(images), classes)
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step


def values(shape: tuple[int, ...], dtype: str) -> np.ndarray:
    """Return random floating-point numbers or uint8 pixels."""
    return frames(shape) if dtype == "uint8" else normal(*shape).astype(dtype, copy=False)
