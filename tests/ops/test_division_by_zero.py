"""An integer divided by zero is an error, raised before anything is written."""

import math
import operator

import numpy as np
import pytest

import stridewise as sw

FORMS = {
    "//": operator.floordiv,
    "%": operator.mod,
    "divmod": divmod,
    "//=": operator.ifloordiv,
    "%=": operator.imod,
    "out": lambda x, y: sw.floor_divide(x, y, out=x),
    "np.mod": np.mod,
    "np.fmod": lambda x, y: np.fmod(x, y, out=x),
    "np.divmod": np.divmod,
    "where": lambda x, y: np.floor_divide(x, y, out=x, where=True),
    "at": lambda x, y: np.floor_divide.at(x, [0, 1, 2], y),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "zero", [0, False, np.int32(0), [1, 2, 0], np.array([2, 0, 2]), sw.asarray([2, 2, 0])], ids=repr
)
def test_every_form_raises_and_writes_nothing(form, zero):
    x = sw.asarray([7, 8, 9])
    with pytest.raises(ZeroDivisionError, match="divided by zero") as caught:
        FORMS[form](x, zero)
    assert isinstance(caught.value, sw.Error) and x.tolist() == [7, 8, 9]


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "int64", "uint64"])
def test_one_zero_anywhere_is_found(rng, dtype):
    compiled = sw.compile(lambda x, y: x // y + 1)
    for size in (1, 50, 2000):
        a, b = (rng.integers(1, 100, size).astype(dtype) for _ in range(2))
        x, y = sw.asarray(a), sw.asarray(b)
        assert compiled(x, y).tolist() == (x // y + 1).tolist() == (a // b + 1).tolist()
        b[rng.integers(size)] = 0
        for function in (compiled, operator.floordiv, lambda x, y: 5 % y):
            with pytest.raises(sw.DivisionError):
                function(x, y)


def test_a_compiled_write_does_not_happen():
    halve, x = sw.compile(operator.ifloordiv), sw.asarray([8, 6])
    halve(x, sw.asarray([2, 2]))
    with pytest.raises(sw.DivisionError):
        halve(x, sw.asarray([2, 0]))
    assert x.tolist() == [4, 3]


def test_a_constant_divisor_needs_no_check(capsys):
    sw.compile(lambda x: (x + 1) // 3 % [5, 7]).explain(sw.arange(2))
    assert "check" not in capsys.readouterr().out


def test_what_divides_no_integer_by_zero_is_no_error():
    x, y = sw.asarray([6, 6]), sw.asarray([0, 2])
    assert (x / y).tolist() == (x // y.astype(sw.float32)).tolist() == [math.inf, 3]
    assert (x // 0.0).tolist() == [math.inf] * 2
    assert (x[:0] // 0).shape == (0,)
    assert np.floor_divide(x, y, out=x, where=y != 0).tolist() == [6, 3]


def test_a_kernel_raises_if_its_result_comes_from_such_a_division():
    x, y = sw.arange(1, 41), sw.arange(40) - 37
    plain = sw.kernel(lambda k, x, y: x[k.offset] % y[k.offset])
    by_number = sw.kernel(lambda k, x, by: x[k.offset // by])
    in_loop = sw.kernel(lambda k, x, y: k.fold(k.offset, 0, lambda i, sum: sum + x[i] // y[i]))
    for call in (
        lambda: plain(x, y, out=x),
        lambda: sw.compile(plain)(x, y),
        lambda: by_number(x, 0),
        lambda: in_loop(x, y),
        lambda: sw.kernel(lambda k, x, y: k.offset // y.shape[0])(x, y[:0]),
    ):
        with pytest.raises(sw.DivisionError):
            call()
    assert x.tolist() == by_number(x, 1).tolist() == list(range(1, 41))
    assert in_loop(x[:38], y).tolist()[-1] == sum(a // (a - 38) for a in range(1, 38))


def test_a_kernel_may_guard_its_division():
    @sw.kernel
    def guarded(k, x, y):
        return k.where(y[k.offset] != 0, x[k.offset] // y[k.offset], -1)

    assert guarded(sw.asarray([6, 6]), sw.asarray([0, 2])).tolist() == [-1, 3]
