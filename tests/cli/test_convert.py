from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import stridewise as sw


def test_a_change_of_format_keeps_everything_and_warns_of_nothing(run, model):
    result = run("convert model.npz model.safetensors")
    assert result.stdout.startswith("model.safetensors: 3 tensors")
    assert result.stderr == ""
    np.testing.assert_equal(load_file("model.safetensors"), model)


def test_names_are_picked_by_wildcard(run, model):
    run("convert model.npz part.npz --name steps --name '*.b*'")
    with np.load("part.npz") as part:
        assert list(part) == ["steps", "conv.bias"]


def test_a_cast_reports_its_rounding_and_spares_integers(run, model):
    result = run("convert model.npz half.safetensors --dtype float16")
    weight, written = model["conv.weight"], load_file("half.safetensors")
    np.testing.assert_array_equal(written["conv.weight"], weight.astype(np.float16), strict=True)
    assert written["steps"].item() == 2**53 + 1
    errors = abs(weight - weight.astype(np.float16))
    count = np.count_nonzero(errors)
    assert (
        f"rounded {count} values of 'conv.weight', by at most {errors.max():.3g}" in result.stderr
    )
    assert "not floats: 'steps'" in result.stderr


@pytest.mark.parametrize(
    ("values", "dtype", "example"),
    [
        ([1.0, 70000.0], "float16", "70000.0 would become inf"),
        ([1.0, np.nan], "int8", "nan would become 0"),
        ([1.0, 300.0], "uint8", "300.0 would become 255"),
        ([1, -1], "uint8", "-1 would become 255"),
        ([1, -1], "uint64", f"-1 would become {2**64 - 1}"),
    ],
)
def test_values_out_of_range_need_force(run, values, dtype, example):
    np.save("x", values)
    assert example in run(f"convert x.npy y.npy --dtype {dtype}", status=2).stderr
    assert not Path("y.npy").exists()
    assert example in run(f"convert x.npy y.npy --dtype {dtype} --force").stderr
    assert np.load("y.npy").dtype == dtype


def test_values_that_are_not_finite_survive_a_cast_quietly(run):
    np.save("x", [np.nan, -np.inf, 0.5])
    assert run("convert x.npy y.npy --dtype float16").stderr == ""


def test_a_layout_is_recorded_or_reported_or_made_physical(run, model):
    weight = model["conv.weight"]
    assert run("convert model.npz a.safetensors --layout NHWC").stderr == ""
    assert sw.load("a.safetensors", "conv.weight").layout == "NHWC"
    assert "does not keep the layout of 'conv.weight'" in run("convert a.safetensors b.npz").stderr
    np.testing.assert_array_equal(sw.load("b.npz", "conv.weight").numpy(), weight)
    run("convert a.safetensors c.npy --name conv.weight --physical")
    np.testing.assert_array_equal(np.load("c.npy"), weight.transpose(0, 2, 3, 1))


def test_a_raw_target_comes_with_the_spec_that_reads_it(run, model):
    weight = model["conv.weight"]
    result = run("convert model.npz w.raw --name conv.weight --layout NCHW4c")
    blocks = np.pad(weight, [(0, 0), (0, 1), (0, 0), (0, 0)]).transpose(0, 2, 3, 1)
    assert Path("w.raw").read_bytes() == blocks.tobytes()
    run(f"convert w.raw w.npy {result.stdout.splitlines()[1]}")
    np.testing.assert_array_equal(np.load("w.npy"), weight)


def test_several_tensors_go_end_to_end_and_come_back(run, model):
    specs = run("convert model.npz all.bin").stdout.splitlines()[1:]
    assert Path("all.bin").read_bytes() == b"".join(x.tobytes() for x in model.values())
    run(f"convert all.bin back.safetensors {' '.join(specs)}")
    np.testing.assert_equal(load_file("back.safetensors"), model)


def test_a_spec_quantises_a_raw_target_and_clipping_needs_force(run):
    np.save("x", np.array([-1, 0.3, 2], np.float32))
    result = run("convert x.npy x.raw --spec '? uint8 scale=0.5 zero_point=4'")
    assert list(Path("x.raw").read_bytes()) == [2, 5, 8]
    assert "rounded 1 value of 'x', by at most 0.2" in result.stderr
    assert (
        "-1.0 would become 0.0" in run("convert x.npy y.raw --spec '3 uint8 scale=0.5'", 2).stderr
    )


def test_raw_to_raw_takes_two_specs(run):
    np.arange(6, dtype="<i2").tofile("a.raw")
    run("convert a.raw b.raw --spec '2x3 int16' --to-spec '3x2 WH int16 byte_order=big'")
    assert np.fromfile("b.raw", ">i2").tolist() == [0, 3, 1, 4, 2, 5]


def test_a_file_converts_in_place_but_keeps_its_tensors_unless_forced(run, model):
    run("convert model.npz m.safetensors")
    run("convert m.safetensors m.safetensors --dtype float64")
    assert "'conv.bias'" in run("convert m.safetensors m.safetensors --name steps", 2).stderr
    np.testing.assert_equal(load_file("m.safetensors"), model)


def test_lost_names_and_metadata_are_reported(run):
    save_file({"w": np.ones(2)}, "m.safetensors", metadata={"licence": "MIT"})
    warnings = run("convert m.safetensors other.npy").stderr
    assert "metadata is not copied: 'licence'" in warnings
    assert "npy does not keep the name of 'w'" in warnings


def test_converting_in_place_keeps_metadata_unless_forced(run):
    save_file({"w": np.ones(2)}, "m.safetensors", metadata={"licence": "MIT"})
    assert "'licence'" in run("convert m.safetensors m.safetensors", status=2).stderr
    assert b"MIT" in Path("m.safetensors").read_bytes()


def test_converting_text_in_place_keeps_its_heading_unless_forced(run):
    Path("x.csv").write_text("a,b\n1,2\n3,4\n")
    assert "headings" in run("convert x.csv x.csv --dtype float32", status=2).stderr
    run("convert x.csv x.csv --force")
    run("convert x.csv x.csv --dtype float32")
    assert Path("x.csv").read_text() == "1.0,2.0\n3.0,4.0\n"


def test_text_cast_to_float64_keeps_its_digits(run, rng):
    np.savetxt("x.txt", values := rng.random(5))
    run("convert x.txt x.npy --dtype float64")
    assert np.load("x.npy").tolist() == values.tolist()


def test_no_command_reads_values_that_fail_their_checksum(run):
    np.savez("x", x=np.full(99_000, 7, np.uint8))
    Path("bad.npz").write_bytes(Path("x.npz").read_bytes().replace(b"\7\7PK", b"\7\6PK"))
    for command in ("convert bad.npz y.npy", "show bad.npz", "diff bad.npz bad.npz"):
        assert "CRC" in run(command, status=2).stderr


def test_what_a_table_cannot_record_is_reported(run):
    np.savez("x", cube=np.ones((2, 3, 4)), nothing=np.ones((0, 3)))
    assert "keep the shape of 'cube'" in run("convert x.npz cube.csv --name cube").stderr
    assert "does not read back" in run("convert x.npz none.csv --name nothing").stderr


def test_every_command_can_settle_what_text_leaves_in_doubt(run):
    Path("x.csv").write_text("0;1\n1,250;2,500\n")
    np.save("y", np.array([1.25, 2.5], np.float32))
    for command in ("ls x.csv", "show x.csv", "diff y.npy x.csv", "convert x.csv x.npy"):
        assert "--comma" in run(command, status=2).stderr
        assert "--skip-lines" in run(f"{command} --comma decimal", status=2).stderr
        run(f"{command} --comma decimal --skip-lines 1")
    assert np.load("x.npy").tolist() == [1.25, 2.5]


def test_a_sparse_tensor_stays_sparse_unless_asked(run):
    sw.save("huge.safetensors", {"s": sw.sparse.coo([[5], [7]], [3.0], (2**30, 2**30))})
    run("convert huge.safetensors half.safetensors --dtype float16")
    half = sw.load("half.safetensors")
    assert (half.dtype, half.keys.tolist()) == (sw.float16, [5 * 2**30 + 7])
    sw.save("eye.safetensors", sw.sparse.from_dense(np.eye(2)))
    assert "--dense" in run("convert eye.safetensors eye.npy", status=2).stderr
    run("convert eye.safetensors eye.npy --dense")
    np.testing.assert_array_equal(np.load("eye.npy"), np.eye(2))


def test_a_partial_dump_needs_force(run, partial_dump):
    assert "2 of the 6" in run(f"convert {partial_dump} w.npy", status=2).stderr
    assert "2 of the 6" in run(f"convert {partial_dump} w.npy --force").stderr
    assert np.load("w.npy").tolist() == [1.5, 2.5]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("out.npy", "--name"),
        ("out.what", "--to-format"),
        ("out.npz --dtype float17", "float17"),
        ("out.npz --dtype NHWC", "NHWC"),
        ("out.npz --layout NDHWC", "5 axes"),
        ("out.npz --layout NCHW8c", "--physical"),
        ("out.npz --to-spec 2", "raw target"),
        ("out.raw --name conv.bias --spec 3", "(3,)"),
        ("absent/out.npz", "No such file"),
    ],
)
def test_trouble_writes_nothing(run, model, arguments, message):
    assert message in run(f"convert model.npz {arguments}", status=2).stderr
    assert [path.name for path in Path().iterdir()] == ["model.npz"]
