"""Products and convolutions of codes on a CPU: the usual contraction, on words that hold groups.

The kernel multiplies codes, and its epilogue takes out their zero points `p` and `q`:

    sum((a - p) * (b - q)) = sum(a * b) - p * sum(b - q) - q * sum(a)

Padding holds `p`, so that this is as true at an image's edges. Codes whose sign does not suit the
instruction are moved by 128, and their zero point with them.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import product
from math import prod
from operator import or_

from stridewise.core.dtypes import DType, int8, int16, int32, int64, uint8
from stridewise.core.shapes import Shape
from stridewise.core.strides import ceil_div, dense_strides
from stridewise.core.windows import Padding
from stridewise.ir.target import Dot, Target
from stridewise.ir.values import I32, Type, Value
from stridewise.kernels.convolution import (
    by_group,
    masked,
    masks_of,
    patches_of,
    suits_masks,
)
from stridewise.kernels.cpu.contraction import fitted_tile
from stridewise.kernels.cpu.microkernel import choose_tile_of_dots
from stridewise.kernels.images import Padded, channels_last, write_channels_last
from stridewise.kernels.products import PanelProduct, Tile, batches_as_rows
from stridewise.plans.integers import Codes, IntegerConvolution, IntegerProduct
from stridewise.plans.maps import Epilogue, plan_copy, plan_map, plan_zero
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Plan
from stridewise.plans.reducers import Sum
from stridewise.plans.reductions import plan_reduce

_WITHOUT_INSTRUCTION = Dot(int16, int16, int32, group=1)  # a widening multiply-add, as in NEON
_WORDS = {1: int8, 2: int16, 4: int32, 8: int64}  # by their bytes
_SIGN = 128
_FEW_CHANNELS = 4  # as in a picture; one word holds them all


def as_words(plan: Plan, op: IntegerProduct) -> None:
    """Rewrite a matrix product as a `PanelProduct`."""
    out, (a, a_zero), kind = op.out, op.a, _choose_dot(plan.target)
    *batch, depth, columns = op.b.values.shape
    if not _has_words(a, kind):
        a = plan.temporary(kind.a, (*a.shape[:-1], _whole_groups(depth, kind)))
        plan_zero(plan, a.sliced(-1, depth, a.shape[-1]))
        _recode(plan, a.sliced(-1, 0, depth), op.a.values)
    lefts = [out, a.broadcast((*out.shape[:-1], a.shape[-1]))]
    lefts += [a_zero.broadcast(out.shape)] if a_zero else []
    shape = (*(1,) * (len(out.shape) - 2 - len(batch)), *batch, depth, columns)
    (out, a, *zeros), b = batches_as_rows(lefts, [x.broadcast(shape) for x in op.b if x])
    contraction = _Contraction(plan, kind, len(b[0].shape) - 2, op.b_is_weight)
    contraction.add(out, Codes(a, *zeros), _shift(op.a.values.dtype, kind.a), Codes(*b))


def as_words_of_pixels(plan: Plan, op: IntegerConvolution) -> None:
    """Rewrite a convolution as a `PanelProduct`, with a row for each pixel."""
    (x, zero), groups, kind = op.x, op.how.groups, _choose_dot(plan.target)
    weight = [by_group(w.broadcast(op.weight.values.shape), groups) for w in op.weight if w]
    blank = zero.view((), ()) if zero else plan.table(0, x.dtype)
    source, padding = _padded_codes(plan, op, kind, blank), None
    if source.real:
        padding = plan.derived(kind.a, (source.pixels.shape[3] // groups,), _recode, blank)
    with write_channels_last(plan, op.out) as out:
        patches = patches_of(source.pixels, out, op.how).arranged("n y x i j g c -> g n y x i j c")
        masks = masks_of(plan, out.shape[:3], op.how, source.real)
        _Contraction(plan, kind, 1, True, masks, padding).add(
            by_group(out, groups, 3).arranged("n y x g o -> g n y x o"),
            Codes(patches, zero and blank),
            _shift(x.dtype, kind.a),
            Codes(*(w.arranged("g o c i j -> g i j c o") for w in weight)),
        )


def _padded_codes(plan: Plan, op: IntegerConvolution, kind: Dot, blank: Operand) -> Padded:
    """Return the images with whole words in each group of channels: in place, or else a copy."""
    x, groups, padding = op.x.values, op.how.groups, op.how.padding
    pixels = by_group(channels_last(x), groups, 3)
    has_masks = any(map(any, padding)) and suits_masks(by_group(op.weight.values, groups))
    borders = ((0, 0), (0, 0)) if has_masks else padding
    if any(map(any, borders)) or not _has_words(pixels, kind):
        x = _bordered(plan, pixels, kind, borders, blank).arranged("n y x c -> n c y x")
    return masked(x, padding) if has_masks else Padded(channels_last(x))


def _bordered(
    plan: Plan, pixels: Operand, kind: Dot, borders: Sequence[Padding], blank: Operand
) -> Operand:
    """Return a copy (N, H, W, C) of (N, H, W, G, C / G), with `blank` wherever it is larger."""
    (top, bottom), (left, right) = borders
    batch, height, width, groups, inputs = pixels.shape
    channels = groups * _whole_groups(inputs, kind)
    copy = plan.temporary(kind.a, (batch, top + height + bottom, left + width + right, channels))
    if copy.size > pixels.size:
        _recode(plan, copy, blank)
    inside = copy.sliced(1, top, top + height).sliced(2, left, left + width)
    if groups == 1 and inputs <= _FEW_CHANNELS and kind.group > 1:
        planes = [pixels.sliced(4, c, c + 1).without([3, 4]) for c in range(inputs)]
        join = _JoinChannels(kind.a, flips=_shift(pixels.dtype, kind.a) != 0, count=channels)
        plan_map(plan, join, _words(inside, channels).without([3]), planes, [pixels.dtype] * inputs)
    else:
        _recode(plan, by_group(inside, groups, 3).sliced(4, 0, inputs), pixels)
    return copy


@dataclass(frozen=True)
class _JoinChannels:
    """Makes one word of a pixel's few channels, so that vectors can run along a row of pixels."""

    dtype: DType
    flips: bool
    count: int  # of the channels that the word has room for

    def __call__(self, *codes: Value) -> Value:
        bits = 8 * self.dtype.itemsize
        field, word = Type("u", bits), Type("u", bits * self.count)
        fields = [(_flip_sign(x) if self.flips else x).to(field).to(word) for x in codes]
        return reduce(or_, (x << place * bits for place, x in enumerate(fields)))


@dataclass(frozen=True)
class _Contraction:
    """Plans a contraction of codes. The last axis of `a` is whole words, as `kind` takes them."""

    plan: Plan
    kind: Dot
    batch_rank: int
    b_is_weight: bool
    masks: Sequence[Operand] = ()
    padding: Operand | None = None

    def add(self, out: Operand, a: Codes, a_shift: int, b: Codes) -> None:
        """Plan it, given how far the codes of `a` have been moved from their zero points."""
        b_shift, extras = _shift(b.values.dtype, int8), list[Operand]()
        batch, shifts = b.values.shape[: self.batch_rank], list[int]()

        def by_column(x: Operand) -> Operand:
            rows = len(out.shape) - self.batch_rank - 1
            shape = (*x.shape[:-1], *(1,) * rows, x.shape[-1])
            return x.view(shape, (*x.strides[:-1], *(0,) * rows, x.strides[-1]))

        def zero_of(given: Operand | None) -> Operand:
            return given or self.plan.table(0, int8)

        if a.zero or a_shift:
            sums = self._from_b(int32, (*batch, out.shape[-1]), _sum_columns, *filter(None, b))
            extras += [zero_of(a.zero), by_column(sums)]
            shifts.append(a_shift)
        if b.zero or b_shift:
            depth = range(self.batch_rank, len(b.values.shape) - 1)
            zero = zero_of(b.zero and by_column(b.zero.without(depth)))
            extras += [zero, self._sum_rows(out, a.values, b.values)]
            shifts.append(b_shift)
        epilogue = Epilogue(_Uncentre(tuple(shifts)), tuple(x.broadcast(out.shape) for x in extras))
        self._multiply(out, a.values, b.values, epilogue)

    def _sum_rows(self, out: Operand, a: Operand, b: Operand) -> Operand:
        sums = self.plan.temporary(int32, (*out.shape[:-1], 1))
        shape = (*(1,) * self.batch_rank, *b.shape[self.batch_rank : -1], 1)
        self._multiply(sums, a, self.plan.table(1, int8).broadcast(shape), Epilogue())
        return sums

    def _multiply(self, out: Operand, a: Operand, b: Operand, epilogue: Epilogue) -> None:
        rank, group, columns = self.batch_rank, self.kind.group, out.shape[-1]
        tile = choose_tile_of_dots(self.plan.target, self.kind, columns)
        tile = fitted_tile(tile, prod(out.shape[rank:-1]))
        depth = prod(b.shape[rank:-2]) * a.shape[-1] // group
        packed = (ceil_div(columns, tile.columns), depth, tile.columns)
        pack = partial(_pack, batch_rank=rank, tile=tile)
        panels = self._from_b(_WORDS[group], (*b.shape[:rank], *packed), pack, b)
        panels = panels.broadcast((*out.shape[:rank], *packed))
        padding = self.padding and _words(self.padding, group)
        self.plan.add(
            PanelProduct(out, epilogue, _words(a, group), panels, self.masks, tile, padding)
        )

    def _from_b(
        self, dtype: DType, shape: Shape, fill: Callable[..., None], *b: Operand
    ) -> Operand:
        if self.b_is_weight:
            return self.plan.derived(dtype, shape, fill, *b)
        memory = self.plan.temporary(dtype, shape)
        fill(self.plan, memory, *b)
        return memory


@dataclass(frozen=True)
class _Uncentre:
    """The epilogue. Its extras are pairs of a zero point, which has a shift, and a sum."""

    shifts: tuple[int, ...]

    def __call__(self, total: Value, *extras: Value) -> Value:
        for shift, zero, sums in zip(self.shifts, extras[::2], extras[1::2], strict=True):
            total -= (zero.to(I32) + shift) * sums
        return total


def _choose_dot(target: Target) -> Dot:
    return next((x for x in target.dots if x.sums == int32), _WITHOUT_INSTRUCTION)


def _whole_groups(count: int, kind: Dot) -> int:
    return count + -count % kind.group


def _has_words(x: Operand, kind: Dot) -> bool:
    """Whether the instruction can read `x` where it lies, along its last axis."""
    is_whole = not any(n % kind.group for n in (x.shape[-1], *x.strides[:-1]))
    return x.dtype == kind.a and x.strides[-1] == 1 and is_whole


def _words(x: Operand, group: int) -> Operand:
    shape = (*x.shape[:-1], x.shape[-1] // group)
    words = x.view(shape, (*(stride // group for stride in x.strides[:-1]), 1))
    return words._replace(dtype=_WORDS[group * x.dtype.itemsize])


def _shift(source: DType, goal: DType) -> int:
    """Return what codes gain in a dtype that may not hold them as they are."""
    if goal.itemsize > 1 or goal == source:
        return 0
    return _SIGN if goal == uint8 else -_SIGN


def _recode(plan: Plan, out: Operand, codes: Operand) -> None:
    if _shift(codes.dtype, out.dtype):
        plan_map(plan, _flip_sign, out, [codes], [uint8])
    else:
        plan_copy(plan, out, codes)


def _flip_sign(code: Value) -> Value:
    return code ^ _SIGN


def _sum_columns(plan: Plan, out: Operand, *b: Operand) -> None:
    depth = range(len(out.shape) - 1, len(b[0].shape) - 1)
    plan_reduce(plan, Sum(int32), out, b, depth, _difference)


def _difference(code: Value, zero: Value | None = None) -> Value:
    return code.to(I32) if zero is None else code.to(I32) - zero.to(I32)


def _pack(plan: Plan, panels: Operand, b: Operand, batch_rank: int, tile: Tile) -> None:
    """Plan the copy of `b` (*batch, *taps, channel, column) into words of int8, padded with 0."""
    *outer, channels, columns = b.shape
    group, taps = panels.dtype.itemsize, outer[batch_rank:]
    words, last = ceil_div(channels, group), len(outer)
    shape = (*panels.shape[: batch_rank + 1], *taps, words, tile.columns, group)
    codes = panels.view(shape, dense_strides(shape))._replace(dtype=int8)
    # As (*batch, *taps, word, member, panel, column), it is `b` with two axes split.
    codes = codes.permuted(*range(batch_rank), *range(batch_rank + 1, last + 2), -1, batch_rank, -2)
    if channels % group or columns % tile.columns:
        plan_zero(plan, panels)
    for (down, members), (across, width) in product(
        _pieces(channels, group), _pieces(columns, tile.columns)
    ):
        part = b.sliced(last, down.start * group, channels)
        part = part.sliced(last + 1, across.start * tile.columns, columns)
        part = part.split(last + 1, len(across), width).split(last, len(down), members)
        place = codes.picked(last, down).sliced(last + 1, 0, members)
        _recode(plan, place.picked(last + 2, across).sliced(last + 3, 0, width), part)


def _pieces(count: int, unit: int) -> Iterator[tuple[range, int]]:
    """Yield the numbers of the whole units in a count, and then that of the rest, with a size."""
    whole, rest = divmod(count, unit)
    yield range(whole), unit
    if rest:
        yield range(whole, whole + 1), rest
