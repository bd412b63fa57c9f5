"""A separable block of whole numbers, whose sums are exact in any order."""

import numpy as np
import torch

import stridewise as sw
import stridewise.nn.functional as F
from tests.compiler.support import explanation
from tests.support import dense, wide
from tests.sweep.values import whole_numbers


class Block:
    """A convolution, a clip, and a depthwise convolution."""

    kernel = "separable"

    def __init__(
        self,
        rng,
        dtype,
        image,
        channels,
        window=(3, 3),
        stride=1,
        padding=1,
        first_window=1,
        group=1,
    ):
        first = channels, image[1], first_window, first_window
        shapes = image, first, (channels,), (channels, group, *window), (channels,)
        self.x, *self.weights = (dense(whole_numbers(rng, shape, dtype)) for shape in shapes)
        self.x = dense(self.x.numpy(), "NHWC")
        self.options = {"stride": stride, "padding": padding, "groups": channels // group}

    def __call__(self, x):
        return self._run(F, sw, x, *self.weights)

    def _run(self, functional, library, x, first, first_bias, second, second_bias):
        between = library.clip(functional.conv2d(x, first, first_bias), -4, 6)
        return functional.conv2d(between, second, second_bias, **self.options)

    def fuses(self):
        return self.kernel in explanation(sw.compile(self), self.x)

    def check(self):
        assert self.fuses()
        operands = (torch.tensor(wide(x)) for x in (self.x, *self.weights))
        expected = self._run(torch.nn.functional, torch, *operands)
        np.testing.assert_array_equal(wide(sw.compile(self)(self.x)), expected.numpy())


class Bottleneck(Block):
    """The same, and then a pointwise convolution, with a residual if the shapes allow one."""

    kernel = "bottleneck"

    def __init__(self, rng, dtype, image, channels, outputs, **options):
        super().__init__(rng, dtype, image, channels, **options)
        self.weights.append(dense(whole_numbers(rng, (outputs, channels, 1, 1), dtype)))

    def _run(self, functional, library, x, *weights):
        between = library.clip(super()._run(functional, library, x, *weights[:-1]), -9, 9)
        y = functional.conv2d(between, weights[-1])
        return y + x if y.shape == x.shape else y
