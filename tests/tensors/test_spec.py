"""`Spec`, against NumPy's strides and the cases that NNTrainer's TensorDim gave."""

import json
import pickle

import numpy as np
import pytest

import stridewise as sw
from stridewise import Spec


def test_sizes_in_text_follow_the_letters():
    spec = Spec.parse("2x5x7x3 NHWC float16")
    assert spec == Spec((2, 3, 5, 7), dtype=sw.float16, layout="NHWC")
    assert (spec.batch, spec.channels, spec.height, spec.width) == spec.shape == (2, 3, 5, 7)
    assert (spec.size, spec.feature_size, spec.nbytes, spec.ndim) == (210, 105, 420, 4)
    assert spec.strides == np.empty((2, 5, 7, 3), "f2").transpose(0, 3, 1, 2).strides
    assert spec == Spec.parse(" 2,5,7,3  fp16 nhwc ")
    assert Spec.parse("3x3x8x16 HWIO").shape == (16, 8, 3, 3)


@pytest.mark.parametrize(
    "text",
    [
        "scalar float32",
        "0x3 bool",
        "2x3 WH bfloat16",
        "1x3x8x9 NCHW float32",
        "?x8x9x3 NHWC uint8 byte_order=big offset=12 row_pitch=32 scale=0.1 zero_point=128",
        "1x10x3x4 NCHW8c int8",
        "5x3x4x2 CHWN4 int8",
        "2x3x4x5 NCHW float32 effective= dynamic=0,3",
        "2x3x4x5x6x7 int64 layout=5,0,3,1,2,4",
    ],
)
def test_text_repr_and_pickles_round_trip(text):
    spec = Spec.parse(text)
    assert str(spec) == text
    for copy in (eval(repr(spec)), pickle.loads(pickle.dumps(spec)), spec.replace()):
        assert (copy, hash(copy), str(copy)) == (spec, hash(spec), text)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "starts with sizes"),
        ("3:224:224", "from_nntrainer"),
        ("2x-3", "starts with sizes"),
        ("2x3 NHWC", "2 sizes"),
        ("1x2x3x3x8 NCHW8c", "5 sizes"),
        ("2x3 float", "neither a layout"),
        ("2x3 float24", "not a dtype"),
        ("2x3 int8 uint8", "dtype twice"),
        ("2x3 pitch=4", "row_pitch"),
        ("2x3 row_pitch=8", "takes 12"),
        ("2x3 offset=-1", "negative"),
        ("2x3 offset=x", "not a value"),
        ("2x3 scale=0", "not be 0"),
        ("2x3 scale=nan", "finite"),
        ("2x3 bool scale=2", "cannot have a scale"),
        ("2x3 byte_order=native", "little"),
        ("2x3 dynamic=2", "out of range"),
        ("4294967296x4294967296", "too large"),
    ],
)
def test_bad_text_is_explained(text, words):
    with pytest.raises(sw.Error, match=words):
        Spec.parse(text)


def test_random_text_gives_a_spec_or_our_error(rng):
    pieces = [
        "2",
        "3x",
        "x",
        "?",
        "0",
        " ",
        " ",
        " NHWC",
        " HW",
        "8c",
        " int8",
        "=",
        "-1",
        ",",
        ":",
    ]
    pieces += [" row_pitch=", " scale=", " layout=", " zero_point=", "1e999", "\0", "²", "9" * 25]
    parsed = 0
    for _ in range(1500):
        text = "2x" + "".join(rng.choice(pieces, rng.integers(1, 6)))
        for parse in (Spec.parse, Spec.from_nntrainer):
            try:
                spec = parse(text)
            except sw.Error:
                continue
            parsed += 1
            assert Spec.parse(str(spec)) == spec
    assert parsed > 30


def test_a_spec_cannot_change():
    with pytest.raises(AttributeError):
        Spec(3).shape = (4,)


def test_equality_sees_storage_but_not_flags_or_spelling():
    spec = Spec((1, 8, 2, 2), layout="NCHW8c")
    assert len({spec, spec.replace(layout="nchw88"), spec.replace(dynamic=0, effective=1)}) == 1
    others = [{"layout": "NCHW4"}, {"layout": "NCHW"}, {"offset": 1}, {"scale": 2}, {"dtype": "f2"}]
    assert all(spec != spec.replace(**change) for change in others)


def test_a_big_endian_dtype_sets_the_byte_order():
    assert Spec(3, dtype=">f4") == Spec(3, byte_order="big") == Spec(3).replace(dtype=">f4")


def test_replace_takes_named_sizes():
    spec = Spec.parse("1x5x7x3 NHWC uint8 scale=2 zero_point=3")
    assert str(spec.replace(batch=4, width=9, scale=None)) == "4x5x9x3 NHWC uint8"
    assert spec.replace(shape=(15, 7)).layout == "HW"
    with pytest.raises(sw.ArgumentError, match="no 'depth'"):
        spec.replace(depth=2)
    with pytest.raises(sw.LayoutError, match="batch"):
        Spec((2, 3)).replace(batch=2)


@pytest.mark.parametrize("axes", [None, (0, 2, 3, 1), (-1, 0, 1, 2)])
def test_a_transpose_describes_the_transposed_view(axes):
    x = sw.zeros((2, 3, 4, 5), layout="NHWC")
    spec = x.spec.transpose(axes)
    assert spec == x.transpose(axes).spec
    assert spec.strides == x.numpy().transpose(axes).strides


def test_a_direction_leaves_the_batch():
    spec = Spec((2, 3, 4, 5), dynamic=1)
    assert spec.transpose("1:2:0") == spec.transpose((0, 2, 3, 1))
    assert spec.transpose("1:2:0").effective_shape(dynamic=True) == (2, 4, 5, -1)
    with pytest.raises(sw.LayoutError):
        spec.replace(layout="NCHW4").transpose()


@pytest.mark.parametrize(
    ("text", "size", "shape"),
    [
        ("?x4x5x3 NHWC float16 offset=7", 7 + 6 * 120, (6, 3, 4, 5)),
        ("?x3", 0, (0, 3)),
        ("1x3 dynamic=0", 48, (4, 3)),
        ("1x?x2x2 NCHW8c int8", 64, (1, 16, 2, 2)),
        ("?x3 uint8 row_pitch=8", 40, (5, 3)),
        ("?x3 uint8 row_pitch=8", 35, (5, 3)),
    ],
)
def test_one_dynamic_axis_is_solved(text, size, shape):
    assert Spec.parse(text).solve(size).shape == shape


@pytest.mark.parametrize(
    ("text", "words"),
    [("?x3", "the next that fits is 24"), ("?x?", "2 dynamic"), ("?x0", "says nothing")],
)
def test_what_cannot_be_solved_is_explained(text, words):
    with pytest.raises(sw.ShapeError, match=words):
        Spec.parse(text).solve(20)
    with pytest.raises(sw.ShapeError, match="unknown size"):
        _ = Spec.parse(text).size


def test_check_names_what_differs():
    spec, x = Spec.parse("?x4x5x3 NHWC float32"), sw.zeros((7, 3, 4, 5), layout="NHWC")
    spec.check(x)
    spec.check(x.to(layout="NCHW"), layout=False)
    spec.replace(dtype="int8", scale=0.5, layout="NCHW4").check(x)
    with pytest.raises(sw.ShapeError, match=r"\(-1, 3, 4, 5\), found \(3, 4, 5\)"):
        spec.check(x[0])
    with pytest.raises(sw.ShapeError):
        spec.check(x.mT)
    with pytest.raises(sw.DTypeError, match="float32, found float16"):
        spec.check(x.astype(sw.float16))
    with pytest.raises(sw.LayoutError, match="NHWC, found NCHW"):
        spec.check(x.to(layout="NCHW"))


def test_nntrainer_notation_is_always_nchw():
    spec = Spec.from_nntrainer("3:4:5", layout="NHWC", dtype="FP16")
    assert spec == Spec.parse("1x4x5x3 NHWC float16") == Spec.from_nntrainer(spec.to_nntrainer())
    assert spec.to_nntrainer() == "Shape: 1:3:4:5 [ FP16 : NHWC ]"
    assert spec.nntrainer_strides == (60, 15, 3, 1)
    assert Spec((4, 5)).to_nntrainer(short=True) == "1:1:4:5"
    for unlike in (Spec((2, 0)), Spec((1,) * 5), Spec(2, dtype="f8"), spec.replace(layout="CHWN")):
        with pytest.raises(sw.Error, match="NNTrainer"):
            unlike.to_nntrainer()


def run_case(op, given):
    names = {"format": "layout", "dtype": "dtype", "eff_flag": "effective", "dyn_flag": "dynamic"}
    options = {ours: given[theirs] for theirs, ours in names.items() if theirs in given}
    spec = Spec.from_nntrainer(given.get("text", given.get("dims", [])), **options)
    if "direction" in given or "axes" in given or op == "reverse":
        return spec.nntrainer_transpose(given.get("direction", given.get("axes")))
    if "index" in given:
        return spec.nntrainer_resize(given["index"], given.get("value", 1))
    if op == "equal":
        changes = {"flags": {"dynamic": 0}, "format": {"layout": "NHWC"}, "dtype": {"dtype": "f2"}}
        return spec == spec.replace(**changes[given["other_differs_in"]])
    return spec


def observed(spec):
    return {
        "dims": list(spec.nntrainer_shape),
        "len": spec.size,
        "feature_len": spec.feature_size,
        "rank": spec.nntrainer_rank,
        "strides": list(spec.nntrainer_strides),
        "itemsize": spec.itemsize,
        "empty": spec.size == 0,
        "eff": list(spec.effective_shape()),
        "eff_dyn": list(spec.effective_shape(dynamic=True)),
        "is_dynamic": bool(spec.dynamic),
        "str": spec.to_nntrainer() + "\n",
    }


# For NNTrainer's bugs on valid input, the right answers. Its other bugs accept invalid input.
CORRECTIONS = {
    "effective dims truncated to int32": {"eff": [1, 1, 1, 3 * 10**9]},
    "len and feature_len stale": {"len": 400, "feature_len": 200},
    "feature_len stale": {"dims": [5, 4, 3, 2], "feature_len": 24},
    "keeps old leading dims": {"dims": [1, 1, 7, 8]},
    "format and dtype reset to defaults": {"str": "Shape: 6:7:8:9 [ FP16 : NHWC ]\n"},
    "flags do not follow their axes": {"dims": [2, 5, 4, 3], "eff": [2, 3], "eff_dyn": [2, -1]},
}


def test_tensordim_cases(samples):
    cases = json.loads((samples / "nntrainer/tensordim_cases.json").read_text())
    assert len(cases) == 99
    for case in cases:
        bug = case.get("upstream_bug")
        if "error" in case or (bug and bug not in CORRECTIONS):
            with pytest.raises(sw.Error):
                run_case(case["op"], case["input"])
            continue
        result = run_case(case["op"], case["input"])
        if bug:
            assert observed(result) | CORRECTIONS[bug] == observed(result), case
        else:
            assert (result if case["op"] == "equal" else observed(result)) == case["output"], case
