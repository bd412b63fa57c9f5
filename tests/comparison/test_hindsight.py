"""A whole run: which tensor is blamed, when none is, and what must have been compared."""

import json

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file
from typer.testing import CliRunner

import stridewise as sw
from stridewise.cli import app


def in_int8(x):
    scale = abs(x).max() / 127
    return np.round(x / scale) * scale


ROUNDINGS = {
    "float32": lambda x: x,
    "float16": lambda x: x.astype(np.float16).astype(np.float32),
    "bfloat16": lambda x: x.astype(ml_dtypes.bfloat16).astype(np.float32),
    "int8": in_int8,
}


def network(precision="float32", transposed=None, layers=12):
    """Return the float32 activations of a residual network whose products round their operands."""
    rng, rounded = np.random.default_rng(0), ROUNDINGS[precision]
    x = rng.standard_normal((1, 12, 48), np.float32)
    seen = {"embed": x}
    for number in range(layers):
        weights = rng.standard_normal((48, 48), np.float32) / 12
        x = x + np.tanh(rounded(x) @ rounded(weights.T if number == transposed else weights))
        seen[f"layer.{number}"] = x
    return seen | {"head": rounded(x) @ rounded(rng.standard_normal((48, 10), np.float32))}


@pytest.mark.parametrize("precision", ["float16", "bfloat16", "int8"])
def test_coarser_arithmetic_is_named_and_blames_no_layer(precision):
    found = sw.compare_runs(network(), network(precision))
    assert not found and found.blamed is None and "FIRST BAD" not in str(found)
    assert found.to_dict()["suggested_precision"] == precision
    assert f"--precision {precision}" in str(found)
    assert sw.compare_runs(network(), network(precision), precision=precision)
    assert sw.compare_runs(network(), network(precision), precision="float32").blamed == "layer.0"


@pytest.mark.parametrize("given", [None, "int8"])
def test_a_fault_is_blamed_rather_than_the_first_rounding(given):
    found = sw.compare_runs(network(), network("int8", transposed=3), precision=given)
    assert found.first_bad == found.blamed == "layer.3"


@pytest.mark.parametrize("layer", [0, 7])
def test_a_fault_in_float32_is_not_taken_for_arithmetic(layer):
    found = sw.compare_runs(network(), network(transposed=layer))
    assert found.blamed == f"layer.{layer}" and "--precision" not in str(found)


def test_a_dip_that_nothing_explains_fails(rng):
    reference = {name: rng.normal(size=(1, 16, 9, 9)).astype("f4") for name in ("x", "w", "y")}
    port = reference | {"w": reference["w"] + 0.35 * rng.normal(size=(1, 16, 9, 9))}
    found = sw.compare_runs(reference, {name: in_int8(x).astype("f4") for name, x in port.items()})
    assert found.blamed == "w" and found.tensors["w"].sqnr > 8


def test_noise_may_grow_but_not_step_by_step_without_end(rng):
    def run(levels):
        reference = {f"t{i}": rng.normal(size=(8, 64)).astype("f4") for i in range(len(levels))}
        noises = (rng.normal(size=(8, 64)) / 10 ** (level / 20) for level in levels)
        port = {name: (x + next(noises)).astype("f4") for name, x in reference.items()}
        return sw.compare_runs(reference, port, precision="int8").first_bad

    plateau = [32, 26, 22, *[19] * 20]
    assert run([*plateau, 16, 15, 14, 15]) is None
    assert run([*plateau, 13, 9, 5, 5]) == "t23"


def test_quantised_weights_do_not_excuse_the_floats_beside_them(rng):
    weights, bias = rng.normal(size=(2, 40, 40)).astype("f4")
    port = {"weight": in_int8(weights), "bias": bias + 0.01 * weights}
    assert sw.compare_runs({"weight": weights, "bias": bias}, port).first_bad == "bias"


def test_sorted_keys_are_not_used_to_blame(tmp_path):
    path = tmp_path / "reference.safetensors"
    save_file(network(), path)
    assert sw.compare_runs(path, network(transposed=2)).blamed == "layer.2"
    assert sw.compare_runs(path, network("int8"), precision="int8")
    names = dict(zip(network(layers=2), ("stem", "mixer", "decoder", "head"), strict=True))
    reference, port = (
        {names[name]: x for name, x in network(transposed=at, layers=2).items()} for at in (None, 0)
    )
    save_file(reference, path)
    found = sw.compare_runs(path, port)
    assert not found and found.blamed is None and "sorted by name" in str(found)
    assert set(found.to_dict()["suspects"]) == {"mixer", "decoder", "head"}


@pytest.mark.parametrize("is_sorted", [False, True])
def test_missing_tensors_are_allowed_but_not_a_missing_output(tmp_path, is_sorted):
    reference = port = network()
    if is_sorted:
        save_file(port, reference := tmp_path / "reference.safetensors")
    fused = {name: x for name, x in port.items() if name != "layer.4"}
    assert sw.compare_runs(reference, fused, allow_missing=True)
    files = [x[:, 1:] if number > 10 else x for number, x in enumerate(port.values())]
    for kept in (files, files[:11]):
        cut = {f"op{number}": x for number, x in enumerate(kept)}
        found = sw.compare_runs(reference, cut, allow_missing=True)
        assert not found and "an output must be compared" in str(found)


def test_a_reference_that_cannot_be_read_is_trouble(tmp_path):
    for folder in ("ref", "dev"):
        (tmp_path / folder).mkdir()
        np.save(tmp_path / folder / "a.npy", np.arange(9.0))
    (tmp_path / "ref/README.txt").write_text("Dumped on the second board.\n")
    command = ["diff", str(tmp_path / "ref"), str(tmp_path / "dev"), "--json"]
    assert CliRunner().invoke(app, command).exit_code == 0
    (tmp_path / "ref/b.txt").write_text("1 2 x\n3")
    result = CliRunner().invoke(app, command)
    document = json.loads(result.stdout)
    assert (result.exit_code, document["ok"]) == (2, False) and "b.txt" in document["unread"]
    (manifest := tmp_path / "m.json").write_text('{"version":1,"tensors":{"b.txt":{"skip":true}}}')
    assert CliRunner().invoke(app, [*command, "--manifest", str(manifest)]).exit_code == 0


def test_exchanged_names_and_a_buffer_used_again(rng):
    reference = {name: rng.normal(size=(1, 12, 48)).astype("f4") for name in ("v", "q", "k")}
    v, q, k = reference.values()
    found = sw.compare_runs(reference, {"v": v, "q": k, "k": q})
    assert found.blamed == "q" and found.tensors["q"].causes == ("names",)
    found = sw.compare_runs(reference, reference | {"k": np.where(np.arange(48) < 40, k, v)})
    assert found.tensors["k"].causes == ("stale",) and "those of v" in str(found)


@pytest.mark.parametrize("tokens", [[0], [3, 9]])
def test_an_overflow_inside_layer_norm(rng, tokens):
    x, bias = rng.normal(size=(1, 12, 48)), rng.normal(size=48) / 10
    x[0, tokens, 5] = 900

    def run(dtype):
        centred = (x - x.mean(-1, keepdims=True)).astype(dtype)
        with np.errstate(over="ignore"):
            deviation = np.sqrt(np.square(centred).mean(-1, keepdims=True))
        return {"x": x.astype(dtype), "norm": (centred / deviation + bias).astype(dtype)}

    reference, port = run(np.float32), run(np.float16)
    assert sw.compare_runs(reference, port).tensors["norm"].causes == ("overflow",)
    alone = sw.compare_runs({"norm": reference["norm"]}, {"norm": port["norm"]})
    assert not alone and "padding" not in str(alone)


@pytest.mark.parametrize("name", ["boxes", "pred_boxes", "output0", "output:boxes", "head.0"])
def test_an_earlier_output_must_be_compared_too(name):
    layers = list(network(layers=3).values())
    reference = dict(zip(["stem", "attn_scores", name, "neck", "last"], layers, strict=True))
    port = {key: x for key, x in reference.items() if key != "attn_scores"}
    assert sw.compare_runs(reference, port, allow_missing=True)
    del port[name]
    assert sw.compare_runs(reference, port, allow_missing=True).first_bad == name


def test_causes_are_sought_for_only_so_many_failures(monkeypatch):
    monkeypatch.setattr("stridewise.comparison.diff.verdicts._MOST_EXPLAINED", 2)
    reference = network(layers=2)
    found = sw.compare_runs(reference, {name: 2 * x for name, x in reference.items()})
    assert [x.causes for x in found.tensors.values()] == [("scale",), ("scale",), (), ()]
    assert not any(found.tensors.values())
