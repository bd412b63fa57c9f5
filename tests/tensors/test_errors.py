"""Mistakes raise an `sw.Error` that a NumPy user's `except` catches, with the values at fault."""

import numpy as np
import pytest

import stridewise as sw
import stridewise.nn.functional as F

# What is done with x, a (2, 3) tensor; the built-in to catch; and what the message must show.
MISTAKES = [
    ("x + sw.zeros(4)", ValueError, ["add", "(2, 3)", "(4,)"]),
    ("x @ x", ValueError, ["matmul", "3 columns", "2 rows"]),
    ("x & x", TypeError, ["float32"]),
    ("x.reshape(4, -1)", ValueError, ["(2, 3)", "(4, -1)"]),
    ("x.reshape(-1, -1)", ValueError, ["(-1, -1)"]),
    ("x[:0].reshape(0, -1)", ValueError, ["(0, -1)"]),
    ("x.reshape(2.0, 3)", TypeError, ["2.0"]),
    ("x.permute(0, 0)", ValueError, ["(0, 0)"]),
    ("x.permute(0)", ValueError, ["(2, 3)"]),
    ("x.sum(2)", IndexError, ["axis 2"]),
    ("x.sum(-3)", ValueError, ["axis -3"]),
    ("x.squeeze(1)", ValueError, ["axis 1", "(2, 3)"]),
    ("x[0].mT", ValueError, ["(3,)"]),
    ("sw.flatten(x, 1, 0)", ValueError, ["start_axis 1"]),
    ("sw.broadcast_to(x, (3, 3))", ValueError, ["(2, 3)", "(3, 3)"]),
    ("x[0, 7]", IndexError, ["7", "axis 1", "(2, 3)"]),
    ("x[:, [0, 7]]", IndexError, ["7", "3"]),
    ("x[::0]", ValueError, ["zero"]),
    ("x.T.flat[::0]", ValueError, ["zero"]),
    ("x[1.5:]", TypeError, ["1.5"]),
    ("x[0] = [1, 2]", ValueError, ["(2,)", "(3,)"]),
    ("x[[0]] = [1, 2]", ValueError, ["2", "(1, 3)"]),
    ("x[0] = 1j", TypeError, ["complex", "float32"]),
    ("sw.add(x, x, out=x.T)", ValueError, ["(2, 3)", "(3, 2)"]),
    ("sw.add(x, x, out=x.numpy())", TypeError, ["ndarray"]),
    ("sw.add(x, x, out=x.astype(sw.int8))", TypeError, ["float32", "int8"]),
    ("sw.broadcast_to(x, (4, 2, 3)).fill(0)", ValueError, ["read-only", "(4, 2, 3)"]),
    ("x.to(layout='NHWC')", ValueError, ["NHWC", "(2, 3)"]),
    ("x.to(layout='NCHW8c')", ValueError, ["NCHW8c", "physical"]),
    ("x.physical('NCHW4')", ValueError, ["NCHW4", "(2, 3)"]),
    ("x.to('tpu:0')", ValueError, ["tpu:0", "cpu"]),
    ("x.astype('float33')", TypeError, ["float33"]),
    ("bool(x)", ValueError, ["(2, 3)"]),
    ("len(x[0, 0])", TypeError, ["no axes"]),
    ("range(x[0, 0])", TypeError, ["float32"]),
    ("sw.Tensor([1])", TypeError, ["sw.asarray"]),
    ("sw.zeros((2, -3))", ValueError, ["(2, -3)"]),
    ("sw.zeros((1,) * 65)", ValueError, ["65"]),
    ("sw.zeros((2**40, 2**40))", ValueError, [str(2**40)]),
    ("sw.empty(2**58)", MemoryError, [f"{2**60:,}"]),
    ("sw.arange(2**57)", MemoryError, []),
    ("sw.linspace(0, 1, 2**57)", MemoryError, []),
    ("sw.arange(0.0, 1e30)", ValueError, []),
    ("sw.arange(0, 5, 0)", ValueError, ["5", "0"]),
    ("sw.arange('five')", TypeError, ["five"]),
    ("sw.linspace(0, 1, -2)", ValueError, ["-2"]),
    ("sw.asarray([[1, 2], [3]])", ValueError, ["ragged"]),
    ("sw.asarray(['one'])", TypeError, ["one"]),
    ("sw.asarray([1, None])", TypeError, ["None"]),
    ("sw.asarray([2**70])", OverflowError, [str(2**70)]),
    ("sw.asarray(np.ma.array([1], mask=[1]))", TypeError, ["mask"]),
    ("sw.from_dlpack([1])", TypeError, ["list", "sw.asarray"]),
    ("sw.unravel_index(1.5, (2, 3))", TypeError, ["float32"]),
    ("sw.ravel_multi_index((1,), (2, 3))", ValueError, ["(2, 3)"]),
    (
        "F.conv2d(sw.zeros((1, 8, 8, 3)), sw.zeros((4, 3, 1, 1)))",
        ValueError,
        ["8 channels", "expects 3", "(1, 8, 8, 3)", 'sw.from_physical(x, "NHWC")'],
    ),
]


@pytest.mark.parametrize(("statement", "built_in", "shown"), MISTAKES, ids=[m[0] for m in MISTAKES])
def test_a_mistake_raises_a_clear_error(statement, built_in, shown):
    with pytest.raises(sw.Error) as caught:
        exec(statement, {"F": F, "np": np, "sw": sw, "x": sw.zeros((2, 3))})
    assert isinstance(caught.value, built_in)
    for text in shown:
        assert text in str(caught.value)


def test_every_public_error_also_derives_from_a_built_in():
    errors = [getattr(sw, name) for name in sw.__all__ if name.endswith("Error")]
    assert len(errors) > 1
    for error in set(errors) - {sw.Error}:
        assert issubclass(error, sw.Error)
        assert issubclass(
            error,
            (ValueError, TypeError, IndexError, MemoryError, RuntimeError, ArithmeticError),
        )
