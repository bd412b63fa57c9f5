"""Compiled draws go on with the eager sequence."""

from concurrent.futures import ThreadPoolExecutor

import stridewise as sw


def draw():
    return sw.random.uniform(size=8)


def test_draws_advance_on_any_thread_and_reseeding_repeats_them():
    fast = sw.compile(draw)
    sw.random.seed(3)
    expected = [draw().tolist() for _ in range(6)]
    assert len(set(map(tuple, expected))) == 6
    for _ in range(2):
        sw.random.seed(3)
        with ThreadPoolExecutor(1) as worker:
            drawn = [fast() for _ in range(3)] + [worker.submit(fast).result() for _ in range(3)]
        assert [x.tolist() for x in drawn] == expected


def test_functions_on_several_threads_never_share_a_draw():
    functions = [sw.compile(draw) for _ in range(4)]
    for function in functions:
        function()
    sw.random.seed(0)
    with ThreadPoolExecutor(4) as workers:
        batches = list(workers.map(lambda f: [f().tolist() for _ in range(500)], functions))
    sw.random.seed(0)
    expected = sw.random.uniform(size=(2000, 8)).tolist()
    assert sorted(row for batch in batches for row in batch) == sorted(expected)


def test_like_draws_differ_and_unused_ones_still_advance():
    def function(generator):
        generator.uniform(size=5)
        return [generator.uniform(size=8), generator.uniform(size=8), generator.permutation(9)]

    fast, ours, theirs = sw.compile(function), sw.random.Generator(1), sw.random.Generator(1)
    for _ in range(2):
        assert [x.tolist() for x in fast(ours)] == [x.tolist() for x in function(theirs)]


def test_seeding_inside_happens_at_each_call():
    def function():
        sw.random.seed(4)
        return draw() + sw.random.Generator(5).uniform(size=8)

    fast = sw.compile(function)
    assert fast().tolist() == fast().tolist() == function().tolist()
