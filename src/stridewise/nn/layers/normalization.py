"""Normalisation layers."""

from typing import ClassVar

from stridewise.backends.registry import DeviceLike
from stridewise.core import dtypes
from stridewise.core.dtypes import DTypeLike
from stridewise.core.errors import ArgumentError, ShapeError
from stridewise.core.shapes import ShapeLike, as_shape
from stridewise.nn import functional as F
from stridewise.nn.functional.arguments import as_batch, as_count
from stridewise.nn.module import Module
from stridewise.nn.parameter import Parameter
from stridewise.ops.creation import ones, zeros
from stridewise.tensors.coercion import TensorLike, as_tensor
from stridewise.tensors.devices import widest_float
from stridewise.tensors.tensor import Tensor


class _BatchNorm(Module):
    _ranks: ClassVar[tuple[int, ...]]
    _optional_state = ("num_batches_tracked",)  # older checkpoints lack it, and PyTorch allows that

    running_mean: Tensor | None
    running_var: Tensor | None
    num_batches_tracked: Tensor | None

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        *,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__()
        self.num_features = as_count(num_features, "num_features")
        self.eps, self.momentum = eps, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        self.weight, self.bias = _scale_and_shift(num_features, affine, device, dtype)
        statistics = {
            "running_mean": zeros(num_features, device=device, dtype=dtype),
            "running_var": ones(num_features, device=device, dtype=dtype),
            "num_batches_tracked": zeros((), device=device, dtype=dtypes.int64),
        }
        for name, start in statistics.items():
            self.register_buffer(name, start if track_running_stats else None)

    def forward(self, input: TensorLike) -> Tensor:
        x = as_tensor(input)
        if x.ndim not in self._ranks or x.shape[1] != self.num_features:
            raise ShapeError(
                f"{type(self).__name__}: input must be (N, {self.num_features}, ...) with "
                f"{' or '.join(map(str, self._ranks))} axes, not {x.shape}."
            )
        mean, variance, count = self.running_mean, self.running_var, self.num_batches_tracked
        if not self.training and mean is not None:
            return F.batch_norm(x, mean, variance, self.weight, self.bias, eps=self.eps)
        if count is None or not self.track_running_stats:
            return F.batch_norm(x, None, None, self.weight, self.bias, True, eps=self.eps)
        wide = widest_float(x.device)
        share = 1 / (count + 1).to(dtype=wide) if self.momentum is None else self.momentum
        result = F.batch_norm(x, mean, variance, self.weight, self.bias, True, share, self.eps)
        count += 1
        return result


class BatchNorm1d(_BatchNorm):
    """Applies `F.batch_norm` to (N, C) or (N, C, L). A `momentum` of None averages all batches."""

    _ranks = (2, 3)


class BatchNorm2d(_BatchNorm):
    """Applies `F.batch_norm` to (N, C, H, W): by running statistics once `eval` is called.

    Args:
        num_features: The number of channels.
        eps: What is added to the variance before its root is taken.
        momentum: Each batch's share in the running statistics. None averages all batches.
        affine: Whether to learn a scale and a shift for each channel.
        track_running_stats: If False, each batch's own statistics are always used.
        device, dtype: Those of the parameters; the CPU and float32 by default.

    Example:
        >>> norm = sw.nn.BatchNorm2d(2, momentum=0.5)
        >>> _ = norm(sw.full((4, 2, 3, 3), 6.0))
        >>> norm.running_mean.tolist()
        [3.0, 3.0]
    """

    _ranks = (4,)


class BatchNorm3d(_BatchNorm):
    """Applies `F.batch_norm` to (N, C, D, H, W).

    Args:
        num_features, eps, momentum, affine, track_running_stats: As for `BatchNorm2d`.
        device, dtype: Those of the parameters; the CPU and float32 by default.

    Example:
        >>> sw.nn.BatchNorm3d(3)(sw.ones((2, 3, 4, 4, 4))).shape
        (2, 3, 4, 4, 4)
    """

    _ranks = (5,)


class _InstanceNorm(_BatchNorm):
    """It has the state of batch norm, as in PyTorch. `_ranks` are a sample's and a batch's."""

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        *,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__(
            num_features, eps, momentum, affine, track_running_stats, device=device, dtype=dtype
        )

    def forward(self, input: TensorLike) -> Tensor:
        x = as_tensor(input)
        batch = as_batch(x, self._ranks[0] - 1, type(self).__name__)
        result = F.instance_norm(
            batch,
            self.running_mean,
            self.running_var,
            self.weight,
            self.bias,
            self.training or not self.track_running_stats,
            self.momentum or 0.0,
            self.eps,
        )
        return result if batch is x else result[0]


class InstanceNorm1d(_InstanceNorm):
    """Applies `F.instance_norm` to (N, C, L) or (C, L).

    Args:
        num_features, eps, momentum, device, dtype: As for `BatchNorm2d`.
        affine: Whether to learn a scale and a shift for each channel.
        track_running_stats: Whether to keep running statistics, for use once `eval` is called.

    Example:
        >>> sw.nn.InstanceNorm1d(3)(sw.ones((1, 3, 8))).max().item()
        0.0
    """

    _ranks = (2, 3)


class InstanceNorm2d(_InstanceNorm):
    """Applies `F.instance_norm` to (N, C, H, W) or (C, H, W).

    Args:
        num_features, eps, momentum, device, dtype: As for `BatchNorm2d`.
        affine: Whether to learn a scale and a shift for each channel.
        track_running_stats: Whether to keep running statistics, for use once `eval` is called.

    Example:
        >>> sw.nn.InstanceNorm2d(3)(sw.ones((1, 3, 8, 8))).max().item()
        0.0
    """

    _ranks = (3, 4)


class InstanceNorm3d(_InstanceNorm):
    """Applies `F.instance_norm` to (N, C, D, H, W) or (C, D, H, W).

    Args:
        num_features, eps, momentum, device, dtype: As for `BatchNorm2d`.
        affine: Whether to learn a scale and a shift for each channel.
        track_running_stats: Whether to keep running statistics, for use once `eval` is called.

    Example:
        >>> sw.nn.InstanceNorm3d(3)(sw.ones((1, 3, 8, 8, 8))).max().item()
        0.0
    """

    _ranks = (4, 5)


class RMSNorm(Module):
    """Applies `F.rms_norm` over the last axes.

    Args:
        normalized_shape, eps: As for that function.
        elementwise_affine: Whether to learn a scale of that shape.
        device, dtype: Those of the parameter; the CPU and float32 by default.

    Example:
        >>> sw.nn.RMSNorm(2)([[3.0, -3.0]]).round(3).tolist()
        [[1.0, -1.0]]
    """

    def __init__(
        self,
        normalized_shape: ShapeLike,
        eps: float | None = None,
        elementwise_affine: bool = True,
        *,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__()
        self.normalized_shape = as_shape(normalized_shape)
        self.eps, self.elementwise_affine = eps, elementwise_affine
        self.weight, _ = _scale_and_shift(normalized_shape, elementwise_affine, device, dtype)

    def forward(self, input: TensorLike) -> Tensor:
        return F.rms_norm(input, self.normalized_shape, self.weight, self.eps)


class LayerNorm(Module):
    """Applies `F.layer_norm` over the last axes.

    Args:
        normalized_shape: The sizes of those axes.
        eps: What is added to the variance before its root is taken.
        elementwise_affine: Whether to learn a scale and a shift of that shape.
        bias: False leaves out the shift.
        device, dtype: Those of the parameters; the CPU and float32 by default.

    Example:
        >>> sw.nn.LayerNorm(2)([[10.0, 30.0]]).round(3).tolist()
        [[-1.0, 1.0]]
    """

    def __init__(
        self,
        normalized_shape: ShapeLike,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        *,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__()
        self.normalized_shape = as_shape(normalized_shape)
        self.eps, self.elementwise_affine = eps, elementwise_affine
        self.weight, shift = _scale_and_shift(normalized_shape, elementwise_affine, device, dtype)
        self.bias = shift if bias else None

    def forward(self, input: TensorLike) -> Tensor:
        return F.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)


class GroupNorm(Module):
    """Applies `F.group_norm` to (N, C, ...)."""

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        *,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__()
        self.num_groups = as_count(num_groups, "num_groups")
        self.num_channels = as_count(num_channels, "num_channels")
        if num_channels % num_groups:
            raise ArgumentError(f"{num_channels} channels do not divide into {num_groups} groups.")
        self.eps, self.affine = eps, affine
        self.weight, self.bias = _scale_and_shift(num_channels, affine, device, dtype)

    def forward(self, input: TensorLike) -> Tensor:
        return F.group_norm(input, self.num_groups, self.weight, self.bias, self.eps)


def _scale_and_shift(
    shape: ShapeLike, affine: bool, device: DeviceLike | None, dtype: DTypeLike | None
) -> tuple[Parameter | None, Parameter | None]:
    if not affine:
        return None, None
    scale, shift = (Parameter(make(shape, device=device, dtype=dtype)) for make in (ones, zeros))
    return scale, shift
