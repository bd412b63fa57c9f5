"""A small part of the benchmark of real ports: ResNet-18 in ONNX Runtime."""

import numpy as np
import pytest

from benchmarks.ports.noise import excess_db
from benchmarks.ports.scoring import run_diff
from tests.examples.conftest import published_weights, resnet  # noqa: F401 (fixtures)

HEALTHY = [f"ort-{port}/healthy0" for port in ("float32", "float16", "static", "codes")]
EXPLAINED = [
    "ort-float32/00-bgr",
    "ort-float32/11-one_sided_padding",
    "ort-static/27-channels_last",
]
FOUND = ["ort-float32/07-no_activation", "ort-float16/26-stale_part", "ort-codes/24-no_zero_point"]
WITH_MODEL = [
    "ort-static/healthy0",
    "ort-float32/07-no_activation",
    "ort-float32/11-one_sided_padding",
]


@pytest.mark.usefixtures("torch", "published_weights")
def test_healthy_ports_pass_and_the_tensor_at_fault_is_blamed(tmp_path):
    from benchmarks.ports.corpus import make_cases

    cases = make_cases(tmp_path, ["resnet18", ",".join(HEALTHY + EXPLAINED + FOUND)])
    results = {case.name.removeprefix("resnet18/"): run_diff(tmp_path, case) for case in cases}
    assert [results[name].mistake for name in HEALTHY if not results[name].passed] == []
    assert [results[name].mistake for name in FOUND if not results[name].blames_rightly] == []
    assert [results[name].mistake for name in EXPLAINED if not results[name].explains_rightly] == []
    assert all(results[name].case.exceeds_noise for name in EXPLAINED + FOUND)

    with_model = [run_diff(tmp_path, results[name].case, with_model=True) for name in WITH_MODEL]
    assert [result.mistake for result in with_model] == [None] * len(WITH_MODEL)


def test_a_fault_is_measured_against_the_healthy_port(rng):
    reference = rng.standard_normal((1, 100, 8, 8), np.float32)
    reference[..., 0] = -1e9  # masked, so not counted
    noise = np.where(reference > -1e9, 0.1, 1e8) * rng.choice([-1, 1], reference.shape)
    healthy = reference + noise
    assert excess_db(reference + 10 * noise, healthy, reference, "int8") == 20

    noise[:, 7] *= 10
    assert excess_db(reference + noise, healthy, reference, "int8") == 3
    assert excess_db(reference + noise, healthy, reference, "int8", by_channel=True) == 20
