"""Random programs, and the check that compiling one changes nothing.

Exact programs compute with small whole numbers in any dtype, so that every order of summing gives
the same result. Smooth ones round, and keep to float32 and float64.
"""

import inspect
import warnings

import numpy as np

import stridewise as sw
from tests.compiler import steps
from tests.support import kind, pick, place, random_layout, wide

_LARGEST = 500  # far enough below 2^24 for fresh data, and for gradients


class Program:
    """Calling it runs the steps. `gradients` is None, or says where they are taken."""

    def __init__(self, seed, gradients, exact, length=9):
        rng = np.random.default_rng([seed, exact, len(gradients or "")])
        self.gradients, self.exact, self.seed = gradients, exact, int(rng.integers(1 << 32))
        self.steps = []
        while len(self.steps) < length:
            values = self._run(self.arguments(0))
            self._try_a_step(rng, values)
        count = len(self._run(self.arguments(0)))
        self.returned = [count - 1, count - 2, *rng.integers(count, size=2).tolist()]

    def _try_a_step(self, rng, values):
        def recent():
            return max(len(values) - int(rng.geometric(0.4)), int(rng.integers(3)))

        first = recent()
        try:
            make = pick(rng, steps.EXACT if self.exact else steps.SMOOTH)
            step = make(rng, values[first])
            parameters = inspect.signature(step).parameters.values()
            others = sum(p.default is p.empty for p in parameters) - 1
            chosen = [pick(rng, (recent(), int(rng.integers(len(values))))) for _ in range(others)]
        except (ValueError, IndexError):  # too few axes for the maker
            return
        self.steps.append((step, [first, *chosen]))
        try:
            values = self._run(self.arguments(0))
            if self.gradients:
                self.loss(values).backward()
            tame = all(np.abs(wide(x.detach())).max(initial=0) < _LARGEST for x in values)
            if tame and 0 < values[-1].size < 20_000 and values[-1].ndim < 6:
                return
        except (sw.Error, IndexError):
            pass
        self.steps.pop()

    def arguments(self, call):
        """Return tensors that are placed alike at each call, with other values."""
        rng, data = np.random.default_rng(self.seed), np.random.default_rng([self.seed, call])
        sw.random.seed(call)
        image = (pick(rng, (1, 2)), pick(rng, (1, 3, 8, 33)), pick(rng, (4, 7)), pick(rng, (5, 17)))
        shape = pick(rng, (image, image, image[1:], (pick(rng, (3, 40, 70)), pick(rng, (9, 65)))))
        arguments = []
        for number in range(3):
            any_dtype = self.exact and (number or not self.gradients)
            dtype = pick(rng, steps.DTYPES if any_dtype else (sw.float32, sw.float32, sw.float64))
            whole = data.integers(0 if dtype == sw.uint8 else -2, 3, shape)
            values = (whole if self.exact else data.standard_normal(shape)).astype(dtype)
            layout = pick(rng, (random_layout(rng, len(shape)), sw.Layout(range(len(shape)))))
            arguments.append(place(rng, values, layout))
        if self.gradients:
            arguments[0].requires_grad = True
        if rng.random() < 0.3:
            x = arguments[1]
            arguments[2] = pick(rng, (x, x[::-1], x[..., 1:], x.mT, x.detach()))
        return arguments

    def _run(self, arguments):
        values = list(arguments)
        for step, chosen in self.steps:
            values.append(step(*(values[index] for index in chosen)))
        return values

    @staticmethod
    def loss(values):
        """Weigh the elements unequally, or a misplaced gradient would pass."""
        weights = (sw.arange(x.size).reshape(x.shape) % 3 - 1 for x in values)
        return sum((x * w).sum() for x, w in zip(values, weights, strict=True) if x.requires_grad)

    def __call__(self, *arguments):
        def results(*arguments):
            values = self._run(arguments)
            return [values[index] for index in self.returned]

        def loss_and_results(*arguments):
            found = results(*arguments)
            return self.loss([arguments[0], *found]), found

        if self.gradients == "grad":
            first, *others = arguments
            gradient, found = sw.grad(loss_and_results, has_aux=True)(first.detach(), *others)
            return [gradient, *found]
        if self.gradients == "backward":
            loss, found = loss_and_results(*arguments)
            loss.backward()
            return [x.detach() for x in found]
        return results(*arguments)


def _outcome(program, function, call):
    """Return all that a caller could see after a call, in a list of tensors."""
    arguments = program.arguments(call)
    results = function(*arguments) if program.gradients != "twice" else []
    tensors = [*arguments, *results, sw.random.default_generator.state.copy()]
    if program.gradients == "outside":
        program.loss(tensors).backward()
    if program.gradients == "twice":

        def loss(x):
            return program.loss([y * y for y in (x, *function(x, *arguments[1:]))])

        tensors.append(sw.grad(lambda x: program.loss([sw.grad(loss)(x)]))(arguments[0].detach()))
    return tensors + ([] if arguments[0].grad is None else [arguments[0].grad])


def _facts(tensors):
    arrays = [x.detach().numpy() for x in tensors]
    return [
        (
            *(x.shape, x.dtype, x.strides, str(x.layout), x.writable, x.requires_grad, x.is_leaf),
            [x is y for y in tensors],
            [np.shares_memory(array, other) for other in arrays],
        )
        for x, array in zip(tensors, arrays, strict=True)
    ]


def check(program):
    """Assert that three compiled calls do as eager ones; return whether they were replayed."""
    fast = sw.compile(program)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        # All calls come first, so that one which spoils an earlier result is caught.
        outcomes = [_outcome(program, fast, call) for call in range(3)]
    assert all("records a write to one" in str(warning.message) for warning in caught)
    for call, actual in enumerate(outcomes):
        expected = _outcome(program, program, call)
        assert _facts(actual) == _facts(expected)
        for x, y in zip(actual, expected, strict=True):
            x, y = x.detach().numpy(), y.detach().numpy()
            if kind(y.dtype) != "f":
                np.testing.assert_array_equal(x, y)
            else:
                slack = 0 if program.exact else 1e-4 * np.abs(y).max(initial=1)
                np.testing.assert_allclose(wide(x), wide(y), rtol=0, atol=slack, equal_nan=False)
    return not caught
