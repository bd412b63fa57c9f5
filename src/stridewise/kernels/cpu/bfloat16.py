"""Products and convolutions of bfloat16, on processors that multiply it faster than float32."""

from math import prod

from stridewise.core.dtypes import float32
from stridewise.core.strides import ceil_div
from stridewise.ir.dots import BFLOAT16_PAIRS
from stridewise.ir.target import Target
from stridewise.kernels.convolution import by_group, masks_of, patches_of
from stridewise.kernels.cpu.matrix import planning as matrix
from stridewise.kernels.cpu.words import WordContraction, in_whole_words, padded_words
from stridewise.kernels.images import write_channels_last
from stridewise.kernels.products import batches_as_rows
from stridewise.plans.maps import biased
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Plan
from stridewise.plans.products import MatrixProduct
from stridewise.plans.windows import Convolution

_LEAST_COLUMNS = 9  # fewer leave most of a vector idle, and have schedules of their own


def suits_product(op: MatrixProduct, target: Target) -> bool:
    """Whether both operands are bfloat16, and its dot product pays."""
    pairs = ceil_div(op.b.shape[-2], BFLOAT16_PAIRS.group)
    return op.sums == float32 and _pays(target, op.a, op.b, pairs, op.b.shape[-1])


def suits_convolution(op: Convolution, target: Target) -> bool:
    """Whether the images and the weight are bfloat16, and its dot product pays."""
    outputs, inputs, *window = op.weight.shape
    pairs = ceil_div(inputs, BFLOAT16_PAIRS.group) * prod(window)
    is_single = op.out.dtype.itemsize <= float32.itemsize
    return is_single and _pays(target, op.x, op.weight, pairs, outputs // op.how.groups)


def _pays(target: Target, a: Operand, b: Operand, pairs: int, columns: int) -> bool:
    if a.dtype != b.dtype or a.dtype.name != "bfloat16":
        return False
    if BFLOAT16_PAIRS in target.dots and columns >= _LEAST_COLUMNS and pairs > 1:
        return True
    return matrix.choose_tile(target, BFLOAT16_PAIRS, pairs, columns) is not None


def as_words(plan: Plan, op: MatrixProduct) -> None:
    """Rewrite a matrix product as a `PanelProduct`."""
    out, a, b = op.out, in_whole_words(plan, _bits(op.a), BFLOAT16_PAIRS), _bits(op.b)
    a = a.broadcast((*out.shape[:-1], a.shape[-1]))
    b = b.broadcast((1,) * (len(out.shape) - len(b.shape)) + b.shape)
    (out, a), (b,) = batches_as_rows([out, a], [b])
    contraction = WordContraction(plan, BFLOAT16_PAIRS, len(b.shape) - 2, op.b_is_weight)
    contraction.multiply(out, a, b, biased(op.bias, out))


def as_words_of_pixels(plan: Plan, op: Convolution) -> None:
    """Rewrite a convolution as a `PanelProduct`, with a row for each pixel."""
    kind, groups, weight = BFLOAT16_PAIRS, op.how.groups, _bits(op.weight)
    source = padded_words(plan, _bits(op.x), weight, op.how, kind, plan.table(0, kind.a))
    bias = by_group(op.bias, groups).arranged("g o -> g n y x o") if op.bias else None
    with write_channels_last(plan, op.out) as pixels:
        out = by_group(pixels, groups, 3).arranged("n y x g o -> g n y x o")
        masks = masks_of(plan, pixels.shape[:3], op.how, source.real)
        WordContraction(plan, kind, 1, True, masks).multiply(
            out,
            patches_of(source.pixels, pixels, op.how).arranged("n y x i j g c -> g n y x i j c"),
            by_group(weight, groups).arranged("g o c i j -> g i j c o"),
            biased(bias, out),
        )


def _bits(x: Operand) -> Operand:
    return x._replace(dtype=BFLOAT16_PAIRS.a)
