"""The rest of the standard, against NumPy, on operands in any layout."""

# ruff: noqa: E501

import numpy as np
import pytest

import stridewise as sw
from tests.support import assert_same, place

IMAGES, SQUARES, TALL = (2, 3, 4, 5), (2, 4, 4), (2, 5, 3)


def definite(m, x):
    return x @ m.conj(x).mT + m.eye(x.shape[-1], dtype=x.dtype)


def rounded(m, x):
    return m.round(m.real(x) * 2)


# A function of a namespace and of arrays, and then the arrays' shapes.
# fmt: off
CASES = {
    "cumulative_sum": (lambda m, x: m.cumulative_sum(x, axis=2, include_initial=True), IMAGES),
    "cumulative_prod": (lambda m, x: m.cumulative_prod(x, axis=-1), IMAGES),
    "diff": (lambda m, x, y: m.diff(x, axis=1, n=2, prepend=0.5, append=y), IMAGES, IMAGES),
    "diff of too high an order": (lambda m, x: m.diff(x, n=9), IMAGES),
    "roll": (lambda m, x: [m.roll(x, 7), m.roll(x, (1, -9), axis=(1, 3)), m.roll(x, 2, (2, 2))], IMAGES),
    "pad": (lambda m, x: [m.pad(x, (1, 6), mode) for mode in ("constant", "edge", "reflect", "symmetric", "wrap")], TALL),
    "pad with values": (lambda m, x: m.pad(x, [(0, 1), (2, 0), (1, 1)], constant_values=[(1, 2), (3, 4), (5, m.nan)]), TALL),
    "round": (lambda m, x: [m.round(x * 100, decimals) for decimals in (-1, 0, 2)], IMAGES),
    "transpose": (lambda m, x: [m.transpose(x), m.transpose(x, (1, 0, 2))], TALL),
    "meshgrid": (lambda m, *xs: [*m.meshgrid(*xs), *m.meshgrid(*xs, indexing="ij")], (2,), (3,), (4,)),
    "nonzero": (lambda m, x: m.nonzero(rounded(m, x)), IMAGES),
    "count_nonzero": (lambda m, x: m.count_nonzero(rounded(m, x), axis=(0, 2), keepdims=True), IMAGES),
    "isin": (lambda m, x: m.isin(rounded(m, x), m.asarray([1, 2]), invert=True), IMAGES),
    "tensordot": (lambda m, x, y: [m.tensordot(x, y, axes=([3, 1], [1, 2])), m.tensordot(x, y, axes=0)], IMAGES, TALL),
    "vecdot": (lambda m, x, y: m.vecdot(x, y, axis=-2), IMAGES, (4, 1)),
    "cross": (lambda m, x, y: m.linalg.cross(x, y, axis=-3), IMAGES, (3, 1, 5)),
    "outer": (lambda m, x, y: m.linalg.outer(x, y), (3,), (4,)),
    "diagonal": (lambda m, x: [m.linalg.diagonal(x, offset=k) for k in (-9, -1, 0, 2)], IMAGES),
    "trace": (lambda m, x: m.linalg.trace(x, offset=1), IMAGES),
    "vector_norm": (lambda m, x: [m.linalg.vector_norm(x, axis=(1, 3), ord=p) for p in (0, 1, 2, 2.5, -1, m.inf, -m.inf)], IMAGES),
    "matrix_norm": (lambda m, x: [m.linalg.matrix_norm(x, ord=p, keepdims=True) for p in ("fro", "nuc", 1, -1, 2, -2, m.inf, -m.inf)], IMAGES),
    "solve": (lambda m, x, y, z: [m.linalg.solve(x, y), m.linalg.solve(x, z)], SQUARES, (4, 3), (4,)),
    "inverses": (lambda m, x, y: [m.linalg.inv(x), m.linalg.pinv(y), m.linalg.pinv(y, rtol=0.5)], SQUARES, TALL),
    "determinants": (lambda m, x: [m.linalg.det(x), *m.linalg.slogdet(x)], SQUARES),
    "matrix_power": (lambda m, x: [m.linalg.matrix_power(x, n) for n in (-2, 0, 1, 5, 6)], SQUARES),
    "matrix_rank": (lambda m, x: m.linalg.matrix_rank(x @ x.mT), TALL),
    "cholesky": (lambda m, x: [m.linalg.cholesky(definite(m, x), upper=u) for u in (False, True)], SQUARES),
    "qr": (lambda m, x: [*m.linalg.qr(x), *m.linalg.qr(x, mode="complete")], TALL),
    "svd": (lambda m, x: [*m.linalg.svd(x), *m.linalg.svd(x, full_matrices=False), m.linalg.svdvals(x)], TALL),
    "eigh": (lambda m, x: [*m.linalg.eigh(m.tril(x)), m.linalg.eigvalsh(m.tril(x))], SQUARES),
    "eig": (lambda m, x: [*m.linalg.eig(x * 1j), m.linalg.eigvals(x * 1j)], SQUARES),
    "fft": (lambda m, x: [m.fft.fft(x, n=7, axis=1), m.fft.ifft(x, n=3, norm="forward")], IMAGES),
    "fftn": (lambda m, x: [m.fft.fftn(x, norm="ortho"), m.fft.ifftn(x, s=(2, 6), axes=(3, 1))], IMAGES),
    "rfftn": (lambda m, x: [m.fft.rfftn(m.real(x), axes=(3, 2)), m.fft.irfftn(x, s=(3, 7), axes=(1, 2))], IMAGES),
    "hfft": (lambda m, x: [m.fft.hfft(x), m.fft.ihfft(m.real(x), norm="forward")], IMAGES),
    "fftshift": (lambda m, x: [m.fft.fftshift(x), m.fft.ifftshift(x, axes=(1, 3))], IMAGES),
}
EINSUMS = {
    "ij,jk": [(2, 3), (3, 4)], "ba": [(2, 3)], "ii": [(3, 3)], "iji->ji": [(3, 2, 3)], "iii->i": [(3, 3, 3)],
    "i,j->ji": [(2,), (3,)], "i,->i": [(2,), ()], "nchw,oc->nohw": [IMAGES, (6, 3)], "ij,ij->": [(2, 3), (2, 3)],
    "...ij,...jk": [(5, 1, 2, 3), (4, 3, 2)], "i...,i...->...": [(2, 3), (2, 4, 1)], "ij,ij->ij": [(1, 3), (2, 1)],
    "ij,jl": [(2, 1), (3, 4)], "ab, bc, cd, d -> a": [(2, 3), (3, 4), (4, 5), (5,)], "ab,cd->ad": [(2, 3), (4, 5)],
    "bi,bi,bi->b": [(2, 3)] * 3, "aB,Bc": [(2, 0), (0, 3)],
}
# fmt: on
CASES |= {
    f"einsum {text}": (lambda m, *xs, text=text: m.einsum(text, *xs), *shapes)
    for text, shapes in EINSUMS.items()
}


def as_list(results):
    return results if isinstance(results, (list, tuple)) else [results]


@pytest.mark.parametrize("imaginary", [0, 1j], ids=["real", "complex"])
@pytest.mark.parametrize("name", CASES)
def test_results_are_numpys(rng, name, imaginary):
    function, *shapes = CASES[name]
    arrays = [np.asarray(rng.normal(size=s) + imaginary * rng.normal(size=s)) for s in shapes]
    results = as_list(function(sw, *(place(rng, x) for x in arrays)))
    for result, expected in zip(results, as_list(function(np, *arrays)), strict=True):
        np.testing.assert_allclose(result.numpy(), expected, 1e-9, 1e-11, strict=True)


@pytest.mark.parametrize("name", ["cumulative_sum", "vector_norm", "svd", "fftn", "einsum iji->ji"])
def test_they_can_be_compiled(rng, name):
    function, shape = CASES[name]
    x = rng.normal(size=shape)
    results = as_list(sw.compile(lambda x: function(sw, x))(sw.asarray(x)))
    for result, expected in zip(results, as_list(function(np, x)), strict=True):
        np.testing.assert_allclose(result.numpy(), expected, 1e-9, 1e-11)


def test_results_of_the_same_rank_keep_the_layout():
    x = sw.ones(IMAGES, layout="NHWC")
    results = [
        *(sw.cumulative_sum(x, axis=1, include_initial=True), sw.diff(x, prepend=0), sw.roll(x, 1)),
        *(sw.roll(x, 1, 2), sw.fft.rfft(x), sw.isin(x, 1), sw.linalg.vector_norm(x, keepdims=True)),
    ]
    assert [str(result.layout) for result in results] == ["NHWC"] * len(results)


def test_a_running_sum_does_not_stall():
    assert sw.cumulative_sum(sw.ones(4000, dtype=sw.float16))[-1].item() == 4000


def test_distinct_values():
    found = sw.unique_all(sw.asarray([[2, np.nan, -0.0], [0.0, 2, np.nan]]).to(layout="WH"))
    assert_same(found.values, np.float32([-0.0, 2, np.nan, np.nan]))
    assert [x.tolist() for x in found[1:]] == [[2, 0, 1, 5], [[1, 2, 0], [0, 1, 3]], [2, 2, 1, 1]]


def test_searching_does_not_round_what_it_looks_for():
    table = sw.asarray([30, 10, 20], dtype=sw.uint8)
    found = [sw.searchsorted(table, x, sorter=[1, 2, 0]).item() for x in (-1, 10, 10.5, 300)]
    assert found == [0, 0, 1, 3]
    assert sw.searchsorted([1, 2, 2], [2], side="right").tolist() == [3]


def test_frequencies():
    for n in (1, 6, 7):
        assert_same(sw.fft.fftfreq(n, d=0.5), np.float32(np.fft.fftfreq(n, 0.5)))
        assert_same(sw.fft.rfftfreq(n, d=0.5), np.float32(np.fft.rfftfreq(n, 0.5)))


def test_asking_about_dtypes():
    assert sw.finfo(sw.complex64) == (
        32,
        2.0**-23,
        *[s * (2 - 2.0**-23) * 2.0**127 for s in (1, -1)],
        2.0**-126,
        sw.float32,
    )
    assert (sw.finfo(sw.bfloat16).eps, sw.iinfo(sw.zeros(1, dtype=sw.int8)).min) == (2.0**-7, -128)
    assert sw.isdtype(sw.bfloat16, ("integral", "real floating"))
    assert not sw.isdtype(sw.bool, ("numeric", sw.int8))
    assert sw.can_cast(sw.uint8, sw.int16)
    assert not sw.can_cast(sw.complex64, sw.float64)
    info = sw.zeros(1).__array_namespace__(api_version="2025.12").__array_namespace_info__()
    assert list(info.dtypes(kind="real floating")) == ["float32", "float64"]
    assert info.default_dtypes()["real floating"] == sw.asarray(1.0).dtype


def test_the_standards_special_cases_where_numpy_has_others():
    quotients = sw.asarray([np.inf, -np.inf, -1, 1]) // sw.asarray([2, 2, np.inf, -np.inf])
    assert_same(quotients, np.float32([np.inf, -np.inf, -0.0, -0.0]))
    results = sw.expm1(sw.asarray([complex(-0.0, 0), complex(np.inf, 0), complex(-np.inf, np.inf)]))
    assert results.tolist() == [0, np.inf, -1]
    assert not sw.signbit(results.real)[0]


def test_an_empty_mask_fits_any_axis():
    assert sw.ones((2, 3, 4))[sw.zeros((2, 0), dtype=sw.bool)].shape == (0, 4)


def test_a_write_to_a_part_of_complex_numbers_is_not_lost():
    with pytest.raises(sw.ReadOnlyError):
        sw.ones(2, dtype=sw.complex64).real[0] = 5


def test_a_spec_stands_for_shape_dtype_and_layout():
    spec = sw.Spec.parse("1x4x5x3 NHWC float16")
    assert [make(spec).spec for make in (sw.empty, sw.zeros, sw.ones)] == [spec] * 3
    assert sw.full(spec, 7).spec == spec
    assert sw.zeros(spec, dtype=sw.int8).spec == spec.replace(dtype=sw.int8)


MATRIX = sw.ones((2, 3))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: sw.linalg.inv(sw.ones((2, 2))), sw.linalg.LinAlgError, r"inv: Singular.*\(2, 2\)"),
        (lambda: sw.linalg.cholesky(-sw.eye(2)), np.linalg.LinAlgError, "not positive definite"),
        (lambda: sw.linalg.det(MATRIX), sw.ShapeError, r"(?s)square.*\(2, 3\)"),
        (lambda: sw.linalg.solve(sw.eye(3), MATRIX), sw.ShapeError, "3 rows"),
        (lambda: sw.linalg.matrix_norm(MATRIX, ord=3), sw.ArgumentError, "not 3"),
        (lambda: sw.linalg.cross(MATRIX.T, MATRIX.T), sw.ShapeError, "not 2"),
        (lambda: sw.fft.rfft(MATRIX * 1j), sw.DTypeError, "complex64"),
        (lambda: sw.fft.fft(MATRIX, n=0), sw.ShapeError, "0 points"),
        (lambda: sw.fft.fft(MATRIX, norm="unit"), sw.ArgumentError, "'unit'"),
        (lambda: sw.einsum("ij,jk", MATRIX, MATRIX), sw.ShapeError, r"'j'.*\(2, 3\), \(2, 3\)"),
        (lambda: sw.einsum("ij->k", MATRIX), sw.ArgumentError, "distinct letters"),
        (lambda: sw.einsum("i", MATRIX), sw.ShapeError, r"'i' does not fit shape \(2, 3\)"),
        (lambda: sw.einsum("i.j", MATRIX), sw.ArgumentError, "'i.j'"),
        (lambda: sw.einsum("ij,jk", MATRIX), sw.ArgumentError, "2 operands, not 1"),
        (lambda: sw.tensordot(MATRIX, MATRIX, axes=1), sw.ShapeError, "do not match"),
        (lambda: sw.vecdot(MATRIX, MATRIX[:, :1]), sw.ShapeError, "3 and 1"),
        (lambda: sw.cumulative_sum(MATRIX), sw.AxisError, "needs an axis"),
        (lambda: sw.isdtype(sw.int8, "whole"), sw.ArgumentError, "'whole'"),
        (lambda: sw.finfo(sw.int8), sw.DTypeError, "int8"),
        (lambda: MATRIX.__array_namespace__(api_version="1999"), sw.ArgumentError, "1999"),
    ],
)
def test_bad_input_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_pythons_round_takes_one_number():
    assert (round(sw.asarray([2.0, 3.0]).mean()), round(sw.asarray(0.126, sw.float64), 2)) == (
        2,
        0.13,
    )


@pytest.mark.parametrize("function", ["cholesky", "eigh", "eigvalsh"])
def test_half_of_a_matrix_is_not_passed_over(function):
    ours, theirs = getattr(sw.linalg, function), getattr(np.linalg, function)
    stack = np.array([[[4, 1.0001], [1, 4]], [[4, 0], [1, 4]]])
    np.testing.assert_allclose(ours(stack)[0], theirs(stack)[0])
    stack[1, 0, 1] = 3
    with pytest.raises(np.linalg.LinAlgError, match=r"\[1, 0, 1\] is 3.0, but \[1, 1, 0\] is 1.0"):
        ours(stack)
