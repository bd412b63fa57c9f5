"""`stridewise diff`, on dumps that NumPy wrote."""

import json
import shutil
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file
from typer.testing import CliRunner

import stridewise as sw
from stridewise.cli import app

SHAPES = [
    (2, 3, 11, 13),
    (2, 10, 9, 7),
    (2, 10, 9, 7),
    (2, 20, 9, 7),
    (2, 10, 7, 9),
    (6, 5, 8),
    (2, 37),
]
NAMES = [f"layer{number}" for number in (1, 2, 3, 9, 10, 11, 20)]


@pytest.fixture(autouse=True)
def folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("ref").mkdir()
    Path("dev").mkdir()


@pytest.fixture
def layers(rng):
    tensors = dict(
        zip(NAMES, (rng.normal(size=shape).astype("f4") for shape in SHAPES), strict=True)
    )
    tensors["layer3"] = np.maximum(tensors["layer2"], 0)  # of one size, and much alike
    for name, x in tensors.items():
        np.save(f"ref/{name}.npy", x)
    return tensors


def run(*arguments):
    result = CliRunner().invoke(app, ["diff", *map(str, arguments)])
    assert "Traceback" not in result.output, result.output
    return result


def report(*arguments):
    result = run(*arguments, "--json")
    assert result.exit_code in (0, 1), result.output
    document = json.loads(result.stdout, parse_constant=pytest.fail)
    assert document["ok"] == (result.exit_code == 0) == (document["first_bad"] is None)
    return document


def first_bad(*arguments):
    document = report(*arguments)
    bad = (t for t in document["tensors"] if t["name"] == document["first_bad"])
    return next(((tensor["name"], *tensor["causes"]) for tensor in bad), None)


def stored(x, dtype, layout="NCHW", calibration=None):
    """Return the bytes that a device would dump."""
    zero = 0
    if np.dtype(dtype).kind in "iu":
        info, seen = np.iinfo(dtype), x if calibration is None else calibration
        scale = np.ptp(seen) / (info.max - info.min)
        zero = round(info.min - seen.min() / scale)
        x = np.clip(np.round(x / scale) + zero, info.min, info.max)
    if x.ndim == 4 and layout == "NCHW8c":
        x = np.pad(x, ((0, 0), (0, -x.shape[1] % 8), (0, 0), (0, 0)), constant_values=zero)
        x = x.reshape(len(x), -1, 8, *x.shape[2:]).transpose(0, 1, 3, 4, 2)
    elif x.ndim == 4:
        x = x.transpose(["NCHW".index(letter) for letter in layout])
    return x.astype(dtype).tobytes()


def dump(tensors, dtype, layout="NCHW", calibrations=None):
    """Write files under names that say nothing, and return those names."""
    stems = {name: f"op_{5 * i % 11}" for i, name in enumerate(tensors)}
    for name, x in tensors.items():
        data = stored(x, dtype, layout, calibrations and calibrations[name])
        Path(f"dev/{stems[name]}.raw").write_bytes(data)
    return stems


@pytest.mark.parametrize(
    ("dtype", "layout"),
    [
        ("<f4", "NCHW"),
        (">f4", "NHWC"),
        ("<f2", "NCHW8c"),
        (">f2", "NCHW"),
        (ml_dtypes.bfloat16, "NHWC"),
        ("u1", "NCHW8c"),
        ("i1", "NHWC"),
        ("<i2", "CHWN"),
    ],
)
def test_shuffled_headerless_files_are_paired_and_read(layers, dtype, layout):
    stems = dump(layers, dtype, layout)
    document = report("ref", "dev")
    assert document["ok"]
    assert [(t["name"], t["other"]) for t in document["tensors"]] == list(stems.items())
    read = document["tensors"][1]["read_as"]
    assert (read["dtype"], read["layout"]) == (np.dtype(dtype).name, layout)
    assert (read.get("byte_order") == "big") == (np.dtype(dtype).byteorder == ">")


FAULTS = {
    "flip": lambda x: x[..., ::-1, :],
    "shift": lambda x: np.roll(x, 1, -1),
    "channel_order": lambda x: x[:, ::-1],
    "scale": lambda x: x / 2,
    "border": lambda x: x * (np.arange(x.shape[-1]) > 0),
    "nonfinite": lambda x: np.where(np.arange(x.size).reshape(x.shape) % 300, x, np.inf),
}


@pytest.mark.parametrize(("dtype", "layout"), [("f2", "NHWC"), ("u1", "NCHW8c")])
@pytest.mark.parametrize("cause", FAULTS)
def test_a_faulty_file_is_still_recognised(layers, cause, dtype, layout, rng):
    layers["layer0"] = rng.normal(size=(4, 50)).astype("f4")
    np.save("ref/layer0.npy", layers["layer0"])
    dump(layers | {"layer9": FAULTS[cause](layers["layer9"])}, dtype, layout, layers)
    assert first_bad("ref", "dev") == ("layer9", cause)


def test_the_report_reads_as_documented(layers):
    dump(layers | {"layer9": layers["layer9"] * 2, "layer20": -layers["layer20"]}, "f2", "NHWC")
    lines = run("ref", "dev").output.splitlines()
    assert lines[:2] == [
        "7 of 7 paired by value; dev files read as float16 NHWC",
        "3 within float16 noise",
    ]
    assert lines[2].startswith("FIRST BAD  layer9 <- op_4.raw   ") and "cosine 1.000" in lines[2]
    assert lines[3].startswith("           scaled by 2: ")
    assert lines[-1].startswith("1 of the 3 after it differ too")
    assert run("ref", "dev", "--all").output.count("float16 NHWC") == 6


def test_order_is_a_files_own_and_formats_may_be_mixed(layers):
    backwards = dict(reversed(layers.items()))
    np.savez("ref.npz", **backwards)
    save_file({name: layers[name] for name in NAMES[:3]}, "dev/part.safetensors")
    np.save("dev/layer9.npy", layers["layer9"] + 1)
    Path("dev/layer10.bin").write_bytes(stored(layers["layer10"] + 1, "f4", "NHWC"))
    np.savetxt("dev/layer11.txt", layers["layer11"].reshape(-1))
    np.savetxt("dev/other.csv", layers["layer20"], delimiter=",")
    Path("dev/notes.txt").write_text("Dumped on the second board.\n")
    document = report("ref.npz", "dev")
    assert [tensor["name"] for tensor in document["tensors"]] == list(backwards)
    assert [tensor["name"] for tensor in document["tensors"] if not tensor["ok"]] == [
        "layer10",
        "layer9",
    ]
    assert first_bad("ref", "dev") == ("layer9", "scale")


def test_names_pair_although_a_file_cannot_have_their_slashes(rng):
    x = rng.normal(size=(2, 9)).astype("f4")
    np.savez("ref.npz", **{"/a/Conv:0": x, "/b/Conv:0": x + 1})
    (x + 1).tofile("dev/_a_Conv_0.raw")
    x.tofile("dev/_b_Conv_0.raw")
    assert first_bad("ref.npz", "dev") == ("/a/Conv:0", "scale")


def test_a_missing_file_is_reported_and_an_extra_one_is_harmless(layers, rng):
    stems = dump(layers, "f2", "NHWC")
    rng.normal(size=(2, 10, 9, 7)).astype("f2").tofile("dev/extra.raw")
    assert report("ref", "dev")["unused"] == ["extra"] and not first_bad("ref", "dev")
    Path("dev/extra.raw").unlink()
    Path(f"dev/{stems['layer2']}.raw").unlink()
    document = report("ref", "dev")
    assert (document["first_bad"], document["tensors"][1]["other"]) == ("layer2", None)
    assert document["tensors"][2]["other"] == stems["layer3"]
    result = run("ref", "dev", "--allow-missing")
    assert result.exit_code == 0 and "UNPAIRED   layer2" in result.output


def test_a_declared_shape_is_permuted_only_when_the_user_says_so(rng):
    x = rng.normal(size=(1, 5, 5, 5)).astype("f4")
    np.save("a.npy", x)
    for layout, order in (("NCWH", (0, 1, 3, 2)), ("NHWC", (0, 2, 3, 1))):
        np.save("b.npy", x.transpose(order))
        assert first_bad("a.npy", "b.npy") == ("a", "layout")
        assert layout in run("a.npy", "b.npy").output
        assert not first_bad("a.npy", "b.npy", "--layout", layout)
        assert not first_bad("a.npy", "b.npy", "--layout", "any")
    sw.save("b.safetensors", sw.asarray(x, layout="NHWC"))
    assert not first_bad("a.npy", "b.safetensors")
    assert not first_bad("a.npy", "b.safetensors", "--layout", "NHWC")
    np.save("b.npy", x[0])
    assert not first_bad("a.npy", "b.npy")


def test_declared_files_pair_by_value_without_passing_in_another_layout(layers):
    for number, x in enumerate(layers.values()):
        np.save(f"dev/t{number}.npy", x.transpose(0, 2, 3, 1) if x.ndim == 4 else x)
    assert [tensor["causes"] for tensor in report("ref", "dev")["tensors"]] == [["layout"]] * 5 + [
        []
    ] * 2
    assert not first_bad("ref", "dev", "--layout", "NHWC")


def test_constant_data_passes_with_a_note():
    np.save("a.npy", np.ones((1, 5, 5, 5), "f4"))
    np.ones(125, "f2").tofile("b.raw")
    result = run("a.npy", "b.raw")
    assert result.exit_code == 0 and "order of the axes cannot be determined" in result.output


def test_what_the_user_fixes_is_not_guessed(layers):
    x = layers["layer1"]
    Path("b.raw").write_bytes(stored(x, ">f4", "NHWC"))
    pair = "ref/layer1.npy", "b.raw"
    assert "read as big-endian float32 NHWC" in run(*pair).output
    assert first_bad(*pair, "--layout", "NCHW") == ("layer1", "layout")
    assert first_bad(*pair, "--byte-order", "little", "--layout", "NHWC") == (
        "layer1",
        "byte_order",
    )
    (np.round(x / 0.05) + 128).astype("u1").tofile("b.raw")
    assert not first_bad(*pair, "--scale", 0.05)
    assert first_bad(*pair, "--scale", 0.06) == ("layer1", "scale")
    assert first_bad(*pair, "--scale", 0.05, "--zero-point", 120) == ("layer1", "scale")
    rows = np.pad(x.astype("f2"), ((0, 0), (0, 0), (0, 0), (0, 3)))
    Path("b.raw").write_bytes(b"header" + rows.tobytes())
    assert not first_bad(*pair, "--offset", 6, "--row-pitch", 32)
    x.tofile("a.raw")
    assert not first_bad("a.raw", "ref/layer1.npy", "--reference-spec", "2x3x11x13 float32")


def test_a_manifest_is_written_edited_and_obeyed(layers):
    dump(layers, "u1", "NCHW8c")
    before = report("ref", "dev", "--write-manifest", "m.json")
    after = report("ref", "dev", "--manifest", "m.json")
    for old, new in zip(before["tensors"], after["tensors"], strict=True):
        assert new == old | {"paired_by": "manifest", "scale_is_fitted": False}
    manifest = json.loads(Path("m.json").read_text())
    manifest["tensors"]["layer10"]["scale"] *= 1.1
    Path("m.json").write_text(json.dumps(manifest))
    assert first_bad("ref", "dev", "--manifest", "m.json") == ("layer10", "scale")
    manifest["tensors"]["layer10"] = {"skip": True}
    Path("m.json").write_text(json.dumps(manifest))
    assert not first_bad("ref", "dev", "--manifest", "m.json")


@pytest.mark.parametrize(
    ("dtype", "decibels", "passes"),
    [
        ("f4", 100, True),
        ("f4", 60, False),
        ("f2", 48, True),
        ("f2", 30, False),
        ("u1", 11, True),
        ("u1", 3, False),
    ],
)
def test_noise_is_judged_by_the_precision(layers, rng, dtype, decibels, passes):
    x = layers["layer9"]
    Path("b.raw").write_bytes(stored(x + rng.normal(size=x.shape) / 10 ** (decibels / 20), dtype))
    pair = "ref/layer9.npy", "b.raw"
    assert first_bad(*pair) == (None if passes else ("layer9",))
    assert first_bad(*pair, "--min-sqnr", decibels + 2) and first_bad(*pair, "--exact")
    assert not first_bad(*pair, "--atol", 10)


def test_floats_that_were_widened_are_judged_as_what_they_were(layers, rng):
    x = layers["layer9"]
    for values, standard in ((x.astype("f2"), "float16"), (np.round(x * 20) / 20, "int8")):
        np.save("b.npy", values.astype("f4"))
        assert f"1 within {standard} noise" in run("ref/layer9.npy", "b.npy").output
        assert first_bad("ref/layer9.npy", "b.npy", "--precision", "float32")
    counts = rng.integers(100, size=999).astype("f4")  # round, but not rounded
    np.save("a.npy", counts)
    np.save("b.npy", counts + (np.arange(999) == 5))
    assert first_bad("a.npy", "b.npy")


def test_neither_size_nor_a_large_mean_hides_a_difference(rng):
    x = rng.normal(size=(300, 400)).astype("f4")
    np.save("a.npy", x)
    x[100, 200] += 1
    x.astype("f2").tofile("b.raw")
    assert report("a.npy", "b.raw")["tensors"][0]["worst_index"] == [100, 200]
    assert first_bad("a.npy", "b.raw") == ("a",)
    np.save("a.npy", x + 100)
    rng.integers(256, size=x.shape, dtype="u1").tofile("b.raw")
    assert first_bad("a.npy", "b.raw") == ("a",)


def test_an_overflow_of_most_values_is_not_read_as_another_dtype(layers):
    with np.errstate(over="ignore"):
        dump(layers | {"layer9": layers["layer9"] * 1e5}, "f2", "NHWC")
    assert first_bad("ref", "dev") == ("layer9", "scale", "nonfinite")


def test_ranges_that_follow_no_rule_are_no_fault(layers, rng):
    dump(layers, "u1", "NHWC", {name: x * rng.uniform(0.8, 3) for name, x in layers.items()})
    assert not first_bad("ref", "dev")


def test_the_errors_of_the_first_bad_tensor_can_be_drawn(layers):
    dump(layers | {"layer1": layers["layer1"][..., ::-1]}, "u1")
    assert run("ref", "dev", "--plot", "errors.png").exit_code == 1
    assert Path("errors.png").read_bytes().startswith(b"\x89PNG")


def test_a_few_high_codes_decide_between_signed_and_unsigned(rng):
    x = rng.random((200, 300)).astype("f4")
    x[123, 45] = 3
    np.save("a.npy", x)
    for dtype in ("uint8", "int8"):
        Path("b.raw").write_bytes(stored(x, dtype))
        (tensor,) = report("a.npy", "b.raw")["tensors"]
        assert tensor["ok"] and tensor["read_as"]["dtype"] == dtype


def test_a_failure_is_traced_back_to_where_the_fall_began(layers, rng):
    levels = dict(zip(NAMES, (40, 38, 37, 10, 9, 2, 1), strict=True))
    noisy = {n: x + rng.normal(size=x.shape) / 10 ** (levels[n] / 20) for n, x in layers.items()}
    dump(noisy, "u1")
    assert first_bad("ref", "dev") == ("layer9",)


def test_integers_scalars_and_empty_and_sparse_tensors():
    sparse = sw.sparse.coo([[1], [2]], [1.0], (10**6, 10**6))
    tensors = {
        "ids": np.arange(500),
        "step": np.array(2.5),
        "none": np.ones((0, 3)),
        "graph": sparse,
    }
    sw.save("a.safetensors", tensors)
    assert not first_bad("a.safetensors", "a.safetensors")
    sw.save("b.safetensors", {f"other {name}": x for name, x in tensors.items()})
    assert not first_bad("a.safetensors", "b.safetensors")
    sw.save("b.safetensors", tensors | {"graph": sw.sparse.coo([[1], [3]], [1.0], sparse.shape)})
    assert first_bad("a.safetensors", "b.safetensors") == ("graph",)
    sw.save("b.safetensors", tensors | {"ids": np.arange(500).clip(1)})
    assert first_bad("a.safetensors", "b.safetensors") == ("ids",)


def test_names_cannot_steer_the_terminal(rng):
    x = rng.normal(size=9)
    np.savez("a.npz", **{"\x1b[2J\n[red]": x, "\x1b]0;b": x})
    np.save("b.npy", x * 2)
    for options in ((), ("--all",), ("--json",)):
        output = run("a.npz", "b.npy", *options).output
        assert "\x1b" not in output and "[red]" in output


def cut(path):
    Path(path).write_bytes(Path(path).read_bytes()[:-3])


def manifest_of(text):
    Path("m.json").write_text(text)
    return ["--manifest", "m.json"]


def entry_of(text):
    return manifest_of(f'{{"version": 1, "tensors": {{{text}}}}}')


TROUBLES = {
    "layer2.npy": lambda: cut("ref/layer2.npy"),
    "layer1.raw' has 3429 bytes": lambda: cut("dev/layer1.raw"),
    "No such file": lambda: shutil.rmtree("dev"),
    "holds no tensors": lambda: Path("dev/layer1.raw").unlink(),
    "--reference-spec": lambda: Path("dev/layer1.raw").rename("ref/x.raw") and None,
    "layer2.txt": lambda: Path("dev/layer2.txt").write_text("1 2 x\n3") and None,
    "not a dtype": lambda: ["--dtype", "float17"],
    "not a layout": lambda: ["--layout", "NXYZ"],
    "byte_order": lambda: ["--byte-order", "middle"],
    "scale must not be 0": lambda: ["--scale", 0],
    "only one of": lambda: ["--exact", "--min-sqnr", 3],
    "--precision is one of": lambda: ["--precision", "int3"],
    "cannot use the manifest": lambda: manifest_of("{"),
    "version is 2": lambda: manifest_of('{"version": 2, "tensors": {}}'),
    "'scael' is none of": lambda: entry_of('"layer1": {"scael": 1}'),
    "scale cannot be '1'": lambda: entry_of('"layer1": {"scale": "1"}'),
    "'layer0', which is no reference": lambda: entry_of('"layer0": {}'),
    "'gone', which is not there": lambda: entry_of('"layer1": {"other": "gone"}'),
}


@pytest.mark.parametrize("message", TROUBLES)
def test_trouble_exits_with_2_and_says_what_is_wrong(layers, message):
    layers["layer1"].tofile("dev/layer1.raw")
    result = run("ref", "dev", *(TROUBLES[message]() or ()))
    assert result.exit_code == 2 and message in result.output


def as_codes(path, values, scale):
    np.clip(np.round(values / scale) + 128, 0, 255).astype(np.uint8).tofile(path)


def test_a_fitted_scale_is_called_an_assumption(rng):
    np.save("ref/x.npy", x := rng.normal(size=999).astype("f4"))
    as_codes("dev/x.raw", x, 0.04)
    for options, is_fitted in (((), True), (("--scale", 0.04, "--zero-point", 128), False)):
        assert ("assumed    x: scale fitted" in run("ref", "dev", *options).output) == is_fitted
        assert report("ref", "dev", *options)["tensors"][0]["scale_is_fitted"] == is_fitted


@pytest.mark.parametrize(
    ("loudness", "causes"),
    [([1, 1, 1, 1.6], []), ([2, 2.5, 2.5, 15], ["border"])],
    ids=["a slightly louder edge", "a wrong edge beside loud noise"],
)
def test_uneven_noise_neither_makes_nor_hides_a_border(rng, loudness, causes):
    expected, noise = rng.normal(size=(2, 1, 64, 14, 14))
    noise[..., -4:] *= loudness
    noise[..., 4:10, -1] *= 1.4
    noise[..., (0, 1, 2, 3, 10, 11, 12, 13), -1] *= 0.6
    np.save("ref/x.npy", expected.astype("f4"))
    as_codes("dev/x.raw", expected + 0.05 * noise, 0.04)
    assert report("ref", "dev")["tensors"][0]["causes"] == causes


@pytest.mark.parametrize(("factor", "bad"), [(0.8, None), (1.3, "layer11")])
def test_a_noisy_layer_may_shrink_but_not_grow(rng, factor, bad):
    for number in range(12):
        expected = rng.normal(size=(1, 16, 14, 14))
        np.save(f"ref/layer{number}.npy", expected.astype("f4"))
        noisy = factor * (0.96 * expected + 0.28 * rng.normal(size=expected.shape))
        actual = noisy if number == 11 else expected + 0.02 * number * rng.normal(size=noisy.shape)
        as_codes(f"dev/layer{number}.raw", actual, np.abs(expected).max() / 127)
    assert report("ref", "dev")["first_bad"] == bad


def test_a_lone_tensor_of_pytorch_is_named_by_its_key_or_else_its_file(torch):
    torch.save({"fc": {"bias": torch.arange(5.0)}}, "ref/a.pt")
    torch.save(torch.arange(7.0), "ref/b.pt")
    np.save("dev/fc.bias.npy", np.arange(5, dtype="f4"))
    np.save("dev/b.npy", np.arange(7, dtype="f4"))
    document = report("ref", "dev")
    assert document["ok"]
    assert [tensor["name"] for tensor in document["tensors"]] == ["fc.bias", "b"]
