"""ONNX's own operator cases. `python -m tests.onnx.cases [words]` lists those that do not pass."""

import sys
import warnings
from collections import Counter
from functools import cache

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases

import stridewise as sw
from stridewise.onnx import backend

RANDOM = ("bernoulli", "training_dropout")


def is_numeric_and_standard(case):
    graph = case.model.graph
    types = [x.type for x in (*graph.input, *graph.output)]
    return (
        all(x.HasField("tensor_type") for x in types)
        and all(x.tensor_type.elem_type != onnx.TensorProto.STRING for x in types)
        and all(node.domain in ("", "ai.onnx") for node in graph.node)
    )


@cache
def all_cases():
    """Return the cases whose results are not random."""
    with warnings.catch_warnings(action="ignore"):
        cases = collect_testcases(None)
    is_random = lambda name: any(word in name for word in RANDOM) and "zero_ratio" not in name  # noqa: E731
    return [case for case in cases if not is_random(case.name)]


def as_array(x):
    return onnx.numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else x


def assert_same(actual, expected, case):
    expected = as_array(expected)
    if expected is None or isinstance(expected, list):
        assert (actual is None) == (expected is None)
        for ours, theirs in zip(actual or [], expected or [], strict=True):
            assert_same(ours, theirs, case)
        return
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind in "biu":
        np.testing.assert_array_equal(actual, expected)
        return
    # As ONNX's runner does, two of bfloat16's steps are allowed.
    rtol = max(case.rtol, 2**-6) if expected.dtype == sw.bfloat16 else case.rtol
    wide = (x.astype(np.float64) for x in (actual, expected))
    np.testing.assert_allclose(*wide, rtol=rtol, atol=case.atol)


def check(case, device="CPU", calls=1):
    """Raise UnsupportedError if the case is refused, and anything else if it goes wrong."""
    prepared = backend.prepare(case.model, device)
    for inputs, expected in case.data_sets * calls:
        results = prepared.run([as_array(x) for x in inputs])
        for ours, theirs in zip(results, expected, strict=True):
            assert_same(ours, theirs, case)


def verdict(case, **options):
    """Return "passed", "refused" or "wrong", and the reason."""
    try:
        check(case, **options)
    except sw.UnsupportedError as error:
        return "refused", str(error).splitlines()[-1].strip()
    except Exception as error:
        return "wrong", " ".join(f"{type(error).__name__}: {error}".split())
    return "passed", ""


if __name__ == "__main__":
    words, counts = sys.argv[1:] or [""], Counter()
    for case in all_cases():
        if any(word in case.name for word in words):
            outcome, reason = verdict(case)
            counts["numeric" if is_numeric_and_standard(case) else "other", outcome] += 1
            if outcome != "passed":
                print(outcome, case.name, reason[:240])
    print(dict(counts))
