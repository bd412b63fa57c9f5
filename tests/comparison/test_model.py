"""`diff` with a model as the reference. ONNX Runtime is the port, with one line changed."""

import json

import numpy as np
import pytest
from typer.testing import CliRunner

import stridewise as sw
from stridewise.cli import app

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")

CNN = """net (float[1, 3, 16, 16] x) => (float[1, 8, 16, 16] y) {
    c1 = Conv<pads = [1, 1, 1, 1]>(x, w1, b1)
    a1 = Relu(c1)
    p = AveragePool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(a1)
    c2 = Conv<pads = [1, 1, 1, 1]>(p, w2, b2)
    a2 = HardSwish(c2)
    c3 = Conv<pads = [1, 1, 1, 1]>(a2, w3, b1)
    s = Add(c3, p)
    y = Resize<nearest_mode = "floor", mode = "linear">(s, , twice)
}"""
# A block of a language model, as exporters spell it out.
BLOCK = """net (float[1, 12, 16] x) => (float[1, 12, 16] y) {
    squares = Mul(x, x)
    power = ReduceMean(squares, last)
    lifted = Add(power, epsilon)
    root = Sqrt(lifted)
    n = Div(x, root)
    q = MatMul(n, wq)
    k = MatMul(n, wk)
    low, high = Split<axis = -1, num_outputs = 2>(q)
    minus = Neg(high)
    turned = Concat<axis = -1>(minus, low)
    along = Mul(q, cos)
    across = Mul(turned, sin)
    r = Add(along, across)
    kt = Transpose<perm = [0, 2, 1]>(k)
    scores = MatMul(r, kt)
    scaled = Mul(scores, quarter)
    masked = Add(scaled, mask)
    p = Softmax(masked)
    mixed = MatMul(p, n)
    gate = Sigmoid(mixed)
    g = Mul(mixed, gate)
    y = Add(g, x)
}"""
DUMPED = {CNN: ["a1", "p", "a2", "s", "y"], BLOCK: ["n", "r", "p", "g", "y"]}


def _weights():
    normal = np.random.default_rng(0).standard_normal
    angles = np.tile(np.arange(12)[:, None] * 0.5 ** np.arange(8), 2)
    floats = {
        "w1": normal((8, 3, 3, 3)) / 5,
        "b1": normal(8),
        "b2": normal(8),
        **{name: normal((8, 8, 3, 3)) / 8 for name in ("w2", "w3")},
        **{name: normal((16, 16)) / 4 for name in ("wq", "wk")},
        "cos": np.cos(angles),
        "sin": np.sin(angles),
        "mask": np.triu(np.full((12, 12), -1e9), 1),
        "twice": [1, 1, 2, 2],
        "epsilon": 1e-6,
        "large": 1e-3,
        "quarter": 0.25,
        "third": 0.3,
    }
    pairs = np.arange(16).reshape(8, 2).T.ravel()
    whole = {"last": np.array([-1]), "pairs": pairs}
    return {name: np.float32(x) for name, x in floats.items()} | whole


def model_of(text):
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 20]> {text}')
    used = {name for node in model.graph.node for name in node.input}
    stored = (onnx.numpy_helper.from_array(x, k) for k, x in _weights().items() if k in used)
    model.graph.initializer.extend(stored)
    return model


def input_of(text):
    shape = (1, 3, 16, 16) if text == CNN else (1, 12, 16)
    return np.random.default_rng(1).standard_normal(shape, np.float32)


def run_by_onnxruntime(model, x, names):
    model = onnx.ModelProto.FromString(model.SerializeToString())
    del model.graph.output[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return dict(zip(names, session.run(None, {"x": x}), strict=True))


def port_of(text, *changes):
    changed = text
    for old, new in changes:
        assert changed.count(old) == 1
        changed = changed.replace(old, new)
    return run_by_onnxruntime(model_of(changed), input_of(text), DUMPED[text])


def check(text, port, **options):
    return sw.compare_runs(sw.onnx.load(model_of(text)), port, inputs=input_of(text), **options)


NO_RELU = ("Relu(c1)", "Identity(c1)")
TRANSPOSED = ("q = MatMul(n, wq)", "t = Transpose(wq) q = MatMul(n, t)")
INTERLEAVED = ("q = MatMul(n, wq)", "t = MatMul(n, wq) q = Gather<axis = 2>(t, pairs)")
NEAREST = ('"linear"', '"nearest", coordinate_transformation_mode = "asymmetric"')
CORNERS = ('"linear"', '"linear", coordinate_transformation_mode = "align_corners"')


@pytest.mark.parametrize("text", [CNN, BLOCK], ids=["cnn", "block"])
def test_a_healthy_port_passes_though_most_layers_are_not_dumped(text):
    found = check(text, port_of(text))
    assert found and [*found.tensors] == DUMPED[text] and not found.faulty


@pytest.mark.parametrize(
    ("text", "change", "tensor", "cause", "said"),
    [
        (CNN, NO_RELU, "a1", "activation", "the Relu is missing"),
        (CNN, ("AveragePool<", "AveragePool<count_include_pad = 1, "), "p", "padding", "count_"),
        (CNN, ("(p, w2, b2)", "(p, w2)"), "a2", "bias", "the bias is missing"),
        (CNN, ("HardSwish", "Gelu"), "a2", "activation", "exact GELU"),
        (CNN, ("Add(c3, p)", "Identity(c3)"), "s", "residual", "p is left out"),
        (CNN, CORNERS, "y", "coordinates", "align_corners, not half_pixel"),
        (CNN, NEAREST, "y", "interpolation", "mode is nearest"),
        (BLOCK, ("power, epsilon", "power, large"), "n", "epsilon", "0.001, not 1e-06"),
        (BLOCK, TRANSPOSED, "r", "weights", "transposed"),
        (BLOCK, INTERLEAVED, "r", "rotary", "neighbours"),
        (BLOCK, ("scores, quarter", "scores, third"), "p", "scale", "times 1.2"),
        (BLOCK, ("Softmax(masked)", "Softmax(scaled)"), "p", "mask", "the mask is missing"),
        (BLOCK, ("Softmax(", "Softmax<axis = 1>("), "p", "axis", "axis 1"),
        (BLOCK, ("Mul(mixed, gate)", "Relu(mixed)"), "g", "activation", "ReLU takes the place"),
    ],
    ids=lambda x: x if isinstance(x, str) and len(x) < 12 else "",
)  # fmt: skip
def test_the_mistake_is_named_and_no_later_layer_is_blamed(text, change, tensor, cause, said):
    found = check(text, port_of(text, change))
    assert (found.first_bad, found.faulty) == (tensor, [tensor])
    assert found.tensors[tensor].causes == (cause,) and said in str(found)


@pytest.mark.parametrize(("clipped", "passes"), [(3, True), (400, False)])
def test_calibration_may_clip_a_few_values_of_a_branch_that_is_not_dumped(rng, clipped, passes):
    model = model_of("""net (float[1, 8, 32, 32] x) => (float[1, 8, 32, 32] y) {
        c = Conv<pads = [1, 1, 1, 1]>(x, w2, b2)
        y = Add(c, x)
    }""")
    x = rng.standard_normal((1, 8, 32, 32), np.float32)
    [branch] = run_by_onnxruntime(model, x, ["c"]).values()
    port = {"y": x + branch.clip(max=np.sort(branch, None)[-1 - clipped])}
    assert sw.compare_runs(sw.onnx.load(model), port, inputs=x, precision="int8").ok == passes


def test_every_faulty_node_is_found_and_what_lies_between_differs_too():
    found = check(CNN, port_of(CNN, NO_RELU, CORNERS))
    assert found.faulty == ["a1", "y"] and "ALSO BAD   y (Resize)" in str(found)
    assert not found.tensors["p"] and not found.tensors["p"].causes


def test_no_cause_is_named_for_a_mistake_that_is_not_in_the_table():
    found = check(CNN, port_of(CNN, ("(p, w2, b2)", "(p, w3, b2)")))
    assert found.faulty == ["a2"] and not found.tensors["a2"].causes


def test_a_dump_that_the_port_did_not_use_blames_no_later_layer():
    port = port_of(CNN)
    port["p"][:, 2] = 0
    found = check(CNN, port)
    assert found.faulty == ["p"] and "look at how it was dumped" in str(found)


def test_an_output_must_be_compared(tmp_path):
    port = port_of(CNN)
    output = port.pop("y")
    found = check(CNN, port, allow_missing=True)
    assert not found and found.to_dict()["unpaired"] == ["y"]
    assert not check(CNN, port | {"y": output[..., 1:]})
    assert not check(CNN, port | {"y": np.where(output > 3, np.nan, output)})
    assert not check(CNN, {"stranger": np.ones(5)})


def test_a_coarser_arithmetic_is_named_and_passes_only_when_it_is_asked_for():
    model = model_of(CNN)
    for weight in model.graph.initializer:
        rounded = onnx.numpy_helper.to_array(weight).astype("f2").astype("f4")
        weight.CopyFrom(onnx.numpy_helper.from_array(rounded, weight.name))
    port = run_by_onnxruntime(model, input_of(CNN), ["a1", "a2", "s", "y"])
    found = check(CNN, port)
    assert not found and found.blamed is None and "--precision float16" in str(found)
    assert check(CNN, port, precision="float16")
    assert not check(CNN, port, rtol=1e-6) and check(CNN, port, atol=0.1)


def test_coarse_weights_are_recognised_where_most_dumps_are_not_products():
    layers = (f"m{i} = MatMul(x{i}, wq) n{i} = Neg(m{i}) x{i + 1} = Tanh(n{i})" for i in range(4))
    body = " ".join(layers).replace("x0", "x")
    text = f"net (float[1, 12, 16] x) => (float[1, 12, 16] x4) {{ {body} }}"
    model = model_of(text)
    rounded = _weights()["wq"].astype(np.float16).astype(np.float32)
    model.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(rounded, "wq"))
    names = [node.output[0] for node in model.graph.node]
    found = check(text, run_by_onnxruntime(model, input_of(text), names))
    assert not found and found.blamed is None and "--precision float16" in str(found)


@pytest.mark.parametrize(
    ("change", "tensor"), [(NO_RELU, "a1"), (("(p, w2, b2)", "(p, w3, b2)"), "a2")]
)
def test_nameless_files_are_placed_where_the_port_made_them(tmp_path, change, tensor):
    for number, x in enumerate(port_of(CNN, change).values()):
        x.transpose(0, 2, 3, 1).tofile(tmp_path / f"op_{number}.raw")
    found = check(CNN, tmp_path)
    assert [*found.tensors] == DUMPED[CNN] and found.faulty == [tensor]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """One with model.onnx, its input, and the model as ONNX Runtime's quantiser leaves it."""
    from onnxruntime import quantization

    folder = tmp_path_factory.mktemp("models")
    onnx.save(model_of(CNN), folder / "model.onnx")
    np.save(folder / "x.npy", input_of(CNN))

    class Reader(quantization.CalibrationDataReader):
        inputs = iter([{"x": input_of(CNN)}])

        def get_next(self):
            return next(self.inputs, None)

    quantization.quantize_static(folder / "model.onnx", folder / "int8.onnx", Reader())
    return folder


def diff(*arguments):
    result = CliRunner().invoke(app, ["diff", *map(str, arguments)], catch_exceptions=False)
    return result.exit_code, result.output


def test_a_quantised_model_gives_the_scales_so_a_wrong_one_cannot_hide(folder, tmp_path):
    model = onnx.load(folder / "int8.onnx")
    names = [f"{name}_QuantizeLinear_Output" for name in DUMPED[CNN]]
    codes = run_by_onnxruntime(model, input_of(CNN), names)
    for number, x in enumerate(codes.values()):
        x.tofile(tmp_path / f"op_{number}.raw")
    arguments = folder / "int8.onnx", tmp_path, "--input", folder / "x.npy"
    status, said = diff(*arguments)
    assert status == 0 and "with the model's scales" in said
    (codes[names[-1]] // 2).tofile(tmp_path / "op_4.raw")
    assert diff(*arguments)[0] == 1


def test_two_models_are_ranked_by_what_each_layer_costs_the_output(folder, tmp_path):
    arguments = folder / "model.onnx", folder / "int8.onnx", "--input", folder / "x.npy"
    status, said = diff(*arguments, "--html", tmp_path / "report.html")
    assert status == 0 and "LOSSES" in said and "LOSSES" in (tmp_path / "report.html").read_text()
    tensors = {x["name"]: x for x in json.loads(diff(*arguments, "--json")[1])["tensors"]}
    [exact], [rounded] = (
        run_by_onnxruntime(onnx.load(path), input_of(CNN), ["y"]).values() for path in arguments[:2]
    )
    sqnr = 10 * np.log10(np.square(exact).sum() / np.square(rounded - exact).sum())
    assert tensors["y"]["sqnr"] == pytest.approx(sqnr, abs=0.2)
    # The layers' errors are independent, so their powers add up to the output's.
    powers = [10 ** (-x["own_at_output"] / 10) for x in tensors.values() if x["own_at_output"]]
    assert -10 * np.log10(sum(powers)) == pytest.approx(sqnr, abs=1.5)


def test_without_an_input_two_models_are_compared_by_their_weights(folder, tmp_path):
    assert diff(folder / "model.onnx", folder / "int8.onnx")[0] == 0
    model = model_of(CNN)
    [weight] = (x for x in model.graph.initializer if x.name == "w2")
    weight.CopyFrom(onnx.numpy_helper.from_array(_weights()["w2"][::-1], "w2"))
    onnx.save(model, tmp_path / "other.onnx")
    status, said = diff(folder / "model.onnx", tmp_path / "other.onnx")
    assert status == 1 and "FIRST BAD  w2" in said


def test_the_numbers_that_an_exporter_gave_weights_may_shift(tmp_path):
    for first in (1, 2):
        model = model_of(CNN)
        for at, x in enumerate(model.graph.initializer):
            x.name = f"onnx::Conv_{first + at}"
        onnx.save(model, tmp_path / f"{first}.onnx")
    assert diff(tmp_path / "1.onnx", tmp_path / "2.onnx")[0] == 0


def test_inputs_need_a_model_and_a_model_of_activations_needs_inputs(folder, tmp_path):
    np.savez(tmp_path / "port.npz", **port_of(CNN))
    status, said = diff(tmp_path / "port.npz", tmp_path / "port.npz", "--input", folder / "x.npy")
    assert status == 2 and "ONNX model" in said
    status, said = diff(folder / "model.onnx", tmp_path / "port.npz")
    assert status == 2 and "--input" in said
