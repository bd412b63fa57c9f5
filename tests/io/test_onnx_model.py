"""The weights of ONNX models, in files that onnx wrote."""

import io
import json

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from typer.testing import CliRunner

import stridewise as sw
from stridewise.cli import app
from stridewise.io.formats.onnx_model import read_proto, values_of
from tests.io.systems import posix_only

WEIGHT = np.arange(12, dtype=np.float32).reshape(3, 4)


def model_of(initializers, nodes=(), **more):
    x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["batch", 3, None])
    y = helper.make_tensor_value_info("y", onnx.TensorProto.INT64, None)
    nodes = [helper.make_node("Identity", ["x"], ["y"]), *nodes]
    return helper.make_model(helper.make_graph(nodes, "net", [x], [y], initializers, **more))


def listed(tensors):
    return {name: x.tolist() for name, x in tensors.items()}


@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize("name", ["model.onnx", "model"])
def test_initializers_of_every_graph_and_width_load(tmp_path, name, external):
    arrays = {
        "weight": WEIGHT,
        "half": WEIGHT.astype(ml_dtypes.bfloat16),
        "nibbles": np.array([-8, 7, 1], ml_dtypes.int4),
        "mask": np.array([True, False]),
        "empty": np.zeros((0, 2), np.int64),
    }
    inner = [numpy_helper.from_array(WEIGHT + step, "inner") for step in (1, 2)]
    first, second = (helper.make_graph([], "branch", [], [], [tensor]) for tensor in inner)
    node = helper.make_node("If", ["mask"], ["z"], else_branch=first, then_branch=second)
    tensors = [numpy_helper.from_array(array, key) for key, array in arrays.items()]
    tensors.append(helper.make_tensor("listed", onnx.TensorProto.FLOAT16, [2], [1.5, -2]))
    options = {"save_as_external_data": external, "size_threshold": 0}
    onnx.save(model_of(tensors, [node]), tmp_path / name, "protobuf", **options)
    more = {"listed": np.array([1.5, -2]), "inner": WEIGHT + 1, "inner#2": WEIGHT + 2}
    found = sw.load_all(tmp_path / name)
    assert list(listed(found).items()) == list(listed(arrays | more).items())
    assert (found["half"].dtype, found["nibbles"].dtype) == (sw.bfloat16, sw.int8)


def test_a_model_without_initializers_gives_its_constants(tmp_path):
    node = helper.make_node("Constant", [], ["w"], value=numpy_helper.from_array(WEIGHT))
    onnx.save(model_of([], [node]), tmp_path / "m.onnx")
    assert listed(sw.load_all(tmp_path / "m.onnx")) == {"w": WEIGHT.tolist()}


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_initializers_load(tmp_path, indices):
    values = numpy_helper.from_array(np.float32([7, 8]), "s")
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(np.int64(indices)), [2, 3])
    onnx.save(model_of([], sparse_initializer=[sparse]), tmp_path / "m.onnx")
    assert sw.load(tmp_path / "m.onnx").to_dense().tolist() == [[0, 7, 0], [0, 0, 8]]


def test_ls_shows_inputs_outputs_and_what_is_no_tensor(tmp_path):
    words = helper.make_tensor("words", onnx.TensorProto.STRING, [1], [b"cat"])
    onnx.save(model_of([numpy_helper.from_array(WEIGHT, "w"), words]), path := tmp_path / "m.onnx")
    assert CliRunner().invoke(app, ["ls", str(path)]).stdout.splitlines()[-4:] == [
        "1 tensor, 48 B (onnx_model)",
        "input    x: float32 (batch, 3, ?)",
        "output   y: int64 ?",
        "skipped  words: it holds text.",
    ]
    document = json.loads(CliRunner().invoke(app, ["ls", str(path), "--json"]).stdout)
    assert document["inputs"][0]["shape"] == ["batch", 3, "?"]


def external_weight(dims=(3, 4), **fields):
    tensor = onnx.TensorProto(name="w", dims=dims, data_type=onnx.TensorProto.FLOAT)
    tensor.data_location = tensor.EXTERNAL
    for key, value in fields.items():
        tensor.external_data.add(key=key, value=str(value))
    return tensor


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"location": "../outside"}, "outside its folder"),
        ({"location": "link"}, "outside its folder"),
        ({"location": "absent"}, "no such file"),
        ({}, "no such file"),
        ({"location": "data", "offset": 4}, "at least 52 bytes"),
        ({"location": "data", "offset": -4}, "offset is -4"),
        ({"location": "data", "offset": "x"}, "no number"),
        ({"location": "data", "length": 44}, "expected 48 bytes"),
        ({"location": "data", "dims": (1 << 40, 1 << 20)}, "cut short"),
    ],
)
@posix_only
def test_external_data_must_be_whole_and_within_the_folder(tmp_path, fields, message):
    (folder := tmp_path / "model").mkdir()
    WEIGHT.tofile(folder / "data")
    WEIGHT.tofile(tmp_path / "outside")
    (folder / "link").symlink_to(tmp_path / "outside")
    with pytest.raises(sw.FormatError, match=message):
        values_of(external_weight(**fields), folder / "model.onnx")


@posix_only
def test_a_model_and_its_data_may_both_be_links_into_one_folder(tmp_path):
    for name in ("blobs", "snapshot"):
        (tmp_path / name).mkdir()
    onnx.save(model_of([external_weight(location="data")]), tmp_path / "blobs" / "1")
    WEIGHT.tofile(tmp_path / "blobs" / "2")
    (tmp_path / "snapshot" / "model.onnx").symlink_to("../blobs/1")
    (tmp_path / "snapshot" / "data").symlink_to("../blobs/2")
    (loaded,) = sw.load_all(tmp_path / "snapshot" / "model.onnx").values()
    assert loaded.tolist() == WEIGHT.tolist()


def test_a_stream_has_no_folder_for_external_data():
    stream = io.BytesIO(model_of([external_weight(location="data")]).SerializeToString())
    with pytest.raises(sw.FormatError, match="loaded by its path"):
        sw.load_all(stream)


@pytest.mark.parametrize("values", [{"raw_data": b"1234"}, {"float_data": [1]}])
@pytest.mark.parametrize("dims", [[2], [1 << 50], [-1]])
def test_values_must_fill_their_shape(values, dims):
    with pytest.raises(sw.FormatError):
        values_of(onnx.TensorProto(dims=dims, data_type=onnx.TensorProto.FLOAT, **values), None)


def test_what_is_no_model_is_refused(tmp_path):
    whole = model_of([numpy_helper.from_array(WEIGHT, "w")]).SerializeToString()
    for data in (b"", b"hello", whole[:60], numpy_helper.from_array(WEIGHT).SerializeToString()):
        (tmp_path / "m.onnx").write_bytes(data)
        with pytest.raises(sw.FormatError, match=r"m\.onnx.*no ModelProto"):
            read_proto(tmp_path / "m.onnx")
