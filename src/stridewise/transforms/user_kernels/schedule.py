"""How a program covers its result: in vectors on a CPU, and an element to a work-item on a GPU."""

from collections.abc import Sequence
from dataclasses import replace

from stridewise.core import dtypes
from stridewise.core.layout import inverse
from stridewise.core.shapes import Shape
from stridewise.ir.arrays import Array
from stridewise.ir.builder import Builder, block_count, block_range
from stridewise.ir.values import Value, as_index, join, lesser, shuffle
from stridewise.kernels.plan import Operand, Plan
from stridewise.transforms.user_kernels.graph import Op, Program, walk
from stridewise.transforms.user_kernels.lowering import Inputs, Source, evaluate, ready_to_store
from stridewise.transforms.user_kernels.reads import Lanes

_BLOCK = 2048  # elements of a row to a task
_LOOP_TURNS = 32  # a guess, since counts are known only at run time
_FEW_CHANNELS = 4


def user_kernel(
    k: Builder,
    out: Array,
    tensors: Sequence[Array | tuple[Value, ...]],
    scalars: Sequence[Array],
    *,
    program: Program,
    order: tuple[int, ...],
    axes: tuple[tuple[int, ...], ...],
    channels: int,
    pixel_axes: tuple[int | None, ...],
) -> None:
    """Emit a program. `out` has its logical axes in `order`, and each tensor in its `axes`.

    An empty tensor is only its shape. `channels` is the size of a tiny last axis of `out`, or 0,
    and also the stride of each tensor along its entry in `pixel_axes`.
    """
    sources = [
        Source(_with_stride(x, pixels, channels), own, [x.shape[axis] for axis in inverse(own)])
        if isinstance(x, Array)
        else Source(None, own, x)
        for x, own, pixels in zip(tensors, axes, pixel_axes, strict=True)
    ]
    logical = inverse(order)
    inputs = Inputs([out.shape[axis] for axis in logical], sources, [x[()] for x in scalars])

    def element(at: Sequence[Lanes], lanes: int) -> Value:
        value = evaluate(k, program, inputs, [at[axis] for axis in logical], lanes)
        return ready_to_store(k, value, out.dtype)

    if k.target.is_gpu:
        with k.parallel(*out.shape) as point:
            out[point] = element([Lanes(i) for i in point], 1)
        return

    *outer, columns = out.shape[:-1] if channels else out.shape
    block = _BLOCK // _LOOP_TURNS if _has_loops(program) else _BLOCK
    with k.parallel(*outer, block_count(columns, block)) as (*row, part):
        left, width = block_range(part, block, columns)
        too_wide = block + 1
        for lanes in _widths(k, program, channels):
            with k.when((width >= lanes) & (width < too_wide)), k.loop(width, step=lanes) as i:
                # The last vector overlaps the one before: a pure function gives the same again.
                column = left + lesser(i, width - lanes)
                at = [*map(Lanes, row), Lanes(column, step=int(lanes > 1))]
                if channels:
                    planes = [element([*at, Lanes(as_index(c))], lanes) for c in range(channels)]
                    out.store((*row, column, 0), _interleaved(planes))
                else:
                    out.store((*row, column), element(at, lanes))
            too_wide = lanes


def _with_stride(x: Array, axis: int | None, stride: int) -> Array:
    return replace(x, strides=tuple(stride if i == axis else s for i, s in enumerate(x.strides)))


def _widths(k: Builder, program: Program, channels: int) -> tuple[int, ...]:
    # Coordinates are int64, but seldom become vectors.
    used = {node.dtype for node in walk(program.nodes)} - {dtypes.int64}
    widest = k.target.lanes(dtypes.float32, *used)
    return (widest, 4, 1) if widest > 4 and channels <= 1 else (widest, 1)


def _interleaved(planes: Sequence[Value]) -> Value:
    lanes, count = planes[0].lanes, len(planes)
    picks = [plane * lanes + lane for lane in range(lanes) for plane in range(count)]
    return shuffle([join(planes)], picks)


def _has_loops(program: Program) -> bool:
    return any(node.op is Op.FOLD for node in program.nodes)


def plan_program(
    plan: Plan,
    program: Program,
    out: Operand,
    order: tuple[int, ...],
    tensors: Sequence[Operand | Shape],
    scalars: Sequence[Operand],
) -> None:
    """Plan a program for a result whose axes lie in `order`. An empty tensor is only its shape."""
    out = out.permuted(*order) if order else out.view((1,), (1,))
    axes = tuple(_closest_last(x) if isinstance(x, Operand) else () for x in tensors)
    arrays = [
        x.permuted(*own) if isinstance(x, Operand) else x
        for x, own in zip(tensors, axes, strict=True)
    ]
    work, channels = out.size, 0
    if not plan.target.is_gpu:
        work *= sum(node.op in (Op.READ, Op.APPLY) for node in walk(program.nodes)) or 1
        work *= _LOOP_TURNS if _has_loops(program) else 1
        # A few channels cannot fill a vector, so it runs along the pixels instead.
        if out.shape[-1] <= _FEW_CHANNELS and out.strides[-2:] == (out.shape[-1], 1):
            channels = out.shape[-1]
    plan.launch(
        user_kernel,
        *(out, arrays, scalars),
        work=work,
        program=program,
        order=order,
        axes=axes,
        channels=channels,
        pixel_axes=tuple(_pixel_axis(x, channels) for x in arrays),
    )


def _pixel_axis(x: Operand | Shape, channels: int) -> int | None:
    """Return the axis that steps from pixel to pixel, if `x` interleaves that many channels."""
    if not isinstance(x, Operand) or channels < 2:
        return None
    return max((axis for axis, step in enumerate(x.strides) if step == channels), default=None)


def _closest_last(x: Operand) -> tuple[int, ...]:
    """Return the axes with the shortest stride last, since a kernel knows only that stride."""
    axes = range(len(x.shape))
    moving = [axis for axis in axes if x.shape[axis] > 1 and x.strides[axis]]
    closest = min(moving, key=lambda axis: abs(x.strides[axis]), default=len(axes) - 1)
    return tuple(sorted(axes, key=lambda axis: axis == closest))
