"""Layers that change only the shape, or nothing."""

from collections.abc import Sequence
from typing import TypeVar

from stridewise.nn import functional as F
from stridewise.nn.module import Module
from stridewise.ops.manipulation import flatten
from stridewise.tensors.coercion import TensorLike
from stridewise.tensors.tensor import Tensor

_Input = TypeVar("_Input")


class Upsample(Module):
    """Applies `F.interpolate`."""

    # A layer that was pickled without these options has their defaults.
    recompute_scale_factor: bool | None = None
    antialias: bool = False

    def __init__(
        self,
        size: int | Sequence[int] | None = None,
        scale_factor: float | Sequence[float] | None = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
        recompute_scale_factor: bool | None = None,
        *,
        antialias: bool = False,
    ) -> None:
        super().__init__()
        self.size, self.scale_factor, self.mode = size, scale_factor, mode
        self.align_corners = align_corners
        self.recompute_scale_factor, self.antialias = recompute_scale_factor, antialias

    def forward(self, input: TensorLike) -> Tensor:
        options = self.mode, self.align_corners, self.recompute_scale_factor, self.antialias
        return F.interpolate(input, self.size, self.scale_factor, *options)


class Flatten(Module):
    """Merges a range of axes in logical order, whatever the layout.

    Args:
        start_dim, end_dim: The first and the last axis to merge.

    Example:
        >>> sw.nn.Flatten()(sw.ones((8, 3, 4, 4))).shape
        (8, 48)
    """

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        super().__init__()
        self.start_dim, self.end_dim = start_dim, end_dim

    def forward(self, input: TensorLike) -> Tensor:
        return flatten(input, self.start_dim, self.end_dim)


class Identity(Module):
    """Returns its input. It takes any arguments, so that it can stand in for another layer."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        super().__init__()

    def forward(self, input: _Input) -> _Input:
        return input
