"""Planning depthwise convolution, and that of narrow groups, over a ring of rows in cache."""

from dataclasses import dataclass

from stridewise.core.dtypes import DType, arithmetic_dtype
from stridewise.core.strides import ceil_div
from stridewise.ir.target import Target
from stridewise.kernels.convolution import Depthwise
from stridewise.kernels.cpu.ring_kernel import HALF, Sliding, Style, Windows, ring_windows
from stridewise.kernels.images import read_channels_last, write_channels_last
from stridewise.plans.maps import Epilogue, WithEpilogue, biased, plan_copy
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Plan
from stridewise.plans.windows import Convolution, Convolving

_PIXELS = range(4, 9)  # summed side by side: fewer wait on each other, and more spill
_WIDEST_WINDOW = 11  # its row of weights is unrolled
_LEAST_READS = 16  # of each pixel; with fewer, depthwise windows do as well where it lies
_GROUPS = (2, 4, 8, 16)  # channels; wider groups make a contraction deep enough to pay
_COPIED_CHANNELS = 16  # by a task: whole groups, whole vectors, and whole cache lines
_CACHE_SHARE = 2  # a band of the input, and the ring, each get this part of the second level
_ENOUGH_TASKS = 16
_HALO_SHARE = 16  # more bands are made while only this part of their rows is filled twice
_MULTIPLY_ADDS_PER_WORK = 4


@dataclass(frozen=True)
class RingWindows(WithEpilogue):
    """`out` (N, OH, OW, C) from `images` (N, H, W, C)."""

    images: Operand
    weights: Operand  # (vector, KH, group, KW, lane)
    corner: tuple[int, int]  # the padding above, and to the left
    sliding: Sliding

    @property
    def padded_width(self) -> int:
        """The pixels in a row of the ring."""
        reach = (self.out.shape[2] - 1) * self.sliding.column_stride + self.sliding.width
        return max(self.corner[1] + self.images.shape[2], reach)


def _fits(how: Convolving, width: int, outs: int, real: DType, target: Target) -> bool:
    """Whether it fills groups of pixels, and its ring stays in cache."""
    rows, columns = how.rows, how.columns
    ring = (rows.size + 2) * (width + sum(columns.padding)) * _COPIED_CHANNELS * real.itemsize
    return (
        real.kind == "f"
        and outs >= _PIXELS.start
        and rows.dilation == columns.dilation == 1
        and columns.stride <= columns.size <= _WIDEST_WINDOW
        and min(*rows.padding, *columns.padding) >= 0
        and ring <= target.caches.second // _CACHE_SHARE
    )


def _sliding(how: Convolving, group: int) -> Sliding:
    return Sliding(how.rows.size, how.columns.size, how.rows.stride, how.columns.stride, group)


def of_depthwise(op: Depthwise, target: Target) -> RingWindows | None:
    """Return the same work, if it has plain windows, and one result for each channel."""
    (*_, outs, multiplier, channels), (function, extras) = op.out.shape, op.epilogue
    if not op.sliding or multiplier > 1:
        return None
    (source, how), real = op.sliding, op.patches.dtype
    (top, bottom, left, right), (_, _, width, _) = source.bounds, source.pixels.shape
    is_inside = 0 <= top < bottom and 0 <= left < right
    lanes = target.lanes(real)
    fills = channels % lanes == 0 or (channels % lanes == HALF == lanes // 2 < channels)
    if not (is_inside and fills and _fits(how, width, outs, real, target)):
        return None
    by_vector = op.weights.split(3, ceil_div(channels, lanes), lanes)
    return RingWindows(
        out=op.out.without([3]),
        epilogue=Epilogue(function, tuple(x.without([3]) for x in extras)),
        images=source.pixels.sliced(1, top, bottom).sliced(2, left, right),
        weights=by_vector.arranged("m i j v l -> v i m j l"),
        corner=(top, left),
        sliding=_sliding(how, group=1),
    )


def has_large_windows(op: Depthwise, target: Target) -> bool:
    """Whether so many windows read each pixel that copying it pays."""
    windows = of_depthwise(op, target)
    if not windows:
        return False
    height, width, row_stride, column_stride, _ = windows.sliding
    return height * width >= _LEAST_READS * row_stride * column_stride


def from_depthwise(plan: Plan, op: Depthwise) -> None:
    """Rewrite it."""
    windows = of_depthwise(op, plan.target)
    assert windows
    plan.add(windows)


def has_narrow_groups(op: Convolution, target: Target) -> bool:
    """Whether each group has as few results as channels."""
    (channels, group, _, _), real = op.weight.shape, arithmetic_dtype(op.out.dtype)
    is_narrow = op.how.groups > 1 and group in _GROUPS and channels == op.x.shape[1]
    fills = channels % target.lanes(real) == 0
    return is_narrow and fills and _fits(op.how, op.x.shape[3], op.out.shape[3], real, target)


def from_groups(plan: Plan, op: Convolution) -> None:
    """Rewrite it."""
    (channels, group, _, _), real = op.weight.shape, arithmetic_dtype(op.out.dtype)
    lanes, ((top, _), (left, _)) = plan.target.lanes(real), op.how.padding
    by_vector = op.weight.split(0, channels // lanes, lanes).arranged("v l c i j -> v i c j l")
    weights = plan.derived(real, by_vector.shape, plan_copy, by_vector)
    images, sliding = read_channels_last(plan, op.x, real), _sliding(op.how, group)
    with write_channels_last(plan, op.out) as out:
        plan.add(RingWindows(out, biased(op.bias, out), images, weights, (top, left), sliding))


def launch_windows(plan: Plan, op: RingWindows) -> None:
    """Launch it."""
    windows, style = arrange(plan.target, op, _COPIED_CHANNELS, op.images)
    plan.launch(ring_windows, windows, op.images, work=work_of(op), style=style)


def work_of(op: RingWindows) -> int:
    """Return what its sums cost, in elements."""
    return op.out.size * op.weights.size // op.out.shape[3] // _MULTIPLY_ADDS_PER_WORK


def by_channel(x: Operand) -> Operand:
    """Return an extra as (C,) if it is the same for all pixels, and else as it is."""
    return x.permuted(-1) if x.footprint == x.permuted(-1).footprint else x


def cheap_cuts(op: RingWindows, share: int = _HALO_SHARE) -> int:
    """Return how often an image can be cut across, if one row in `share` may be filled twice."""
    halo = max(op.sliding.height - op.sliding.row_stride, 1)
    return op.out.shape[1] * op.sliding.row_stride // (halo * share)


def arrange(
    target: Target, op: RingWindows, channels: int, source: Operand
) -> tuple[Windows[Operand, int], Style]:
    """Return a kernel's arguments, for tasks of some channels that are filled from `source`."""
    (batch, height, width, all_channels), sliding = op.out.shape, op.sliding
    row_bytes = abs(source.strides[1]) * source.dtype.itemsize * sliding.row_stride
    for_cache = ceil_div(height * row_bytes, target.caches.second // _CACHE_SHARE)
    for_threads = ceil_div(_ENOUGH_TASKS, batch * ceil_div(all_channels, channels))
    # Copying a row twice costs little beside summing it twice.
    share = 2 if source == op.images else _HALO_SHARE
    bands = min(max(for_cache, for_threads), 1 + cheap_cuts(op, share))
    windows = Windows(
        *(op.out, op.weights, [*map(by_channel, op.epilogue.extras)]),
        *(ceil_div(height, bands), *op.images.shape[1:3], *op.corner, op.padded_width * channels),
    )
    # Loading the weights and the edge of some neighbours costs about as much as one more.
    pixels = min((n for n in _PIXELS if n <= width), key=lambda n: ceil_div(width, n) * (n + 1))
    ends_in_half = all_channels % op.weights.shape[-1] > 0
    return windows, Style(sliding, channels, pixels, ends_in_half, op.epilogue.function)
