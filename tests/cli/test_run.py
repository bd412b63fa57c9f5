"""`stridewise run` on tensors. Pictures are in test_run_pictures.py."""

import json
import os
import tracemalloc

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import stridewise as sw
from stridewise.onnx.dumping import dump_writer
from stridewise.onnx.feeding import read_inputs
from stridewise.onnx.runtimes import OurRuntime
from tests.onnx.support import by_runtime, from_text
from tests.runtime.children import run_python

both_runtimes = pytest.mark.parametrize("runtime", ["stridewise", "onnxruntime"])
X = np.arange(-3, 3, dtype=np.float32).reshape(2, 3)
LAYERS = """g (float[n,3] x) => (float[n,3] y, float[3,n] turned) <float[3] w = {1, -2, 3}> {
    two = Constant <value_float = 2.0> ()
    four = Mul(two, two)
    z = Mul(x, w)
    turned = Transpose(z)
    m = Relu(z)
    y = Add(m, four)
}"""


def write(graph, path="model.onnx", **metadata):
    model = from_text(graph)
    onnx.helper.set_model_props(model, metadata)
    onnx.save(model, path)
    return model


@pytest.fixture
def layers(run):
    np.save("x.npy", X)
    return write(LAYERS)


@pytest.fixture
def pair(run):
    write("g (int64[n] a, int64[n] b) => (int64[n] y) {y = Sub(a, b)}")
    np.save("first.npy", [5, 7])
    np.save("second.npy", [1, 2])


@both_runtimes
def test_outputs_are_summarised_and_saved(run, layers, runtime):
    result = run(f"run model.onnx --input x.npy --output y.npz --runtime {runtime}")
    assert result.stdout == run("show y.npz").stdout
    with np.load("y.npz") as saved:
        assert list(saved) == ["y", "turned"]
        for name, expected in zip(saved, by_runtime(layers, {"x": X}), strict=True):
            np.testing.assert_array_equal(saved[name], expected, strict=True)


@pytest.mark.parametrize(
    "inputs",
    [
        "-i first.npy -i second.npy",
        "-i b=second.npy -i a=first.npy",
        "-i second.npy -i a=first.npy",
        "-i b.npy -i first.npy",
        "-i all.npz",
        "-i b=all.npz -i first.npy",
        "-i b.pb -i k=v.npy",
    ],
)
def test_files_find_their_inputs(run, pair, inputs):
    np.savez("all.npz", b=[1, 2], unused=0, a=[5, 7])
    np.save("b.npy", [1, 2])
    np.save("k=v.npy", [5, 7])
    onnx.save_tensor(numpy_helper.from_array(np.array([1, 2]), "b"), "b.pb")
    run(f"run model.onnx {inputs} -o y.npy")
    assert np.load("y.npy").tolist() == [4, 5]


def test_inputs_by_name_may_be_files_or_arrays(pair):
    interface = OurRuntime(sw.onnx.load("model.onnx")).interface
    feed = read_inputs(interface, {"b": np.array([1, 2]), "a": "first.npy"})
    assert {name: x.tolist() for name, x in feed.inputs.items()} == {"a": [5, 7], "b": [1, 2]}


@pytest.mark.parametrize(
    ("save", "arguments", "said"),
    [
        (lambda: X.tofile("x.bin"), "x.bin", "read as float32 (2, 3)"),
        (lambda: X.astype("f2").tofile("x.bin"), "x.bin --spec '2x3 float16'", "from float16"),
        (lambda: X.astype("f2").tofile("x.bin"), "x.bin --spec 'x=?x3 float16'", "from float16"),
        (lambda: np.save("d.npy", X.astype("f8")), "d.npy", "cast from float64 to float32"),
        (lambda: np.savetxt("x.txt", X.ravel(), "%d"), "x.txt", "reshaped to (2, 3)"),
        (lambda: np.savetxt("x.csv", X, "%d", ","), "x.csv", ""),
    ],
)
def test_the_model_says_what_a_file_does_not(run, layers, save, arguments, said):
    save()
    assert said in run(f"run model.onnx --save-inputs given.npy -i {arguments}").stderr
    np.testing.assert_array_equal(np.load("given.npy"), X, strict=True)


def test_a_missing_batch_axis_is_added(run, layers):
    np.save("row.npy", X[0])
    run("run model.onnx -i row.npy --save-inputs given.npy")
    assert np.load("given.npy").tolist() == X[:1].tolist()


@both_runtimes
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "was not given ['x'].\nIt takes 'x': float32 (n, 3)."),
        ("-i z=x.npy", "has no input 'z'"),
        ("-i absent.npy", "absent.npy: No such file"),
        ("-i x.npy -i x.npy", "given more than once"),
        ("-i turned.npy", "must be float32 (n, 3), not float32 (3, 2)"),
        ("-i turned.csv", "must be float32 (n, 3), not float32 (3, 2)"),
        ("-i bytes.npy", "must be float32 (n, 3), not uint8 (2, 3)"),
        ("-i huge.npy", "cannot hold 1e+300"),
        ("-i short.bin", "20 bytes are no whole number"),
        ("-i others.npz", "holds none of the model's inputs, but 'p', 'q'"),
        ("-i x.npy --mean 0.5", "none of the inputs is a picture"),
        ("-i x.npy --spec 'z=2x3 float32'", "has no input 'z'"),
        ("-i x.npy -o y.what", "cannot write 'y.what'"),
        ("-i x.npy -o y.npy", "holds one tensor, not 2"),
        ("-i x.npy -o y.npz --dump ./y.npz", "a path of their own"),
        ("-i x.npy --dump all.raw", "a dump is a .npz"),
        ("-i x.npy --dump .", "is not empty"),
        ("-i x.npy --dump ''", "is not empty"),
        ("-i x.npy --device tpu", "'tpu'"),
    ],
)
def test_trouble_is_explained(run, layers, runtime, arguments, message):
    np.save("turned.npy", X.T)
    np.savetxt("turned.csv", X.T, "%.1f", ",")
    np.save("bytes.npy", np.ones((2, 3), np.uint8))
    np.save("huge.npy", np.full((2, 3), 1e300))
    np.savez("others.npz", p=X, q=X)
    X.ravel()[:5].tofile("short.bin")
    assert message in run(f"run model.onnx --runtime {runtime} {arguments}", status=2).stderr


def test_a_raw_file_cannot_decide_two_sizes(run):
    write("g (float[n,m] x) => (float[n,m] y) {y = Neg(x)}")
    X.tofile("x.bin")
    assert "does not decide the shape" in run("run model.onnx -i x.bin", status=2).stderr


def test_a_third_file_has_no_input_to_go_to(run, pair):
    result = run("run model.onnx -i first.npy -i second.npy -i first.npy", status=2)
    assert "no input is left for ['first.npy']" in result.stderr


@both_runtimes
@pytest.mark.parametrize("target", ["all.npz", "all.safetensors", "some/folder"])
def test_a_dump_keeps_its_order_and_names_for_diff(run, layers, runtime, target):
    names = {"z": "../../z/out:0", "m": "/a\x1b[2J"}
    for node in layers.graph.node:
        for values in (node.input, node.output):
            values[:] = [names.get(name, name) for name in values]
    weight = np.float32([1, -2, 3])
    layers.graph.initializer[0].CopyFrom(numpy_helper.from_array(weight, "w"))
    onnx.save(layers, "model.onnx", save_as_external_data=True, size_threshold=0, location="w")
    result = run(f"run model.onnx -i x.npy --dump {target} -o y.npz --runtime {runtime}")
    assert result.stderr == f"{target}: 4 tensors\n"
    z = X * weight
    expected = {names["z"]: z, "turned": z.T, names["m"]: z.clip(0), "y": z.clip(0) + 4}
    sw.save("expected.npz", expected)
    report = json.loads(run(f"diff {target} expected.npz --exact --json").stdout)
    assert [row["name"] for row in report["tensors"]] == list(expected)
    assert list(sw.load_all("y.npz")) == ["y", "turned"]
    made = {target.partition("/")[0], "model.onnx", "w", "x.npy", "y.npz", "expected.npz"}
    assert set(os.listdir()) == made


def test_the_runtimes_dump_alike_through_bodies_sequences_and_open_sizes(run):
    write("""g (float[n,3] x) => (float[m] y) {
        zero = Constant <value_float = 0.0> ()
        positive = Greater(x, zero)
        places = NonZero(positive)
        size = Size(places)
        some = Cast <to = 9> (size)
        chosen = If(some) <
            then_branch = a () => (float[n,3] p) {p = Neg(x)},
            else_branch = b () => (float[n,3] q) {q = Abs(x)}>
        both = SequenceConstruct(x, chosen)
        joined = ConcatFromSequence <axis = 0> (both)
        last = ReduceMax <keepdims = 0> (size)
        one = Constant <value_ints = [1]> ()
        limit = Reshape(last, one)
        rows = Slice(joined, one, limit)
        flat = Constant <value_ints = [-1]> ()
        y = Reshape(rows, flat)
    }""")
    np.save("x.npy", X)
    run("run model.onnx -i x.npy --dump ours.npz")
    run("run model.onnx -i x.npy --dump theirs.npz --runtime onnxruntime")
    with np.load("ours.npz") as ours, np.load("theirs.npz") as theirs:
        assert list(ours) == list(theirs)
        assert "both[1]" in ours
        for name in ours:
            np.testing.assert_array_equal(ours[name], theirs[name], strict=True)


@pytest.mark.parametrize("target", ["all.npz", "folder"])
def test_a_dump_holds_few_values_at_once(run, target):
    chain = " ".join(f"v{at + 1} = Neg(v{at})" for at in range(40))
    model = sw.onnx.load(from_text(f"g (float[n] v0) => (float[n] v40) {{{chain}}}"))
    inputs = {"v0": sw.ones(1 << 16)}
    model.run(inputs)
    tracemalloc.start()
    try:
        dump_writer(target)(OurRuntime(model).values(inputs))
        assert tracemalloc.get_traced_memory()[1] < 10 * inputs["v0"].nbytes
    finally:
        tracemalloc.stop()


def test_the_other_runtime_takes_a_model_that_we_refuse(run):
    model = from_text("g (float[n,3] x) => (float[n,3] y) {h = Neg(x) y = ai.onnx.ml.Binarizer(h)}")
    model.opset_import.add(domain="ai.onnx.ml", version=1)
    onnx.save(model, "model.onnx")
    np.save("x.npy", X)
    assert "'Binarizer'" in run("run model.onnx -i x.npy", status=2).stderr
    run("run model.onnx -i x.npy --runtime onnxruntime --dump all.npz")
    dumped = {name: x.tolist() for name, x in sw.load_all("all.npz").items()}
    assert dumped == {"h": (-X).tolist(), "y": (X < 0).tolist()}


@both_runtimes
def test_a_failed_run_names_its_node_and_leaves_the_old_dump(run, runtime):
    write("g (float[n,3] x, int64[1] at) => (float[1,3] y) {h = Neg(x) [pick] y = Gather(h, at)}")
    np.savez("all.npz", x=X, at=[2])
    line = f"run model.onnx -i all.npz --dump all.npz --runtime {runtime}"
    assert "'pick'" in run(line, status=2).stderr
    assert list(sw.load_all("all.npz")) == ["x", "at"]


@both_runtimes
def test_a_profile_has_each_node_and_operator(run, runtime):
    write("g (float[n,3] x) => (float[n,3] y) {[p] a = Exp(x) [q] b = Sin(a) [r] y = Exp(b)}")
    np.save("x.npy", X)
    printed = run(f"run model.onnx -i x.npy --profile --runtime {runtime}").stdout
    _, nodes, operators, totals = (part.splitlines() for part in printed.split("\n\n"))
    assert [row.split()[2:] for row in nodes[1:]] == [["Exp", "p"], ["Sin", "q"], ["Exp", "r"]]
    assert sorted(row.split()[2:] for row in operators[1:]) == [["1", "Sin"], ["2", "Exp"]]
    total = sum(float(row.split()[0]) for row in nodes[1:])
    assert float(totals[0].split()[0]) == pytest.approx(total, abs=2e-3)
    assert "for a whole run" in totals[1]


@pytest.fixture
def scorer(run):
    np.save("x.npy", np.log([[1, 5, 2]], dtype=np.float32))
    return (
        "g (float[n,3] x) => (int64[n,1] best, float[n,3] y) {best = ArgMax<axis=1>(x) y = %s(x)}"
    )


@pytest.mark.parametrize(("last", "heading"), [("Identity", "softmax of y"), ("Softmax", "y")])
def test_top_gives_probabilities(run, scorer, last, heading):
    write(scorer % last)
    assert run("run model.onnx -i x.npy --top 2").stdout == f"{heading}\n  0.625  1\n  0.250  2\n"


@pytest.mark.parametrize(
    ("place", "text"),
    [
        ("l.txt", "ant\r\nbee\x1b\r\ncat\r\n"),
        ("l.json", '["ant", "bee\\u001b", "cat"]'),
        ("l.json", '{"id2label": {"2": "cat", "0": "ant", "1": "bee\\u001b"}}'),
        ("names", "{0: 'ant', 1: 'bee\\x1b', 2: 'cat'}"),
        ("labels", '["ant", "bee\\u001b", "cat"]'),
    ],
)
def test_labels_come_from_a_file_or_the_model(run, scorer, tmp_path, place, text):
    write(scorer % "Softmax", classes="some words", **{place: text})
    (tmp_path / place).write_bytes(text.encode())
    printed = run("run model.onnx -i x.npy --top 2" + f" --labels {place}" * ("." in place)).stdout
    assert printed == "y\n  0.625  1  bee\\x1b\n  0.250  2  cat\n"


def test_what_cannot_be_ranked_is_an_error(run, scorer, tmp_path):
    write(scorer % "Identity")
    (tmp_path / "l.txt").write_text("none\nant\nbee\ncat\n")
    result = run("run model.onnx -i x.npy --labels l.txt", status=2)
    assert "3 classes, but there are 4 labels" in result.stderr
    np.save("x.npy", np.float32([[0, np.nan, 1]]))
    assert "not finite" in run("run model.onnx -i x.npy --top 1", status=2).stderr
    write("g (float[1,2,3] x) => (float[1,2,3] y) {y = Neg(x)}")
    np.save("x.npy", X)
    assert "'y': float32 (1, 2, 3)" in run("run model.onnx -i x.npy --top 1", status=2).stderr


def test_one_run_imports_no_library_that_it_does_not_use(layers, tmp_path):
    code = (
        "import sys; from stridewise.cli import app\n"
        "app(['run', 'model.onnx', '-i', 'x.npy'], standalone_mode=False); print(*sys.modules)"
    )
    imported = set(run_python(code, cwd=tmp_path).split())
    assert "stridewise.cli.run" in imported
    assert not imported & {"onnxruntime", "PIL", "rich", "matplotlib"}
