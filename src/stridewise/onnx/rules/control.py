"""Branches and loops. Each body is a program of its own, and compiles when its shapes recur."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Literal

import stridewise as sw
from stridewise.core.errors import ArgumentError, Error, ShapeError, TraceError, UnsupportedError
from stridewise.core.shapes import as_axis
from stridewise.onnx.evaluation import known_copy
from stridewise.onnx.registry import Body, Int, Nature, Value, rule
from stridewise.onnx.signature import BodyTypes, Declared
from stridewise.tensors.tensor import Tensor

MOST_ITERATIONS = 1_000_000  # about a minute of the lightest body, so an endless Loop is reported
_STACKED_AT_ONCE = 256  # slices; a small tensor's object outweighs its values


@rule("If", nature=Nature.EAGER)
def if_(cond: Int, *, then_branch: Body, else_branch: Body) -> tuple[Value, ...]:
    return tuple(then_branch() if cond else else_branch())


@rule("Loop", nature=Nature.EAGER)
def loop(
    trip_count: Int | None = None,
    cond: Int | None = None,
    *state: Value,
    body: Body,
    body_types: BodyTypes,
) -> tuple[Value, ...]:
    _check_arity(body_types, inputs=2 + len(state), least_outputs=1 + len(state))
    # Some bodies declare their counter and condition with an axis of one.
    counter_shape, cond_shape = ((1,) * len(x.dims or ()) for x in body_types.inputs[:2])
    true = sw.asarray(True).reshape(cond_shape)

    def iterate(count: int, carried: Sequence[Value]) -> list[Any]:
        return body(sw.asarray(count, dtype=sw.int64).reshape(counter_shape), true, *carried)

    first_scanned = 1 + len(state)
    stacks = [_Stack() for _ in body_types.outputs[first_scanned:]]
    count, goes_on = 0, cond is None or bool(cond)
    while goes_on and (trip_count is None or count < trip_count):
        if count == MOST_ITERATIONS:
            raise UnsupportedError(f"it has not ended at the limit of {count:,} iterations.")
        results = iterate(count, state)
        # The body's condition counts even without `cond`, as in ONNX's own reference.
        count, goes_on, state = count + 1, _holds(results[0]), (*results[1:first_scanned],)
        for stack, x in zip(stacks, results[first_scanned:], strict=True):
            stack.append(x)
    if stacks and not count:
        declared = body_types.outputs[first_scanned:]
        return *state, *_no_slices(declared, lambda: iterate(0, state)[first_scanned:])
    return *state, *(stack.whole() for stack in stacks)


@rule("Scan", since=9, nature=Nature.EAGER)
def scan(
    *inputs: Tensor,
    body: Body,
    body_types: BodyTypes,
    num_scan_inputs: int,
    scan_input_axes: list[int] | None = None,
    scan_input_directions: list[Literal[0, 1]] | None = None,
    scan_output_axes: list[int] | None = None,
    scan_output_directions: list[Literal[0, 1]] | None = None,
) -> tuple[Tensor, ...]:
    if not 0 < num_scan_inputs <= len(inputs):
        raise ArgumentError(f"num_scan_inputs is {num_scan_inputs}, with {len(inputs)} inputs.")
    state, carried = inputs[:-num_scan_inputs], len(inputs) - num_scan_inputs
    _check_arity(body_types, inputs=len(inputs), least_outputs=carried)
    scanned = [
        sw.moveaxis(sw.flip(x, axis=axis) if backwards else x, axis, 0)
        for x, axis, backwards in _ways(inputs[carried:], scan_input_axes, scan_input_directions)
    ]
    length, *others = (x.shape[0] for x in scanned)
    if any(other != length for other in others):
        raise ShapeError(f"the scanned axes must have one length, not {[length, *others]}.")

    def try_on_zeros() -> list[Tensor]:
        return body(*state, *(sw.zeros(x.shape[1:], dtype=x.dtype) for x in scanned))[carried:]

    declared = body_types.outputs[carried:]
    stacks = [_Stack() for _ in declared]
    for position in range(length):
        results = body(*state, *(x[position] for x in scanned))
        state = (*results[:carried],)
        for stack, x in zip(stacks, results[carried:], strict=True):
            stack.append(x)
    wholes = [x.whole() for x in stacks] if length else _no_slices(declared, try_on_zeros)
    return *state, *(
        sw.moveaxis(sw.flip(x, axis=0) if backwards else x, 0, as_axis(axis, x.ndim))
        for x, axis, backwards in _ways(wholes, scan_output_axes, scan_output_directions)
    )


@rule("SequenceMap", since=17, nature=Nature.EAGER)
def sequence_map(
    sequence: list[Tensor], *others: Value, body: Body, body_types: BodyTypes
) -> tuple[list[Tensor], ...]:
    _check_arity(body_types, inputs=1 + len(others), least_outputs=1)
    columns = [x if isinstance(x, list) else [x] * len(sequence) for x in (sequence, *others)]
    if any(len(x) != len(sequence) for x in columns):
        raise ShapeError(f"the sequences must have one length, not {[*map(len, columns)]}.")
    rows = [body(*row) for row in zip(*columns, strict=True)]
    return tuple([row[at] for row in rows] for at in range(len(body_types.outputs)))


def _check_arity(types: BodyTypes, *, inputs: int, least_outputs: int) -> None:
    if len(types.inputs) != inputs or len(types.outputs) < least_outputs:
        raise ArgumentError(
            f"its body must have {inputs} inputs and at least {least_outputs} outputs, "
            f"not {len(types.inputs)} and {len(types.outputs)}."
        )


def _holds(cond: Tensor) -> bool:
    with suppress(TraceError):
        return bool(known_copy(cond)._array.item())
    raise TraceError(
        "its end depends on values that a trace does not have.\n"
        "Call the model outside sw.compile: it compiles what it can by itself."
    )


def _ways(
    tensors: Sequence[Tensor], axes: Sequence[int] | None, directions: Sequence[int] | None
) -> list[tuple[Tensor, int, int]]:
    """Return each tensor with the axis and the direction in which it is scanned."""
    axes, directions = axes or [0] * len(tensors), directions or [0] * len(tensors)
    if not len(tensors) == len(axes) == len(directions):
        raise ArgumentError(
            f"{len(tensors)} scanned tensors cannot have axes {axes} and directions {directions}."
        )
    return list(zip(tensors, axes, directions, strict=True))


def _no_slices(declared: Sequence[Declared], try_body: Body) -> list[Tensor]:
    """Return the scanned outputs of no iterations. What is not declared, a trial run shows."""
    if any(x.dtype is None or x.dims is None or str in map(type, x.dims) for x in declared):
        try:
            return [sw.zeros((0, *x.shape), dtype=x.dtype) for x in try_body()]
        except Error:  # it was never meant to run, and may index an empty tensor
            if any(x.dtype is None for x in declared):
                raise
    return [
        sw.zeros((0, *(0 if isinstance(n, str) else n for n in x.dims or ())), dtype=x.dtype)
        for x in declared
    ]


class _Stack:
    """A scanned output, as it grows."""

    def __init__(self) -> None:
        self._blocks, self._slices = list[Tensor](), list[Tensor]()

    def append(self, x: Tensor) -> None:
        if self._slices and x.shape != (shape := self._slices[0].shape):
            raise ShapeError(f"a scanned output changed its shape from {shape} to {x.shape}.")
        if len(self._slices) == _STACKED_AT_ONCE:
            self._blocks.append(sw.stack(self._slices))
            self._slices.clear()
        # A view would keep all of its base alive.
        self._slices.append(x.copy() if x._buffer.nbytes > x.nbytes else x)

    def whole(self) -> Tensor:
        last = sw.stack(self._slices)
        return sw.concat([*self._blocks, last]) if self._blocks else last
