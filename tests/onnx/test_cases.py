"""All of ONNX's own operator cases. Making them takes seconds, so they are one test."""

import math
from collections import Counter

from stridewise.tensors.calls import kernels_from
from tests.onnx.cases import all_cases, is_numeric_and_standard, verdict

# With onnx 1.24, whose later releases may add cases.
FEWEST_PASSES = {"numeric": 2032, "other": 40}


def test_no_case_is_wrong_and_none_drops_out():
    passes, wrong = Counter(), {}
    with kernels_from(math.inf):  # most cases would compile kernels of their own
        for case in all_cases():
            outcome, reason = verdict(case)
            passes["numeric" if is_numeric_and_standard(case) else "other"] += outcome == "passed"
            if outcome == "wrong":
                wrong[case.name] = reason
    assert wrong == {}
    assert not Counter(FEWEST_PASSES) - passes
