"""Which numbers a seed gives: Threefry's, whatever the layout, engine or number of threads."""

import copy
import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import stridewise as sw
from stridewise.random import Generator
from stridewise.tensors.calls import kernels_from
from tests.support import assert_same, place

SHAPE = (3, 19, 23, 29)
DRAWS = {
    "uniform": lambda source, **options: source.uniform(-2.0, 3.0, **options),
    "normal": lambda source, **options: source.normal(1.0, 2.0, **options),
    "integers": lambda source, **options: source.integers(-5, 1000, **options),
}


def bits(generator, size):
    return generator.integers(2**64, size=size, dtype=sw.uint64).tolist()


# The known answers of the Random123 library for Threefry-2x32 with 20 rounds, low word first.
@pytest.mark.parametrize(
    ("counter", "key", "answer"),
    [
        ((0, 0), (0, 0), (0x6B200159, 0x99BA4EFE)),
        ((0xFFFFFFFF, 0xFFFFFFFF), (0xFFFFFFFF, 0xFFFFFFFF), (0x1CB996FC, 0xBB002BE7)),
        ((0x243F6A88, 0x85A308D3), (0x13198A2E, 0x03707344), (0xC4923A9C, 0x483DF7A0)),
    ],
)
@pytest.mark.parametrize("position", [0, 37])
def test_the_bits_are_threefrys_known_answers(engine, counter, key, answer, position):
    counter, key, answer = (low + (high << 32) for low, high in (counter, key, answer))
    generator = Generator(key)
    generator.state[1] = (counter - position) % 2**64
    assert bits(generator, 67)[position] == answer
    assert generator.state.tolist() == [key, (counter - position + 67) % 2**64]


@pytest.mark.parametrize("name", DRAWS)
def test_values_are_the_same_in_any_layout(engine, name):
    expected = DRAWS[name](Generator(1), size=math.prod(SHAPE)).reshape(SHAPE)
    for layout in ("NCHW", "NHWC"):
        drawn = DRAWS[name](Generator(1), size=SHAPE, layout=layout)
        assert drawn.layout == layout
        assert_same(drawn, expected)


@pytest.mark.parametrize("name", DRAWS)
def test_values_are_the_same_on_any_number_of_threads(name):
    before, drawn = sw.get_num_threads(), set()
    try:
        for count in (1, 2, 5):
            sw.set_num_threads(count)
            drawn.add(DRAWS[name](Generator(1), size=300_007).numpy().tobytes())
    finally:
        sw.set_num_threads(before)
    assert len(drawn) == 1


@pytest.mark.parametrize("name", DRAWS)
def test_both_engines_give_the_same_values_but_for_the_rounding_of_normal_deviates(name):
    drawn = []
    for work in (0, math.inf):
        with kernels_from(work):
            drawn.append(DRAWS[name](Generator(1), size=SHAPE).numpy())
    np.testing.assert_allclose(*drawn, rtol=0, atol=4e-6 if name == "normal" else 0)


@pytest.mark.parametrize("name", DRAWS)
def test_out_fills_any_view_with_the_same_values(rng, name):
    expected = DRAWS[name](Generator(1), size=(3, 4, 5))
    out = place(rng, np.zeros(expected.shape, expected.dtype))
    assert DRAWS[name](Generator(1), out=out) is out
    assert_same(out, expected)


def test_draws_continue_one_stream():
    generator = Generator(5)
    assert bits(generator, 3) + bits(generator, 0) + bits(generator, 4) == bits(Generator(5), 7)


@pytest.mark.parametrize("name", DRAWS)
def test_the_functions_draw_from_a_default_generator_that_others_leave_alone(name):
    sw.random.seed(7)
    expected = DRAWS[name](Generator(7), size=9)
    assert_same(DRAWS[name](sw.random, size=9), expected)
    assert DRAWS[name](sw.random, size=9).tolist() != expected.tolist()


def test_generators_without_a_seed_differ():
    assert bits(Generator(), 2) != bits(Generator(), 2)


def test_a_copied_state_resumes_the_stream(tmp_path):
    generator, resumed = Generator(2**64 - 3), Generator()
    generator.normal(size=5)
    sw.save(tmp_path / "state.npy", generator.state)
    resumed.state.copy_from(sw.load(tmp_path / "state.npy"))
    twins = [resumed, copy.deepcopy(generator), pickle.loads(pickle.dumps(generator))]
    expected = bits(generator, 4)
    assert [bits(twin, 4) for twin in twins] == [expected] * 3


def test_threads_that_share_a_generator_share_out_its_stream():
    generator = Generator(3)
    with ThreadPoolExecutor(4) as workers:
        drawn = [x for part in workers.map(bits, [generator] * 200, [5] * 200) for x in part]
    assert sorted(drawn) == sorted(bits(Generator(3), 1000))


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda g: g.seed(-1), sw.ArgumentError),
        (lambda g: g.seed(2**64), sw.ArgumentError),
        (lambda g: g.seed(0.5), sw.DTypeError),
        (lambda g: g.uniform(1, 0), sw.ArgumentError),
        (lambda g: g.uniform(0, math.inf), sw.ArgumentError),
        (lambda g: g.uniform(0, math.nan), sw.ArgumentError),
        (lambda g: g.uniform(size=-1), sw.ShapeError),
        (lambda g: g.uniform(dtype=sw.int32), sw.DTypeError),
        (lambda g: g.uniform(size=2, out=sw.zeros(2)), sw.ArgumentError),
        (lambda g: g.uniform(out=sw.broadcast_to(0.0, 2)), sw.ReadOnlyError),
        (lambda g: g.normal(0, -1), sw.ArgumentError),
        (lambda g: g.normal(0, np.float32(-1)), sw.ArgumentError),
        (lambda g: g.normal(sw.zeros((2, 3)), size=3), sw.ShapeError),
        (lambda g: g.normal(dtype=sw.complex64), sw.DTypeError),
        (lambda g: g.integers(3, 3), sw.ArgumentError),
        (lambda g: g.integers(257, dtype=sw.uint8), sw.ArgumentError),
        (lambda g: g.integers(2.5), sw.DTypeError),
        (lambda g: g.integers(2, dtype=sw.float32), sw.DTypeError),
        (lambda g: g.permutation(-1), sw.ShapeError),
    ],
)
def test_a_mistake_is_refused_and_draws_nothing(call, error):
    generator = Generator(1)
    with pytest.raises(error):
        call(generator)
    assert generator.state.tolist() == [1, 0]


@pytest.mark.parametrize("count", [1, 100, (1 << 18) + 3, 1 << 32])
def test_integers_are_the_remainders_of_the_raw_bits(engine, count):
    bits = sw.random.Generator(5).integers(0, 1 << 64, 99, dtype=sw.uint64).tolist()
    for low in (0, -7):
        drawn = sw.random.Generator(5).integers(low, low + count, 99)
        assert drawn.tolist() == [low + x % count for x in bits]
