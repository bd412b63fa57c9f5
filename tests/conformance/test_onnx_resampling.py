"""All the cases of the `onnx` package for Resize, GridSample and AffineGrid."""

import importlib
import math
from collections import Counter

import numpy as np
import pytest
from onnx.backend.test.case import node
from onnx.helper import get_attribute_value

import stridewise as sw
import stridewise.nn.functional as F
from stridewise.nn.functional import onnx_resizing
from stridewise.tensors.calls import kernels_from


def resize(x, *numbers, **options):
    return onnx_resizing.resize(x, *(() if n is None else n.tolist() for n in numbers), **options)


def grid_sample(x, grid, *, mode="linear", padding_mode="zeros", align_corners=0):
    mode = mode if mode == "nearest" else f"bi{mode}"
    return F.grid_sample(x, grid, mode, padding_mode, align_corners)


def affine_grid(theta, size, *, align_corners=0):
    return F.affine_grid(theta, size.tolist(), align_corners)


# Each operator, and how many cases it has in onnx 1.24.
OPERATORS = {
    "Resize": (resize, 39),
    "GridSample": (grid_sample, 18),
    "AffineGrid": (affine_grid, 4),
}


def cases_of(module):
    """Importing a module generates its cases, in a list that other tests read too."""
    before = len(node._NodeTestCases)
    importlib.import_module(f"{node.__name__}.{module}")
    found, node._NodeTestCases[before:] = node._NodeTestCases[before:], []
    return [case for case in found if "_expanded" not in case.name]


CASES = [case for name in OPERATORS for case in cases_of(name.lower())]


def test_no_case_drops_out_unnoticed():
    counts = Counter(case.model.graph.node[0].op_type for case in CASES)
    assert not Counter({name: count for name, (_, count) in OPERATORS.items()}) - counts


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_the_results_are_within_the_cases_own_tolerance(request, case):
    (operation,), ((arrays, (expected,)),) = case.model.graph.node, case.data_sets
    given = {option.name: get_attribute_value(option) for option in operation.attribute}
    options = {name: x.decode() if isinstance(x, bytes) else x for name, x in given.items()}
    tensors = map(sw.asarray, arrays)
    inputs = [next(tensors) if name else None for name in operation.input]
    # Nearly every case has a kernel of its own, so only the full sweep compiles them.
    for least_work in [math.inf, 0] if request.config.getoption("full_sweep") else [math.inf]:
        with kernels_from(least_work):
            result = OPERATORS[operation.op_type][0](*inputs, **options)
        np.testing.assert_allclose(result, expected, case.rtol, case.atol, strict=True)
