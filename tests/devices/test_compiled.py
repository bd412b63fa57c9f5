import numpy as np
import pytest

import stridewise as sw
import stridewise.nn.functional as F
from stridewise import nn


def test_frames_from_the_host_are_normalised_in_one_kernel(device, rng, capsys):
    mean = sw.asarray([0.4, 0.5, 0.6], device=device)[:, None, None]

    @sw.compile
    def normalise(frames):
        x = sw.from_physical(frames, "NHWC").to(device, dtype=sw.float32, layout="NCHW")
        return x / 255 - mean

    for _ in range(2):
        frames = rng.integers(256, size=(2, 5, 7, 3), dtype=np.uint8)
        result = normalise(frames)
        assert (result.device, result.layout) == (device, "NCHW")
        expected = frames.transpose(0, 3, 1, 2) / 255 - mean.numpy()
        np.testing.assert_allclose(result.numpy(), expected, atol=1e-6)
    normalise.explain(frames)
    assert "kernels: 1;" in capsys.readouterr().out


def test_results_and_writes_come_back_to_the_host(device):
    total = sw.zeros(5)

    @sw.compile
    def double(x):
        doubled = (x * 2).to("cpu")
        total[1:4] += doubled
        return doubled

    x = sw.asarray([1.0, 2.0, 3.0], device=device)
    first, _ = double(x), double(x)
    assert (first.device, first.tolist()) == ("cpu", [2, 4, 6])
    assert total.tolist() == [0, 4, 8, 12, 0]


def test_queued_calls_each_keep_their_own_tensors_and_numbers(device):
    centred = sw.compile(lambda x, factor: (x - x.mean()) * factor)
    rows = np.float32([[0, 2], [4, 0], [1, 7], [9, 1]])
    inputs = [*sw.asarray(rows, device=device), *(sw.asarray(x, device=device) for x in rows)]
    results = [centred(x, sw.asarray(float(i))) for i, x in enumerate(inputs)]
    assert [x.tolist()[0] for x in results] == [0, 2, -6, 12, -4, 10, -18, 28]


def test_draws_on_a_device_advance_as_the_cpus_do(device):
    draw = sw.compile(lambda: sw.random.uniform(size=6, device=device))
    sw.random.seed(3)
    expected = [sw.random.uniform(size=6).tolist() for _ in range(3)]
    sw.random.seed(3)
    assert [draw().tolist() for _ in range(3)] == expected


def test_a_bad_index_stops_a_compiled_call_before_its_later_writes(device):
    table, state = sw.ones((4, 2), device=device), sw.zeros((1, 2), device=device)

    @sw.compile
    def add_row(rows):
        state.copy_from(state + F.embedding(rows, table))

    with pytest.raises(IndexError, match="row 9"):
        add_row(sw.asarray([9], device=device))
    assert state.tolist() == [[0, 0]]


def test_an_operation_without_a_kernel_is_named(device):
    with pytest.raises(sw.DeviceError, match="median"):
        sw.compile(sw.median)(sw.ones(3, device=device))


def test_a_compiled_training_step_follows_the_cpus_eager_one(device, rng):
    images, classes = rng.standard_normal((4, 2, 4, 4), dtype=np.float32), [0, 1, 2, 1]

    def losses(where, prepare):
        sw.random.seed(0)
        layers = nn.Conv2d(2, 3, 3, padding=1), nn.ReLU(), nn.Flatten(), nn.Linear(48, 3)
        model = nn.Sequential(*layers).to(where)
        optimizer = sw.optim.SGD(model.parameters(), lr=0.1)

        @prepare
        def step(x, y):
            optimizer.zero_grad()
            loss = F.cross_entropy(model(x), y)
            loss.backward()
            optimizer.step()
            return loss

        batch = sw.asarray(images, device=where), sw.asarray(classes, device=where)
        return [step(*batch).item() for _ in range(4)]

    np.testing.assert_allclose(losses(device, sw.compile), losses("cpu", lambda f: f), rtol=1e-4)
