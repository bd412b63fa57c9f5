"""RNN, GRU and LSTM. One product projects all the inputs, and the steps run in compiled blocks."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, ClassVar, Literal, NamedTuple, TypeAlias

import stridewise as sw
import stridewise.nn.functional as F
from stridewise.core.errors import ArgumentError, ShapeError
from stridewise.nn.functional.arguments import widened
from stridewise.onnx.registry import Nature, Preparation, rule
from stridewise.ops.checked import checked_indices
from stridewise.tensors.modes import modes
from stridewise.tensors.tensor import Tensor

_BLOCKS = 32, 8, 1  # steps in a trace: the most hide a call's cost, and the fewer do what is left
_EAGER_BLOCKS = 8  # of the same shapes, before a trace is likely to pay
_TRACES_KEPT = 64
_FEW_STEPS = 8  # up to this, as in streaming, the work round the steps costs more than they do

Direction: TypeAlias = Literal["forward", "reverse", "bidirectional"]
ActivationName: TypeAlias = Literal[
    "Relu", "Tanh", "Sigmoid", "Affine", "LeakyRelu", "ThresholdedRelu", "ScaledTanh",
    "HardSigmoid", "Elu", "Softsign", "Softplus",
]  # fmt: skip
State: TypeAlias = tuple[Tensor, ...]  # the hidden state, and then any other

# Each function, and the defaults of the alpha and beta that it takes.
_ACTIVATIONS: dict[str, tuple[Callable[..., Tensor], tuple[float, ...]]] = {
    "Relu": (F.relu, ()),
    "Tanh": (sw.tanh, ()),
    "Sigmoid": (F.sigmoid, ()),
    "Affine": (lambda x, alpha, beta: alpha * x + beta, (1.0, 0.0)),
    "LeakyRelu": (F.leaky_relu, (0.01,)),
    "ThresholdedRelu": (lambda x, alpha: sw.where(x < alpha, 0, x), (1.0,)),
    "ScaledTanh": (lambda x, alpha, beta: alpha * sw.tanh(beta * x), (1.0, 1.0)),
    "HardSigmoid": (lambda x, alpha, beta: sw.clip(alpha * x + beta, 0, 1), (0.2, 0.5)),
    "Elu": (F.elu, (1.0,)),
    "Softsign": (lambda x: x / (1 + abs(x)), ()),
    "Softplus": (F.softplus, ()),
}


class _Activation(NamedTuple):
    name: str
    parameters: tuple[float, ...]
    clip: float | None

    def __call__(self, x: Tensor) -> Tensor:
        x = x if self.clip is None else sw.clip(x, -self.clip, self.clip)
        return _ACTIVATIONS[self.name][0](x, *self.parameters)


@dataclass(frozen=True)
class _Cell:
    """One direction's step. `extra` is the one vector, if any, that it needs beside `r`."""

    gates: ClassVar[int]
    _never_changes = True
    activations: tuple[_Activation, ...]

    def biases(self, of_input: Tensor, of_state: Tensor) -> tuple[Tensor, Tensor | None]:
        """Return the bias that can join the projected input, and any that must wait."""
        return of_input + of_state, None

    def step(self, x: Tensor, state: State, r: Tensor, extra: Tensor | None) -> State:
        """Return the next state, for a projected input."""
        raise NotImplementedError

    def steps(
        self, xs: Tensor, live: Tensor | None, state: State, r: Tensor, extra: Tensor | None
    ) -> tuple[Tensor, State]:
        """Return each hidden state, and the last state. Where not `live`, the state stays."""
        ys = []
        for at in range(xs.shape[0]):
            new = self.step(xs[at], state, r, extra)
            if live is not None:
                new = tuple(sw.where(live[at], *pair) for pair in zip(new, state, strict=True))
            state = new
            ys.append(state[0])
        return sw.stack(ys), state


@dataclass(frozen=True)
class _Plain(_Cell):
    gates = 1

    def step(self, x: Tensor, state: State, r: Tensor, extra: Tensor | None) -> State:
        return (self.activations[0](x + state[0] @ r.mT),)


@dataclass(frozen=True)
class _Gated(_Cell):
    gates = 3
    linear_before_reset: bool

    def biases(self, of_input: Tensor, of_state: Tensor) -> tuple[Tensor, Tensor | None]:
        return (of_input, of_state) if self.linear_before_reset else (of_input + of_state, None)

    def step(self, x: Tensor, state: State, r: Tensor, extra: Tensor | None) -> State:
        (f, g), (h,), gated = self.activations, state, 2 * r.shape[1]
        x_update, x_reset, x_new = sw.split(x, 3, -1)
        if self.linear_before_reset:
            h_update, h_reset, h_new = sw.split(F.linear(h, r, extra), 3, -1)
            h_new = f(x_reset + h_reset) * h_new
        else:
            h_update, h_reset = sw.split(h @ r[:gated].mT, 2, -1)
            h_new = (f(x_reset + h_reset) * h) @ r[gated:].mT
        update = f(x_update + h_update)
        return ((1 - update) * g(x_new + h_new) + update * h,)


@dataclass(frozen=True)
class _LongShortTerm(_Cell):
    gates = 4
    input_forget: bool

    def step(self, x: Tensor, state: State, r: Tensor, extra: Tensor | None) -> State:
        (f, g, squash), (h, c) = self.activations, state
        admit, emit, keep, new = sw.split(x + h @ r.mT, 4, -1)
        if extra is not None:
            admit, keep = admit + extra[0] * c, keep + extra[2] * c
        admit = f(admit)
        c = (1 - admit if self.input_forget else f(keep)) * c + admit * g(new)
        emit = f(emit if extra is None else emit + extra[1] * c)
        return emit * squash._replace(clip=None)(c), c  # only the gates are clipped


class _Block:
    """A function of some cells and one set of shapes, which is compiled once they have recurred."""

    _never_changes = True

    def __init__(self, function: Callable[..., Any], cells: Hashable, shapes: Hashable) -> None:
        self._eager, self._calls = partial(function, cells), 0
        self._compiled = sw.compile(self._eager)

    def __call__(self, *arguments: Any) -> Any:
        if modes.interceptor is not None:
            return self._eager(*arguments)
        self._calls += 1
        return (self._compiled if self._calls > _EAGER_BLOCKS else self._eager)(*arguments)


_block = lru_cache(_TRACES_KEPT)(_Block)


def _sweep(
    cell: _Cell, xs: Tensor, live: Tensor | None, state: State, r: Tensor, extra: Tensor | None
) -> tuple[Tensor, State]:
    """Do what `cell.steps` does, in blocks of a few sizes, so no length needs its own trace."""
    length, ys = xs.shape[0], []
    shapes = xs.shape[1:], r._form, live is None, extra is None
    done = 0
    for size in _BLOCKS:
        block = _block(_Cell.steps, cell, (size, shapes))
        while done + size <= length:
            span, done = slice(done, done + size), done + size
            y, state = block(xs[span], None if live is None else live[span], state, r, extra)
            ys.append(y)
    return sw.concat(ys) if ys else state[0][None][:0], state


def _layer(
    cells: Sequence[_Cell], x: Tensor, w: Tensor, *others: Any, layout: int
) -> tuple[Tensor, ...]:
    """Do what `_whole_layer` does, as one block if the sequence is short."""
    arguments: Any = x, w, *others, layout
    if x.ndim == 3 and x.shape[layout] <= _FEW_STEPS:
        return tuple(_block(_whole_layer, tuple(cells), (x._form, w._form))(*arguments))
    return _whole_layer(cells, *arguments)


def _whole_layer(
    cells: Sequence[_Cell],
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor | None,
    lengths: Tensor | None,
    initial: Sequence[Tensor | None],
    peepholes: Tensor | None,
    direction: Direction,
    hidden_size: int | None,
    layout: int,
) -> tuple[Tensor, ...]:
    if x.ndim != 3 or r.ndim != 3:
        raise ShapeError(f"X and R must have three axes, not shapes {x.shape} and {r.shape}.")
    dtype, x = x.dtype, widened(sw.swapaxes(x, 0, 1) if layout else x)
    (length, batch, depth), ways = x.shape, len(cells)
    hidden = r.shape[2] if hidden_size is None else hidden_size
    rows = cells[0].gates * hidden
    _check_shapes(
        ("W", w, (ways, rows, depth)),
        ("R", r, (ways, rows, hidden)),
        ("B", b, (ways, 2 * rows)),
        ("P", peepholes, (ways, 3 * hidden)),
        ("sequence_lens", lengths, (batch,)),
        *(
            ("a state", s, (batch, ways, hidden) if layout else (ways, batch, hidden))
            for s in initial
        ),
    )
    live = None
    if lengths is not None:
        lengths = checked_indices(lengths, length + 1, "sequence_lens", "length")
        live = (sw.arange(length, device=x.device)[:, None] < lengths)[..., None]

    ys, finals = [], []
    for way, cell in enumerate(cells):
        order = slice(None, None, -1 if way or direction == "reverse" else 1)
        bias, extra = (None, None) if b is None else cell.biases(*sw.split(widened(b[way]), 2))
        if peepholes is not None:
            extra = widened(peepholes[way]).reshape(3, hidden)
        state = tuple(
            sw.zeros((batch, hidden), dtype=x.dtype, device=x.device)
            if s is None
            else widened(s[:, way] if layout else s[way]).to(layout=(0, 1))
            for s in initial
        )
        xs = F.linear(x, widened(w[way]), bias)[order]
        y, state = _sweep(
            cell, xs, None if live is None else live[order], state, widened(r[way]), extra
        )
        ys.append(y[order] if live is None else sw.where(live, y[order], 0))
        # A sequence of no steps ends in zeros, as in ONNX Runtime. The standard does not say.
        finals.append(
            state if lengths is None else [sw.where(lengths[:, None] > 0, s, 0) for s in state]
        )
    y = sw.stack(ys, axis=2)  # exporters go on to join each step's directions
    states = (sw.stack(pair, axis=layout) for pair in zip(*finals, strict=True))
    y = sw.swapaxes(y, 0, 1) if layout else sw.swapaxes(y, 1, 2)
    return tuple(result.to(dtype=dtype) for result in (y, *states))


def _check_shapes(*expected: tuple[str, Tensor | None, tuple[int, ...]]) -> None:
    for name, x, shape in expected:
        if x is not None and x.shape != shape:
            raise ShapeError(f"{name} must have shape {shape}, not {x.shape}.")


def _activations(
    defaults: list[ActivationName],
    direction: Direction,
    names: Sequence[ActivationName] | None,
    alphas: list[float] | None,
    betas: list[float] | None,
    clip: float | None,
) -> list[tuple[_Activation, ...]]:
    """Return each direction's activations. Those that take an alpha or a beta use them in turn."""
    each, ways = len(defaults), 2 if direction == "bidirectional" else 1
    names = names or defaults * ways
    if len(names) not in (each * ways, each * 2):  # RNN's default names two, even for one way
        raise ArgumentError(f"{direction} needs {each * ways} activations, not {names}.")
    supplies = iter(alphas or ()), iter(betas or ())
    found = [
        _Activation(name, tuple(map(next, supplies, _ACTIVATIONS[name][1])), clip) for name in names
    ]
    return [tuple(found[way * each : (way + 1) * each]) for way in range(ways)]


def _by_columns(r: Tensor) -> Tensor:
    """Return R as each step's product reads it fastest."""
    return widened(r).to(layout=(0, 2, 1)) if r.ndim == 3 else r


_RECURRENCE = Preparation(_by_columns, (2,))


@rule("RNN", since=7, nature=Nature.EAGER, preparation=_RECURRENCE)
def rnn(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor | None = None,
    sequence_lens: Tensor | None = None,
    initial_h: Tensor | None = None,
    *,
    activations: Sequence[ActivationName] = ("Tanh", "Tanh"),
    activation_alpha: list[float] | None = None,
    activation_beta: list[float] | None = None,
    clip: float | None = None,
    direction: Direction = "forward",
    hidden_size: int | None = None,
    layout: Literal[0, 1] = 0,
) -> tuple[Tensor, ...]:
    chosen = _activations(["Tanh"], direction, activations, activation_alpha, activation_beta, clip)
    cells = [_Plain(functions) for functions in chosen]
    return _layer(
        cells, x, w, r, b, sequence_lens, [initial_h], None, direction, hidden_size, layout=layout
    )


@rule("GRU", since=7, nature=Nature.EAGER, preparation=_RECURRENCE)
def gru(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor | None = None,
    sequence_lens: Tensor | None = None,
    initial_h: Tensor | None = None,
    *,
    activations: list[ActivationName] | None = None,
    activation_alpha: list[float] | None = None,
    activation_beta: list[float] | None = None,
    clip: float | None = None,
    direction: Direction = "forward",
    hidden_size: int | None = None,
    layout: Literal[0, 1] = 0,
    linear_before_reset: int = 0,
) -> tuple[Tensor, ...]:
    chosen = _activations(
        ["Sigmoid", "Tanh"], direction, activations, activation_alpha, activation_beta, clip
    )
    cells = [_Gated(functions, bool(linear_before_reset)) for functions in chosen]
    return _layer(
        cells, x, w, r, b, sequence_lens, [initial_h], None, direction, hidden_size, layout=layout
    )


@rule("LSTM", since=7, nature=Nature.EAGER, preparation=_RECURRENCE)
def lstm(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor | None = None,
    sequence_lens: Tensor | None = None,
    initial_h: Tensor | None = None,
    initial_c: Tensor | None = None,
    p: Tensor | None = None,
    *,
    activations: list[ActivationName] | None = None,
    activation_alpha: list[float] | None = None,
    activation_beta: list[float] | None = None,
    clip: float | None = None,
    direction: Direction = "forward",
    hidden_size: int | None = None,
    layout: Literal[0, 1] = 0,
    input_forget: int = 0,
) -> tuple[Tensor, ...]:
    chosen = _activations(
        ["Sigmoid", "Tanh", "Tanh"], direction, activations, activation_alpha, activation_beta, clip
    )
    cells = [_LongShortTerm(functions, bool(input_forget)) for functions in chosen]
    return _layer(
        cells,
        x,
        w,
        r,
        b,
        sequence_lens,
        [initial_h, initial_c],
        p,
        direction,
        hidden_size,
        layout=layout,
    )
