"""All of ONNX's own operator cases. Making them takes seconds, so they are one test."""

import math
from collections import Counter

from stridewise.tensors.calls import kernels_from
from tests.onnx.cases import all_cases, is_numeric_and_standard, verdict

# With onnx 1.24, whose later releases may add cases.
FEWEST_PASSES = {"numeric": 2032, "other": 40}


def test_no_case_is_wrong_and_none_drops_out(request):
    passes, wrong = Counter(), {}
    # Most cases have kernels of their own, so only the full sweep compiles them.
    with kernels_from(0 if request.config.getoption("full_sweep") else math.inf):
        for case in all_cases():
            outcome, reason = verdict(case)
            passes["numeric" if is_numeric_and_standard(case) else "other"] += outcome == "passed"
            if outcome == "wrong":
                wrong[case.name] = reason
    assert wrong == {}
    assert not Counter(FEWEST_PASSES) - passes
