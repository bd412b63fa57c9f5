from pathlib import Path

import numpy as np
import pytest

import stridewise as sw


def test_several_tensors_get_a_line_each(run, model):
    lines = run("show model.npz").stdout.splitlines()
    assert [line.partition(":")[0] for line in lines] == list(model)
    assert "min -2, max 0.5, mean -0.75, std 1.25, 0 NaN, 0 inf" in lines[1]
    assert len(run("show model.npz 'conv.*'").stdout.splitlines()) == 2


def test_one_tensor_gets_its_values_too(run, model):
    summary, values = run("show model.npz conv.bias --precision 2").stdout.splitlines()
    assert summary.startswith("conv.bias: float32 (2,): min -2")
    assert values.split() == ["0", "|", "0.50", "-2.00"]


def test_an_index_picks_logical_axes_of_a_raw_file(run):
    np.arange(24, dtype=np.uint8).tofile("x.raw")
    shown = run("show x.raw --spec '1x2x4x3 NHWC uint8' --index '0, 1, -1, 1:'").stdout
    assert shown.startswith("x[0, 1, -1, 1:]: uint8 (3,)")
    assert shown.split()[-3:] == ["16", "19", "22"]


def test_all_leaves_nothing_out(run):
    np.save("x", np.arange(1000))
    assert " 567" not in run("show x.npy").stdout
    assert " 567" in run("show x.npy --all").stdout


def test_gocudnn_text_follows_the_layout_that_the_file_keeps(run, samples):
    x = sw.from_physical(np.load(samples / "gocudnn" / "special_nhwc.npy"), "NHWC")
    sw.save("x.safetensors", x)
    expected = (samples / "gocudnn" / "special_nhwc.txt").read_text()
    assert run("show x.safetensors --style gocudnn").stdout == expected


def test_a_huge_sparse_tensor_shows_its_entries(run):
    sw.save("s.safetensors", {"s": sw.sparse.coo([[5], [7]], [3], (2**30, 2**30))})
    shown = run("show s.safetensors").stdout
    assert shown.startswith("s: int64 sparse")
    assert shown.split()[-4:] == ["(5,", "7)", "|", "3"]


def test_a_partial_dump_shows_what_it_has_and_says_so(run, partial_dump):
    result = run(f"show {partial_dump}")
    assert result.stdout.split()[-2:] == ["1.5000", "2.5000"]
    assert "partial: 2 of the 6 values of (2, 3)" in result.stderr


def test_an_ascii_terminal_gets_ascii(run):
    np.savez("x", größe=np.arange(3))
    shown = run("show x.npz --style summary", charset="ascii").stdout
    assert shown.startswith("gr\\xf6\\xdfe: int64")
    assert shown.endswith("|###|\n")


def test_a_plot_is_written(run, model):
    run("show model.npz conv.weight --index 0,0 --plot sheet.png")
    assert Path("sheet.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("model.npz conv.bais", "Did you mean 'conv.bias'"),
        ("model.npz conv.bias --index x", "--index takes"),
        ("model.npz conv.bias --index 2", "2"),
        ("model.npz --plot sheet.png", "one tensor, not 3"),
        ("model.npz --format rar", "'rar'"),
        ("absent.npy", "absent.npy: No such file"),
        ("x.raw", "--spec"),
        ("x.raw --spec 3x3", "36"),
    ],
)
def test_trouble_is_one_message_and_status_2(run, model, arguments, message):
    Path("x.raw").write_bytes(bytes(8))
    result = run(f"show {arguments}", status=2)
    assert result.stdout == ""
    assert result.stderr.startswith("error: ")
    assert message in result.stderr
