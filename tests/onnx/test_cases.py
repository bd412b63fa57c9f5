"""ONNX's own operator cases. Making them takes seconds, so they are few tests."""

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


def test_the_cases_of_windows_norms_and_sampling_pass_through_kernels(kernels):
    families = ("Conv", "Pool", "Normalization", "Softmax", "Resize", "GridSample", "NonMax")
    outcomes = {
        case.name: verdict(case)
        for case in all_cases()
        if len(nodes := case.model.graph.node) == 1
        and any(word in nodes[0].op_type for word in families)
        and not any(word in nodes[0].op_type for word in ("Loss", "State"))
    }
    assert {name: why for name, (outcome, why) in outcomes.items() if outcome == "wrong"} == {}
    assert [outcome for outcome, _ in outcomes.values()].count("passed") >= 230
