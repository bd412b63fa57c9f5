"""Files that a release saved must always open. Add to `tests/saved`, and never rewrite it."""

import pickle
from operator import attrgetter
from pathlib import Path

import numpy as np
import pytest

import stridewise as sw
from tests.runtime.children import run_python

V1 = Path(__file__).parent / "saved" / "v1"
PUBLIC = V1.parent / "public-v1.pickle"  # every public name, as the first release pickled it
DENSE = np.arange(120, dtype=np.float32).reshape(2, 3, 4, 5) / 8
SPARSE = np.array([[0, 1.5, 0, 0], [0, 0, 0, 0], [0, 0, 0, -2]], np.float32)


def unpickle(path):
    return pickle.loads(path.read_bytes())


@pytest.mark.parametrize(
    ("name", "read"), [("tensors.safetensors", sw.load_all), ("objects.pickle", unpickle)]
)
def test_tensors_keep_their_values_layout_and_sparsity(name, read):
    saved = read(V1 / name)
    np.testing.assert_array_equal(saved["dense"].numpy(), DENSE, strict=True)
    np.testing.assert_array_equal(saved["sparse"].to_dense().numpy(), SPARSE, strict=True)
    assert saved["dense"].layout == sw.Layout("NHWC")
    assert saved["sparse"].nnz == 2


def test_text_keeps_its_shape_and_dtype():
    np.testing.assert_array_equal(sw.load(V1 / "dense.txt").numpy(), DENSE, strict=True)


def test_pickled_descriptions_and_networks():
    saved = unpickle(V1 / "objects.pickle")
    assert saved["spec"] == sw.Spec((2, 3, 4, 5), layout="NHWC")
    assert saved["layout"] == sw.Layout("NHWC")
    network = saved["network"]  # relu(a + 2 b + 0.5)
    assert network([[1.0, 3.0], [-1.0, 0.0]]).tolist() == [[7.5], [0.0]]
    assert [parameter.requires_grad for parameter in network.parameters()] == [True, True]


def test_a_pickled_training_run_goes_on():
    saved = unpickle(PUBLIC)
    (weight,) = saved["sgd"].param_groups[0]["params"]  # 1, less one step of 0.5 times 1
    weight.grad = sw.ones(1)
    saved["sgd"].step()
    assert weight.tolist() == [0.5 - 0.5 * (0.5 * 1 + 1)]
    assert saved["adamw"].param_groups[0]["lr"] == 0.25
    assert saved["generator"].uniform().item() == sw.random.Generator(7).uniform().item()
    assert saved["compiled"](sw.asarray([-1.0, 2.0])).tolist() == [0, 2]


def test_pickled_results_and_errors():
    saved = unpickle(PUBLIC)
    assert (saved["comparison"].ok, saved["comparison"].max_error) == (False, 2)
    assert saved["top_k"].indices.tolist() == [1]
    assert (type(saved["error"]), str(saved["error"])) == (sw.ShapeError, "too wide")


def test_every_pickled_class_and_function_is_the_public_one():
    for path, value in unpickle(PUBLIC)["names"].items():
        assert value is attrgetter(path)(sw)


def test_a_pickle_that_names_a_former_module_opens_before_any_import():
    code = "import pickle; print(pickle.loads(b'cstridewise.report.comparison\\nComparison\\n.'))"
    assert run_python(code) == "<class 'stridewise.Comparison'>"
