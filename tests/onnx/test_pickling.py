"""A pickled model computes as it did, with the weights that it had by then."""

import pickle
import pickletools

import numpy as np
import pytest

import stridewise as sw
from tests.onnx.support import assert_same, by_runtime, from_text, one_node
from tests.onnx.test_control import COUNTED, ON_SHAPE
from tests.onnx.test_model import DENSE, X, dense


@pytest.mark.parametrize("text", [DENSE, ON_SHAPE, COUNTED.replace("TRIPS", "3")])
def test_weights_branches_and_loops_are_restored_from_public_names_alone(text):
    model = sw.onnx.load(proto := from_text(text))
    model(X)
    pickled = pickle.dumps(model, protocol=2)
    restored = pickle.loads(pickled)
    assert repr(restored) == repr(model)
    for _ in range(2):
        outputs = restored.run({"x": X}).values()
        assert_same([*map(np.asarray, outputs)], by_runtime(proto, {"x": X}))
    named = {name for op, name, _ in pickletools.genops(pickled) if op.name == "GLOBAL"}
    ours = {name for name in named if name.startswith("stridewise")}
    assert ours <= {"stridewise Tensor", "stridewise.nn Parameter", "stridewise.onnx Model"}


def test_training_goes_on_in_the_same_dtype_with_the_pickled_optimizer():
    model = sw.onnx.load(from_text(DENSE), dtype=sw.float64).requires_grad_()
    model.load_state_dict({name: x / 2 for name, x in model.state_dict().items()})
    model, optimizer = pickle.loads(pickle.dumps((model, sw.optim.SGD(model.parameters(), lr=1))))
    weight, bias = (np.array(x.detach()) for x in model.parameters())
    assert bias.tolist() == [0.25, 0.125]
    (y := model(X)).sum().backward()
    assert_same(np.asarray(y.detach()), expected := dense(X, weight, bias))
    optimizer.step()
    assert_same(np.asarray(model.state_dict()["training"]), bias - (1 - expected**2).sum(0))


def test_codes_get_memory_of_their_own_so_that_they_are_packed_once():
    codes = np.arange(-8, 8, dtype=np.int8).reshape(4, 4)
    proto, feed = one_node("MatMulInteger", [codes, codes], stored=[1])
    model = pickle.loads(pickle.dumps(sw.onnx.load(proto), protocol=5))
    assert not model.state_dict()["x1"]._buffer.shared
    assert_same([np.asarray(model(**feed))], by_runtime(proto, feed))


def test_a_later_version_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("stridewise.onnx.pickling._VERSION", 2)
        pickled = pickle.dumps(sw.onnx.load(from_text(DENSE)))
    with pytest.raises(sw.FormatError, match="version 2"):
        pickle.loads(pickled)
