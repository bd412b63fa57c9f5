"""`Call`: a primitive worked out for one set of input forms, so that repeating it is cheap."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from operator import attrgetter
from typing import TYPE_CHECKING, Any, cast
from weakref import proxy

from stridewise.backends.cpu.device import CPU
from stridewise.core.dtypes import float16
from stridewise.core.errors import DeviceError, Error
from stridewise.tensors.devices import device_runner
from stridewise.tensors.executors import (
    Executor,
    Runner,
    by_kernels,
    by_numpy,
    kernel_runner,
    numpy_runner,
)
from stridewise.tensors.form import Form
from stridewise.tensors.making import allocate
from stridewise.tensors.primitive import Computation, Primitive, View

if TYPE_CHECKING:
    from stridewise.tensors.tensor import Tensor

_size_of, _is_on_gpu = attrgetter("size"), attrgetter("device.is_gpu")
_CALLS_KEPT = 2048

# Work is NumPy's time, in additions of float32: about four to a nanosecond.
_USUAL_KERNEL_WORK = 1 << 14  # less than this is done by NumPy, and nothing is compiled for it
_kernel_work: float = _USUAL_KERNEL_WORK
_LONG_REFERENCE_WORK = 1 << 14  # what several calls of NumPy take to start
_PLANNING_WORK = 1 << 19  # what it takes to plan a map whose kernel is compiled
_FLOAT16_CAST_WORK = 12  # for each element, since NumPy converts them one by one
_TINY_TURNS = 60  # calls, after which a loop is likely to repay a kernel even below `_TINY`
_LOOP_TURNS = 2000  # the same for a single call of NumPy, which a kernel beats by under 1 µs
_TINY = 256  # elements; a first try at the prompt should not wait for LLVM


class Call:
    """The result's form, and how to fill it."""

    reads_only_addresses = False  # as kernels do, which were planned for the inputs' forms

    def __init__(self, primitive: Primitive, inputs: Sequence[Form]) -> None:
        self.primitive, self.inputs = primitive, inputs
        try:
            self.result = primitive.result(*_on_one_device(inputs))
        except Error as error:
            error.add_context(primitive.name, _list_operands(primitive, inputs))
            raise
        # A view's distance in bytes from its input; None for any other result.
        self.shift: int | None = None
        if isinstance(primitive, View):
            moves = self.result.size > 0
            self.shift = primitive.shift(*inputs) * self.result.dtype.itemsize if moves else 0
        self.gradient_rules: Any = None  # the tape works these out on first use
        self._runners: dict[tuple[Form, bool], Runner] = {}
        if self.shift is None:
            self.execute: Executor = self._execute_first

    def _execute_first(self, inputs: Sequence[Tensor]) -> Tensor:
        """Return the result in new memory. Nothing is planned until a result is wanted."""
        form, primitive, forms = self.result, self.primitive, self.inputs
        assert isinstance(primitive, Computation)
        if form.size == 0 or any(map(_is_on_gpu, (form, *forms))):
            self.execute = partial(_allocate_and_run, form, self.runner(form))
            return self.execute(inputs)
        is_small = not _uses_kernels(primitive, form, forms)
        turns = _TINY_TURNS if is_small else _turns_for_numpy(primitive, form, forms)
        if turns == 0:
            return self._plan()(inputs)
        self._by_numpy = by_numpy(primitive.numpy_function(form, *forms), form, len(forms))
        return self._wait(turns, Call._reconsider if is_small else Call._plan)(inputs)

    def _wait(self, turns: int, then: Callable[[Call], Executor]) -> Executor:
        """Use NumPy for some turns, and then what `then` chooses."""
        meanwhile, call = self._by_numpy, proxy(self)

        def execute(inputs: Sequence[Tensor]) -> Tensor:
            nonlocal turns
            turns -= 1
            return (meanwhile if turns >= 0 else then(call))(inputs)

        self.execute = execute
        return execute

    def _reconsider(self) -> Executor:
        """Give small work in a loop to kernels, if they give the same numbers."""
        primitive, forms = cast("Computation", self.primitive), (self.result, *self.inputs)
        may_switch = _kernel_work == _USUAL_KERNEL_WORK and all(map(_size_of, forms))
        if not (may_switch and primitive.is_exact(*forms) and primitive.has_kernel(*forms)):
            self.execute = self._by_numpy
            return self.execute
        if primitive.has_long_reference(*forms):
            return self._plan()
        return self._wait(_LOOP_TURNS, Call._plan_if_cheap)

    def _plan_if_cheap(self) -> Executor:
        """Use kernels, unless that means loading LLVM, which so small a gain would not repay."""
        if CPU.compiler.has_started:
            return self._plan()
        return self._wait(_LOOP_TURNS, Call._plan_if_cheap)

    def _plan(self) -> Executor:
        """Use kernels from now on."""
        assert isinstance(self.primitive, Computation)
        program = self.primitive.load(self.result, self.inputs)
        self.execute = by_kernels(program, self.result, len(self.inputs))
        self.reads_only_addresses = True
        return self.execute

    def written(self, inputs: Sequence[Tensor], out: Tensor) -> Sequence[Tensor]:
        """Return all that a write of the result into `out` changes."""
        return inputs[: cast("Computation", self.primitive).overwrites] or [out]

    def runner(self, out: Form, in_place: bool = False) -> Runner:
        """Return what fills a tensor of the result's shape and dtype, with any strides.

        It is `in_place` if that tensor is the first input.
        """
        runner = self._runners.get((out, in_place))
        if runner is None:
            assert isinstance(self.primitive, Computation)
            if len(self._runners) > 16:
                self._runners = {}
            primitive = self.primitive.in_place() if in_place else self.primitive
            runner = self._runners[out, in_place] = _make_runner(primitive, out, self.inputs)
        return runner


def _on_one_device(inputs: Sequence[Form]) -> Sequence[Form]:
    """Refuse mixed devices. A single number on the CPU goes wherever it is needed."""
    if not any(map(_is_on_gpu, inputs)):
        return inputs
    found = {x.device: None for x in inputs if x.ndim or x.device.is_gpu}
    if len(found) > 1:
        raise DeviceError(
            f"the operands are on {' and '.join(map(str, found))}.\nMove them with x.to(device)."
        )
    return [x.on(*found) for x in inputs]


def _uses_kernels(primitive: Computation, out: Form, inputs: Sequence[Form]) -> bool:
    work = primitive.work(out, *inputs)
    if (
        work < _kernel_work
        and max(map(_size_of, (out, *inputs))) >= _TINY
        and primitive.has_long_reference(out, *inputs)
    ):
        work += _LONG_REFERENCE_WORK
    is_worthwhile = work >= _kernel_work
    return is_worthwhile and primitive.takes_sizes(*inputs) and primitive.has_kernel(out, *inputs)


def _turns_for_numpy(primitive: Computation, out: Form, inputs: Sequence[Form]) -> int:
    """Where NumPy gives the same numbers as kernels, it serves until planning would have paid."""
    if not (_kernel_work and primitive.is_exact(out, *inputs)):
        return 0
    casts = sum(x.size for x in (out, *inputs) if x.dtype == float16)
    work = primitive.work(out, *inputs) + casts * _FLOAT16_CAST_WORK
    return int(_PLANNING_WORK // max(work, _kernel_work))


def most_for_one_ufunc(is_exact: bool) -> int:
    """Return the size below which a first call of the cheapest kind goes to NumPy."""
    if _kernel_work != _USUAL_KERNEL_WORK:
        return 0
    return _PLANNING_WORK if is_exact else _USUAL_KERNEL_WORK


def _allocate_and_run(form: Form, run: Runner, inputs: Sequence[Tensor]) -> Tensor:
    result = allocate(form)
    run(result, inputs)
    return result


def _make_runner(primitive: Computation, out: Form, inputs: Sequence[Form]) -> Runner:
    if out.size == 0:
        return lambda out, inputs: None
    if any(map(_is_on_gpu, (out, *inputs))):
        return device_runner(primitive, out, inputs)
    if _uses_kernels(primitive, out, inputs):
        return kernel_runner(primitive.load(out, inputs))
    return numpy_runner(primitive.numpy_function(out, *inputs))


def _list_operands(primitive: Primitive, inputs: Sequence[Form]) -> str:
    names = list(primitive.input_names()[: len(inputs)])
    names += [f"x{number}" for number in range(len(names) + 1, len(inputs) + 1)]
    width = max(map(len, names), default=0)
    return "\n".join(f"  {name:{width}}  {form}" for name, form in zip(names, inputs, strict=True))


# Two generations bound the cache at no cost to a hit: a call still in use is carried over.
recent: dict[tuple[Any, ...], Call] = {}
_older: dict[tuple[Any, ...], Call] = {}
recordings: dict[tuple[Any, ...], Any] = {}  # of `replay.py`, which hold calls


def find_call(key: tuple[Any, ...]) -> Call:
    """Return the call for `(primitive, *input forms)`. Look in `recent` first."""
    return _kept(key, _older.get(key) or Call(key[0], key[1:]))


def _kept(key: tuple[Any, ...], call: Call) -> Call:
    global _older
    if len(recent) >= _CALLS_KEPT:
        _older = recent.copy()
        recent.clear()
    recent[key] = call
    return call


def remember(arguments: tuple[Any, ...], primitive: Primitive, *forms: Form) -> Call:
    """Return a call, and keep it in `recent` under the arguments from which it was worked out.

    Checking axes and indices takes longer than a small operation, so a repeat can skip that. The
    arguments must be of exact types, since 1, 1.0 and True are one key.
    """
    return _kept(arguments, _older.get(arguments) or Call(primitive, forms))


@contextmanager
def kernels_from(work: float) -> Iterator[None]:
    """Move the line between NumPy and generated kernels, so that tests reach either at any size."""
    global _kernel_work
    before, _kernel_work = _kernel_work, work
    try:
        forget_calls()
        yield
    finally:
        _kernel_work = before
        forget_calls()


def forget_calls() -> None:
    """Make every operation be planned afresh."""
    recent.clear()
    _older.clear()
    recordings.clear()
