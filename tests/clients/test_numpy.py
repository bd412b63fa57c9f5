"""NumPy's functions and ufuncs on tensors. The oracle is the same call on arrays."""

from collections import deque
from functools import partial

import numpy as np
import pytest
from scipy import special

import stridewise as sw
from tests.tensors.support import assert_same, counting, stored

REDUCTIONS = "all amax amin any argmax argmin max mean min nanmax nansum prod sum var"
KEEPING_LAYOUT = {
    "astype": lambda x: np.astype(x, float),
    "copy": np.copy,
    "zeros_like": lambda x: np.zeros_like(x, shape=(1, 2, 3, 4)),
    "ones_like": lambda x: np.ones_like(x, np.int8),
    "full_like": lambda x: np.full_like(x, 2.5),
    "empty_like": lambda x: np.empty_like(x, shape=(0, 1, 2, 3)),
    "broadcast_to": lambda x: np.broadcast_to(x[:1], x.shape),
    "broadcast_arrays": lambda x: np.broadcast_arrays(x, [1.0])[0],
    "flip": lambda x: np.flip(x, 1),
    "real": np.real,
    "imag": np.imag,
    "split": lambda x: np.split(x, [1], axis=1)[1],
    "clip": lambda x: np.clip(x, 2.5, 30),
    "clip by name": lambda x: np.clip(x, max=np.arange(5)),
    "concatenate": lambda x: np.concatenate([x, x], 1),
    "concatenate after padding": lambda x: np.concatenate([np.ones((1, 3, 4, 5), np.int64), x]),
    "concatenate as": lambda x: np.concatenate((x, x), dtype=np.complex128),
    "repeat": lambda x: np.repeat(x, 2, 1),
    "roll": lambda x: np.roll(x, 2, 1),
    "roll twice": lambda x: np.roll(x, (1, 2), (3, 3)),
    "round": lambda x: np.round(x),
    "round to tens": lambda x: np.round(x, -1),
    "take": lambda x: np.take(x, [2, -1], 1),
    "tile": lambda x: np.tile(x, 2),
    "where": lambda x: np.where(x > 7, x, 0.5),
    "cumsum": lambda x: np.cumsum(x, 1),
    "sum by position": lambda x: np.sum(x, (0, 2), None, None, True),
    "sum where": lambda x: np.sum(x, 1, where=x > 7, keepdims=True),
    "nanmean": lambda x: np.nanmean(x, (0, 2, 3), keepdims=True),
    "divide as": lambda x: np.divide(x, 3, dtype=np.float64),
}
GIVING_TENSORS = {
    "expand_dims": lambda x: np.expand_dims(x, (0, -1)),
    "matrix_transpose": np.matrix_transpose,
    "moveaxis": lambda x: np.moveaxis(x, 0, -1),
    "ravel": np.ravel,
    "reshape": lambda x: np.reshape(x, [6, -1]),
    "reshape by columns": lambda x: np.reshape(x, (6, -1), order="F"),
    "squeeze": lambda x: np.squeeze(x[:1]),
    "swapaxes": lambda x: np.swapaxes(x, 0, 2),
    "transpose": np.transpose,
    "unstack": lambda x: np.unstack(x, axis=1)[2],
    "stack": lambda x: np.stack([x, x], -1),
    "concatenate flat": lambda x: np.concatenate([x, [1.5]], axis=None),
    "take flat": lambda x: np.take(x, 7),
    "where of numbers": lambda x: np.where(x, 1.5, 0),
    "cumprod flat": lambda x: np.cumprod(x[0, 0, :2]),
    "einsum": lambda x: np.einsum("nchw,w->nc", x, np.arange(5.0)),
    "tensordot": lambda x: np.tensordot(x, np.ones((4, 5))),
    "std": lambda x: np.std(x, 1, ddof=1),
    "max from": lambda x: np.max(x, initial=1000),
    "like": lambda x: np.arange(3.0, like=x),
    **{name: partial(getattr(np, name), axis=0) for name in REDUCTIONS.split()},
}
GIVING_ARRAYS = {
    "median": lambda x: np.median(x, 0),
    "norm": lambda x: np.linalg.norm(x, axis=1),
    "block": lambda x: np.block([[x], [x]]),
    "deque": lambda x: np.hstack(deque([x, x])),
    "where alone": lambda x: np.where(x > 7)[1],
    "strings": lambda x: np.where(x > 7, "high", "low"),
    "objects": lambda x: np.zeros_like(x, object),
    "masked": lambda x: np.add(x, np.ma.masked_equal(counting(5), 2)),
    "times": lambda x: np.multiply(x, np.timedelta64(2, "s")),
    "cbrt": np.cbrt,
    "outer": lambda x: np.add.outer(x, [1, 2]),
}


@pytest.fixture(params=[np.float32, np.int32])
def array(request):
    return counting(2, 3, 4, 5, dtype=request.param)


@pytest.mark.parametrize("name", KEEPING_LAYOUT | GIVING_TENSORS)
def test_some_functions_give_tensors_with_numpys_values_and_dtypes(name, array):
    function = (KEEPING_LAYOUT | GIVING_TENSORS)[name]
    result = function(stored(array, "NHWC"))
    assert type(result) is sw.Tensor
    np.testing.assert_allclose(result.numpy(), function(array), rtol=1e-6, strict=True)
    assert name not in KEEPING_LAYOUT or result.layout == "NHWC"


@pytest.mark.parametrize("name", GIVING_ARRAYS)
def test_the_rest_are_numpys_own(name, array):
    result, expected = (GIVING_ARRAYS[name](x) for x in (stored(array, "NHWC"), array))
    assert type(result) is type(expected)
    np.testing.assert_array_equal(result, expected, strict=True)


def test_every_ufunc_of_the_standard_is_ours():
    ufuncs = [name for name in sw.__all__ if isinstance(getattr(np, name, None), np.ufunc)]
    assert len(ufuncs) > 60
    for name in ufuncs:
        ufunc, x = getattr(np, name), counting(3, 3, dtype=np.float64) / 10
        x = (x * 10).astype(np.int64) if "bitwise" in name else x + (name == "acosh")
        expected = ufunc(*[x] * ufunc.nin)
        out = sw.asarray(np.empty_like(expected))
        assert ufunc(*[sw.asarray(x)] * ufunc.nin, out=out) is out
        result = ufunc(*[sw.asarray(x)] * ufunc.nin)
        assert type(result) is sw.Tensor, name
        for computed in (result, out):
            np.testing.assert_allclose(computed.numpy(), expected, err_msg=name, strict=True)


def test_of_scipys_ufuncs_only_those_that_we_have_give_tensors():
    x = counting(3) / 4
    for ufunc, kind in ((special.erf, sw.Tensor), (special.gammaln, np.ndarray)):
        assert type(ufunc(stored(x))) is kind
        np.testing.assert_allclose(ufunc(stored(x)), ufunc(x), rtol=1e-6)


def test_gradients_flow_through_ours_and_are_never_dropped_by_the_rest():
    x = sw.nn.Parameter([1.0, 2.0])
    np.sum(np.square(np.concatenate([x, np.flip(x)]))).backward()
    assert x.grad.tolist() == [4, 8]
    for function in (np.median, np.cbrt, np.nanmean, lambda x: np.sum(x, initial=1)):
        with pytest.raises(sw.GradientError, match="detach"):
            function(x)


def test_a_traced_tensor_can_be_described_and_rearranged_but_not_read():
    def described(x):
        assert (np.shape(x), np.ndim(x), np.size(x, 1)) == ((2, 3), 2, 3)
        assert (np.result_type(x, np.int64), np.iscomplexobj(x)) == (np.float64, False)
        return np.transpose(x)

    assert_same(sw.compile(described)(stored(counting(2, 3))), counting(2, 3).T)
    with pytest.raises(sw.TraceError):
        sw.compile(lambda x: np.median(x))(sw.ones(3))


WRITES = {
    "copyto": lambda x: np.copyto(x, 5),
    "copyto by name": lambda x: np.copyto(src=5, dst=x),
    "fill_diagonal": lambda x: np.fill_diagonal(x, 5),
    "put": lambda x: np.put(x, [1], 5),
    "putmask": lambda x: np.putmask(x, x > 1, 5),
    "place": lambda x: np.place(x, x > 1, [5]),
    "put_along_axis": lambda x: np.put_along_axis(x, np.array([[0]]), 5, 0),
    "nan_to_num": lambda x: np.nan_to_num(x, copy=False),
    "median": lambda x: np.median(x, overwrite_input=True),
    "out": lambda x: np.concatenate([counting(1, 2)] * 2, out=x),
    "out by position": lambda x: np.cumsum(counting(2, 2), 0, None, x),
    "ufunc": lambda x: np.cbrt(x, out=x),
    "at": lambda x: np.add.at(x, 0, 5),
}


@pytest.mark.parametrize("name", WRITES)
def test_numpys_writes_are_seen_by_the_tape(name):
    array = counting(2, 2)
    x = stored(array)
    loss = (x * sw.nn.Parameter(array)).sum()
    assert (WRITES[name](x) is x) == (WRITES[name](array) is array)
    assert_same(x, array)
    with pytest.raises(sw.GradientError):
        loss.backward()


def test_numpys_reads_are_not_taken_for_writes():
    x, weight = sw.ones(2), sw.nn.Parameter([1.0, 2.0])
    loss = (x * weight).sum()
    np.copyto(np.empty(2), np.nan_to_num(x) + np.median(x))
    loss.backward()
    assert weight.grad.tolist() == [1, 1]


def test_on_a_device_results_stay_there_and_numpy_may_not_write(device):
    x = sw.asarray(counting(2, 2), device=device)
    for result in (np.transpose(x), np.nansum(x), np.ones(2, like=x)):
        assert result.device == device
    for write in (lambda: np.copyto(x, 5), lambda: np.cbrt(x, out=x)):
        with pytest.raises(sw.DeviceError, match="cannot write"):
            write()
    for mix in (np.dot, np.fmax, lambda *both: np.concatenate(both)):
        with pytest.raises(sw.DeviceError, match=f"(?s){device}.*cpu|cpu.*{device}"):
            mix(x, x.to("cpu"))


def test_a_mistake_gets_numpys_error_or_else_ours():
    with pytest.raises(np.exceptions.AxisError):
        np.sum(sw.ones(2), axis=1)
    with pytest.raises(sw.AxisError):
        np.sum(sw.nn.Parameter([1.0]), axis=1)


def test_another_librarys_array_gets_its_turn():
    class Foreign:
        def __array_function__(self, *_):
            return "function"

        def __array_ufunc__(self, *_):
            return "ufunc"

    assert np.concatenate([sw.ones(2), Foreign()]) == "function"
    assert np.add(sw.ones(2), Foreign()) == "ufunc"
