"""Random programs of views and writes give the right gradient or `GradientError`, nothing else.

The oracle runs the same program in NumPy with a finite difference along the imaginary axis, which
is exact to rounding. A detached alias or a second import sees the same real parts, but has
imaginary parts of its own: what is written through one alias is a constant to the others.
"""

import operator
from typing import NamedTuple

import numpy as np
import pytest

import stridewise as sw
from tests.support import pick

STEP, SIDE = 1e-30, 3


class Memory:
    """The oracle's copy of one alias of some memory."""

    def __init__(self, values, aliases=None, direction=None):
        self.array = np.array(values, complex, order="C")
        self.direction = direction  # in which a leaf is moved
        self.aliases = [] if aliases is None else aliases
        self.aliases.append(self)
        self.reseed()

    def reseed(self):
        if self.direction is not None:
            self.array.imag = STEP * self.direction

    def publish(self, written):
        """Show the aliases a write to these flat positions."""
        for alias in self.aliases:
            if alias is not self:
                alias.array.flat[written] = self.array.real.flat[written]
            alias.reseed()


class Variable(NamedTuple):
    tensor: sw.Tensor
    memory: Memory
    places: np.ndarray  # the flat position in `memory` of each element

    @classmethod
    def of(cls, tensor, memory):
        return cls(tensor, memory, np.arange(tensor.size).reshape(tensor.shape))

    @property
    def values(self):
        return self.memory.array.ravel()[self.places]


class Program:
    """Runs random steps on tensors and on the oracle, side by side."""

    def __init__(self, rng, inputs, directions):
        self.rng, self.log = rng, []
        self.variables = [
            Variable.of(x, Memory(x.tolist(), direction=direction))
            for x, direction in zip(inputs, directions, strict=True)
        ]
        self.inputs = [x.memory for x in self.variables]
        for x in list(self.variables):
            self.define("copy", x.tensor.to(layout=pick(rng, ["HW", "WH"]), copy=True), x.values)
        array = rng.normal(size=(SIDE, SIDE))
        self.define("import", sw.asarray(array), array)

    def define(self, how, tensor, values):
        self.add(how, Variable.of(tensor, Memory(values)))

    def add(self, how, variable):
        self.log.append(f"v{len(self.variables)} = {how}")
        self.variables.append(variable)

    def choose(self, fits=lambda x: True):
        found = [i for i, x in enumerate(self.variables) if fits(x)]
        i = pick(self.rng, found)
        return f"v{i}", self.variables[i]

    def target(self):
        return self.choose(lambda x: x.tensor.writable and x.memory not in self.inputs)

    def source(self, shape):
        """Return the name, tensor and values of something that broadcasts to `shape`."""
        if self.rng.random() < 0.1:
            return "0.5", 0.5, 0.5
        name, x = self.choose(lambda x: x.tensor.size > 0)
        sizes = x.places.shape
        extra = max(len(sizes) - len(shape), 0)
        pairs = zip(sizes[extra:], shape[len(shape) - len(sizes) + extra :], strict=True)
        key = (0,) * extra + tuple(slice(want if has >= want else 1) for has, want in pairs)
        return f"{name}[{key}]", x.tensor[key], x.values[key]

    def basic_key(self, shape):
        parts = [slice(None), slice(None, None, -1), slice(1, None), slice(None, None, 2)]
        return tuple(pick(self.rng, parts + [0, -1] * bool(size)) for size in shape)

    def advanced_key(self, shape):
        if not shape or 0 in shape or self.rng.random() < 0.3:
            return np.asarray(self.rng.random(shape) < 0.5)
        axis = self.rng.integers(len(shape))
        return (*(slice(None),) * axis, self.rng.integers(shape[axis], size=3))

    def write(self, x, key, values):
        x.memory.array.flat[x.places[key]] = np.broadcast_to(values, x.places[key].shape)
        x.memory.publish(x.places[key])

    # Steps

    def view(self):
        name, x = self.choose()
        key = self.basic_key(x.places.shape)
        self.add(f"{name}[{key}]", x._replace(tensor=x.tensor[key], places=x.places[key]))

    def transpose(self):
        name, x = self.choose()
        self.add(f"{name}.T", x._replace(tensor=x.tensor.T, places=x.places.T))

    def broadcast(self):
        name, x = self.choose(lambda x: x.tensor.ndim < 3)
        shape = (2, *x.places.shape)
        wider = sw.broadcast_to(x.tensor, shape), x.memory, np.broadcast_to(x.places, shape)
        self.add(f"broadcast {name}", Variable(*wider))

    def reshape(self):
        name, x = self.choose()
        try:
            flat = x.tensor.reshape(x.tensor.size, copy=False)
        except sw.SharingError:
            self.define(f"{name} flattened", x.tensor.reshape(-1), x.values.ravel())
        else:
            self.add(f"{name} as a row", x._replace(tensor=flat, places=x.places.ravel()))

    def linear(self):
        name, x = self.choose()
        other, y, values = self.source(x.places.shape)
        self.define(f"{name} - {other}", x.tensor - y, x.values - values)

    def product(self):
        name, x = self.choose()
        other, y, values = self.source(x.places.shape)
        self.define(f"{name} * {other}", x.tensor * y, x.values * values)

    def function(self):
        (name, x), function = self.choose(), pick(self.rng, ["sin", "tanh"])
        results = getattr(sw, function)(x.tensor), getattr(np, function)(x.values)
        self.define(f"{function}({name})", *results)

    def assign(self):
        name, x = self.target()
        key = pick(self.rng, [self.basic_key, self.advanced_key])(x.places.shape)
        other, y, values = self.source(x.places[key].shape)
        self.log.append(f"{name}[{key}] = {other}")
        x.tensor[key] = y
        self.write(x, key, values)

    def add_at(self, operation=operator.iadd):
        name, x = self.target()
        key = pick(self.rng, [self.basic_key, self.advanced_key])(x.places.shape)
        other, y, values = self.source(x.places[key].shape)
        self.log.append(f"{name}[{key}] {operation.__name__} {other}")
        x.tensor[key] = operation(x.tensor[key], y)
        self.write(x, key, operation(np.array(x.values[key]), values))

    def multiply_at(self):
        self.add_at(operator.imul)

    def add_in_place(self, operation=operator.iadd):
        name, x = self.target()
        other, y, values = self.source(x.places.shape)
        self.log.append(f"{name} {operation.__name__} {other}")
        operation(x.tensor, y)
        self.write(x, ..., operation(np.array(x.values), values))

    def multiply_in_place(self):
        self.add_in_place(operator.imul)

    def out(self):
        (name, x), function = self.target(), pick(self.rng, ["sin", "tanh"])
        other, y, values = self.source(x.places.shape)
        self.log.append(f"{function}({other}, out={name})")
        getattr(sw, function)(
            sw.broadcast_to(sw.asarray(y, sw.float64), x.places.shape), out=x.tensor
        )
        self.write(x, ..., getattr(np, function)(values))

    def alias(self):
        name, x = self.choose()
        how = pick(self.rng, ["detach", "import"])
        tensor = x.tensor.detach() if how == "detach" else sw.asarray(x.tensor.detach().numpy())
        memory = Memory(x.memory.array.real, x.memory.aliases)
        self.add(f"{how} {name}", Variable(tensor, memory, x.places))

    def unrecorded_write(self):
        name, x = self.choose(lambda x: x.tensor.writable)
        key = self.basic_key(x.places.shape)
        other, y, values = self.source(x.places[key].shape)
        self.log.append(f"under no_grad, {name}[{key}] = {other}")
        with sw.no_grad():
            x.tensor[key] = y
        self.write(x, key, np.real(values))

    def run(self, steps, length):
        """Return a number that depends on a few variables, and the oracle's derivative of it."""
        for _ in range(length):
            pick(self.rng, steps)(self)
        loss, expected = self.variables[0].tensor.sum(), self.variables[0].values.sum()
        for _ in range(4):
            name, x = self.choose(lambda x: x.memory not in self.inputs)
            self.log.append(f"use {name}")
            np.testing.assert_allclose(x.tensor.detach(), x.values.real, 1e-9, 1e-12)
            weights = self.rng.normal(size=x.places.shape)
            loss = loss + (sw.sin(x.tensor * 1) * sw.asarray(weights)).sum()
            expected += (np.sin(x.values) * weights).sum()
        return loss, expected.imag / STEP


VIEWS = [Program.view, Program.view, Program.transpose, Program.broadcast, Program.reshape]
SAFE = [*VIEWS, Program.linear, *[Program.assign, Program.add_at, Program.add_in_place] * 2]
RECORDED = [
    *SAFE,
    *(Program.product, Program.function),
    *[Program.multiply_at, Program.multiply_in_place, Program.out] * 2,
]
ANY = [*RECORDED, *[Program.alias] * 5, Program.unrecorded_write]


def check_program(seed, steps, length):
    rng = np.random.default_rng(seed)
    inputs = [sw.asarray(rng.normal(size=(SIDE, SIDE))) for _ in range(2)]
    for x in inputs:
        x.requires_grad = True
    directions = rng.normal(size=(2, SIDE, SIDE))
    program = Program(rng, inputs, directions)
    try:
        loss, expected = program.run(steps, length)
        loss.backward()
        pairs = zip(inputs, directions, strict=True)
        found = sum((x.grad.numpy() * along).sum() for x, along in pairs if x.grad is not None)
        assert found == pytest.approx(expected, rel=1e-8, abs=1e-10)
    except Exception as error:
        error.add_note("\n".join([f"seed {seed}", *program.log]))
        raise


def check_second_derivative(seed, steps, length):
    """Differentiate the gradient, and compare with differences of the oracle's first derivative."""
    point, first, second = np.random.default_rng([seed, 1]).normal(size=(3, 2, SIDE, SIDE))

    def run(x):
        return Program(np.random.default_rng(seed), list(x), first).run(steps, length)

    def derivative(x):
        return (sw.grad(lambda x: run(x)[0])(x) * first).sum()

    found = (sw.grad(derivative)(sw.asarray(point)).numpy() * second).sum()
    ahead, behind = (run(sw.asarray(point + step * second))[1] for step in (1e-6, -1e-6))
    assert found == pytest.approx((ahead - behind) / 2e-6, rel=1e-5, abs=1e-5), f"seed {seed}"


def count_answers(check, seeds, steps, length):
    answered = 0
    for seed in seeds:
        try:
            check(seed, steps, length)
        except sw.GradientError:
            continue
        answered += 1
    return answered


def test_assigning_and_adding_in_place_always_work():
    for seed in range(200):
        check_program(seed, SAFE, 12)


@pytest.mark.parametrize("steps", [RECORDED, ANY], ids=["recorded", "with aliases and no_grad"])
def test_any_writes_give_the_right_gradient_or_an_error(steps):
    # Refusing everything would also be "never wrong".
    assert count_answers(check_program, range(400), steps, 9) > 150


def test_assigning_and_adding_in_place_can_be_differentiated_twice():
    for seed in range(40):
        check_second_derivative(seed, SAFE, 8)


def test_any_recorded_writes_give_the_right_second_derivative_or_an_error():
    assert count_answers(check_second_derivative, range(80), RECORDED, 6) > 30
