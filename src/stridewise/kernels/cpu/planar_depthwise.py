"""Depthwise convolution of images that lie a channel at a time, with no change of layout.

A plane is padded in scratch and summed as one long row, so narrow images fill vectors too.
"""

from collections.abc import Sequence

from stridewise.core.dtypes import arithmetic_dtype
from stridewise.ir.arrays import WORKSPACE_BYTES, Array, workspace
from stridewise.ir.builder import Builder
from stridewise.ir.casts import value_type
from stridewise.ir.target import Target
from stridewise.ir.values import Value, constant, multiply_add
from stridewise.plans.plan import Plan
from stridewise.plans.windows import Convolution

_VECTORS = 8  # sums in flight, which hide the latency of a multiply-add
_NARROWEST = 8  # pixels; the padding of narrower rows would be most of the work


def planar_depthwise(
    k: Builder,
    out: Array,
    x: Array,
    weights: Array,
    bias: Array | None,
    tap_steps: Sequence[Value],
    corner: Value,
    pitch: Value,
    size: Value,
) -> None:
    """Emit (N, C, OH, OW). A padded plane has `size` elements, and its image starts at `corner`."""
    dtype = arithmetic_dtype(out.dtype)
    real, lanes = value_type(dtype), k.target.lanes(dtype)
    batch, channels, height, width = out.shape
    plane = workspace(k, dtype)
    sums = plane.advanced(size)

    with k.loop(size, step=lanes) as i:  # only the image is written after this
        plane.store(i, constant(0, real.vector(lanes)))
    with k.parallel(batch, channels) as (n, c):
        with k.loop(x.shape[2]) as y:
            for i, count in k.strips(x.shape[3], lanes, lanes // 4 or 1):
                plane.store(corner + y * pitch + i, x.load((n, c, y, i), count).to(real))
        start = constant(0, real) if bias is None else bias[c].to(real)
        with k.loop(height * pitch, step=_VECTORS * lanes) as first:
            totals = [k.variable(start.spread(lanes)) for _ in range(_VECTORS)]
            with k.loop(weights.shape[1]) as row:
                with k.loop(weights.shape[2]) as column:
                    factor = weights[c, row, column].to(real)
                    taps = plane.advanced(first + row * tap_steps[0] + column * tap_steps[1])
                    for j, total in enumerate(totals):
                        total.value = multiply_add(taps.load(j * lanes, lanes), factor, total.value)
            for j, total in enumerate(totals):
                sums.store(first + j * lanes, total.value)
        with k.loop(height) as y:
            for i, count in k.strips(width, lanes, lanes // 4 or 1):
                out.store((n, c, y, i), sums.load(y * pitch + i, count))


def _padded_plane(op: Convolution, target: Target) -> tuple[int, int]:
    """Return its pitch, and its size with room for the last vectors, in whole vectors."""
    height, width = (n + sum(ends) for n, ends in zip(op.x.shape[2:], op.how.padding, strict=True))
    step = _VECTORS * target.lanes(op.out.dtype)
    return width, ((height + 1) * width // step + 2) * step


def suits(op: Convolution, target: Target) -> bool:
    """Whether it is depthwise, with a stride of 1, on planes that stay in the cache."""
    (rows, columns, groups, _), (outputs, inputs, _, _) = op.how, op.weight.shape
    nbytes = 2 * _padded_plane(op, target)[1] * arithmetic_dtype(op.out.dtype).itemsize
    return (
        (inputs, outputs, rows.stride, columns.stride) == (1, groups, 1, 1)
        and op.x.strides[3] == op.out.strides[3] == 1
        and op.out.shape[3] >= _NARROWEST
        and min(*rows.padding, *columns.padding) >= 0
        and nbytes <= min(target.caches.second, WORKSPACE_BYTES)
    )


def launch_planes(plan: Plan, op: Convolution) -> None:
    """Launch it."""
    (rows, columns, _, _), (pitch, size) = op.how, _padded_plane(op, plan.target)
    plan.launch(
        planar_depthwise,
        *(op.out, op.x, op.weight.arranged("o c i j -> o i j"), op.bias),
        (rows.dilation * pitch, columns.dilation),
        *(rows.padding[0] * pitch + columns.padding[0], pitch, size),
        work=op.out.size * rows.size * columns.size // 2,
    )
