"""Plain text, CSV and NiuTensor's dumps, as programs write them and as people save them."""

import io
from contextlib import suppress

import numpy as np
import pytest

import stridewise as sw
from tests.io.oracles import assert_same

TABLE = np.array([[0.5, -1.25, 3], [1234.5, 2e-3, 7]], np.float32)
CSV = "0.5,-1.25,3\n1234.5,2e-3,7\n"
HEADER = "w order=2 dimsize=2,3 dtype=X_FLOAT dense=1.000000\n"
DUMP = HEADER + " ".join(f"{value:e}" for value in TABLE.flat) + "\n"
SPARSE = "s order=2 dimsize=3,4 dtype=X_FLOAT dense=0.500000\n"


def parsed(text, format="csv", **options):
    stream = io.BytesIO(text.encode() if isinstance(text, str) else text)
    return next(iter(sw.load_all(stream, format=format, **options).values()))


def written(tensor, format, **options):
    stream = io.StringIO()
    sw.save(stream, tensor, format, **options)
    return stream.getvalue()


def any_float32(rng, count):
    return rng.integers(1 << 32, size=count, dtype=np.uint32).view(np.float32)


@pytest.mark.parametrize("pattern", ["%e", "%.8e", "%.18e", "%g", "%+.3f", "%.40f", "%r"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_long_text_gives_what_float_gives(rng, pattern, dtype):
    values = [*any_float32(rng, 4000).tolist(), *rng.standard_normal(6000).tolist(), -0.0]
    # Halfway between two float32 values, where a slip in the last place would show.
    values += (rng.integers(1 << 23, 1 << 24, 2000) + 0.5).tolist()
    texts = [pattern % value for value in values]
    text = " ".join(texts)
    found, truth = parsed(text, dtype=dtype).numpy(), np.array(list(map(float, texts)), dtype)
    assert_same(found, truth)
    assert_same(np.signbit(found[truth == 0]), np.signbit(truth[truth == 0]))


def test_random_words_are_numbers_exactly_when_float_says_so(rng):
    for _ in range(600):
        word, truth = "".join(rng.choice(list("0019..eE+-"), rng.integers(1, 7))), np.inf
        with suppress(ValueError):
            truth = float(word)
        if np.isinf(truth):
            with pytest.raises(sw.FormatError, match="line 2"):
                parsed(f"7\n{word}", dtype="float64")
        else:
            assert parsed(f"7\n{word}", dtype="float64").tolist() == [7, truth], word


@pytest.mark.parametrize(
    "text",
    [
        CSV,
        CSV.rstrip(),
        CSV.replace("\n", "\r\n"),
        CSV.replace("\n", "\r"),
        CSV.replace("\n", "\n\n \n"),
        CSV.replace("\n", ",\n"),
        CSV.replace("\n", " # note, 5\n"),
        CSV.replace("-1", "\N{MINUS SIGN}1"),
        CSV.encode("utf-8-sig"),
        CSV.encode("utf-16"),
        *(CSV.replace(",", mark) for mark in (", ", " ", "\t", ";", " | ")),
        *(CSV.replace(",", mark).replace(".", ",") for mark in ";\t"),
        CSV.replace(",", " ").replace(".", ","),
        "".join(f"\t{line}\t\n" for line in CSV.replace(",", "\t").splitlines()),
        "  0.5f, -1.25f, 3.f,\n  1234.5F, 2e-3f, 7.0f,\n",
        '"0,5","-1,25",3\n"1234,5","0,002",7\n',
        "########\n#note\n\t# 1 2 3\n########\n" + CSV.replace(",", "\t"),
        "Title,,\n,,\n" + CSV,
        "Title,,\n,,\nChannel 1,Channel 2,conv1.0\n" + CSV,
        *(f"{title}\n{CSV}".replace(",", " ") for title in ("Layer 3 output", "Epoch 10", "[mm]")),
        f"Exported: 2024-03-01 10:15\nx,y,größe\n{CSV}".encode("cp1252"),
        "out: [[0.5, -1.25, 3], [1234.5, 0.002, 7]]",
        "Layer outputs\n\nx,y 2,größe\n" + CSV,
        '"a","b, c","d"\n"0.5","-1.25","3"\n1234.5,2e-3,7',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(text):
    assert_same(parsed(text), TABLE)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("1,2\n3\n", "line 2 has 1 numbers, but line 1 has 2"),
        ("1,2,3\n\n4,,5,6\n", "line 3 has an empty field"),
        ("1,\n,2\n", "line 2 has an empty field"),
        ("1,2\n3,4 5\n", "line 2 has a field with several"),
        ("1\t\t3\n\t5\t6\n7\t8\t\n", "line 2 has an empty field"),
        ("1\t\t3\n4\t\t6\n", "line 1 has an empty field"),
        ("1\t\n\t2\n", "line 2 has an empty field"),
        ("\t1\n2\t\n", "line 2 has an empty field"),
        ("a\tb\tc\n\t1\t2\n\t3\t4\n", "line 2 has an empty field"),
        ("a,b,c\n1,2,\n3,4,\n", "line 2 has an empty field"),
        ("1;2\n#NV;#NV\n3;4\n", "line 2: '#NV' is not a number"),
        ("#NV;#NV\n3;4\n", "line 1: '#NV;#NV' is neither"),
        ("1\n########\n3\n", "line 2: '########' is not a number"),
        ("x\n########\n3\n", "line 2: '########' is neither"),
        ("1\t#WERT!\n3\t#WERT!\n", "line 1: '#WERT!' is not a number"),
        ('1\n""\n3\n', "line 2 has an empty field"),
        ('x\n""\n3\n', "line 2: '\"\"' is neither"),
        ("1,2\n,\n3,4\n", "line 2 has an empty field"),
        ("1,2\n3,4\n,\n", "line 3 has an empty field"),
        ("a,b\n,\n3,4\n", "line 2: ',' is neither"),
        ("1\t2\n\t\n3\t4\n", "line 2 has an empty field"),
        ("conc\n<0.1\n6\n", "line 2: '<0.1' is neither"),
        ("conc\nBLQ\n6\n", "line 2: 'BLQ' is neither"),
        ("a,b\nERR,ERR\n1,2\n", "line 2: 'ERR,ERR' is neither.*skip_lines=2"),
        ("float w[] = {1.5f,\n2.0f,\n", "line 1: .* is neither"),
        ("0,1\n1e-05,inf\n", "line 1 could be values"),
        ("conc\nn.d.\n6\n", "line 2: 'n.d.' is neither"),
        ("output=1.5\n2.5\n", "line 1: 'output=1.5' is neither.*skip_lines=1"),
        ("output: 1 2\n3 4\n", "line 1: .* is neither"),
        ("NA 5 NA\n1 2 3\n", "line 1: .* is neither"),
        ("Wert\n########\n-0,5\n", "line 2: .* is neither"),
        ("output 1\n2\n", "line 1: .* is neither"),
        ("\N{EN DASH}1.5\n2.5\n", "line 1: .* is neither"),
        ("0,1,2\n1.5,2.5,3.5\n4.5,5.5,6.5\n", "line 1 could be values.*skip_lines=1"),
        ("0\n1.5\n2.0\n", "line 1 could be values"),
        ("Wert\n1,234\n5,678\n", "line 2 has a comma or a point.*comma="),
        ("Wert\n1,5\n2,25\n", "line 2 has a comma or a point"),
        ("1,5\n-0,75\n", "line 1 has a comma or a point"),
        ("1,234.5\n2,000.25\n", "line 1 has a comma or a point"),
        ("20;3\n4;5.000\n", "line 2 has a comma or a point"),
        ("1 234,5\t6\n", "line 1 has a field with several"),
        ("1\N{NO-BREAK SPACE}234\n", "line 1 has a field with several"),
        ('1,2\n"3,4\n', "line 2: unexpected end"),
        (b"1\n\x962\n", "line 2: .* is not UTF-8"),
        ("10 1f\n", "'1f' is not a number"),
        ("[[1, 2], [3]]", "brackets do not make one array"),
        ("[[1 2]\n [3 4]", "brackets do not make one array"),
        ("[1, 2]\n[3, 4]", "brackets do not make one array"),
        ("[1,\n, 2]", "lacks a value"),
        ("[1,5 2,5]", "line 1 lacks a comma"),
        ("[1,\n None]", "line 2: 'None' is not a number"),
        ("tensor([1., 2.], device='cuda:0')\n3.", "more follows"),
        ("tensor([1.])\ntensor([3.])", "more follows"),
        (str(np.arange(2000)), "line 1 was printed with ..."),
        ("a,b\nNA,2\n3,4\n", "line 2: 'NA,2' is neither"),
        ("#DIV/0!,2\n3,4\n", "line 1: '#DIV/0!,2' is neither"),
        ("null\n3\n", "line 1: 'null' is neither"),
        ("1\n#N/A\n", "line 2: '#N/A' is not a number"),
        ("1\n1_000\n", "line 2: '1_000' is not a number"),
        ("1\n2\0\0\n", r"line 2: '2\\x00\\x00' is not"),
        ("1,234;5\n", "line 1 has a comma or a point"),
        ('1,"1,234.5"\n', "line 1 has a comma or a point"),
        ("1.5\n1e999\n", "line 2: '1e999' does not fit in float64"),
        ("9223372036854775808\n", "does not fit in int64"),
        ("a,b\n", "no numbers"),
        ("# stridewise.v1 2x2 float32\n1 2 3\n", "does not fit"),
    ],
)
def test_ambiguous_or_damaged_tables_name_the_line(text, words):
    with pytest.raises(sw.FormatError, match=words):
        parsed(text)


@pytest.mark.parametrize(
    ("text", "options", "values"),
    [
        ("Wert\n1,5\n-0,75\n", {}, [1.5, -0.75]),
        ("Layer 3 output\n1.5\n2.5\n", {}, [1.5, 2.5]),
        ("1.125,5e-01\n", {}, [1.125, 0.5]),
        ("sep=,\nvalue\n1.5\n2.5\n", {}, [1.5, 2.5]),
        ("0\n1.5\n0\n", {}, [0, 1.5, 0]),
        ("0,1\n1,234\n", {}, [[0, 1], [1, 234]]),
        ("a,b\n0,1\n1.5,2.5\n", {}, [[0, 1], [1.5, 2.5]]),
        ("0,1\n1.5,2.5\n", {"skip_lines": 1}, [1.5, 2.5]),
        ("0,1\n1.5,2.5\n", {"skip_lines": 0}, [[0, 1], [1.5, 2.5]]),
        ("0,1\n1.5,2.5\n", {"spec": "4"}, [0, 1, 1.5, 2.5]),
        ("n=2\n2023,2024\n5,6\n", {"skip_lines": 2}, [5, 6]),
        ("Wert\n1,250\n5,500\n", {"comma": "decimal"}, [1.25, 5.5]),
        ("Wert\n1,250\n5,500\n", {"comma": "thousands"}, [1250, 5500]),
        ("Wert\n1,250\n5,500\n", {"comma": "columns"}, [[1, 250], [5, 500]]),
        ("1.234,5;2\n", {"comma": "decimal"}, [1234.5, 2]),
        ('1,"1,234.5"\n', {"comma": "thousands"}, [1, 1234.5]),
    ],
)
def test_doubt_is_settled_by_the_text_or_by_an_option(text, options, values):
    assert parsed(text, **options).tolist() == values


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"comma": "thousands"}, sw.FormatError, "line 1 has a ',' that does not mark"),
        ({"comma": "decimal"}, sw.FormatError, "line 2 has a '.' that does not mark"),
        ({"comma": ","}, sw.ArgumentError, "one of decimal"),
        ({"skip_lines": -1}, sw.ArgumentError, "0 or more"),
        ({"skip_lines": 10**30}, sw.FormatError, "no numbers"),
    ],
)
def test_an_option_that_does_not_fit_is_refused(options, error, words):
    with pytest.raises(error, match=words):
        parsed("1,5\n2.5\n", **options)


def test_numbers_under_a_heading_are_not_taken_for_raw_values():
    assert parsed("Layer 3 output\n1.5\n2.25\n", None, dtype="float32").tolist() == [1.5, 2.25]


def test_a_tsv_file_is_known_by_its_name(tmp_path):
    sw.save(tmp_path / "x.tsv", TABLE)
    assert_same(np.loadtxt(tmp_path / "x.tsv", "f4", delimiter="\t"), TABLE)
    (tmp_path / "x.tsv").write_text("a\tb\tc\n" + CSV.replace(",", "\t"))
    assert_same(sw.load(tmp_path / "x.tsv"), TABLE)


@pytest.mark.parametrize("word", ["1700000001.5", "16777217", "1e39", "1e-50", "1.2345678e-42"])
def test_what_float32_would_ruin_is_read_as_float64(word):
    assert_same(parsed(f"0.5 {word}"), np.array([0.5, float(word)]))
    with pytest.raises(sw.FormatError, match="'1e39' does not fit in float32"):
        parsed(f"1e39 {word}", dtype="float32")


@pytest.mark.parametrize("pattern", ["%s", "%e", "%.8e", "%.18e", "%g", "%f"])
def test_any_spelling_of_float32_values_is_read_as_float32(rng, pattern):
    values = any_float32(rng, 20_000)
    texts = [pattern % value for value in values[np.abs(values) > 1e-37]]
    assert_same(parsed(" ".join(texts)), np.array(list(map(float, texts)), "f4"))


@pytest.mark.parametrize("dtype", ["float32", "int64", "bool", "uint8", "float16"])
@pytest.mark.parametrize("shape", [(1,), (40,), (1, 3), (3, 1), (2, 1, 3, 4)])
def test_a_printed_array_has_its_shape(rng, torch, shape, dtype):
    array = (rng.integers(0, 99, shape) / 4).astype(dtype)
    for text in (repr(array), repr(torch.from_numpy(array)), repr(sw.asarray(array))):
        assert_same(parsed(text, None), array)
    for text in (str(array), str(array.tolist()), str(list(array.flat))):
        assert parsed(text, None).reshape(shape).tolist() == array.tolist()
    assert parsed(str(array), None).shape == parsed(str(array.tolist()), None).shape == shape


def test_what_pytorch_prints_round_the_values_is_passed_over(torch):
    weight = torch.nn.Parameter(torch.tensor([[0.5, -np.inf]]))
    for x in (weight, weight * 2, weight[0, 0]):
        assert_same(parsed(str(x), "text"), x.detach().numpy())


def test_integers_stay_exact():
    assert_same(parsed(f"{2**63 - 1}\n{-(2**63)}\n7"), np.array([2**63 - 1, -(2**63), 7]))
    assert_same(parsed(f"{2**64 - 1} 2.0e1", dtype="uint64"), np.array([2**64 - 1, 20], "u8"))
    for word, dtype in [("256", "uint8"), ("-1", "uint64"), ("0.5", "int32"), ("2", "bool")]:
        with pytest.raises(sw.FormatError, match=f"'{word}' does not fit in {dtype}"):
            parsed(word, dtype=dtype)


def test_a_spec_gives_the_shape_however_lines_are_wrapped():
    x = parsed("0 1 2 3 4\n5 6 7 8 9\n10 -nan(ind)\n", spec="1x2x2x3 NHWC float16")
    assert_same(x, np.array([*range(11), np.nan], "f2").reshape(1, 2, 2, 3).transpose(0, 3, 1, 2))
    assert written(x, "text", spec=x.spec).startswith("0.0 1.0 2.0\n3.0")


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float16", "bfloat16", "f4", "f8"])
def test_text_keeps_shape_and_dtype_and_numpy_reads_it(tmp_path, rng, dtype):
    for shape in [(), (0, 3), (1, 4), (5,), (2, 3), (2, 3, 4)]:
        x = sw.asarray(rng.random(shape) * 100).astype(dtype)
        sw.save(tmp_path / "x.txt", x)
        assert_same(sw.load(tmp_path / "x.txt"), x.numpy())
    assert_same(x, np.loadtxt(tmp_path / "x.txt").astype(x.dtype).reshape(shape))


def test_csv_is_only_numbers_in_logical_order(tmp_path):
    sw.save(tmp_path / "x.csv", sw.asarray(TABLE, layout="WH"))
    assert (tmp_path / "x.csv").read_text() == "0.5,-1.25,3.0\n1234.5,0.002,7.0\n"
    assert_same(sw.load((tmp_path / "x.csv").rename(tmp_path / "x.dump")), TABLE)


def test_niutensor_floats_are_written_exactly(rng):
    values = any_float32(rng, 70_000)
    text = written({"hidden 0 w:": values}, "niutensor")
    header, line, end = text.split("\n")
    assert header == "hidden 0 w: order=1 dimsize=70000 dtype=X_FLOAT dense=1.000000"
    assert (line, end) == (" ".join(f"{value:.8e}" for value in values.tolist()), "")
    assert_same(parsed(text, None), values)


@pytest.mark.parametrize(
    ("dtype", "loaded"),
    [("f2", "f2"), ("f8", "f8"), ("i1", "i1"), ("i8", "i4"), ("?", "i4"), ("bfloat16", "f4")],
)
def test_niutensor_keeps_values_of_other_dtypes(rng, dtype, loaded):
    for shape in [(), (2, 0), (2, 3, 4)]:
        x = sw.asarray(rng.normal(size=shape) * 9).astype(dtype).T
        assert_same(parsed(written(x, "niutensor"), None), x.numpy().astype(loaded))


@pytest.mark.parametrize(
    "text",
    [
        DUMP.replace("\n", "\r\n"),
        DUMP.replace("\n", "\r"),
        "\n\n" + DUMP.replace("\n", " \n\n"),
        HEADER + CSV.replace(",", "\t"),
        DUMP.rstrip(),
        DUMP.encode("utf-8-sig"),
        DUMP.encode("utf-16"),
    ],
)
def test_a_niutensor_dump_reads_the_same_however_it_was_saved(text):
    x = parsed(text, None)
    assert x.name == "w"
    assert_same(x, TABLE)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (DUMP[:-3], "cut short"),
        (DUMP + "7\n", "line 2: shape .* but 7 words"),
        (DUMP + DUMP.replace("3.0", "3,0"), "line 4: '3,000000e.00' is not a number"),
        (DUMP + HEADER[:20], "line 3: expected a header"),
        ("log\n" + DUMP, "line 1: expected a header"),
        (DUMP.replace("2,3", "6"), "needs as many sizes"),
        (DUMP.replace("2,3", "99999999,99999999"), "6 of the 9999999800000001 values"),
        (DUMP.replace("X_FLOAT", "X_BYTE"), "none of X_FLOAT"),
        (SPARSE + "1 [12]1.0 \n", "key 12 lies outside"),
        (SPARSE + "2 [3]1.0 [3]2.0 \n", "must ascend"),
        (SPARSE + "1 [3]1.0 [4]2.0 \n", "expected a count"),
    ],
)
def test_damaged_niutensor_dumps_give_place_and_cause(text, words):
    with pytest.raises(sw.FormatError, match=words):
        parsed(text, "niutensor")


def test_repeated_and_missing_labels_get_names_of_their_own():
    text = DUMP * 3 + DUMP.removeprefix("w ")
    assert list(sw.load_all(io.BytesIO(text.encode()))) == ["w", "w#2", "w#3", "3"]


@pytest.mark.parametrize(("start", "count"), [(2, None), (None, 4), (1, 2), (4, 99)])
def test_a_partial_dump_is_reported(start, count):
    part = TABLE.ravel()[start:][:count]
    text = written({"w": TABLE}, "niutensor", start=start, count=count)
    assert text.startswith(HEADER)
    with pytest.raises(sw.FormatError, match=f"{part.size} of the 6 values.*not recorded"):
        parsed(text, None)
    assert_same(parsed(text, None, partial=True), part)


@pytest.mark.parametrize(
    ("given", "format", "options", "words"),
    [
        ({"a\nb": [1]}, "niutensor", {}, "one line"),
        ([2**31], "niutensor", {}, "32 bits"),
        ([1j], "niutensor", {}, "no complex64"),
        (np.ones((1,) * 9), "niutensor", {}, "9 axes"),
        ([1], "niutensor", {"start": 2}, "has 1 values"),
        ([1], "niutensor", {"count": 0}, "count 1 or more"),
        ([1], "csv", {"start": 0}, "for niutensor"),
        ([1j], "csv", {}, "real numbers"),
        ([1], "image", {}, "only read"),
    ],
)
def test_what_text_cannot_hold_is_refused(given, format, options, words):
    with pytest.raises(sw.Error, match=words):
        written(given, format, **options)
