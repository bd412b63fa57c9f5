"""Random programs over random Python state: compiled calls do just what eager ones do."""

import random
import threading
import warnings
from collections import ChainMap, OrderedDict, UserDict, UserList, defaultdict, deque
from contextvars import ContextVar
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest

import stridewise as sw
from tests.compiler.support import Unseen


class Slotted:
    __slots__ = ("k",)


class Settings(dict):
    __getattr__, __setattr__ = dict.__getitem__, dict.__setitem__


# How to make a holder, and how to spell its one variable.
HOLDERS = [
    (SimpleNamespace, "{}.k"),
    (Slotted, "{}.k"),
    (Settings, "{}.k"),
    (threading.local, "{}.k"),
    (sw.nn.Module, "{}.k"),
    (lambda: ModuleType("settings"), "{}.k"),
    (lambda: type("Options", (), {}), "{}.k"),
    (SimpleNamespace, "vars({})['k']"),
    (dict, "{}['k']"),
    (OrderedDict, "{}['k']"),
    (ChainMap, "{}['k']"),
    (UserDict, "{}['k']"),
    (lambda: defaultdict(int), "{}[0]"),
    (lambda: [0] * 3, "{}[1]"),
    (lambda: [0] * 5000, "{}[-1]"),
    (lambda: deque([0]), "{}[0]"),
    (lambda: UserList([0]), "{}[0]"),
]
VALUES = [
    lambda n: n,
    lambda n: n,
    lambda n: bool(n % 2),
    lambda n: sw.full(2, float(n)),
    lambda n: sw.full(2, float(n)),
    lambda n: np.full(2, n, np.float32),
]
READS = [
    "y = y + {}",
    "y = y * 2 - {} * 3",
    "y = twice({}) - y",
    "y = y + sum(v for v in [{}])",
    "y = y + {} + context.get()",
    "y = y + {} + table[1]",
    "y = y - {} * (table / 2)",
    "y = y * table + {}",
    "y += {}",
]
WRITES = [
    "{} = y * 1",
    "{0} = {0} + 1",
    "{0} += 1",
    "{} = True",
    "{} = 4",
    "log.append({} * 1)",
    "y = y + {} + python_numbers.randint(0, 9)",
    "y = y + {} + numpy_numbers.integers(9)",
    "y = y + {} + our_numbers.integers(9, size=2)",
    "table[0] += 1; y = y + {}",
    "x += {}",
]


class World:
    """A function, with its variables; the same for the same seed."""

    def __init__(self, seed):
        self.choices = choices = random.Random(seed)
        self.scope = {
            "__name__": "world",
            "context": ContextVar("context", default=0),
            "log": [],
            "table": np.ones(2, np.float32),
            "twice": lambda v: v * 2,
            "python_numbers": random.Random(seed),
            "numpy_numbers": np.random.default_rng(seed),
            "our_numbers": sw.random.Generator(seed),
            "runs": Unseen(),
        }
        self.places = [self._new_place(name) for name in "abc"]
        lines = choices.choices(READS, k=3) + choices.choices(WRITES, k=choices.choice([0, 1, 2]))
        choices.shuffle(lines)
        body = [line.format(choices.choice(self.places)) for line in lines]
        head = ["def step(x):", "global a, b, c", "runs.append(0)", "y = x * 1"]
        self.source = "\n    ".join([*head, *body, "return y"])
        exec(self.source, self.scope)

    def _new_place(self, place):
        for make, spelling in self.choices.choices(HOLDERS, k=self.choices.randint(0, 3)):
            self._assign(place, make())
            place = spelling.format(place)
        self._assign(place, self.choices.choice(VALUES)(1))
        return place

    def _assign(self, place, value):
        self.scope["value"] = value
        exec(f"{place} = value", self.scope)

    def disturb(self):
        """Change something, as the caller might between two calls."""
        kind, n = self.choices.randrange(8), self.choices.randrange(5)
        if kind < 2:
            self._assign(self.choices.choice(self.places), self.choices.choice(VALUES)(n))
        elif kind == 2:
            self.scope["table"].fill(n)
        elif kind == 3:
            self.scope["context"].set(n)
        elif kind == 4 and hasattr(value := eval(self.places[n % 3], self.scope), "fill"):
            value.fill(n)

    def state(self):
        values = [*(eval(place, self.scope) for place in self.places), *self.scope["log"]]
        return [(type(x), np.asarray(x).tolist()) for x in (*values, self.scope["table"])]


def outcomes(world, step):
    for value in range(8):
        x = sw.full(2, float(value))
        yield step(x).tolist(), x.tolist(), world.state()
        world.disturb()


@pytest.mark.parametrize("seeds", [range(start, start + 40) for start in (0, 40, 80)], ids=str)
def test_results_and_state_are_the_eager_ones(seeds):
    replayed = 0
    for seed in seeds:
        eager, compiled = World(seed), World(seed)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            found = list(outcomes(compiled, sw.compile(compiled.scope["step"])))
        assert found == list(outcomes(eager, eager.scope["step"])), (seed, eager.source)
        assert len(caught) <= 1
        replayed += len(compiled.scope["runs"]) < 8
    assert replayed >= 10
