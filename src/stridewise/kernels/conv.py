"""Two-dimensional convolution: a contraction over each window, or the depthwise kernel."""

from stridewise.core.dtypes import arithmetic_dtype
from stridewise.core.windows import Window
from stridewise.kernels.contraction import plan_contraction
from stridewise.kernels.depthwise import plan_depthwise
from stridewise.kernels.images import read_channels_last, write_channels_last
from stridewise.kernels.plan import Operand, Plan


def plan_conv2d(
    plan: Plan,
    out: Operand,
    x: Operand,
    weight: Operand,
    bias: Operand | None,
    rows: Window,
    columns: Window,
    groups: int,
) -> None:
    """Plan the convolution of (N, C, H, W) with (O, C / groups, KH, KW), in any layouts."""
    padding = rows.padding, columns.padding
    pixels = read_channels_last(plan, x, arithmetic_dtype(out.dtype), padding)
    with write_channels_last(plan, out) as result:
        plan_correlation(
            plan,
            result,
            patches_of(pixels, result, rows, columns),
            weight.split(0, groups, weight.shape[0] // groups),
            bias.split(0, groups, weight.shape[0] // groups) if bias else None,
        )


def plan_correlation(
    plan: Plan, result: Operand, patches: Operand, weight: Operand, bias: Operand | None
) -> None:
    """Plan `result` (N, OH, OW, O) from `patches` and `weight` (G, O / G, C / G, KH, KW)."""
    groups, outputs, inputs = weight.shape[:3]
    patches, result = patches.split(5, groups, inputs), result.split(3, groups, outputs)
    if inputs == 1 and groups > outputs:
        plan_depthwise(plan, result, patches, weight, bias)
        return
    plan_contraction(
        plan,
        result.permuted(3, 0, 1, 2, 4),
        patches.permuted(5, 0, 1, 2, 3, 4, 6),
        weight.permuted(0, 3, 4, 2, 1),
        bias,
        batch_rank=1,
        b_is_weight=True,
    )


def patches_of(pixels: Operand, result: Operand, rows: Window, columns: Window) -> Operand:
    """Return padded `pixels` as (N, OH, OW, KH, KW, C): the window under each pixel of `result`."""
    image, row, column, channel = pixels.strides
    steps = (
        row * rows.stride,
        column * columns.stride,
        row * rows.dilation,
        column * columns.dilation,
    )
    shape = (*result.shape[:3], rows.size, columns.size, pixels.shape[3])
    return pixels.view(shape, (image, *steps, channel))
