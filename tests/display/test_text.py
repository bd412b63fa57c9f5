import re
import tracemalloc

import numpy as np
import pytest

import stridewise as sw
from stridewise.core.dtypes import EXTENDED_NAMES
from stridewise.display.escaping import printable

STANDARD = "bool int8 uint8 int16 uint32 int64 uint64 float16 float32 float64 complex64 complex128"


def cells(text):
    """Return what stands to the right of the rules, without the marks of elision."""
    rows = [line.partition("|")[2].split() for line in text.splitlines()[1:]]
    return [cell for row in rows for cell in row if cell != "..."]


def figures(x, **options):
    line = sw.to_text(x, "summary", precision=12, **options)
    assert "\n" not in line
    found = {name: float(value) for name, value in re.findall(r"(min|max|mean|std) ([^,]+)", line)}
    for count, name in re.findall(r"(\d[\d,]*) (NaN|inf)", line):
        found[name] = int(count.replace(",", ""))
    return found


def counting(*shape):
    return np.arange(np.prod(shape)).reshape(shape)


@pytest.mark.parametrize("layout", ["NCHW", "NHWC", "CHWN"])
def test_channels_are_tables_in_logical_order_whatever_the_layout(layout):
    x = sw.asarray(counting(1, 2, 2, 3) * 1.5 - 2).to(layout=layout)
    assert sw.to_text(x, precision=1).splitlines() == [
        f"float64 {layout} (1, 2, 2, 3)",
        "",
        "batch 0, channel 0",
        "        0     1     2",
        "0 |  -2.0  -0.5   1.0",
        "1 |   2.5   4.0   5.5",
        "",
        "batch 0, channel 1",
        "        0     1     2",
        "0 |   7.0   8.5  10.0",
        "1 |  11.5  13.0  14.5",
    ]


def test_pixels_are_rows_with_their_channels_across():
    assert sw.to_text(counting(1, 3, 2, 2), "pixels").splitlines()[2:] == [
        "batch 0",
        "           0   1   2",
        "(0, 0) |   0   4   8",
        "(0, 1) |   1   5   9",
        "(1, 0) |   2   6  10",
        "(1, 1) |   3   7  11",
    ]


def test_weights_are_titled_by_their_own_axes():
    assert "output 1, input 2" in sw.to_text(sw.zeros((2, 3, 1, 1), layout="HWIO"))


@pytest.mark.parametrize("ndim", [1, 2, 3, 4, 5, 6, 7])
def test_every_value_of_any_rank_is_shown_once(ndim):
    values = counting(*(2, 3, 1, 2, 4, 1, 3)[:ndim])
    assert cells(sw.to_text(values)) == list(map(str, values.flat))
    assert sorted(map(int, cells(sw.to_text(values, "pixels")))) == list(values.flat)


@pytest.mark.parametrize("style", ["channels", "pixels", "summary"])
def test_scalars_empty_tensors_and_the_highest_rank(style):
    assert "2.5" in sw.to_text(2.5, style)
    assert "(2, 0, 3)" in sw.to_text(sw.zeros((2, 0, 3)), style)
    assert "999" in sw.to_text(np.arange(1000).reshape((1,) * 63 + (1000,)), style)


@pytest.mark.parametrize("dtype", [*STANDARD.split(), *EXTENDED_NAMES])
def test_any_dtype(dtype):
    x = sw.asarray([0, 1, 1, 0]).astype(dtype)
    shown = [cell == "True" or (cell != "False" and complex(cell)) for cell in cells(sw.to_text(x))]
    assert shown == [0, 1, 1, 0]
    assert figures(x) == {"min": 0, "max": 1, "mean": 0.5, "std": 0.5, "NaN": 0, "inf": 0}


def test_long_integers_keep_every_digit():
    values = np.array([2**64 - 1, 2**64 - 3], np.uint64)
    assert cells(sw.to_text(values)) == [str(2**64 - 1), str(2**64 - 3)]
    assert f"min {2**64 - 3}, max {2**64 - 1}," in sw.to_text(values, "summary")
    assert figures(values)["std"] == 1
    assert figures(np.array([-(2**63), 2**63 - 1]))["std"] == pytest.approx(2.0**63)


def test_special_values_line_up_and_tiny_ones_are_not_zero():
    text = sw.to_text(np.array([[-0.0, np.inf, np.nan], [3e-7, -np.inf, 1.0]]))
    assert cells(text) == ["-0.0000", "inf", "nan", "3e-07", "-inf", "1.0000"]
    assert len(set(map(len, text.splitlines()[1:]))) == 1
    assert cells(sw.to_text([1.25e-5, 0.0], precision=2)) == ["1.25e-05", "0.00e+00"]


def test_elided_values_stand_under_their_true_indices():
    values = counting(5, 11, 13, 17)
    text = sw.to_text(values, edge_items=2, threshold=100)
    checked = 0
    for table in text.split("\n\n")[1:]:
        if table == "...":
            continue
        title, columns, *rows = table.splitlines()
        n, c = map(int, re.findall(r"\d+", title))
        assert columns.split() == ["0", "1", "...", "15", "16"]
        assert [row.split()[0] for row in rows] == ["0", "1", "...", "11", "12"]
        for h, _, *shown in (row.split() for row in rows if not row.startswith("...")):
            shown.remove("...")
            assert list(map(int, shown)) == values[n, c, int(h), [0, 1, 15, 16]].tolist()
            checked += len(shown)
    assert 50 < checked <= 100
    assert "batch 4, channel 10" in text


@pytest.mark.parametrize("shape", [(700,), (20, 35)])
def test_without_a_threshold_everything_is_shown_in_short_lines(shape):
    text = sw.to_text(counting(*shape), threshold=None)
    assert sorted(map(int, cells(text))) == list(range(700))
    assert max(map(len, text.splitlines())) <= 120


@pytest.mark.parametrize("shape", [(2**20, 2**20), (2,) * 40, (9,) * 12])
def test_a_huge_tensor_gives_short_text(shape):
    x = sw.broadcast_to(sw.asarray(np.nan), shape)
    for text in (sw.to_text(x), sw.to_text(x, "pixels"), repr(x)):
        assert len(text) < 40_000
    assert figures(x) == {"NaN": x.size, "inf": 0}


@pytest.mark.parametrize("shape", [(2000,), (5, 300), (2, 7, 9, 30)])
def test_repr_elides_as_numpy_does(rng, shape):
    values = rng.normal(size=shape)
    assert np.array2string(values, separator=", ", prefix="Tensor(") in repr(sw.asarray(values))


def test_a_summary_agrees_with_numpy_and_needs_little_memory(rng):
    values = rng.normal(1000, 2, (2, 3, 700, 601)).astype(np.float32)
    values[0, 1, 2, :3], values[1, 2, 5, 7] = np.nan, -np.inf
    view = values.transpose(0, 3, 1, 2)[:, ::-1]
    finite = values[np.isfinite(values)].astype(np.float64)
    tracemalloc.start()
    try:
        found = figures(view)
        assert tracemalloc.get_traced_memory()[1] < values.nbytes
    finally:
        tracemalloc.stop()
    expected = {"min": finite.min(), "max": finite.max(), "mean": finite.mean()}
    assert found == pytest.approx({**expected, "std": finite.std(), "NaN": 3, "inf": 1}, rel=1e-10)


@pytest.mark.parametrize("size", [1e308, 1e-300])
def test_a_summary_neither_overflows_nor_vanishes(size):
    assert figures(np.array([size, -size]))["std"] == pytest.approx(size, abs=0)


def test_the_histogram_leaves_only_empty_bins_blank():
    values = np.repeat([0.0, 5.5, 12.0], [800, 400, 1])
    assert sw.to_text(values, "summary").endswith("|█    ▄     ▁|")


def test_a_tensor_that_requires_gradients_is_printed_and_says_so():
    x = sw.ones((2, 2))
    x.requires_grad = True
    assert cells(sw.to_text(x * 3)) == ["3.0000"] * 4
    assert "requires_grad: min 3," in sw.to_text(x * 3, "summary")


def test_a_sparse_tensor_lists_its_entries_and_counts_its_zeros():
    dense = np.array([[0, 3.0, 0], [-1.0, 0, 0]])
    x = sw.sparse.from_dense(dense)
    assert sw.to_text(x, precision=0).splitlines()[2:] == ["(0, 1) |      3", "(1, 0) |     -1"]
    assert figures(x) == pytest.approx(figures(dense))


def test_a_huge_sparse_tensor_is_not_made_dense():
    steps = np.arange(1000)
    x = sw.sparse.coo(np.stack([steps, steps * 1000]), steps + 1, (2**30, 2**30))
    text = sw.to_text(x)
    assert cells(text) == ["1", "2", "3", "4", "997", "998", "999", "1000"]
    assert "(999, 999000) |" in text
    assert (figures(x)["min"], figures(x)["max"]) == (0, 1000)


def test_a_name_cannot_steer_the_terminal():
    x = sw.zeros(1)
    x.name = "é\x1b[2J\n\u202e\x9b"
    assert sw.to_text(x).startswith("é\\x1b[2J\\n\\u202e\\x9b: float32")
    assert printable("path\udcff 名") == "path\\udcff 名"


@pytest.mark.parametrize(
    "options", [{"style": "rows"}, {"precision": -1}, {"threshold": -1}, {"edge_items": 0}]
)
def test_a_senseless_option_is_named(options):
    with pytest.raises(sw.ArgumentError, match=next(iter(options))):
        sw.to_text([1.0], **options)


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
@pytest.mark.parametrize("name", ["half", "ramp", "rounding", "single", "special"])
def test_gocudnn_text_byte_for_byte(samples, name, layout):
    x = sw.from_physical(np.load(samples / "gocudnn" / f"{name}_{layout}.npy"), layout)
    expected = (samples / "gocudnn" / f"{name}_{layout}.txt").read_bytes()
    assert sw.to_text(x, style="gocudnn").encode() == expected


def test_gocudnn_text_follows_the_layout():
    x = sw.asarray([[[[-0.0]], [[np.nan]]]])
    channels = "\tChannel[0]{\n\t\t -0.0000 \n\t}\n\tChannel[1]{\n\t\tNaN \n\t}\n"
    for layout, body in [("NCHW", channels), ("NHWC", "(0,0)[  -0.00000 NaN ], \n")]:
        expected = "Tensor Data: {\n\nBatch[0]{\n" + body + "}\n\n}\n"
        assert sw.to_text(x.to(layout=layout), "gocudnn") == expected


def test_gocudnn_text_refuses_what_it_cannot_say():
    with pytest.raises(sw.ShapeError, match=r"\(2, 3\)"):
        sw.to_text(sw.zeros((2, 3)), "gocudnn")
    with pytest.raises(sw.LayoutError, match="CHWN"):
        sw.to_text(sw.zeros((1, 2, 3, 4), layout="CHWN"), "gocudnn")
    with pytest.raises(sw.DTypeError, match="complex64"):
        sw.to_text(sw.zeros((1, 1, 1, 1), dtype="complex64"), "gocudnn")
