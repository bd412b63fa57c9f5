"""Adam under each schedule, against PyTorch: eagerly, compiled and resumed."""

import numpy as np
import pytest

import stridewise as sw
from tests.compiler.support import counted

SCHEDULES = {
    "StepLR": (3, 0.5),
    "CosineAnnealingLR": (4, 0.001),
    "LambdaLR": (lambda n: min((n + 1) / 4, 0.9**n),),
}
STEPS = 14


class Run:
    def __init__(self, library, *names):
        self.weights = [library.nn.Parameter(library.ones(3, dtype=library.float64)) for _ in "ab"]
        groups = [{"params": self.weights[:1]}, {"params": self.weights[1:], "lr": 0.3}]
        self.optimizer = library.optim.Adam(groups, lr=0.1, weight_decay=0.2)
        kinds = library.optim.lr_scheduler
        self.schedules = [getattr(kinds, name)(self.optimizer, *SCHEDULES[name]) for name in names]

    def descend(self):
        self.optimizer.zero_grad()
        ((self.weights[0] * self.weights[1] - 3) ** 2).sum().backward()
        self.optimizer.step()

    def advance(self):
        for schedule in self.schedules:
            schedule.step()

    def step(self):
        self.descend()
        self.advance()

    def numbers(self):
        return [*self.schedules[-1].get_last_lr(), *(x.tolist()[0] for x in self.weights)]


def assert_follows(ours, step, theirs):
    for _ in range(STEPS):
        step()
        theirs.step()
        np.testing.assert_allclose(ours.numbers(), theirs.numbers(), 1e-10)


@pytest.mark.parametrize("names", [*zip(SCHEDULES), ("StepLR", "CosineAnnealingLR")], ids=str)
def test_rates_and_weights_are_pytorchs(torch, names):
    ours = Run(sw, *names)
    assert_follows(ours, ours.step, Run(torch, *names))
    assert ours.schedules[0].last_epoch == STEPS


@pytest.mark.parametrize("name", SCHEDULES)
def test_a_schedule_causes_no_tracing(torch, name):
    ours = Run(sw, name)
    is_inside = name != "LambdaLR"
    compiled, runs = counted(ours.step if is_inside else ours.descend)
    assert_follows(ours, lambda: (compiled(), is_inside or ours.advance()), Run(torch, name))
    assert len(runs) <= 2  # with and without gradients from the step before


def test_a_function_inside_a_trace_says_where_it_belongs():
    with pytest.raises(sw.TraceError, match="outside the compiled function"):
        sw.compile(Run(sw, "LambdaLR").advance)()


@pytest.mark.parametrize("name", SCHEDULES)
def test_a_saved_schedule_resumes(tmp_path, name):
    first, second = Run(sw, name), Run(sw, name)
    for _ in range(3):
        first.advance()
    sw.save(tmp_path / "schedule.safetensors", first.schedules[0].state_dict())
    second.schedules[0].load_state_dict(sw.load_all(tmp_path / "schedule.safetensors"))
    assert_follows(second, second.step, first)


def test_misuse_is_named():
    run, kinds = Run(sw, "StepLR"), sw.optim.lr_scheduler
    with pytest.raises(sw.ArgumentError, match="step_size must be at least 1"):
        kinds.StepLR(run.optimizer, 0)
    with pytest.raises(sw.ArgumentError, match="or 2 of them"):
        kinds.LambdaLR(run.optimizer, [abs])
    with pytest.raises(sw.ArgumentError, match=r"not -0\.1"):
        kinds.LambdaLR(run.optimizer, lambda n: -1)
    run.optimizer.add_param_group({"params": sw.nn.Parameter([1.0])})
    with pytest.raises(sw.ArgumentError, match="made for 2 groups"):
        run.advance()
