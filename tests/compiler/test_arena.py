"""`plan_arena`, against a search through all offsets."""

from stridewise.backends.pool import ALIGNMENT
from stridewise.transforms.compiler.passes.arena import plan_arena


def test_each_temporary_takes_the_lowest_gap_that_is_free_for_its_life(rng):
    for _ in range(300):
        count = int(rng.integers(1, 25))
        touched = [rng.integers(count + 2, size=3).tolist() for _ in range(rng.integers(1, 40))]
        sizes = dict(enumerate(rng.integers(5 * ALIGNMENT, size=count).tolist()))
        arena = plan_arena(touched, sizes)

        used = dict.fromkeys(slot for slots in touched for slot in slots if slot in sizes)
        taken = [set() for _ in touched]  # at each moment, in units of the alignment
        for slot in sorted(used, key=lambda slot: -sizes[slot]):
            moments = [moment for moment, slots in enumerate(touched) if slot in slots]
            life, units = taken[moments[0] : moments[-1] + 1], -(-sizes[slot] // ALIGNMENT)
            busy, start = set().union(*life), 0
            while not busy.isdisjoint(range(start, start + units)):
                start += 1
            assert arena.offsets[slot] == start * ALIGNMENT
            for at_moment in life:
                at_moment.update(range(start, start + units))
        assert arena.offsets.keys() == used.keys()
        assert arena.least == max(map(len, taken)) * ALIGNMENT
        assert arena.nbytes == (max(set().union(*taken), default=-1) + 1) * ALIGNMENT


def test_a_chain_needs_room_for_two():
    arena = plan_arena([[i, i + 1] for i in range(100)], dict.fromkeys(range(101), 1024))
    assert arena.nbytes == arena.least == 2048


def test_no_launches_need_no_arena():
    assert plan_arena([], {}) == ({}, 0, 0)
