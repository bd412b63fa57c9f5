import json
from pathlib import Path

import numpy as np

import stridewise as sw
from tests.runtime.children import run_python


def test_tensors_are_listed_in_file_order(run, model):
    assert run("ls model.npz").stdout.splitlines() == [
        "name         dtype    shape          size",
        "conv.weight  float32  (2, 3, 4, 5)  480 B",
        "conv.bias    float32  (2,)            8 B",
        "steps        int64    ()              8 B",
        "3 tensors, 496 B (npz)",
    ]


def test_json_has_the_stored_layout(run):
    sw.save("x.safetensors", {"x": sw.zeros((1, 2, 3, 4), dtype=sw.float16, layout="NHWC")})
    assert json.loads(run("ls x.safetensors --json").stdout)["tensors"] == [
        {
            "file": "x.safetensors",
            "format": "safetensors",
            "name": "x",
            "bytes": 48,
            "dtype": "float16",
            "shape": [1, 2, 3, 4],
            "layout": "NHWC",
            "note": None,
        }
    ]


def test_a_folder_is_in_natural_order_and_a_damaged_file_hides_no_other(run):
    for name in ("op10", "op2", "op1"):
        np.save(name, np.zeros(4))
    Path("op1.npy").write_bytes(Path("op1.npy").read_bytes()[:-4])
    result = run("ls .", status=2)
    assert [line.split()[1] for line in result.stdout.splitlines()[1:-1]] == ["op2", "op10"]
    assert result.stderr.startswith("error: ")
    assert "op1.npy" in result.stderr


def test_a_raw_file_is_explained_by_specs(run):
    np.arange(24, dtype=np.float16).tofile("x.raw")
    assert "48 B  needs --spec" in run("ls x.raw").stdout
    assert "(2, 3, 2, 2)  NHWC" in run("ls x.raw --spec '?x2x2x3 NHWC float16'").stdout
    listed = run("ls x.raw --spec 'w=4x5 float16' --spec 'b=8 uint8 scale=2'").stdout
    assert [line.split()[0] for line in listed.splitlines()[1:-1]] == ["w", "b"]
    assert "need a name" in run("ls x.raw --spec 4 --spec 8", status=2).stderr


def test_sparse_tensors_and_partial_dumps_say_so(run, partial_dump):
    sw.save("s.safetensors", {"s": sw.sparse.coo([[5], [7]], [3.0], (2**30, 2**30))})
    listed = run(f"ls s.safetensors {partial_dump}").stdout
    assert "12 B  sparse: 1 stored" in listed
    assert "partial: 2 of the 6 values" in listed


def test_names_stay_text_and_wide_letters_keep_the_columns(run):
    sw.save("x.safetensors", dict.fromkeys(["[red]a\x1b[2J\n", "重み"], sw.zeros(1)))
    first, second = run("ls x.safetensors").stdout.splitlines()[1:3]
    assert first.startswith("[red]a\\x1b[2J\\n  float32")
    assert second.index("float32") == first.index("float32") - 2


def test_listing_imports_nothing_slow(tmp_path):
    sw.save(tmp_path / "x.safetensors", sw.zeros(3, dtype="bfloat16"))
    code = """
        from stridewise.cli import app
        app(["ls", "x.safetensors"], standalone_mode=False)
        slow = {"llvmlite", "ml_dtypes", "rich", "stridewise.comparison.compare"}
        print(sorted(slow & set(sys.modules)))
    """
    printed = run_python(code, cwd=tmp_path)
    assert "bfloat16" in printed
    assert printed.endswith("[]")
