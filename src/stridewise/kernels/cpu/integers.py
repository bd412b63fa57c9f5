"""Products and convolutions of codes on a CPU: the usual contraction, on words that hold groups.

The kernel multiplies codes, and its epilogue takes out their zero points `p` and `q`:

    sum((a - p) * (b - q)) = sum(a * b) - p * sum(b - q) - q * sum(a)

Padding holds `p`, so that this is as true at an image's edges. Codes whose sign does not suit the
instruction are moved by 128, and their zero point with them.
"""

from dataclasses import dataclass

from stridewise.core.dtypes import int8, int16, int32
from stridewise.ir.target import Dot, Target
from stridewise.ir.values import I32, Value
from stridewise.kernels.convolution import by_group, masks_of, patches_of
from stridewise.kernels.cpu.words import (
    WordContraction,
    in_whole_words,
    padded_words,
    recode,
    shift,
)
from stridewise.kernels.images import write_channels_last
from stridewise.kernels.products import batches_as_rows
from stridewise.plans.integers import Codes, IntegerConvolution, IntegerProduct
from stridewise.plans.maps import Epilogue
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Plan
from stridewise.plans.reducers import Sum
from stridewise.plans.reductions import plan_reduce

_WITHOUT_INSTRUCTION = Dot(int16, int16, int32, group=1)  # a widening multiply-add, as in NEON


def as_words(plan: Plan, op: IntegerProduct) -> None:
    """Rewrite a matrix product as a `PanelProduct`."""
    out, a_zero, kind = op.out, op.a.zero, _choose_dot(plan.target)
    *batch, depth, columns = op.b.values.shape
    a = in_whole_words(plan, op.a.values, kind)
    lefts = [out, a.broadcast((*out.shape[:-1], a.shape[-1]))]
    lefts += [a_zero.broadcast(out.shape)] if a_zero else []
    shape = (*(1,) * (len(out.shape) - 2 - len(batch)), *batch, depth, columns)
    (out, a, *zeros), b = batches_as_rows(lefts, [x.broadcast(shape) for x in op.b if x])
    contraction = _Contraction(plan, kind, len(b[0].shape) - 2, op.b_is_weight)
    contraction.add(out, Codes(a, *zeros), shift(op.a.values.dtype, kind.a), Codes(*b))


def as_words_of_pixels(plan: Plan, op: IntegerConvolution) -> None:
    """Rewrite a convolution as a `PanelProduct`, with a row for each pixel."""
    (x, zero), groups, kind = op.x, op.how.groups, _choose_dot(plan.target)
    weight = [by_group(w.broadcast(op.weight.values.shape), groups) for w in op.weight if w]
    blank = zero.view((), ()) if zero else plan.table(0, x.dtype)
    source, padding = padded_words(plan, x, op.weight.values, op.how, kind, blank), None
    if source.real and (zero or shift(x.dtype, kind.a)):
        padding = plan.derived(kind.a, (source.pixels.shape[3] // groups,), recode, blank)
    with write_channels_last(plan, op.out) as out:
        patches = patches_of(source.pixels, out, op.how).arranged("n y x i j g c -> g n y x i j c")
        masks = masks_of(plan, out.shape[:3], op.how, source.real)
        _Contraction(plan, kind, 1, True, masks, padding).add(
            by_group(out, groups, 3).arranged("n y x g o -> g n y x o"),
            Codes(patches, zero and blank),
            shift(x.dtype, kind.a),
            Codes(*(w.arranged("g o c i j -> g i j c o") for w in weight)),
        )


class _Contraction(WordContraction):
    """Plans a contraction of codes."""

    def add(self, out: Operand, a: Codes, a_shift: int, b: Codes) -> None:
        """Plan it, given how far the codes of `a` have been moved from their zero points."""
        b_shift, extras = shift(b.values.dtype, int8), list[Operand]()
        batch, shifts = b.values.shape[: self.batch_rank], list[int]()

        def by_column(x: Operand) -> Operand:
            rows = len(out.shape) - self.batch_rank - 1
            shape = (*x.shape[:-1], *(1,) * rows, x.shape[-1])
            return x.view(shape, (*x.strides[:-1], *(0,) * rows, x.strides[-1]))

        def zero_of(given: Operand | None) -> Operand:
            return given or self.plan.table(0, int8)

        if a.zero or a_shift:
            sums = self.from_b(int32, (*batch, out.shape[-1]), _sum_columns, *filter(None, b))
            extras += [zero_of(a.zero), by_column(sums)]
            shifts.append(a_shift)
        if b.zero or b_shift:
            depth = range(self.batch_rank, len(b.values.shape) - 1)
            zero = zero_of(b.zero and by_column(b.zero.without(depth)))
            extras += [zero, self._sum_rows(out, a.values, b.values)]
            shifts.append(b_shift)
        epilogue = Epilogue(_Uncentre(tuple(shifts)), tuple(x.broadcast(out.shape) for x in extras))
        self.multiply(out, a.values, b.values, epilogue)

    def _sum_rows(self, out: Operand, a: Operand, b: Operand) -> Operand:
        sums = self.plan.temporary(int32, (*out.shape[:-1], 1))
        shape = (*(1,) * self.batch_rank, *b.shape[self.batch_rank : -1], 1)
        self.multiply(sums, a, self.plan.table(1, int8).broadcast(shape), Epilogue())
        return sums


@dataclass(frozen=True)
class _Uncentre:
    """The epilogue. Its extras are pairs of a zero point, which has a shift, and a sum."""

    shifts: tuple[int, ...]

    def __call__(self, total: Value, *extras: Value) -> Value:
        for moved, zero, sums in zip(self.shifts, extras[::2], extras[1::2], strict=True):
            total -= (zero.to(I32) + moved) * sums
        return total


def _choose_dot(target: Target) -> Dot:
    return next((x for x in target.dots if x.sums == int32), _WITHOUT_INSTRUCTION)


def _sum_columns(plan: Plan, out: Operand, *b: Operand) -> None:
    depth = range(len(out.shape) - 1, len(b[0].shape) - 1)
    plan_reduce(plan, Sum(int32), out, b, depth, _difference)


def _difference(code: Value, zero: Value | None = None) -> Value:
    return code.to(I32) if zero is None else code.to(I32) - zero.to(I32)
