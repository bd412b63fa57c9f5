"""The formats that are read through their own libraries."""

import sys

import numpy as np
import onnx
import pytest

import stridewise as sw
from tests.io.oracles import assert_same
from tests.io.test_damage import Marker

BLOCK = np.arange(120, dtype=np.float32).reshape(2, 3, 4, 5)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "x.bin"  # so that the content must decide


@pytest.mark.parametrize("dtype", ["float32", "int64", "bool", "bfloat16"])
def test_onnx_tensors(path, dtype):
    array = sw.asarray(BLOCK).astype(dtype).numpy()
    onnx.save_tensor(onnx.numpy_helper.from_array(array, "input"), path, "protobuf")
    x = sw.load(path)
    assert x.name == "input"
    assert_same(x, array)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"dims": [1 << 40], "raw_data": bytes(4)}, "more values than"),
        ({"dims": [2], "raw_data": bytes(4)}, "do not fill"),
        ({"dims": [1], "data_location": onnx.TensorProto.EXTERNAL}, "another file"),
        ({"dims": [1], "data_type": onnx.TensorProto.STRING, "string_data": [b"a"]}, "its dtype"),
        ({"data_type": 0}, "not a TensorProto"),
    ],
)
def test_bad_onnx_tensors(tmp_path, fields, words):
    proto = onnx.TensorProto(**{"data_type": onnx.TensorProto.FLOAT, **fields})
    (tmp_path / "x.pb").write_bytes(proto.SerializeToString())
    with pytest.raises(sw.FormatError, match=words):
        sw.load(tmp_path / "x.pb")


@pytest.mark.parametrize("zipped", [True, False])
def test_pytorch_checkpoints_are_flattened(path, torch, zipped):
    weight = torch.from_numpy(BLOCK).contiguous(memory_format=torch.channels_last)
    tree = {
        "epoch": 3,
        "model": {"w": torch.nn.Parameter(weight), "half": torch.tensor([1, -3]).bfloat16()},
        "list": [torch.tensor(7), torch.eye(3).to_sparse()],
    }
    torch.save(tree, path, _use_new_zipfile_serialization=zipped)
    loaded = sw.load_all(path)
    assert list(loaded) == ["model.w", "model.half", "list.0", "list.1"]
    assert_same(loaded["model.w"], BLOCK)
    assert loaded["model.w"].layout == "NHWC"
    assert (loaded["model.half"].dtype, loaded["model.half"].tolist()) == (sw.bfloat16, [1, -3])
    assert (loaded["list.0"].item(), loaded["list.1"].keys.tolist()) == (7, [0, 4, 8])


def test_pytorch_files_never_run_code(path, tmp_path, torch):
    torch.save({"w": torch.ones(1), "x": Marker(tmp_path / "ran")}, path)
    with pytest.raises(sw.FormatError, match="could run code"):
        sw.load_all(path)
    assert not (tmp_path / "ran").exists()


def test_a_pytorch_file_that_is_cut_or_holds_itself(path, torch):
    loop = [torch.ones(1)]
    loop.append(loop)
    torch.save(loop, path)
    with pytest.raises(sw.FormatError, match="nested"):
        sw.load_all(path)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(sw.FormatError, match=r"as torch.*cut short"):
        sw.load_all(path)


def test_a_pytorch_file_with_changed_values_fails_its_checksum(path, torch):
    torch.save(torch.full((99,), 7, dtype=torch.uint8), path)
    path.write_bytes(path.read_bytes().replace(b"\7" * 99, b"\7" * 98 + b"\6"))
    with pytest.raises(sw.FormatError, match="CRC"):
        sw.load(path)


@pytest.mark.parametrize(
    ("name", "module", "extra"),
    [("x.pb", "onnx", "onnx"), ("x.pt", "torch", "torch"), ("x.png", "PIL.Image", "images")],
)
def test_a_missing_library_names_its_extra(tmp_path, monkeypatch, name, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    (tmp_path / name).touch()
    with pytest.raises(sw.FormatError, match=rf'pip install "\.\[{extra}\]"'):
        sw.load(tmp_path / name)
