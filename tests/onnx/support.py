"""Small models, and comparing what they give with ONNX Runtime or ONNX's reference."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from stridewise.onnx import backend

_IR_VERSION = 11  # ONNX Runtime refuses the newest


def one_node(operator, inputs, *, opset=21, outputs=1, stored=(), **attributes):
    """Return a model and its feed. An input may be None, and those at `stored` are initializers.

    The first output passes through Identity, since a graph of one node is never compiled.
    """
    arrays = {f"x{at}": np.asarray(x) for at, x in enumerate(inputs) if x is not None}
    feed = {name: x for name, x in arrays.items() if int(name[1:]) not in stored}
    names = [f"x{at}" * (x is not None) for at, x in enumerate(inputs)]
    results = [f"y{at}" for at in range(outputs)]
    graph = helper.make_graph(
        [
            helper.make_node(operator, names, ["first", *results[1:]], **attributes),
            helper.make_node("Identity", ["first"], results[:1]),
        ],
        operator,
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feed.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in results],
        [numpy_helper.from_array(x, name) for name, x in arrays.items() if name not in feed],
    )
    opsets = [helper.make_opsetid("", opset)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION), feed


def from_text(graph, opset=21):
    """Return a model of a graph in ONNX's syntax: `g (float[N] x) => (float[N] y) {y = Neg(x)}`."""
    header = f'<ir_version: {_IR_VERSION}, opset_import: ["": {opset}]>'
    return onnx.parser.parse_model(f"{header}\n{graph}")


def by_runtime(model, feed):
    """Return ONNX Runtime's outputs, with none of its rewriting."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feed)


def by_reference(model, feed):
    """Return the outputs of the `onnx` package's own evaluator."""
    with np.errstate(all="ignore"):
        return ReferenceEvaluator(model).run(None, feed)


def assert_same(actual, expected, rtol=1e-4, atol=1e-5):
    """Compare arrays or lists of them. Dtypes, shapes and integers must be equal."""
    if expected is None or isinstance(expected, list | tuple):
        assert (actual is None) == (expected is None)
        for ours, theirs in zip(actual or [], expected or [], strict=True):
            assert_same(ours, theirs, rtol, atol)
        return
    ours, theirs = (actual.dtype, actual.shape), (expected.dtype, expected.shape)
    assert ours == theirs, f"{ours} should be {theirs}"
    if expected.dtype.kind in "biu":
        np.testing.assert_array_equal(actual, expected)
    else:
        wide = np.complex128 if expected.dtype.kind == "c" else np.float64
        np.testing.assert_allclose(actual.astype(wide), expected.astype(wide), rtol, atol)


def assert_agrees(model, feed, *, oracle=by_runtime, calls=2, device="CPU", **tolerances):
    """Check each call against an oracle. The first is eager, and the second compiled."""
    expected, prepared = oracle(model, feed), backend.prepare(model, device)
    for _ in range(calls):
        assert_same(prepared.run(feed), expected, **tolerances)
