"""A whole training step does the same compiled as eagerly."""

import pytest

import stridewise as sw
import stridewise.nn.functional as F
from stridewise import nn
from tests.compiler.support import assert_near, counted

OPTIMISERS = {
    "AdamW": lambda parameters: sw.optim.AdamW(parameters, lr=0.01, eps=1e-4),
    "SGD": lambda parameters: sw.optim.SGD(parameters, lr=0.1, momentum=0.9, nesterov=True),
}


class Trainer:
    def __init__(self, optimiser):
        sw.random.seed(0)
        self.model = nn.Sequential(
            *(nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)),
            *(nn.Flatten(), nn.Dropout(0.25), nn.Linear(72, 4)),
        )
        self.optimiser = OPTIMISERS[optimiser](self.model.parameters())

    def accumulate(self, x, labels):
        loss = F.cross_entropy(self.model(x), labels)
        loss.backward()
        return loss

    def update(self):
        norm = nn.utils.clip_grad_norm_(self.model.parameters(), 0.5)
        self.optimiser.step()
        return norm

    def step(self, x, labels):
        self.optimiser.zero_grad()
        return self.accumulate(x, labels) + self.update()

    def state(self):
        grads = [x.grad for x in self.model.parameters() if x.grad is not None]
        saved = (*self.model.state_dict().values(), *self.optimiser.state_dict().values())
        return [x.copy() for x in (*saved, *grads)]


def batch():
    return sw.random.normal(size=(5, 3, 6, 6)), sw.random.integers(4, size=5)


def assert_trains_alike(train, optimiser):
    """`train(trainer, wrap)` yields tensors, and passes to `wrap` what is to be compiled."""

    def history(wrap):
        trainer = Trainer(optimiser)
        return [x for result in train(trainer, wrap) for x in (result, *trainer.state())]

    for actual, expected in zip(history(sw.compile), history(lambda f: f), strict=True):
        assert_near(actual, expected, 1e-4)


@pytest.mark.parametrize("optimiser", OPTIMISERS)
def test_steps_agree_as_settings_and_modes_change(optimiser):
    def train(trainer, wrap):
        step, (group,) = wrap(trainer.step), trainer.optimiser.param_groups
        for number in range(6):
            group["lr"] *= 0.7
            group["weight_decay"] = 0.5 * (number >= 3)
            trainer.model.train(number != 4)
            yield step(*batch())

    assert_trains_alike(train, optimiser)


@pytest.mark.parametrize("set_to_none", [True, False])
def test_gradients_accumulate_over_calls(set_to_none):
    def train(trainer, wrap):
        accumulate, update = wrap(trainer.accumulate), wrap(trainer.update)
        for _ in range(2):
            yield from (accumulate(*batch()) for _ in range(3))
            yield update()
            trainer.optimiser.zero_grad(set_to_none)

    assert_trains_alike(train, "SGD")


def test_a_compiled_model_trains_in_an_eager_loop():
    def train(trainer, wrap):
        model = wrap(trainer.model)
        for _ in range(3):
            x, labels = batch()
            trainer.optimiser.zero_grad()
            F.cross_entropy(model(x), labels).backward()
            yield trainer.update()

    assert_trains_alike(train, "SGD")


def test_a_schedule_and_a_checkpoint_cause_no_tracing():
    trainer = Trainer("AdamW")
    step, runs = counted(trainer.step)
    for rate in (0.1, 0.05, 0.01):
        trainer.optimiser.param_groups[0]["lr"] = rate
        step(*batch())
        for owner in (trainer.model, trainer.optimiser):
            owner.load_state_dict({name: x.copy() for name, x in owner.state_dict().items()})
    assert len(runs) == 1
    assert trainer.model[1].num_batches_tracked.item() == 3
