"""All the cases of the `onnx` package for Resize, GridSample and AffineGrid."""

import importlib
import math
from collections import Counter

import pytest
from onnx.backend.test.case import node

from stridewise.tensors.calls import kernels_from
from tests.onnx.cases import check

# How many cases each operator has in onnx 1.24.
OPERATORS = {"Resize": 39, "GridSample": 18, "AffineGrid": 4}


def cases_of(module):
    """Importing a module generates its cases, in a list that other tests read too."""
    before = len(node._NodeTestCases)
    importlib.import_module(f"{node.__name__}.{module}")
    found, node._NodeTestCases[before:] = node._NodeTestCases[before:], []
    return [case for case in found if "_expanded" not in case.name]


CASES = [case for name in OPERATORS for case in cases_of(name.lower())]


def test_no_case_drops_out_unnoticed():
    counts = Counter(case.model.graph.node[0].op_type for case in CASES)
    assert not Counter(OPERATORS) - counts


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_the_results_are_within_the_cases_own_tolerance(request, case):
    # Nearly every case has a kernel of its own, so only the full sweep compiles them.
    for least_work in [math.inf, 0] if request.config.getoption("full_sweep") else [math.inf]:
        with kernels_from(least_work):
            check(case)
