"""Scans, selection, and the search for an extreme."""

import numpy as np
import pytest

import stridewise as sw
from stridewise.kernels.cpu import scan, selection
from stridewise.plans.reductions import Select
from stridewise.tensors.dispatch import apply
from stridewise.tensors.primitives.sorting import Shuffle
from tests.ops.test_sorting_at_size import stable_order, with_ties
from tests.support import REAL_DTYPES, assert_same, dense, kind, place, wide
from tests.sweep.values import around, whole_numbers


@pytest.mark.sweep((sw.bfloat16, sw.float32, sw.float64, sw.int32, sw.uint32))
def test_scans_along_and_across_lines(rng, dtype):
    cases = [((rows, n), 1) for rows in (1, scan._CHAINS + 1) for n in around(2 * scan._LANES, 4)]
    cases += [((5, n), 0) for n in around(scan._LEAST_COLUMNS, scan._COLUMNS)]
    for shape, axis in cases:
        values = whole_numbers(rng, shape, dtype)
        for ours, theirs in [(sw.cumulative_sum, np.cumsum), (sw.cumulative_prod, np.cumprod)]:
            result = ours(dense(values), axis=axis)
            exact = theirs(wide(values), axis)
            assert_same(result, exact.astype(dtype if kind(dtype) == "f" else result.dtype))


@pytest.mark.sweep(REAL_DTYPES)
@pytest.mark.parametrize("largest", [True, False])
def test_the_first_few_of_each_line(rng, dtype, largest):
    for count in [1, *around(selection._LEAST_PLACES), Select.most]:
        for length in (count, count + 17, 300):
            values = with_ties(rng, (3, length), dtype)
            found = sw.top_k(dense(values), count, largest=largest)
            assert_same(found.indices, stable_order(values, largest)[:, :count])


@pytest.mark.sweep((sw.float32, sw.float64, sw.uint64))
def test_the_first_few_in_any_layout(rng, dtype):
    values = with_ties(rng, (2, 70, 3), dtype)
    expected = stable_order(values.swapaxes(1, 2), True)[..., :4].swapaxes(1, 2)
    assert_same(sw.top_k(place(rng, values), 4, axis=1).indices, expected)


@pytest.mark.sweep((sw.float16, sw.float32, sw.float64, sw.int32, sw.uint64))
def test_the_first_extreme_wherever_it_lies(rng, dtype):
    length = 2 * selection._STRETCH + 83
    places = [0, *around(selection._STRETCH), *range(length - 83, length, 9), length - 1]
    for special in [9, np.nan] if kind(dtype) == "f" else [9]:
        values = whole_numbers(rng, (len(places), length), dtype)
        values[range(len(places)), places] = values[:, -1] = special
        assert_same(dense(values).argmax(1), np.array(places))
        assert_same(dense(values).argmin(1), wide(values).argmin(1))


@pytest.mark.sweep(REAL_DTYPES)
@pytest.mark.parametrize("side", ["left", "right"])
def test_searching_a_table(rng, dtype, side):
    for size, count in zip([1, 2, 3, 64, 301], [1, *around(selection._SEARCHES), 200], strict=True):
        table, x = (with_ties(rng, n, dtype) for n in (size, count))
        table = table[stable_order(table, False)]
        exact = [a.astype(np.float64) if kind(dtype) == "f" else a for a in (table, x)]
        assert_same(sw.searchsorted(dense(table), dense(x), side), np.searchsorted(*exact, side))


@pytest.mark.sweep((sw.uint64,))
def test_the_order_of_random_keys(rng, dtype):
    for count in around(2, 256):
        for keys in (rng.integers(0, 2**64, count, dtype), with_ties(rng, count, dtype)):
            assert_same(apply(Shuffle(0, False), dense(keys)), stable_order(keys, False))
