"""Checks that need two MPI ranks. `test_mpi.py` runs them all in one launch."""

import sys

import numpy as np
import pytest
from mpi4py import MPI

import stridewise as sw
import stridewise.nn.functional as F
from stridewise import nn
from stridewise.optim import average_gradients, broadcast_state, parallel
from tests.tensors.support import assert_same, counting

RANK = MPI.COMM_WORLD.rank


def with_gradient(values, **options):
    x = nn.Parameter(sw.zeros(np.shape(values), **options))
    x.grad = sw.asarray(values)
    return x


def network(seed):
    sw.random.seed(seed)
    return nn.Sequential(nn.Conv2d(3, 4, 3), nn.Tanh(), nn.Flatten(), nn.Linear(4 * 3 * 3, 5))


def train(model, images, labels, after_backward):
    optimizer = sw.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    for _ in range(8):
        optimizer.zero_grad()
        F.cross_entropy(model(images), labels).backward()
        after_backward(model.parameters())
        optimizer.step()
    return np.concatenate([x.numpy().ravel() for x in model.state_dict().values()])


def check_half_batches_reach_the_weights_of_the_whole():
    rng = np.random.default_rng(0)
    images = sw.asarray(rng.standard_normal((16, 3, 5, 5), np.float32))
    labels = sw.asarray(rng.integers(5, size=16))
    whole = train(network(0), images, labels, list)

    model, half = network(RANK), slice(8 * RANK, 8 * RANK + 8)
    broadcast_state(model.state_dict())
    shared = train(model, images[half], labels[half], average_gradients)
    np.testing.assert_allclose(shared, whole, atol=1e-6)
    np.testing.assert_array_equal(*MPI.COMM_WORLD.allgather(shared))
    assert abs(train(network(0), images[half], labels[half], list) - whole).max() > 0.01


def check_ranks_may_differ_in_layout_and_device():
    layout, device = [("NCHW", "cpu"), ("NHWC", sys.argv[1])][RANK]
    values = counting(2, 3, 4, 5)
    x = with_gradient(values * (1 + 2 * RANK), layout=layout, device=device)
    grad = x.grad
    average_gradients([x])
    assert x.grad is grad
    assert (grad.layout, grad.device) == (layout, device)
    assert_same(grad, 2 * values)
    for root in (1, 0):
        with sw.no_grad():
            x.copy_from(values + RANK)
        broadcast_state([x], root=root)
        assert_same(x.detach(), values + root)


def check_each_dtype_keeps_its_range_and_precision():
    tops = {sw.float16: 2.0**15, sw.bfloat16: 2.0**100, sw.float32: 3.0, sw.float64: 1 + 2.0**-40}
    given = [with_gradient(np.array(top * (1.5 - RANK)), dtype=d) for d, top in tops.items()]
    average_gradients(iter(given))
    assert {x.grad.dtype: x.grad.item() for x in given} == tops


def check_a_missing_gradient_counts_as_zero_unless_all_lack_it():
    some, none = nn.Parameter(sw.ones(3)), nn.Parameter(sw.ones(2))
    frozen, empty = nn.Parameter(sw.ones(2), False), with_gradient(np.ones((0, 2)))
    if RANK:
        some.grad = [2.0, 4.0, 6.0]
    average_gradients([none, some, frozen, empty])
    assert (some.grad.tolist(), none.grad, frozen.grad) == ([1, 2, 3], None, None)


def check_the_steps_around_it_may_be_compiled():
    x = nn.Parameter(sw.zeros(2))
    optimizer = sw.optim.SGD([x], lr=1)
    learn = sw.compile(lambda: (x * (1 + 2 * RANK)).sum().backward())
    update = sw.compile(optimizer.step)
    for _ in range(3):
        optimizer.zero_grad()
        learn()
        average_gradients([x])
        update()
    assert x.tolist() == [-6, -6]


def check_a_communicator_limits_who_takes_part():
    x = with_gradient([float(RANK)])
    average_gradients([x], comm=MPI.COMM_SELF)
    broadcast_state([x.grad], comm=MPI.COMM_SELF)
    assert x.grad.item() == RANK


def check_long_messages_go_in_pieces():
    x = with_gradient(counting(10) * 2 * RANK)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(parallel, "_MESSAGE_SIZE", 3)
        average_gradients([x])
    assert_same(x.grad, counting(10))


def check_a_state_of_any_dtypes_is_broadcast():
    dtypes = (sw.bool, sw.int64, sw.bfloat16, sw.float8_e5m2, sw.complex64)
    state = {dtype.name: sw.full((2,), RANK, dtype=dtype) for dtype in dtypes}
    broadcast_state(state, root=1)
    assert [x.tolist() for x in state.values()] == [[1, 1]] * len(dtypes)


def check_disagreement_raises_on_every_rank():
    x = with_gradient([float(RANK)] * 2)
    for other, fault in [
        ([x, x], "rank 0 has nothing more"),
        ([with_gradient([1.0])], r"rank 0 has float32 \(2,\).*\n.*rank 1 has float32 \(1,\)"),
        ([with_gradient([1.0, 1.0], dtype=sw.float64)], "rank 1 has float64"),
        ([x.detach()], "requiring gradients"),
        (None, "rank 1 has a NoneType"),
    ]:
        with pytest.raises(sw.ArgumentError, match=fault):
            average_gradients(other if RANK else [x])
    with pytest.raises(sw.ArgumentError, match="rank 1 has a call of broadcast_state"):
        (broadcast_state if RANK else average_gradients)([x])
    with pytest.raises(sw.ArgumentError, match="from rank 1"):
        broadcast_state([x], root=RANK)
    assert x.grad.tolist() == [RANK] * 2


def check_mistakes_that_all_ranks_make():
    model = network(0)
    with pytest.raises(sw.ArgumentError, match=r"model.parameters\(\)"):
        average_gradients(model.state_dict())
    with pytest.raises(sw.DTypeError, match="a Conv2d"):
        broadcast_state(model)
    with pytest.raises(sw.ArgumentError, match="no rank 2"):
        broadcast_state(model.parameters(), root=2)
    with pytest.raises(sw.ReadOnlyError):
        broadcast_state([sw.asarray(b"abc")])

    def step(x):
        (x * x).sum().backward()
        average_gradients([x])

    with pytest.warns(UserWarning, match="runs eagerly, because it uses `average_gradients`"):
        sw.compile(step)(x := nn.Parameter(sw.ones(2)))
    assert x.grad.tolist() == [2, 2]


if __name__ == "__main__":
    for name, check in list(globals().items()):
        if name.startswith("check_"):
            check()
    if MPI.COMM_WORLD.gather("passed") == ["passed"] * 2:
        print("both passed")
