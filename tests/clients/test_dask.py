"""Tensors as the chunks of Dask arrays. The oracle is NumPy on the whole array."""

import dask.array as da
import numpy as np
import pytest
from dask.sizeof import sizeof
from scipy import ndimage

import stridewise as sw
from tests.clients.conftest import ROOT
from tests.runtime.children import run_child
from tests.tensors.support import stored

da.register_chunk_type(sw.Tensor)

KEEPING_LAYOUT = {
    "whole": lambda x: x,
    "arithmetic": lambda x: np.exp(x) * x - 1,
    "astype": lambda x: x.astype(np.float64),
    "slices": lambda x: x[1:5, ::2],
    "positions": lambda x: x[[0, 4, 1]],
    "mean": lambda x: x - x.mean((0, 2, 3), keepdims=True),
    "var": lambda x: x.var(2, keepdims=True),
    "nanmax": lambda x: np.nanmax(x, 0, keepdims=True),
    "cumsum": lambda x: x.cumsum(0),
    "concatenate": lambda x: np.concatenate([x, x], 1),
    "where": lambda x: np.where(x > 0, x, 0),
    "pad": lambda x: np.pad(x, 1),
    "roll": lambda x: np.roll(x, 1, 0),
}
GIVING_TENSORS = {
    "sum": lambda x: x.sum(),
    "share": lambda x: (x > 0).mean(0),
    "reshape": lambda x: x.reshape(6, -1),
    "stack": lambda x: np.stack([x, x]),
    "mask": lambda x: np.sum(x[x > 0]),
    "matmul": lambda x: x @ x.transpose(0, 1, 3, 2),
    "tensordot": lambda x: np.tensordot(x, x, ((0, 1), (0, 1))),
    "einsum": lambda x: np.einsum("nchw->nc", x),
}
OTHERS = {
    "argmax": lambda x: x.argmax(0),
    "argmin": lambda x: x.argmin(),
    "median": lambda x: np.median(x, 0),
}
CASES = KEEPING_LAYOUT | GIVING_TENSORS | OTHERS


@pytest.fixture
def array(rng):
    return rng.standard_normal((6, 4, 5, 6), np.float32)


@pytest.fixture
def chunked(array):
    return da.from_array(stored(array, "NHWC"), chunks=(3, 2, 5, 6))


@pytest.mark.parametrize("name", CASES)
def test_results_are_numpys(name, array, chunked):
    result = CASES[name](chunked).compute(scheduler="threads")
    np.testing.assert_allclose(np.asarray(result), CASES[name](array), 1e-5, 1e-5, strict=True)
    assert name in OTHERS or type(result) is sw.Tensor
    assert name not in KEEPING_LAYOUT or result.layout == "NHWC"


def test_chunks_keep_their_layout_when_cut_anew_and_given_borders(array, chunked):
    def doubled(chunk):
        assert (type(chunk), chunk.layout) == (sw.Tensor, "NHWC")
        return 2 * chunk

    lazy = chunked.rechunk((2, 4, 5, 3)).map_overlap(doubled, depth=1, boundary=0, meta=chunked)
    np.testing.assert_array_equal(lazy.compute(), 2 * array)


def test_a_tensor_on_either_side_of_a_dask_array_stays_lazy(array, chunked):
    x = stored(array)
    for lazy in (x + chunked, chunked + x, np.add(x, chunked)):
        assert isinstance(lazy, da.Array)
        np.testing.assert_array_equal(lazy.compute(), 2 * array)


def test_dask_names_a_tensor_by_its_contents_and_knows_its_size(array):
    names = [da.from_array(x).name for x in (stored(array), stored(array), stored(array + 1))]
    assert names[0] == names[1] != names[2]
    assert sizeof(sw.empty(10_000)) >= 40_000


def test_the_example_on_worker_processes_keeps_the_layout():
    code = "import dask_frames; dask_frames.main(['--frames', '20'])"
    _, chunk, strengths = run_child(code, cwd=ROOT / "examples").stdout.splitlines()
    assert chunk.endswith("Tensor of 16x120x160x3 NHWC float32")

    place = np.indices((20, 120, 160)).sum(0)[..., None]
    frames = np.floor(128 + 100 * np.sin(place * np.array([0.1, 0.2, 0.4])))
    normalised = (frames - frames.mean((0, 1, 2))) / frames.std((0, 1, 2))
    edges = ndimage.laplace(normalised, mode="constant", axes=(1, 2))
    found = [float(word) for word in strengths.split()[-3:]]
    np.testing.assert_allclose(found, abs(edges).mean((0, 1, 2)), atol=2e-4)
