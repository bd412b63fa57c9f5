"""Contractions on a widening `dot`, whose operands are words that each hold a group of neighbours.

Its members are integer codes, or the bits of bfloat16. Codes whose sign does not suit the
instruction are moved by 128.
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
from stridewise.ir.matrices import SIDE
from stridewise.ir.target import Dot
from stridewise.ir.values import Type, Value
from stridewise.kernels.convolution import by_group, masked, suits_masks
from stridewise.kernels.cpu.contraction import fitted_tile
from stridewise.kernels.cpu.matrix import planning as matrix
from stridewise.kernels.cpu.microkernel import choose_tile_of_dots
from stridewise.kernels.cpu.panels import PanelProduct, Tile
from stridewise.kernels.images import Padded, borders_of, channels_last
from stridewise.plans.maps import Epilogue, Joining, plan_copy, plan_map, plan_zero
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Plan
from stridewise.plans.windows import Convolving

_WORDS = {1: int8, 2: int16, 4: int32, 8: int64}  # by their bytes
_SIGN = 128
_FEW_FOR_MATRICES = 2  # rows; vectors multiply so few as fast as the weights arrive
_FEW_CHANNELS = 4  # as in a picture; one word holds them all


@dataclass(frozen=True)
class WordContraction:
    """Plans contractions in which the last axis of `a` is whole words, as `kind` takes them."""

    plan: Plan
    kind: Dot
    batch_rank: int
    b_is_weight: bool
    masks: Sequence[Operand] = ()
    padding: Operand | None = None

    def multiply(self, out: Operand, a: Operand, b: Operand, epilogue: Epilogue) -> None:
        """Plan a `PanelProduct`, and the packing of `b` (*batch, *taps, channel, column)."""
        rank, group, columns = self.batch_rank, self.kind.group, out.shape[-1]
        depth = room = prod(b.shape[rank:-2]) * a.shape[-1] // group
        rows = prod(out.shape[rank:-1])
        tile = matrix.choose_tile(self.plan.target, self.kind, depth, columns)
        if tile and (rows > _FEW_FOR_MATRICES or self.kind not in self.plan.target.dots):
            room += -depth % SIDE
        else:
            tile = choose_tile_of_dots(self.plan.target, self.kind, columns)
            tile = fitted_tile(tile, rows)
        packed = (ceil_div(columns, tile.columns), room, tile.columns)
        member = self.kind.b if self.kind.sums.kind == "f" else int8  # codes widen in registers
        pack = partial(_pack, batch_rank=rank, tile=tile, member=member)
        panels = self.from_b(_WORDS[group * member.itemsize], (*b.shape[:rank], *packed), pack, b)
        panels = panels.broadcast((*out.shape[:rank], *packed)).sliced(-2, 0, depth)
        padding = self.padding and _words(self.padding, group)
        self.plan.add(
            PanelProduct(out, epilogue, _words(a, group), panels, self.masks, tile, padding)
        )

    def from_b(self, dtype: DType, shape: Shape, fill: Callable[..., None], *b: Operand) -> Operand:
        """Return memory that `fill` makes from `b`, and that is kept if that is a weight."""
        if self.b_is_weight:
            return self.plan.derived(dtype, shape, fill, *b)
        memory = self.plan.temporary(dtype, shape)
        fill(self.plan, memory, *b)
        return memory


def in_whole_words(plan: Plan, a: Operand, kind: Dot) -> Operand:
    """Return `a` if the instruction can read it where it lies, or else a copy that ends in 0."""
    if _has_words(a, kind.a, kind.group):
        return a
    depth = a.shape[-1]
    copy = plan.temporary(kind.a, (*a.shape[:-1], _whole_groups(depth, kind)))
    plan_zero(plan, copy.sliced(-1, depth, copy.shape[-1]))
    recode(plan, copy.sliced(-1, 0, depth), a)
    return copy


def padded_words(
    plan: Plan, x: Operand, weight: Operand, how: Convolving, kind: Dot, blank: Operand
) -> Padded:
    """Return the images with whole words in each group of channels: in place, or else a copy."""
    pixels, padding = by_group(channels_last(x), how.groups, 3), how.padding
    has_masks = any(map(any, padding)) and suits_masks(by_group(weight, how.groups))
    borders = ((0, 0), (0, 0)) if has_masks else padding
    if any(map(any, borders)) or not _has_words(pixels, kind.a, kind.group):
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
    is_few = groups == 1 and inputs <= _FEW_CHANNELS and kind.group > 1
    for part in [copy] if inputs % kind.group and not is_few else borders_of(copy, borders):
        recode(plan, part, blank)
    inside = copy.sliced(1, top, top + height).sliced(2, left, left + width)
    if is_few:
        _join(plan, _words(inside, channels).without([3]), pixels.without([3]), 3, kind.a)
    else:
        recode(plan, by_group(inside, groups, 3).sliced(4, 0, inputs), pixels)
    return copy


def _join(plan: Plan, words: Operand, members: Operand, axis: int, dtype: DType) -> None:
    """Plan words whose members, of `dtype`, come from one short axis. Any others are 0."""
    planes = [members.sliced(axis, i, i + 1).without([axis]) for i in range(members.shape[axis])]
    join = _Join(dtype, words.dtype, flips=shift(members.dtype, dtype) != 0)
    plan_map(plan, join, words, planes, [members.dtype] * len(planes))


@dataclass(frozen=True)
class _Join(Joining):
    """Makes a word of its members, so that vectors can run along the words."""

    member: DType
    word: DType
    flips: bool

    def __call__(self, *members: Value) -> Value:
        field, word = Type("u", 8 * self.member.itemsize), Type("u", 8 * self.word.itemsize)
        fields = [(_flip_sign(x) if self.flips else x).to(field).to(word) for x in members]
        return reduce(or_, (x << place * field.bits for place, x in enumerate(fields)))


def _whole_groups(count: int, kind: Dot) -> int:
    return count + -count % kind.group


def _has_words(x: Operand, dtype: DType, group: int) -> bool:
    """Whether its last axis is whole words, with members of `dtype`."""
    is_whole = not any(n % group for n in (x.shape[-1], *x.strides[:-1]))
    return x.dtype == dtype and x.strides[-1] == 1 and is_whole


def _words(x: Operand, group: int) -> Operand:
    shape = (*x.shape[:-1], x.shape[-1] // group)
    words = x.view(shape, (*(stride // group for stride in x.strides[:-1]), 1))
    return words._replace(dtype=_WORDS[group * x.dtype.itemsize])


def shift(source: DType, goal: DType) -> int:
    """Return what codes gain in a dtype that may not hold them as they are."""
    if goal.itemsize > 1 or goal == source:
        return 0
    return _SIGN if goal == uint8 else -_SIGN


def recode(plan: Plan, out: Operand, codes: Operand) -> None:
    """Plan a copy, which moves codes by their `shift`."""
    if shift(codes.dtype, out.dtype):
        plan_map(plan, _flip_sign, out, [codes], [uint8])
    else:
        plan_copy(plan, out, codes)


def _flip_sign(code: Value) -> Value:
    return code ^ _SIGN


def _pack(
    plan: Plan, panels: Operand, b: Operand, batch_rank: int, tile: Tile, member: DType
) -> None:
    """Plan the copy of `b` (*batch, *taps, channel, column) into words, padded with 0."""
    *outer, channels, columns = b.shape
    group, last = panels.dtype.itemsize // member.itemsize, len(outer)
    depth = (*outer[batch_rank:], ceil_div(channels, group))
    plan_zero(plan, panels.sliced(-2, prod(depth), panels.shape[-2]))
    if columns % tile.columns:
        plan_zero(plan, panels.sliced(-3, columns // tile.columns, panels.shape[-3]))
    # As (*batch, *taps, word, panel, column), the panels are `b` with two axes split.
    words = panels.view(
        (*outer[:batch_rank], *depth, panels.shape[-3], tile.columns),
        (
            *panels.strides[:batch_rank],
            *(step * tile.columns for step in dense_strides(depth)),
            *(panels.strides[-3], 1),
        ),
    )
    for (down, members), (across, width) in product(
        _pieces(channels, group), _pieces(columns, tile.columns)
    ):
        part = b.sliced(last, down.start * group, channels)
        part = part.sliced(last + 1, across.start * tile.columns, columns)
        part = part.split(last + 1, len(across), width).split(last, len(down), members)
        part = part.permuted(*range(last + 1), -2, -1, last + 1)
        place = words.picked(last, down).picked(last + 1, across).sliced(last + 2, 0, width)
        if _has_words(part, member, group):
            plan_copy(plan, place, _words(part, group).without([last + 3]))
        else:
            _join(plan, place, part, last + 3, member)


def _pieces(count: int, unit: int) -> Iterator[tuple[range, int]]:
    """Yield the numbers of the whole units in a count, and then that of the rest, with a size."""
    whole, rest = divmod(count, unit)
    yield range(whole), unit
    if rest:
        yield range(whole, whole + 1), rest
