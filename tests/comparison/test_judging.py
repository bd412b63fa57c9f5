"""One pair against the noise of its precision: what must fail, what must pass, and why."""

import ml_dtypes
import numpy as np
import pytest

import stridewise as sw
from stridewise.comparison.causes.trial import Trial
from stridewise.comparison.judgement import ALONE, Rules, judge_trial
from stridewise.comparison.noise import PRECISIONS, Context

BFLOAT16 = ml_dtypes.bfloat16


def judged(actual, expected, **options):
    """Return the JSON's row for a pair."""
    (row,) = sw.compare_runs({"x": expected}, {"x": actual}, **options).to_dict()["tensors"]
    return row


def judge_values(actual, expected, precision=None, *, context=ALONE, quantisation=None):
    rules = Rules(noise=precision and PRECISIONS[precision])
    with np.errstate(all="ignore"):
        return judge_trial(Trial.of(actual, expected, quantisation), rules, context)


def codes(x, like=None, count=256):
    like = x if like is None else like
    scale = np.ptp(like) / (count - 1)
    return np.clip(np.round(x / scale) - np.round(like.min() / scale), 0, 255).astype(np.uint8)


def dequantised(x):
    scale = np.ptp(x) / 255
    return (np.round(x / scale) * scale).astype(np.float32)


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def changed(x, index, value):
    y = x.copy()
    y[index] = value
    return y


@pytest.fixture
def features(rng):
    return rng.normal(size=(1, 32, 14, 14)).astype(np.float32)


@pytest.mark.parametrize("store", [codes, dequantised])
@pytest.mark.parametrize("classes", [1, 20])
def test_scores_that_the_scale_of_the_boxes_wipes_out(rng, store, classes):
    boxes, scores = 320 * rng.random((1, 4, 2100)), 0.6 * rng.random((1, classes, 2100)) ** 40
    head = np.concatenate([boxes, scores], 1).astype(np.float32)
    row = judged(store(head), head)
    assert row["sqnr"] > 50 and (row["ok"], row["reason"]) == (False, "quiet")
    assert judged(head.astype(np.float16), head)["ok"]
    assert not judged(changed(head, np.s_[:, 4:], scores[..., ::-1]).astype(np.float16), head)["ok"]


@pytest.mark.parametrize("mask", [-1e4, -1e9, np.finfo(np.float32).min, -np.inf])
def test_scores_are_judged_apart_from_their_mask(rng, mask):
    scores, others = rng.normal(size=(2, 1, 4, 24, 24)).astype(np.float32)
    is_masked = np.triu(np.ones((24, 24), bool), 1)
    expected = np.where(is_masked, np.float32(mask), scores)
    assert not judged(np.where(is_masked, np.float32(mask), others), expected)["ok"]
    assert judged(scores, expected)["reason"] in ("mask", "nonfinite")
    for its_own in (-65504, -np.inf):
        assert judged(np.where(is_masked, its_own, scores).astype(np.float16), expected)["ok"]


def test_large_negative_values_are_no_mask(rng):
    expected = np.minimum(3e4 * rng.normal(size=(40, 50)), 0).astype(np.float32)
    assert not judged(np.where(expected < -1000, 2 * expected, expected), expected)["ok"]


def test_massive_values_hide_nothing(rng):
    expected, others = rng.normal(size=(2, 1, 20, 300)).astype(np.float32)
    expected[0, 0, :2] = others[0, 0, :2] = 30000
    row = judged((expected + 0.2 * others * (others < 100)).astype(np.float16), expected)
    assert row["sqnr"] > 60 and not row["ok"]
    assert judged(expected.astype(np.float16), expected)["ok"]


SPOILED_CODES = {
    "dead channels": (lambda x: codes(changed(x, np.s_[:, 3::8], 0), x), ["dead"], "dead"),
    "five codes": (lambda x: codes(x, count=5), ["coarse"], "codes"),
    "a gain each": (lambda x: codes(x * np.linspace(0.5, 1.5, 32)[:, None, None]), ["scale"], None),
    "half the scale": (lambda x: codes(x, x / 2), ["clamp"], "clipped"),
    "a channel of noise": (
        lambda x: codes(changed(x, np.s_[:, 9], x[:, 9].T[..., 0])),
        [],
        "slices",
    ),
}


@pytest.mark.parametrize("fault", SPOILED_CODES)
def test_a_fitted_scale_hides_no_fault(features, fault):
    spoil, causes, reason = SPOILED_CODES[fault]
    row = judged(spoil(features), features)
    assert (row["ok"], row["causes"], row["reason"]) == (False, causes, reason)


def test_codes_and_clipping_are_reported(features):
    calibrated = features.clip(-3, 3)
    expected = changed(calibrated, np.s_[0, :5, 0, 0], 4)
    row = judged(codes(expected, calibrated), expected)
    assert row["ok"] and row["clipped"] == 5 / expected.size
    assert judged(codes(features, count=64), features)["codes"] == 64


def test_one_dead_channel_among_many(rng):
    expected = np.maximum(rng.normal(size=(1, 512, 7, 7)), 0).astype(np.float32)
    row = judged(changed(expected, np.s_[:, 77], 0).astype(BFLOAT16), expected)
    assert row["sqnr"] > 25 and row["causes"] == ["dead"] and "[:, 77, :, :]" in row["hints"][0]


def test_the_wrong_align_corners(torch):
    torch.manual_seed(0)
    resize = torch.nn.functional.interpolate
    x = resize(torch.rand(1, 8, 7, 7), (28, 28), mode="bicubic")
    right, wrong = (resize(x, (56, 56), mode="bilinear", align_corners=a) for a in (False, True))
    row = judged(wrong.bfloat16(), right)
    assert row["sqnr"] > 20 and not row["ok"] and "align_corners" in row["hints"][0]
    assert judged(right.bfloat16(), right)["ok"]


@pytest.mark.parametrize("step", [1 / 255, 1 / 256])
def test_a_softmax_may_use_few_codes(rng, step):
    expected = softmax(0.4 * rng.normal(size=(1, 3, 197, 197))).astype(np.float32)
    actual = (np.round(expected / step) * step).astype(np.float32)
    assert np.unique(actual).size <= 8 and judged(actual, expected)["ok"]
    assert judged(np.round(expected / step).astype(np.uint8), expected)["ok"]
    assert not judged(actual.swapaxes(-1, -2), expected)["ok"]
    assert not judged(np.zeros_like(actual), expected, precision="int8")["ok"]


@pytest.mark.parametrize("spelling", ["%f", "%.4f", "%.4g", "%.3e", "%.9g", "%.18e"])
def test_text_is_judged_by_the_digits_that_it_has(rng, tmp_path, spelling):
    expected = softmax(2 * rng.normal(size=(4, 1000))).astype(np.float32)
    for values, passes in (
        (expected, True),
        (expected * (1 + 0.01 * rng.normal(size=1000)), False),
    ):
        np.savetxt(tmp_path / "x.txt", values, spelling)
        assert sw.compare_runs({"x": expected}, tmp_path).ok == passes


def test_text_keeps_the_digits_of_float64(rng, tmp_path):
    expected = rng.normal(size=(20, 30))
    np.savetxt(tmp_path / "x.txt", expected)
    assert sw.compare_runs({"x": expected}, tmp_path, exact=True)
    assert not sw.compare_runs({"x": expected + 1e-8 * rng.normal(size=30)}, tmp_path)


def test_round_numbers_in_text_were_not_rounded(rng, tmp_path):
    counts = rng.integers(1, 90, size=(20, 30)).astype(np.float32)
    np.savetxt(tmp_path / "x.txt", counts, "%.1f")
    assert not sw.compare_runs({"x": counts + 0.4 * (counts > 80)}, tmp_path)


CAUSES = {
    "no ReLU": (lambda x: (x, np.maximum(x, 0)), "clamp", "only the reference stops at 0"),
    "ReLU6": (lambda x: ((4 * x).clip(0, 6), np.maximum(4 * x, 0)), "clamp", "stop at 6"),
    "no bias": (lambda x: (x, x + np.cos(np.arange(64))), "scale", "check the bias"),
    "unwritten": (lambda x: (changed(x, np.s_[:, 30:], 0), x), "dead", "only 0"),
    "stale": (lambda x: (changed(x, np.s_[:, 30:], -x[:, :10, ::-1]), x), "stale", "1,920 to"),
    "repeated": (lambda x: (changed(x, np.s_[:, 20:], x[:, :20]), x), "stale", "20 holds what 0"),
    "interleaved": (
        lambda x: (x[..., np.arange(64).reshape(2, 32).T.ravel()], x),
        "order",
        "62 of",
    ),
    "shuffled": (lambda x: (np.roll(x, 1000), x), "order", "another order"),
}


@pytest.mark.parametrize("fault", CAUSES)
def test_causes_that_values_alone_show(rng, fault):
    make, cause, said = CAUSES[fault]
    actual, expected = make(rng.normal(size=(1, 40, 64)))
    row = judged(actual.astype(np.float16), expected.astype(np.float32))
    assert row["causes"] == [cause] and said in row["hints"][0]


def test_a_stretch_from_the_same_inputs_is_held_to_more_than_a_network(features, rng):
    noisy = features + rng.normal(size=features.shape).astype(np.float32) / 10 ** (42 / 20)
    assert judge_values(noisy, features, "float16").ok
    one_layer = judge_values(noisy, features, "float16", context=Context(layers=1, is_output=False))
    assert not one_layer.ok and one_layer.objection.reason == "level"
    assert judge_values(noisy, features, "float16", context=Context(entered=45, layers=1)).ok


@pytest.mark.parametrize(("rows", "found"), [(10, 10), (100, 7)])
@pytest.mark.parametrize("column", [4, 5], ids=["scores", "classes"])
def test_a_short_or_padded_list_of_detections_is_judged_by_column(rng, rows, found, column):
    detections = np.zeros((1, rows, 6), np.float32)
    detections[0, :found, :4] = rng.uniform(0, 640, (found, 4))
    detections[0, :found, 4] = rng.uniform(0.3, 1, found)
    detections[0, :found, 5] = np.arange(found) % 3
    assert judged(detections.astype(BFLOAT16), detections)["ok"]
    lost = changed(detections, np.s_[..., column], 0)
    assert judged(lost.astype(BFLOAT16), detections)["reason"] == "quiet"


def test_one_class_among_scores_that_are_mostly_zero(rng):
    scores = 0.6 * rng.random((1, 20, 500)) ** 30
    head = np.concatenate([320 * rng.random((1, 4, 500)), scores * (scores > 0.01)], 1)
    assert judged(head.astype(BFLOAT16), head)["ok"]
    assert judged(codes(head), head)["reason"] == "quiet"
    for wrong in (0, head[:, 8]):
        row = judged(changed(head, np.s_[:, 7], wrong).astype(BFLOAT16), head)
        assert not row["ok"] and "[:, 7, :]" in row["why"]


def test_a_leaky_relu_and_a_plain_one_differ_under_8_bit_noise(rng, features):
    noisy = features + 0.03 * rng.normal(size=features.shape)
    assert judged(noisy.clip(0), features.clip(0), precision="int8")["ok"]
    for ours, theirs in ((0, 0.1), (0.1, 0)):
        actual, expected = np.maximum(noisy, theirs * noisy), np.maximum(features, ours * features)
        assert judged(actual, expected, precision="int8")["causes"] == ["clamp"]


def test_a_precision_does_not_let_a_near_index_pass(rng):
    tokens = rng.integers(0, 30_000, (1, 40))
    assert judged(tokens.astype(np.int32), tokens, precision="float16")["ok"]
    assert not judged(tokens + 1, tokens, precision="float16")["ok"]


def test_an_output_that_was_recorded_twice_needs_one_counterpart(features):
    recorded = {"body": features, "head": features[:, :4] ** 2, "output": features[:, :4] ** 2}
    port = {"a": recorded["body"], "b": recorded["head"]}
    assert sw.compare_runs(recorded, port, allow_missing=True)
    recorded["output"] = recorded["head"].clip(0, 6)
    port["head"] = port.pop("b")
    assert sw.compare_runs(recorded, port, allow_missing=True).first_bad == "output"


def silu(x):
    return x / (1 + np.exp(-x))


def hard_swish(x):
    return x * (x + 3).clip(0, 6) / 6


@pytest.mark.parametrize("store", [np.float32, dequantised, codes])
@pytest.mark.parametrize(("right", "wrong"), [(silu, hard_swish), (hard_swish, silu)])
def test_another_smooth_gate_shows_under_8_bit_noise(rng, features, store, right, wrong):
    x = 2 * features
    noisy = x + 0.15 * rng.normal(size=x.shape) + 0.1 * rng.normal(size=(32, 1, 1))
    assert judged(store(right(noisy)), right(x), precision="int8")["ok"]
    row = judged(store(wrong(noisy)), right(x), precision="int8")
    assert row["sqnr"] > 15 and row["causes"] == ["activation"]
    assert f"follow {'SiLU' if wrong is silu else 'hard-swish'}" in row["hints"][0]


@pytest.mark.parametrize("store", [np.float32, codes])
@pytest.mark.parametrize("gate", [np.positive, lambda x: x.clip(0), silu])
def test_a_missing_bias_shows_under_8_bit_noise(rng, features, store, gate):
    bias, drift = rng.normal(size=(2, 32, 1, 1)).astype(np.float32)
    noisy = features + 0.05 * rng.normal(size=features.shape) + 0.04 * drift
    expected = gate(features + 0.15 * bias)
    assert judged(store(gate(noisy + 0.15 * bias)), expected, precision="int8")["ok"]
    row = judged(store(gate(noisy)), expected, precision="int8")
    assert row["sqnr"] > 12 and row["causes"] == ["scale"] and "bias" in row["hints"][0]


@pytest.mark.parametrize(
    ("side", "store"), [(320, np.float32), (1, np.float32), (1, codes), (0, np.float32)]
)
@pytest.mark.parametrize("classes", [1, 20])
def test_halved_scores_show_under_8_bit_noise(rng, side, store, classes):
    boxes = side * rng.random((1, 4 if side else 0, 2100))
    logits = 2.5 * rng.normal(size=(1, classes, 2100)) - 7
    noisy = logits + 0.4 * rng.normal(size=logits.shape) - 0.2

    def head(logits, factor=1):
        return np.concatenate([boxes, factor / (1 + np.exp(-logits))], 1).astype(np.float32)

    assert judged(store(head(noisy)), head(logits), precision="int8")["ok"]
    row = judged(store(head(noisy, 0.5)), head(logits), precision="int8")
    assert not row["ok"] and row["causes"] == ["scale"]


def test_a_channel_that_is_constant_in_the_reference_too_is_not_dead(rng, features):
    expected = changed(features, np.s_[:, ::11], np.float32([0.5, 1, 1.5])[:, None, None])
    noisy = changed(expected + 0.05 * rng.normal(size=features.shape), np.s_[:, ::11], 0.8)
    assert judged(noisy, expected, precision="int8")["ok"]
    assert judged(changed(noisy, np.s_[:, 7], 0.8), expected, precision="int8")["causes"] == [
        "dead"
    ]


def test_a_cap_hides_the_peak_that_errors_go_with(rng, features):
    expected = (3 * features).clip(0, 6)
    noisy = expected + 0.005 * rng.normal(size=features.shape) * (expected > 0)
    inside = {"precision": "float16", "context": Context(entered=50, is_output=False)}
    for error, passes in ((0.4, True), (2, False)):
        wild = changed(noisy, (0, 0, 0, 0), expected[0, 0, 0, 0] + error)
        assert judge_values(wild, expected, **inside).ok == passes


@pytest.mark.parametrize("step", [1 / 256, 0.9 / 255])
@pytest.mark.parametrize("used", [[0, 7, 30, 201], [0, 1, 2, 3, 5, 8, 12, 20, 41, 150]])
def test_the_codes_of_a_softmax_are_recognised_however_few_and_far_apart(rng, step, used):
    actual = np.float32(np.array([used]) * step)
    expected = np.float32(actual + step * rng.uniform(0, 0.5, actual.shape))
    assert judged(actual, expected)["standard"] == "within int8 noise"
    assert judged(actual, expected)["ok"] and not judged(expected, actual + 0.01)["ok"]


def test_two_probabilities_are_not_taken_for_codes():
    actual = np.float32([[0.3, 0.3 + 100 / 255]])
    assert not judged(actual, actual + np.float32([0.01, -0.01]))["ok"]


def test_noise_may_silence_channels_behind_a_gate_that_is_mostly_shut(rng):
    x = rng.normal(size=(1, 48, 600)) - np.where(np.arange(600) % 5, 3.2, 0.5)
    expected, actual = np.float32([x, x + 0.2 * rng.normal(size=x.shape)]).clip(0)
    expected[..., 7], actual[..., 7] = 0.5 * (np.arange(48) == 3), 0
    assert judged(actual, expected, precision="int8")["ok"]
    assert not judged(changed(actual, np.s_[..., 5::40], 0), expected, precision="int8")["ok"]
