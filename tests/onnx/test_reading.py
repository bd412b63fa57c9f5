"""What is accepted at loading, and what is refused there."""

import numpy as np
import onnx
import pytest

import stridewise as sw
from tests.onnx.support import assert_agrees, from_text

X = {"x": np.array([1, -2], np.float32)}


def with_functions(body, functions):
    header = '<ir_version: 10, opset_import: ["": 20, "own": 1]>'
    own = '<domain: "own", opset_import: ["": 20, "own": 1]>'
    listed = "\n".join(f"{own} {text}" for text in functions)
    return onnx.parser.parse_model(
        f"{header} net (float[2] x) => (float[2] y) {{ {body} }}\n{listed}"
    )


def test_everything_unsupported_is_listed_at_once():
    body = """
        [one] a = own.Mystery(x)
        [two] b = own.Mystery(a)
        [three] c = Relu<leak = 0.5>(b)
        [four] d = Gelu<approximate = "cubic">(c)
        y = If(x) <
            then_branch = t () => (float[2] e) { [five] e = RegexFullMatch(d) },
            else_branch = f () => (float[2] g) { [six] g = Cast<to = 8>(d) }
        >"""
    with pytest.raises(sw.UnsupportedError) as caught:
        sw.onnx.load(with_functions(body, []))
    lines = str(caught.value).splitlines()[1:]
    expected = [
        ("'Mystery' (domain 'own', opset 1)", "'one'", "'two'"),
        ("'Relu' (domain 'ai.onnx', opset 20)", "'leak'", "'three'"),
        ("'Gelu'", "approximate='cubic'", "'four'"),
        ("'RegexFullMatch'", "'five'"),
        ("'Cast'", "STRING", "'six'"),
    ]
    for line, words in zip(lines, expected, strict=True):
        assert all(word in line for word in words), line


def test_local_functions_are_inlined_with_their_attributes():
    functions = [
        "Leak <slope> (a) => (b) { b = LeakyRelu<alpha: float = @slope>(a) }",
        "Twice (a) => (c) { b = own.Leak<slope = 0.5>(a) c = own.Leak<slope = 0.25>(b) }",
    ]
    assert_agrees(with_functions("y = own.Twice(x)", functions), X)


def test_calls_that_recur_or_multiply_are_refused_before_they_are_inlined():
    with pytest.raises(sw.UnsupportedError, match="more than 32 deep"):
        sw.onnx.load(with_functions("y = own.F(x)", ["F (a) => (b) { b = own.F(a) }"]))
    doubling = [f"F{i} (a) => (c) {{ b = own.F{i + 1}(a) c = own.F{i + 1}(b) }}" for i in range(30)]
    with pytest.raises(sw.UnsupportedError, match="1,073,741,824 nodes"):
        sw.onnx.load(with_functions("y = own.F0(x)", doubling))


def test_nodes_may_be_in_any_order():
    assert_agrees(from_text("net (float[2] x) => (float[2] y) { y = Relu(h) h = Neg(x) }"), X)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = Add(x, h) h = Neg(y)", "depends on its own output"),
        ("y = Add(x, lost)", r"nothing in it defines: \['lost'\]"),
        ("y = Neg(x) y = Relu(x)", "defines 'y' twice"),
    ],
)
def test_a_malformed_graph_is_refused(body, message):
    with pytest.raises(sw.FormatError, match=message):
        sw.onnx.load(from_text(f"net (float[2] x) => (float[2] y) {{ {body} }}"))


def test_an_opset_of_the_future_is_refused():
    with pytest.raises(sw.UnsupportedError, match="opset is 99"):
        sw.onnx.load(from_text("net (float[2] x) => (float[2] y) { y = Neg(x) }", opset=99))


def test_external_data_is_read_only_from_the_models_folder(tmp_path):
    proto = from_text("net (float[2] x) => (float[2] y) { y = Add(x, w) }")
    proto.graph.initializer.append(onnx.numpy_helper.from_array(X["x"], "w"))
    (tmp_path / "inner").mkdir()
    options = {"save_as_external_data": True, "location": "w.bin", "size_threshold": 0}
    onnx.save(proto, tmp_path / "net.onnx", **options)
    assert sw.onnx.load(tmp_path / "net.onnx")(**X).tolist() == [2, -4]
    with pytest.raises(sw.FormatError, match=r"w\.bin"):
        sw.onnx.load((tmp_path / "net.onnx").read_bytes())
    proto.graph.initializer[0].external_data[0].value = "../w.bin"
    (tmp_path / "inner" / "net.onnx").write_bytes(proto.SerializeToString())
    with pytest.raises(sw.FormatError, match="folder"):
        sw.onnx.load(tmp_path / "inner" / "net.onnx")
