"""Attention: blocks and their edges, masks, lengths, and what must have no effect."""

import tracemalloc
from functools import partial

import numpy as np
import pytest

import stridewise as sw
import stridewise.nn.functional as F
from stridewise.backends.cpu.device import CPU
from tests.kernels.attention import assert_near, check, expected, operands
from tests.support import dense, place, random_values

attend = F.scaled_dot_product_attention
# Queries, keys, depth and columns: for the schedule of few queries, and for that of blocks.
FEW, MANY = (3, 150, 16, 32), (45, 110, 13, 21)
both_schedules = pytest.mark.parametrize("sizes", [FEW, MANY], ids=["few", "many"])


@both_schedules
@pytest.mark.parametrize("is_causal", [False, True])
def test_results_and_gradients(engine, rng, sizes, is_causal):
    check(rng, *operands(rng, *sizes), is_causal=is_causal, gradients=sizes is MANY)


def test_causal_with_more_queries_than_keys_and_than_a_block(kernels, rng):
    check(rng, *operands(rng, 230, 200, *MANY[2:], batch=(8,)), is_causal=True)


@both_schedules
@pytest.mark.parametrize("is_causal", [False, True])
def test_what_lies_beyond_key_length_has_no_effect(engine, rng, sizes, is_causal):
    q, k, v = operands(rng, *sizes, batch=(4, 2))
    lengths = np.array([0, 2, 101, sizes[1]])
    for sample, length in enumerate(lengths):
        k[sample, :, length:], v[sample, :, length:] = np.nan, np.inf
    check(rng, q, k, v, is_causal=is_causal, key_length=lengths, gradients=sizes is MANY)
    check(rng, q[2], k[2], v[2], is_causal=is_causal, key_length=101, gradients=False)


@both_schedules
def test_a_mask_of_bools_hides_keys_and_may_blind_a_query(engine, rng, sizes):
    q, k, v = operands(rng, *sizes)
    allowed = rng.random(sizes[:2]) < 0.7
    allowed[0, :100], allowed[1], allowed[:, 5] = False, False, False
    k[:, 5] = np.nan
    check(rng, q, k, v, allowed, gradients=False)


@pytest.mark.parametrize("shape", [(2, 3, 45, 110), (3, 45, 110), (2, 1, 45, 110)], ids=str)
def test_a_mask_of_floats_gets_a_gradient_and_may_blind_a_query(engine, rng, shape):
    bias = np.where(rng.random(shape) < 0.8, random_values(rng, shape), np.float32(-np.inf))
    bias[..., 1, :] = -np.inf
    check(rng, *operands(rng, *MANY, batch=(2, 3)), bias)


def test_a_query_whose_scores_all_round_to_the_mask_keeps_equal_weights(engine, rng):
    q, k, v = map(dense, operands(rng, *MANY))
    bias = sw.full(MANY[:2], np.finfo(np.float32).min)
    v.requires_grad = bias.requires_grad = True
    attend(q, k, v, bias).backward(sw.ones((2, MANY[0], MANY[3])))
    assert_near(v.grad, np.full(v.shape, MANY[0] / MANY[1]), sw.float32)


@both_schedules
def test_scores_far_apart_and_nan(kernels, rng, sizes):
    q, k, v = operands(rng, *sizes)
    q[:] = np.abs(q)
    k[0, 100], k[1, 0], q[1, 2, 0] = 1e20, 1e20, np.nan
    wanted = np.repeat(v[[0, 1], [100, 0], None], sizes[0], 1)
    wanted[1, 2] = np.nan
    np.testing.assert_array_equal(attend(q, k, v), wanted)


@both_schedules
def test_any_strides_and_batches_that_broadcast(kernels, rng, sizes):
    q, k, v = operands(rng, *sizes, batch=(2, 3))
    check(rng, q[:, :1], k[0], v, make=partial(place, rng), gradients=False)


@pytest.mark.parametrize("dtype", [sw.float16, sw.float64], ids=str)
def test_other_floats(kernels, rng, dtype):
    check(rng, *operands(rng, *FEW, dtype), gradients=False)
    check(rng, *operands(rng, *MANY, dtype), is_causal=True, gradients=False)


@pytest.mark.parametrize(
    "sizes", [(0, 3, 4, 5), (2, 0, 4, 5), (2, 3, 4, 0), (2, 3, 600, 5)], ids=str
)
def test_empty_and_very_wide_heads(rng, sizes):
    check(rng, *operands(rng, *sizes))


@pytest.mark.parametrize("queries", [1, 45])
def test_groups_of_heads_share_keys(kernels, rng, queries):
    q, k, v = operands(rng, queries, *FEW[1:], batch=(2, 6))
    options = {"is_causal": True, "key_length": np.array([140, 50])}
    result = attend(dense(q, "NHWC"), k[:, :2], v[:, :3], enable_gqa=True, **options)
    k, v = k[:, :2].repeat(3, 1), v[:, :3].repeat(2, 1)
    assert_near(result, expected(np.zeros(result.shape), q, k, v, **options)[0], sw.float32)
    assert result.layout == "NHWC"
    result = attend(q, k[:, ::3], k[:, ::3], enable_gqa=True, **options)
    assert_near(result, expected(q, q, k, k, **options)[0], sw.float32)


def test_the_gradients_of_shared_keys_are_summed(engine, torch, rng):
    q, k, v = operands(rng, *MANY, batch=(2, 6))
    arrays = [q, k[:, :2], v[:, :2], random_values(rng, (6, *MANY[:2]))]
    ours = [sw.nn.Parameter(dense(x)) for x in arrays]
    theirs = [torch.tensor(x, dtype=torch.float64, requires_grad=True) for x in arrays]
    for module, tensors in [(F, ours), (torch.nn.functional, theirs)]:
        (module.scaled_dot_product_attention(*tensors, enable_gqa=True) ** 2).sum().backward()
    for x, y in zip(ours, theirs, strict=True):
        assert_near(x.grad, y.grad.numpy(), sw.float32)


@pytest.mark.parametrize("prepare", [lambda f: f, sw.compile], ids=["eager", "compiled"])
def test_gradients_add_up_in_leaves_and_survive_a_write_to_the_result(kernels, rng, prepare):
    arrays, grad = operands(rng, *MANY), random_values(rng, (2, MANY[0], MANY[3]))
    leaves = [sw.nn.Parameter(dense(x)) for x in arrays]

    @prepare
    def accumulate(grad):
        mixed = attend(*leaves)
        mixed += 1
        mixed.backward(grad)

    for _ in range(2):
        accumulate(dense(grad))
    for leaf, wanted in zip(leaves, expected(grad, *arrays)[1:], strict=True):
        assert_near(leaf.grad, 2 * wanted, sw.float32)


def test_a_compiled_step_gives_the_eager_gradients(kernels, rng):
    def loss(q, k, v, length):
        return sw.square(attend(q, k, v, is_causal=True, key_length=length)).sum()

    step, inputs = sw.grad(loss, argnums=(0, 1, 2)), [*map(dense, operands(rng, *MANY))]
    compiled = sw.compile(step)
    for length in map(sw.asarray, (60, 110)):
        for ours, eager in zip(compiled(*inputs, length), step(*inputs, length), strict=True):
            assert_near(ours, eager.numpy(), sw.float32)
    with pytest.raises(sw.BoundsError, match="0 to the 110 keys, not 111"):
        compiled(*inputs, sw.asarray(111))


def test_the_scores_are_never_held(guard_bytes, rng):
    q, k, v = map(dense, operands(rng, 3000, 3000, *MANY[2:], batch=(1,)))
    q.requires_grad = True
    grad = sw.ones_like(v)
    attend(q, k, v).backward(grad)  # compiles
    CPU.pool.trim()  # or memory that it has kept would go unseen
    tracemalloc.start()
    attend(q, k, v, is_causal=True).backward(grad)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert q.nbytes < peak < 3000 * 3000  # a byte for each
