"""Weights are packed once and reused, but never after they have changed."""

import operator
import pickle

import numpy as np
import pytest

import stridewise as sw
import stridewise.nn.functional as F
from stridewise.backends.cpu.program import CpuProgram
from tests.tensors.support import assert_same, stored

pytestmark = pytest.mark.usefixtures("kernels")

WRITES = {
    "operator": lambda w: operator.iadd(w, 1),
    "out": lambda w: sw.negative(w, out=w),
    "reduction out": lambda w: sw.sum(w, 0, out=w[0]),
    "overlapping": lambda w: w.copy_from(w[::-1]),
    "fill": lambda w: w.fill(2),
    "view": lambda w: w.T[1].fill(9),
    "index array": lambda w: operator.setitem(w, [0, 2], 9),
    "mask": lambda w: operator.setitem(w, w > 0, 9),
    "flat": lambda w: operator.setitem(w.flat, 5, 9),
    "physical": lambda w: w.physical().fill(9),
    "as_strided": lambda w: sw.as_strided(w, (3,), (8,)).fill(9),
    "numpy": lambda w: w.numpy().fill(9),
    "numpy of a view": lambda w: np.asarray(w[1:]).fill(9),
    "dlpack": lambda w: np.from_dlpack(w).fill(9),
    "reimport": lambda w: sw.asarray(w.numpy()).fill(9),
}


class Layer:
    """An operation on small whole numbers, so that every order of summing is exact."""

    def __init__(self, name, rng):
        self.function = getattr(F, name)
        window = (3, 3) if name == "conv2d" else ()
        self.x, self.weight = (
            rng.integers(-3, 4, (count, 8, *window)).astype(np.float32) for count in (40, 20)
        )

    def check(self, weight, values=None):
        """Compare with `values`, or with what `weight` holds, read without exporting it."""
        result = self.function(self.x, weight)
        values = np.float32(weight.tolist()) if values is None else values
        expected = self.x.reshape(len(self.x), -1) @ values.reshape(len(values), -1).T
        assert_same(sw.flatten(result, 1), expected)


@pytest.fixture(params=["conv2d", "linear"])
def layer(request, rng):
    return Layer(request.param, rng)


@pytest.mark.parametrize("write", WRITES)
def test_a_write_by_any_route_is_seen(layer, write):
    weight = stored(layer.weight)
    layer.check(weight, layer.weight)
    WRITES[write](weight)
    assert weight.tolist() != layer.weight.tolist()
    layer.check(weight)


@pytest.mark.parametrize(
    "export",
    [np.asarray, np.from_dlpack, lambda w: w.numpy()[::-1][1:], lambda w: sw.asarray(w.numpy())],
    ids=["array", "dlpack", "slice of an array", "reimport"],
)
def test_writes_through_a_lasting_export_are_seen_even_after_it_ends(layer, export):
    weight = stored(layer.weight)
    layer.check(weight)
    exported = export(weight)
    for _ in range(2):
        layer.check(weight)
        exported += 1
    del exported
    layer.check(weight)


@pytest.mark.parametrize(
    "adopt",
    [
        sw.asarray,
        sw.from_dlpack,
        lambda a: sw.asarray(a.data.toreadonly()),
        lambda a: sw.from_pointer(a.ctypes.data, a.shape, a.dtype, owner=a),
    ],
    ids=["array", "dlpack", "read-only buffer", "pointer"],
)
def test_writes_to_imported_memory_are_seen(layer, adopt):
    weight = adopt(layer.weight)
    for _ in range(2):
        layer.check(weight, layer.weight)
        layer.weight += 1


def test_an_out_of_band_pickle_buffer_is_no_way_round(layer):
    weight, buffers = stored(layer.weight), []
    layer.check(weight)
    pickle.dumps(weight, 5, buffer_callback=buffers.append)
    for memory in map(np.asarray, buffers):
        if memory.flags.writeable:
            memory.fill(0)
    layer.check(weight)


def test_writes_by_torch_are_seen(layer, torch):
    weight = stored(layer.weight)
    theirs = torch.from_dlpack(weight)
    layer.check(weight, layer.weight)
    theirs.add_(1)
    layer.check(weight, layer.weight + 1)


def test_views_of_one_buffer_are_packed_separately(layer):
    weight = stored(layer.weight)
    for key in [np.s_[:10], np.s_[10:], np.s_[::2], np.s_[:10, ::-1], np.s_[:10]]:
        layer.check(weight[key], layer.weight[key])


def test_a_resized_weight_is_packed_afresh(layer):
    weight = stored(layer.weight)
    layer.check(weight)
    weight.resize(1)
    weight.resize(layer.weight.shape)
    layer.check(weight)


def test_an_unchanged_weight_is_packed_once_and_again_after_an_export_ends(layer, monkeypatch):
    weight, runs, run = stored(layer.weight), [], CpuProgram.run
    monkeypatch.setattr(CpuProgram, "run", lambda *args: runs.append(run(*args)))

    def count_programs():
        runs.clear()
        layer.function(layer.x, weight)
        return len(runs)

    packing, reusing = count_programs(), count_programs()
    assert reusing < packing
    weight.numpy()
    assert [count_programs(), count_programs()] == [packing, reusing]
