"""A write gives the right gradient or a clear error."""

import operator

import numpy as np
import pytest

import stridewise as sw
import stridewise.nn.functional as F
from tests.gradients.support import leaf

ROUTES = {
    "+=": lambda x: operator.iadd(x, 2),
    "out=": lambda x: sw.add(x, 2, out=x),
    "out= of a reduction": lambda x: sw.sum(sw.ones((1, 5), dtype=x.dtype), 1, out=x),
    "a view": lambda x: x[::-1].fill(5),
    "as_strided": lambda x: sw.as_strided(x, (), ()).fill(5),
    "an index array": lambda x: operator.setitem(x, [0], 5),
    "a mask": lambda x: operator.setitem(x, x > 0, 5),
    "flat": lambda x: operator.setitem(x.flat, 0, 5),
    "put_along_axis": lambda x: sw.put_along_axis(x, [0], 5),
    "random": lambda x: sw.random.Generator(0).uniform(5, 5, out=x),
    "a detached alias": lambda x: x.detach().fill(5),
    "a second import": lambda x: sw.asarray(x.detach().numpy()).fill(5),
    "an import through DLPack": lambda x: sw.from_dlpack(x.detach().numpy()).fill(5),
    "a NumPy ufunc's out=": lambda x: np.hypot(3.0, [4.0], out=x.detach()),
    "ufunc.at": lambda x: np.add.at(x.detach(), [0], 2),
}


@pytest.mark.parametrize("route", ROUTES)
def test_overwriting_what_a_gradient_needs_is_an_error(engine, route):
    x = leaf([3])
    y = x * x
    with sw.no_grad():
        ROUTES[route](x)
    assert x.tolist() == [5]
    with pytest.raises(sw.GradientError, match=r"multiply.*written to"):
        y.backward()


@pytest.mark.parametrize("route", ROUTES)
def test_an_unrecorded_write_makes_a_result_unusable(route):
    h = leaf([3]) * 1
    early = h[:]
    with sw.no_grad():
        ROUTES[route](h)
    for stale in (h, early):
        with pytest.raises(sw.GradientError, match=r"detach\(\)"):
            stale * 2


@pytest.mark.parametrize("route", list(ROUTES)[:10])
def test_writing_to_a_leaf_needs_no_grad(route):
    x = leaf([3])
    with pytest.raises(sw.GradientError, match="no_grad"):
        ROUTES[route](x)
    assert x.tolist() == [3]


def test_a_leaf_and_its_views_go_on_after_an_update():
    x = leaf([1, 2])
    view = x[::-1]
    with sw.no_grad():
        x += 1
    (view * view).sum().backward()
    assert x.grad.tolist() == [4, 6]


def test_overwriting_an_index_or_a_mask_is_an_error():
    x, index, mask = leaf([1, 2]), sw.asarray([0]), sw.asarray([True, False])
    for result, used in [(x[index], index), (sw.where(mask, x, 0), mask)]:
        used.fill(1)
        with pytest.raises(sw.GradientError, match="written to"):
            result.sum().backward()


def test_overwriting_what_no_gradient_needs_is_harmless():
    x, offset = leaf([1, 2]), sw.ones(2)
    y = x * 3 + offset
    with sw.no_grad():
        x += 1
        offset += 1
    y.sum().backward()
    assert x.grad.tolist() == [3, 3]


def test_a_residual_block_in_place_has_the_gradients_of_one_that_copies(rng):
    arrays = rng.normal(size=(2, 3, 4, 5)), rng.normal(size=(3, 3, 3, 3))

    def block(x, weight, in_place):
        out = F.batch_norm(F.conv2d(x, weight, padding=1), None, None, training=True)
        if in_place:
            out += x
        return F.relu(out if in_place else out + x, inplace=in_place).sum()

    found, expected = (sw.grad(block, (0, 1))(*arrays, in_place) for in_place in (True, False))
    for actual, wanted in zip(found, expected, strict=True):
        np.testing.assert_allclose(actual, wanted, atol=1e-12)


def test_a_constant_that_is_written_to_joins_the_graph_with_its_views():
    x, rows = leaf([1, 2]), sw.zeros((3, 2), dtype=sw.float64)
    column = rows[:, 1]
    for i in range(3):
        rows[i] = x * i
    column.sum().backward()
    assert x.grad.tolist() == [0, 3]


def test_overwritten_elements_get_no_gradient():
    x = leaf([1, 2, 3])
    h = x * 2
    h[1] = 0
    h.sum().backward()
    assert x.grad.tolist() == [2, 0, 2]


def test_a_write_that_casts_is_recorded():
    x, narrow = leaf([1, 2]), sw.ones(2, dtype=sw.float16)
    narrow += x * 3
    narrow.sum().backward()
    assert (x.grad.dtype, x.grad.tolist()) == (sw.float64, [3, 3])


def test_a_refused_write_leaves_the_tensor_usable():
    x = leaf([1, 2])
    h = x * 2
    with pytest.raises(sw.BoundsError):
        h[[0, 5]] = 0
    h.sum().backward()
    assert (h.tolist(), x.grad.tolist()) == ([2, 4], [2, 2])
