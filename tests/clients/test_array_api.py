"""Clients that find our namespace and compute in it. The oracle is the same call on arrays."""

import numpy as np
import pytest
import xarray as xr
from einops.array_api import pack, rearrange, reduce, repeat, unpack

import stridewise as sw
from tests.clients.conftest import ROOT
from tests.runtime.children import run_python
from tests.tensors.support import stored

EINOPS = {
    "rearrange": lambda x: rearrange(x, "n c (h a) w -> n (h w) (a c)", a=2),
    "list": lambda x: rearrange([x, -x], "a n c h w -> (a n) c h w"),
    "reduce": lambda x: reduce(x, "n c (h 2) (w 2) -> n c h w", "max"),
    "mean": lambda x: reduce(x, "n c h w -> c", "mean"),
    "repeat": lambda x: repeat(x, "n c h w -> n c (h 2) w"),
    "pack": lambda x: pack([x, x[:, 0]], "n * h w")[0],
    "unpack": lambda x: unpack(x, [[], [2]], "n * h w")[1],
}
XARRAY_KEEPING_LAYOUT = {
    "arithmetic": lambda x: np.exp(x) - x.mean(["h", "w"]),
    "select": lambda x: x.sel(n=slice(20, 40)).isel(c=[2, 0]),
    "concat": lambda x: xr.concat([x, x], "n"),
    "where": lambda x: x.where(x > 0).fillna(1),
    "zeros_like": xr.zeros_like,
    "shift": lambda x: x.shift(w=1),
    "pad": lambda x: x.pad(w=(1, 2)),
    "pad with the edge": lambda x: x.pad(h=(2, 0), mode="edge"),
    "round": lambda x: x.round(1),
    "dask": lambda x: (2 * x.chunk(n=2)).compute(),
}
XARRAY = XARRAY_KEEPING_LAYOUT | {
    "mean without NaN": lambda x: x.where(x > -1).mean(["n", "h"]),
    "sum": lambda x: x.sum("c"),
    "std": lambda x: x.std("c", skipna=False),
    "argmax": lambda x: x.argmax("c"),
    "cumsum": lambda x: x.cumsum("n"),
    "transpose": lambda x: x.transpose("w", ...),
    "stack": lambda x: x.stack(pixel=["h", "w"]),
    "coarsen": lambda x: x.coarsen(w=2).mean(),
    "groupby": lambda x: x.groupby(x.n % 20).mean(),
    "reindex": lambda x: x.reindex(n=[10, 15]),
    "dot": lambda x: x.dot(x, dim="c"),
    "weighted": lambda x: x.weighted(abs(x)).mean("c"),
    "quantile": lambda x: x.quantile(0.3, "w"),
    "core dimensions": lambda x: xr.apply_ufunc(lambda v: v.sum(-1), x, input_core_dims=[["c"]]),
}


@pytest.fixture
def array(rng):
    return rng.standard_normal((4, 3, 4, 6), np.float32)


def assert_close(result, expected):
    assert type(result) is sw.Tensor
    np.testing.assert_allclose(result.numpy(), expected, 1e-5, 1e-6, strict=True)


def test_scikit_learn_and_scipy():
    code = "from tests.clients.standard_clients import main; main()"
    assert run_python(code, cwd=ROOT, SCIPY_ARRAY_API=1) == "passed"


@pytest.mark.parametrize("name", EINOPS)
def test_einops(name, array):
    assert_close(EINOPS[name](stored(array, "NHWC")), EINOPS[name](array))


def test_gradients_flow_through_einops(array):
    x = sw.nn.Parameter(array)
    EINOPS["repeat"](x).sum().backward()
    assert_close(x.grad, np.full_like(array, 2))


@pytest.mark.parametrize("name", XARRAY)
def test_xarray(name, array):
    result, expected = (
        XARRAY[name](xr.DataArray(x, dims=list("nchw"), coords={"n": [10, 20, 30, 40]})).data
        for x in (stored(array, "NHWC"), array)
    )
    assert_close(result, expected)
    assert name not in XARRAY_KEEPING_LAYOUT or result.layout == "NHWC"


def test_xarray_rolls_and_differentiates_after_as_numpy(array):
    ours, theirs = (xr.DataArray(x, dims=list("nchw")) for x in (stored(array, "NHWC"), array))
    xr.testing.assert_allclose(ours.as_numpy().rolling(w=2).mean(), theirs.rolling(w=2).mean())
    xr.testing.assert_allclose(ours.as_numpy().differentiate("w"), theirs.differentiate("w"))
