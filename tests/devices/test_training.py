"""Networks, losses and optimisers follow the CPU."""

import numpy as np
import pytest

import stridewise as sw
import stridewise.nn.functional as F
from stridewise import nn
from tests.devices.families import operands, with_gradients
from tests.devices.support import assert_like_the_cpus
from tests.examples.conftest import (  # noqa: F401
    album,
    classify,
    command,
    published_labels,
    published_weights,
    resnet,
)


def trained(device):
    """Return the losses of three steps, and then the state of the model and the optimiser."""
    sw.random.seed(0)
    model = nn.Sequential(
        *(nn.Conv2d(3, 4, 3, padding=1, bias=False), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Dropout(0.25), nn.Linear(48, 5)),
    ).to(device)
    optimizer, losses = sw.optim.AdamW(model.parameters(), lr=0.01), []
    (x,) = operands(device, (6, 3, 6, 8), layout="NHWC")
    classes = sw.asarray([0, 1, 2, 3, 4, 1], device=device)
    for _ in range(3):
        optimizer.zero_grad()
        loss = F.cross_entropy(model(x), classes)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        losses.append(loss.detach())
    state = [x for tensors in optimizer.state.values() for x in tensors.values()]
    return *losses, *model.state_dict().values(), *state


def test_training_follows_the_cpu(device):
    found = trained(device)
    assert_like_the_cpus(found, trained("cpu"), device)
    assert found[2].item() < found[0].item()


FUNCTIONS = {
    "embedding": lambda x: F.embedding(sw.asarray([2, 0, 2], device=x.device), x[0, 0], 0),
    "attention": lambda x: F.scaled_dot_product_attention(x, x, x, is_causal=True),
    "pad": lambda x: F.pad(x, (1, 2), "reflect"),
    "interpolate": lambda x: F.interpolate(x, (3, 7), mode="bilinear"),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions_make_their_constants_on_the_device(device, name):
    found, expected = (
        with_gradients(FUNCTIONS[name], *operands(where, (1, 1, 3, 4))) for where in (device, "cpu")
    )
    assert_like_the_cpus(found, expected, device)


def test_a_class_out_of_range_is_refused(device):
    assert F.one_hot(sw.asarray([1, 0], device=device), 2).tolist() == [[0, 1], [1, 0]]
    with pytest.raises(IndexError, match="7"):
        F.cross_entropy(
            sw.asarray(np.ones((2, 3), "f4"), device=device), sw.asarray([1, 7], device=device)
        )


@pytest.mark.usefixtures("published_weights", "published_labels")
def test_the_example_gives_the_cpus_labels(device, classify, command, album):  # noqa: F811
    arguments = (album / "chelsea.png", "--top", "1")
    status, lines, errors = command(classify, *arguments, "--device", device)
    assert (status, lines, errors) == command(classify, *arguments)
    assert lines[1].endswith("Egyptian cat")


def test_the_example_explains_a_missing_device(classify, command):  # noqa: F811
    status, lines, (error,) = command(classify, "cat.png", "--device", "tpu")
    assert (status, lines) == (1, [])
    assert "cannot use the device 'tpu'" in error
