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
    pixels = read_channels_last(
        plan, x, arithmetic_dtype(out.dtype), (rows.padding, columns.padding)
    )
    inputs, outputs = weight.shape[1], weight.shape[0] // groups
    with write_channels_last(plan, out) as result:
        # From here on, channels are split into (group, channel within the group).
        patches = _patches(pixels, result, rows, columns).split(5, groups, inputs)
        result = result.split(3, groups, outputs)
        weight = weight.split(0, groups, outputs)
        bias = bias.split(0, groups, outputs) if bias else None
        if inputs == 1 and groups > outputs:
            plan_depthwise(plan, result, patches, weight, bias)
        else:
            plan_contraction(
                plan,
                result.permuted(3, 0, 1, 2, 4),
                patches.permuted(5, 0, 1, 2, 3, 4, 6),
                weight.permuted(0, 3, 4, 2, 1),
                bias,
                batch_rank=1,
                b_is_weight=True,
            )


def _patches(pixels: Operand, result: Operand, rows: Window, columns: Window) -> Operand:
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
