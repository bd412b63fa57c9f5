"""`compose`, against the address of every element."""

import numpy as np

import stridewise as sw
from stridewise.plans.operands import Operand
from stridewise.transforms.compiler.composition import compose
from tests.support import pick, place


def addresses(x):
    steps = np.array(x.strides, np.int64) * x.dtype.itemsize
    return x.offset + np.tensordot(steps, np.indices(x.shape), 1).astype(np.int64)


def operand_of(x):
    return x._form.operand(0)._replace(offset=x._offset)


def random_case(rng):
    """Return a tensor, and other operands of its shape."""
    shape = tuple(rng.integers(1, 7, rng.integers(1, 5)).tolist())
    whole = sw.empty(shape, layout=sw.Layout(rng.permutation(len(shape)).tolist()))
    others = [place(rng, np.zeros(shape, dtype)) for dtype in (np.uint8, np.float64)]
    others.append(sw.broadcast_to(sw.empty(shape[-1:]), shape))
    return whole, [operand_of(x) for x in others[rng.integers(3) :]]


def sliced_and_permuted(rng, x):
    cuts = (slice(None), slice(1, None), slice(None, None, -1), slice(None, None, 2), slice(-1))
    key = [pick(rng, (*cuts, -1)) if size > 1 else slice(None) for size in x.shape]
    x = sw.broadcast_to(x[(*key, ...)], (2, *x[(*key, ...)].shape))
    return x.permute(rng.permutation(x.ndim).tolist())


def assert_corresponds(composed, view, whole, others):
    for found, other in zip(composed, others, strict=True):
        partner = dict(zip(addresses(whole).flat, addresses(other).flat, strict=True))
        assert (found.slot, found.dtype, found.shape) == (other.slot, other.dtype, view.shape)
        assert list(addresses(found).flat) == [partner.get(at) for at in addresses(view).flat]


def test_slices_permutations_and_broadcasts_always_compose(rng):
    for _ in range(500):
        whole, others = random_case(rng)
        view, whole = operand_of(sliced_and_permuted(rng, whole)), operand_of(whole)
        assert_corresponds(compose(view, whole, others), view, whole, others)


def test_any_strides_compose_rightly_or_not_at_all(rng):
    answered = 0
    for _ in range(4000):
        whole, others = random_case(rng)
        spread = operand_of(whole).view(whole.shape, [2 * n for n in whole._form.strides])
        whole = pick(rng, (operand_of(whole), spread, operand_of(whole[::-1])))
        shape = tuple(rng.integers(1, 4, rng.integers(1, 4)).tolist())
        strides = tuple(pick(rng, (*whole.strides, 1, -1, 2, 5)) for _ in shape)
        view = Operand(0, whole.dtype, shape, strides, 4 * int(rng.integers(whole.size)))
        if (composed := compose(view, whole, others)) is not None:
            assert_corresponds(composed, view, whole, others)
            answered += 1
    assert 400 < answered < 3600


def test_a_reshape_composes_only_where_the_others_merge_too():
    whole = operand_of(sw.empty((4, 6)))
    flat = whole.view((24,), (1,))
    assert compose(flat, whole, [whole.view((4, 6), (12, 2))]) == [whole.view((24,), (2,))]
    assert compose(flat, whole, [whole.view((4, 6), (1, 4))]) is None
