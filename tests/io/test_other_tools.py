"""Files of other tools: checkpoints, shards, GGUF, TensorRT's JSON, and those that we only name."""

import argparse
import base64
import io
import json
import struct

import gguf
import numpy as np
import pytest
import scipy.io
from safetensors.numpy import save_file

import stridewise as sw
from tests.io.oracles import assert_same

BLOCK = np.arange(64, dtype=np.float32).reshape(2, 32) - 9.5


class Noisy:
    def __reduce__(self):
        return print, ("ran",)


@pytest.mark.parametrize("zipped", [True, False])
def test_a_checkpoint_gives_its_tensors_and_runs_nothing(tmp_path, torch, capsys, zipped):
    net = torch.nn.Sequential(torch.nn.Linear(2, 3), torch.nn.BatchNorm1d(3))
    args = argparse.Namespace(lr=0.1, mean=torch.ones(3))
    args.itself = args
    tree = {"args": args, "best": np.float64(0.9), "net": net, "x": Noisy(), "array": BLOCK}
    if not zipped:  # where torch refuses a module's source code
        tree["net"] = net.state_dict()
    torch.save(tree, tmp_path / "x.pt", _use_new_zipfile_serialization=zipped)
    allowed = set(torch.serialization.get_safe_globals())
    with pytest.warns(UserWarning, match="skipped 'array'"):
        found = sw.load_all(tmp_path / "x.pt")
    expected = {"args.mean": args.mean} | net.state_dict(prefix="net.")
    assert {k: x.tolist() for k, x in found.items()} == {k: x.tolist() for k, x in expected.items()}
    assert capsys.readouterr().out == ""
    assert set(torch.serialization.get_safe_globals()) == allowed


def test_safetensors_of_narrow_floats_are_widened(tmp_path, torch):
    from safetensors.torch import save_file

    scales = torch.tensor([0, 126, 127, 254], dtype=torch.uint8).view(torch.float8_e8m0fnu)
    pairs = torch.tensor([[0x21, 0xF7]], dtype=torch.uint8).view(torch.float4_e2m1fn_x2)
    save_file({"scales": scales, "pairs": pairs}, tmp_path / "x.safetensors")
    found = sw.load_all(tmp_path / "x.safetensors")
    assert found["scales"].tolist() == [2.0**-127, 0.5, 1, 2.0**127]
    assert found["pairs"].tolist() == [[0.5, 1, 6, -6]]


@pytest.fixture
def index(tmp_path):
    """Write an index whose first shard is a link, as in Hugging Face's cache."""
    (folder := tmp_path / "model").mkdir()
    save_file({"b": BLOCK, "unlisted": BLOCK[0]}, tmp_path / "blob")
    (folder / "1.safetensors").symlink_to(tmp_path / "blob")
    save_file({"a": BLOCK + 1}, folder / "2.safetensors")

    def write(**places):
        path = folder / "model.safetensors.index.json"
        path.write_text(json.dumps({"metadata": {"total_size": 9}, "weight_map": places}, indent=2))
        return path

    return write


@pytest.mark.parametrize("mmap", [False, True])
def test_an_index_gives_the_tensors_of_its_shards(index, mmap):
    found = sw.load_all(index(a="2.safetensors", b="1.safetensors"), mmap=mmap)
    assert list(found) == ["a", "b", "unlisted"]
    assert_same(found["a"], BLOCK + 1)
    assert_same(found["b"], BLOCK)


@pytest.mark.parametrize(
    ("place", "message"),
    [
        ("../blob", "outside its folder"),
        ("3.safetensors", "no such file"),
        ("1.safetensors", "no such tensor"),
        ("model.safetensors.index.json", "not safetensors"),
        (3, "weight_map"),
    ],
)
def test_a_wrong_index_is_refused(index, place, message):
    with pytest.raises(sw.FormatError, match=message):
        sw.load_all(index(b="1.safetensors", a=place))


def write_gguf(path, *kinds, **options):
    writer = gguf.GGUFWriter(path, "llama", **options)
    writer.add_array("numbers", [1234567, 2, 3])
    writer.add_tensor("F16", BLOCK.astype(np.float16))
    for kind in (gguf.GGMLQuantizationType[name] for name in kinds):
        writer.add_tensor(kind.name, gguf.quantize(BLOCK, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def test_gguf_weights(tmp_path):
    found = sw.load_all(write_gguf(tmp_path / "x", "BF16", "Q8_0"))
    assert [x.dtype for x in found.values()] == [sw.float16, sw.bfloat16, sw.float32]
    assert found["F16"].tolist() == found["BF16"].tolist() == BLOCK.tolist()
    np.testing.assert_allclose(found["Q8_0"], BLOCK, atol=BLOCK.max() / 127)
    swapped = write_gguf(tmp_path / "y", endianess=gguf.GGUFEndian.BIG)
    assert sw.load(swapped).tolist() == BLOCK.tolist()


def test_gguf_that_claims_more_than_it_has(tmp_path):
    whole = write_gguf(path := tmp_path / "x.gguf").read_bytes()
    endless = whole.replace(struct.pack("<Qi", 3, 1234567), struct.pack("<Qi", 1 << 60, 1))
    for data in (whole[:-1], whole[:30], endless):
        path.write_bytes(data)
        with pytest.raises(sw.FormatError, match="cut short"):
            sw.load_all(path)


TRTEXEC = """[
  { "name" : "inf, nan"
  , "dimensions" : "1x2x3"
  , "values" : [ 1, -2.5e-05, nan, -nan, inf, -inf ]
  }
, { "name" : "count"
  , "dimensions" : ""
  , "values" : [ 16777217 ]
  }
]
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_trtexec_outputs(encoding):
    found = sw.load_all(io.BytesIO(TRTEXEC.encode(encoding)))
    expected = np.float32([[[1, -2.5e-05, np.nan], [np.nan, np.inf, -np.inf]]])
    np.testing.assert_array_equal(found["inf, nan"].numpy(), expected, strict=True)
    assert found["count"].item() == 16777217


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("1x2x3", "1x2x4", "6 values for the 8"),
        ("1x2x3", "-1x2x3", "dimensions"),
        ("[ 1,", "[ null,", "None is no number"),
        ("16777217 ]", "", "damaged"),
    ],
)
def test_damaged_trtexec_outputs(old, new, message):
    with pytest.raises(sw.FormatError, match=message):
        sw.load_all(io.BytesIO(TRTEXEC.replace(old, new).encode()))


def encoded(array):
    np.save(stream := io.BytesIO(), array)
    return {"array": base64.b64encode(stream.getvalue()).decode(), "polygraphy_class": "ndarray"}


def results(*arrays):
    return [{"outputs": {"y": {"values": encoded(x)}}, "runtime": 0.1} for x in arrays]


@pytest.mark.parametrize(
    ("document", "names"),
    [
        ({"lst": [["trt", results(BLOCK)]]}, ["y"]),
        ({"lst": [["a", results(BLOCK)], ["b", results(BLOCK)]]}, ["a/y", "b/y"]),
        ([{"x": encoded(BLOCK)}] * 2, ["0/x", "1/x"]),
    ],
)
def test_polygraphy_outputs_and_inputs(tmp_path, document, names):
    (tmp_path / "x.json").write_text(json.dumps(document, indent=4))
    found = sw.load_all(tmp_path / "x.json", mmap=True)
    assert {name: x.tolist() for name, x in found.items()} == dict.fromkeys(names, BLOCK.tolist())


def test_polygraphy_pickles_are_refused():
    document = {"lst": [["trt", results(np.array([Noisy()]))]]}
    with pytest.raises(sw.FormatError, match="pickled"):
        sw.load_all(io.BytesIO(json.dumps(document).encode()))


def test_a_folder_of_dumps_may_hold_json_and_models(tmp_path):
    (tmp_path / "out.json").write_text(json.dumps({"lst": [["trt", results(BLOCK)]]}))
    (tmp_path / "config.json").write_text('{"name": "net"}')
    write_gguf(tmp_path / "model.gguf")
    found = sw.compare_runs(tmp_path, {"y": BLOCK})
    assert found and list(found.tensors) == ["y"] and found.to_dict()["skipped"] == ["model.gguf"]


@pytest.mark.parametrize("name", ["x.safetensors", "x.onnx", "x.raw", "x"])
@pytest.mark.parametrize(
    ("head", "what"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "git lfs pull"),
        (b"\x1c\0\0\0TFL3", "TFLite"),
        (b"\x89HDF\r\n\x1a\n", "HDF5"),
        (b"MATLAB 7.3 MAT-file".ljust(512) + b"\x89HDF\r\n\x1a\n", "MATLAB 7.3"),
    ],
)
def test_a_file_that_we_do_not_read_is_named(tmp_path, name, head, what):
    (tmp_path / name).write_bytes(head)
    with pytest.raises(sw.FormatError, match=what):
        sw.load(tmp_path / name)
    with pytest.raises(sw.FormatError, match=what):
        sw.compare_runs({"x": BLOCK}, tmp_path / name)


def test_a_matlab_file_is_named(tmp_path):
    scipy.io.savemat(tmp_path / "x.mat", {"x": BLOCK})
    with pytest.raises(sw.FormatError, match="MATLAB"):
        sw.load(tmp_path / "x.mat")
