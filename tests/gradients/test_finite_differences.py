"""Every primitive's first and second derivatives agree with finite differences in float64."""

import importlib
import inspect
import math
import pkgutil

import pytest

import stridewise as sw
from stridewise.tensors import primitives
from stridewise.tensors.calls import Call, kernels_from
from stridewise.tensors.primitive import Primitive
from stridewise.tensors.primitives.elementwise import Elementwise
from stridewise.tensors.primitives.formulas import Formula, FormulaSum
from tests.gradients.cases import CASES, WITHOUT_GRADIENT, arguments
from tests.gradients.support import assert_gradients
from tests.support import dense, place


def problem(rng, name):
    """Return a case as a function with one number for its result, and arrays to give it."""
    function, *shapes = CASES[name]
    arrays = arguments(rng, shapes)
    weights = dense(rng.normal(size=function(*map(dense, arrays)).shape))

    # Squaring makes the incoming gradient vary too, so that even a linear rule is differentiated.
    def loss(*tensors):
        return (sw.square(function(*tensors) + 1) * weights).sum()

    return loss, arrays


def gradients_of(function):
    return lambda *tensors: sw.grad(function, range(len(tensors)))(*tensors)


def along_random_direction(rng, function, arrays):
    """Return the function's derivative along one direction, as a function in its turn."""
    directions = [dense(rng.normal(size=x.shape)) for x in arrays]

    def derivative(*tensors):
        pairs = zip(gradients_of(function)(*tensors), directions, strict=True)
        return sum((gradient * direction).sum() for gradient, direction in pairs)

    return derivative


def tensors_for(rng, engine, arrays):
    # Each new pattern of strides is a kernel to compile, and other tests vary those.
    return [place(rng, x) if engine == "numpy" else dense(x) for x in arrays]


@pytest.mark.parametrize("name", CASES)
def test_first_derivatives(engine, rng, name):
    loss, arrays = problem(rng, name)
    leaves = tensors_for(rng, engine, arrays)
    for x in leaves:
        x.requires_grad = True
    loss(*leaves).backward()
    assert [x.grad.layout for x in leaves] == [x.layout for x in leaves]
    assert_gradients(rng, loss, arrays, [x.grad for x in leaves])


@pytest.mark.parametrize("name", CASES)
def test_second_derivatives(engine, rng, name):
    loss, arrays = problem(rng, name)
    derivative = along_random_direction(rng, loss, arrays)
    found = gradients_of(derivative)(*tensors_for(rng, engine, arrays))
    assert_gradients(rng, derivative, arrays, found)


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if len(case) > 2])
def test_each_argument_alone_may_require_gradients(rng, name):
    loss, arrays = problem(rng, name)
    tensors = [dense(x) for x in arrays]
    assert_gradients(rng, loss, arrays, [sw.grad(loss, i)(*tensors) for i in range(len(arrays))])


def definitions():
    """Yield the name and value of everything in the modules of primitives."""
    for found in pkgutil.walk_packages(primitives.__path__, f"{primitives.__name__}."):
        yield from vars(importlib.import_module(found.name)).items()


def primitive_classes():
    found = {x for _, x in definitions() if isinstance(x, type) and issubclass(x, Primitive)}
    return found | {Primitive}


def identity(primitive):
    return primitive if isinstance(primitive, Elementwise) else type(primitive)


@pytest.fixture
def observed(rng, monkeypatch):
    """The primitives that the cases dispatch, and those whose gradient rules the tape asks for."""
    dispatched, differentiated = set(), set()

    def spy_on(owner, method, seen, position):
        original = vars(owner)[method]

        def spy(*args):
            seen.add(identity(args[position]))
            return original(*args)

        monkeypatch.setattr(owner, method, spy)

    spy_on(Call, "__init__", dispatched, 1)
    spy_on(Elementwise, "reference", dispatched, 0)  # a formula may run inside another primitive
    for owner in primitive_classes():
        if "gradients" in vars(owner):
            spy_on(owner, "gradients", differentiated, 0)
    with kernels_from(math.inf):  # which also forgets the calls that were already worked out
        for name in CASES:
            loss, arrays = problem(rng, name)
            gradients_of(loss)(*map(dense, arrays))
            gradients_of(along_random_direction(rng, loss, arrays))(*map(dense, arrays))
    return dispatched, differentiated


def test_every_primitive_has_a_case_or_a_reason_to_have_no_gradient(observed):
    dispatched, differentiated = observed
    names = {x: name for name, x in definitions() if isinstance(x, Elementwise)}
    formulas = {x.primitive: name for name, x in definitions() if isinstance(x, Formula)}
    for kind in primitive_classes() - {Elementwise}:
        if not inspect.isabstract(kind) and hasattr(kind, "name"):
            names[kind] = kind.__name__
    # A formula has no rule: it runs as a primitive, or else as operations that do have one.
    covered = differentiated | (dispatched & {*formulas, FormulaSum})
    uncovered = [name for primitive, name in (names | formulas).items() if primitive not in covered]
    assert sorted(uncovered) == sorted(name for same in WITHOUT_GRADIENT.values() for name in same)
