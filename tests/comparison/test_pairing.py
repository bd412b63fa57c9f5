"""Pairing by value: in crowds, among leftovers, and with padded channels."""

import json

import numpy as np
import pytest

import stridewise as sw
from stridewise.comparison.diff import search


def counterparts(found):
    return {tensor["name"]: tensor["other"] for tensor in found.to_dict()["tensors"]}


def test_a_crowd_is_paired_without_each_meeting_all(rng, tmp_path, monkeypatch):
    values = rng.normal(size=(100, 1, 4, 6, 5)).astype("f4")
    values[10:20] = values[9] * 1.5 ** np.arange(1, 11).reshape(-1, 1, 1, 1, 1)
    values[30:50] = 1
    reference = {f"layer{number}": x for number, x in enumerate(values)}
    port = reference | {"layer70": values[70, ..., ::-1], "layer80": values[80] * np.nan}
    files = dict(zip(port, map(str, rng.permutation(100)), strict=True))
    for name, x in port.items():
        x.transpose(0, 2, 3, 1).astype("f2").tofile(tmp_path / f"{files[name]}.raw")
    met, likeness = [], search.likeness
    monkeypatch.setattr(search, "likeness", lambda *given: met.append(1) or likeness(*given))
    found = sw.compare_runs(reference, tmp_path)
    assert [name for name, result in found.tensors.items() if not result] == ["layer70", "layer80"]
    assert found.tensors["layer70"].causes == ("flip",)
    distinct = [name for name, x in reference.items() if x.std()]
    assert [counterparts(found)[name] for name in distinct] == [files[name] for name in distinct]
    assert len(met) < 20 * len(values)


@pytest.fixture
def net(rng):
    conv, head, out = rng.normal(size=(3, 1, 16, 12, 12)).astype("f4")
    gain = np.resize(np.float32([1, -1]), (16, 1, 1))  # so that the two are not correlated
    return {"conv": conv, "bn": conv * gain + 0.1, "head": head, "out": out}


def renamed(*arrays):
    return {f"op{number}": x for number, x in enumerate(arrays)}


def test_a_folded_layer_is_not_paired_with_a_stray_of_its_size(net, rng):
    stray = rng.normal(size=net["conv"].shape).astype("f4")
    port = renamed(net["bn"], stray, net["head"], net["out"])
    found = sw.compare_runs(net, port, allow_missing=True)
    assert found and (found.to_dict()["unpaired"], found.to_dict()["unused"]) == (["conv"], ["op1"])


def test_a_copy_is_blamed_only_where_a_layer_is_missing(net, rng):
    bn = net["conv"] * rng.uniform(0.2, 2, (16, 1, 1)).astype("f4")
    reference = {"conv": net["conv"], "bn": bn, "relu": bn.clip(0), "out": net["out"]}
    split = renamed(bn, bn, bn.clip(0), net["out"])
    assert sw.compare_runs(reference, split, allow_missing=True).to_dict()["unpaired"] == ["conv"]
    no_relu = renamed(net["conv"], bn, bn, net["out"])
    assert sw.compare_runs(reference, no_relu, allow_missing=True).first_bad == "relu"


@pytest.mark.parametrize(
    "ruined", [["head"], ["out"], ["head", "out"], ["conv", "bn", "head", "out"]]
)
@pytest.mark.parametrize("fill", [None, 0, np.nan])
def test_a_ruined_tensor_is_still_paired_and_blamed(net, rng, ruined, fill):
    noise = {name: rng.normal(size=net[name].shape).astype("f4") for name in ruined}
    port = net | {name: x if fill is None else np.full_like(x, fill) for name, x in noise.items()}
    found = sw.compare_runs(net, renamed(*port.values()), allow_missing=True)
    assert found.first_bad == ruined[0] and None not in found.tensors.values()


@pytest.mark.parametrize(
    ("dtype", "lanes", "pitch"), [("f4", 1, 208), ("f2", 1, 112), ("f2", 4, 400)]
)
def test_channels_padded_to_16_bytes_are_found(rng, tmp_path, dtype, lanes, pitch):
    x = rng.normal(size=(1, 8, 7, 7)).astype("f4")
    planes = x.reshape(-1, lanes, 49).transpose(0, 2, 1).reshape(-1, 49 * lanes).astype(dtype)
    padding = pitch // planes.itemsize - planes.shape[1]
    np.pad(planes, ((0, 0), (0, padding)), constant_values=np.nan).tofile(tmp_path / "x.raw")
    found = sw.compare_runs({"x": x}, tmp_path / "x.raw")
    assert found and found.to_dict()["tensors"][0]["read_as"]["channel_pitch"] == pitch
    found.save_manifest(tmp_path / "port.json")
    assert sw.compare_runs({"x": x}, tmp_path, manifest=tmp_path / "port.json")


def test_another_channel_pitch_must_be_given(rng, tmp_path):
    x = rng.normal(size=(1, 5, 7, 7)).astype("f4")
    np.pad(x.reshape(5, 49), ((0, 0), (0, 18))).tofile(tmp_path / "x.raw")
    with pytest.raises(sw.FormatError, match="--channel-pitch"):
        sw.compare_runs({"x": x}, tmp_path)
    assert sw.compare_runs({"x": x}, tmp_path, channel_pitch=268, exact=True)


@pytest.mark.parametrize(("dtype", "zero"), [("i1", None), ("u1", [120, 128, 131, 125] * 2)])
def test_a_manifest_gives_each_channel_its_scale(rng, tmp_path, dtype, zero):
    scale = 0.25 ** np.arange(8).reshape(8, 1, 1)
    x = (rng.uniform(-100, 100, (1, 8, 12, 12)) * scale).astype("f4")
    codes = (np.rint(x / scale) + np.reshape(zero or 0, (-1, 1, 1))).astype(dtype)
    path, manifest = tmp_path / "x.raw", tmp_path / "port.json"

    def compared(stored, scales, **options):
        stored.transpose(0, 2, 3, 1).tofile(path)
        entry = {"scale": scales.ravel().tolist(), "zero_point": zero}
        manifest.write_text(json.dumps({"version": 1, "tensors": {"x": entry}}))
        return sw.compare_runs({"x": x}, path, manifest=manifest, **options)

    found = compared(codes, scale)
    assert found and "NHWC with a scale for each channel" in str(found)
    np.testing.assert_array_equal(found.values("x")[0], np.rint(x / scale) * scale)
    assert found.tensors["x"].max_error == np.abs(np.rint(x / scale) * scale - x).max()
    found.save_manifest(manifest)
    assert sw.compare_runs({"x": x}, path, manifest=manifest)
    assert compared(codes, scale, atol=0.5) and not compared(codes, scale, atol=0.4)
    assert not compared(codes, np.roll(scale, 1))
    with pytest.raises(sw.Error, match=r"'x'.* has 9"):
        compared(codes, np.append(scale, 1))
    codes[0, 7] = codes[0, 7, 0, 0]  # the quietest channel, which one scale would never see
    assert not compared(codes, scale)
