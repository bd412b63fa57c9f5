"""Each layer against PyTorch's, made from the same arguments."""

import numpy as np
import pytest

import stridewise as sw
from stridewise import nn
from tests.nn.twins import assert_near, assert_twins

IMAGES, SIGNALS, VOLUMES = (3, 4, 7, 6), (3, 4, 9), (2, 4, 5, 4, 6)
CASES = [
    ("Linear", (4, 5), {}, (3, 4)),
    ("Linear", (4, 5, False), {}, (4,)),
    ("Conv1d", (4, 6, 3, 2, 1), {}, SIGNALS),
    ("Conv1d", (4, 6, 4), {"padding": "same", "padding_mode": "circular"}, SIGNALS),
    ("Conv2d", (4, 6, 3), {"padding": "same", "bias": False}, IMAGES),
    ("Conv2d", (4, 6, (3, 2), (2, 1), (1, 0), (1, 2), 2), {}, IMAGES),
    ("Conv2d", (4, 6, 3), {"padding": (1, 2), "padding_mode": "reflect"}, IMAGES),
    ("ConvTranspose2d", (4, 6, 3, 2, 1, 1, 2, True, (1, 2)), {}, IMAGES),
    ("BatchNorm1d", (4,), {}, (5, 4)),
    ("BatchNorm1d", (4,), {"momentum": None, "affine": False}, SIGNALS),
    ("BatchNorm2d", (4, 1e-3, 0.3), {}, IMAGES),
    ("BatchNorm2d", (4,), {"track_running_stats": False}, IMAGES),
    ("LayerNorm", ((7, 6),), {}, IMAGES),
    ("LayerNorm", (9,), {"bias": False}, SIGNALS),
    ("LayerNorm", (9, 1e-2, False), {}, SIGNALS),
    ("GroupNorm", (2, 4), {}, IMAGES),
    ("GroupNorm", (4, 4, 1e-2, False), {}, SIGNALS),
    ("Embedding", (5, 3, -2), {}, (4, 6)),
    ("Dropout", (1.0,), {}, IMAGES),
    *[(name, (), {}, IMAGES) for name in ("ReLU", "GELU", "SiLU", "Sigmoid", "Tanh", "Identity")],
    ("GELU", ("tanh",), {}, IMAGES),
    ("Hardtanh", (-0.5, 0.7), {}, IMAGES),
    ("Softmax", (1,), {}, IMAGES),
    ("LogSoftmax", (-1,), {}, IMAGES),
    ("MaxPool2d", (2,), {}, IMAGES),
    ("MaxPool2d", (3, 2, 1, (1, 2)), {"ceil_mode": True}, IMAGES),
    ("AvgPool2d", (3, 2, 1, True, False), {}, IMAGES),
    ("AdaptiveAvgPool2d", ((3, None),), {}, IMAGES),
    ("Upsample", (), {"scale_factor": 2}, IMAGES),
    ("Upsample", ((9, 4), None, "bilinear", True), {}, IMAGES),
    ("Flatten", (), {}, IMAGES),
    ("Flatten", (0, 2), {}, IMAGES),
    *[(name, (), {}, IMAGES) for name in ("ReLU6", "Hardsigmoid", "Hardswish", "Mish", "PReLU")],
    ("LeakyReLU", (0.2,), {}, IMAGES),
    ("ELU", (0.7,), {}, IMAGES),
    ("Softplus", (2.0, 1.5), {}, IMAGES),
    ("PReLU", (4,), {}, SIGNALS),
    ("RMSNorm", ((7, 6),), {}, IMAGES),
    ("RMSNorm", (9, 1e-2, False), {}, SIGNALS),
    ("BatchNorm3d", (4,), {}, VOLUMES),
    ("InstanceNorm1d", (4,), {}, SIGNALS[1:]),
    ("InstanceNorm2d", (4, 1e-3, 0.3, True, True), {}, IMAGES),
    ("InstanceNorm3d", (4,), {"affine": True}, VOLUMES),
    ("PixelShuffle", (2,), {}, IMAGES),
    ("PixelShuffle", (2,), {}, (2, 3, 8, 1, 5)),
    ("PixelUnshuffle", (3,), {}, (2, 4, 3, 6)),
    ("PixelUnshuffle", (2,), {}, (3, 4, 6)),
    ("Unfold", ((3, 2), (1, 2), (2, 1), (2, 1)), {}, IMAGES),
    ("Unfold", (2,), {}, IMAGES[1:]),
    ("Conv3d", (4, 6, (3, 2, 1), (2, 1, 2), (1, 0, 2), (1, 2, 1), 2), {}, VOLUMES),
    ("Conv3d", (4, 6, 3), {"padding": "same", "dilation": 2, "bias": False}, VOLUMES[1:]),
    ("Conv3d", (4, 4, 3), {"padding": 1, "padding_mode": "replicate", "groups": 4}, VOLUMES),
    ("ConvTranspose1d", (4, 6, 3, 2, 1, 1, 2, True, 2), {}, SIGNALS),
    (
        "ConvTranspose3d",
        (4, 6, (3, 2, 2), (2, 1, 3), 1, (1, 0, 2), 2, True, (2, 1, 1)),
        {},
        VOLUMES,
    ),
    ("ConvTranspose3d", (4, 2, 2, 3), {"bias": False}, VOLUMES[1:]),
    ("MaxPool1d", (3, 2, 1, 2), {"ceil_mode": True}, SIGNALS),
    ("MaxPool1d", (2,), {}, SIGNALS[1:]),
    ("MaxPool3d", ((3, 2, 3), 2, 1, (2, 1, 1)), {"ceil_mode": True}, VOLUMES),
    ("MaxPool3d", (2,), {}, VOLUMES[1:]),
    ("AvgPool1d", (4, 3, 1, True, False), {}, SIGNALS),
    ("AvgPool3d", ((2, 3, 3), 2, 1, True, False), {}, VOLUMES),
    ("AvgPool3d", (3, 2, 1, True), {}, VOLUMES[1:]),
    ("AvgPool3d", (2,), {"divisor_override": 3}, VOLUMES),
    *[
        (f"Adaptive{kind}Pool{len(shape) - 2}d", (size,), {}, shape)
        for kind in ("Avg", "Max")
        for shape, size in [(SIGNALS, 4), (IMAGES, 1), (IMAGES, (9, 4)), (VOLUMES, (3, None, 4))]
    ],
]


def test_every_layer_has_a_case():
    forwards = {name: getattr(getattr(nn, name), "forward", None) for name in nn.__all__}
    layers = {name for name, f in forwards.items() if f and ".layers." in f.__module__}
    elsewhere = {name for name in layers if name.endswith(("Loss", "Attention"))}
    assert layers - {name for name, *_ in CASES} == elsewhere


@pytest.mark.parametrize(("name", "args", "options", "shape"), CASES, ids=[c[0] for c in CASES])
def test_values_gradients_and_state(torch, rng, name, args, options, shape):
    ours = getattr(nn, name)(*args, **options).to(dtype=sw.float64)
    theirs = getattr(torch.nn, name)(*args, **options).double()
    for parameter in theirs.parameters():
        parameter.data = torch.tensor(rng.standard_normal(parameter.shape))
    assert list(ours.state_dict()) == list(theirs.state_dict())
    ours.load_state_dict(theirs.state_dict())
    tolerance = 1e-7 if name == "Hardsigmoid" else 1e-10  # PyTorch's slope is a float32
    for training in (True, True, False):
        x = rng.integers(5, size=shape) if name == "Embedding" else rng.standard_normal(shape)
        assert_twins(torch, ours.train(training), theirs.train(training), x, tolerance=tolerance)
    for parameter, twin in zip(ours.parameters(), theirs.parameters(), strict=True):
        assert_near(parameter.grad, twin.grad)
    for buffer, twin in zip(ours.buffers(), theirs.buffers(), strict=True):
        assert_near(buffer, twin)


@pytest.mark.parametrize(
    ("make", "fan_in"),
    [
        (lambda: nn.Linear(16, 200), 16),
        (lambda: nn.Conv1d(4, 200, 5, groups=2), 10),
        (lambda: nn.Conv2d(2, 200, (3, 2)), 12),
        (lambda: nn.ConvTranspose2d(2, 200, 2, groups=2), 400),
    ],
)
def test_weights_start_uniform_within_pytorchs_bound(make, fan_in):
    sw.random.seed(0)
    for parameter in make().parameters():
        values = parameter.detach().numpy() * fan_in**0.5
        assert -1 <= values.min() < -0.95
        assert 0.95 < values.max() <= 1
        assert values.std() == pytest.approx(3**-0.5, rel=0.1)


def test_embeddings_start_normal_but_for_the_padding():
    sw.random.seed(0)
    table = nn.Embedding(100, 30, padding_idx=0).weight.detach()
    assert not table[0].any()
    assert table[1:].std().item() == pytest.approx(1, rel=0.05)


def test_batch_norm_counts_in_place_and_only_what_it_accepts():
    layer = nn.BatchNorm1d(1)
    count = layer.num_batches_tracked
    assert layer([[1.0], [3.0]]).tolist() == [[pytest.approx(n, abs=1e-4)] for n in (-1, 1)]
    with pytest.raises(sw.ShapeError, match="several values"):
        layer([[1.0]])
    layer.eval()([[1.0]])
    assert count is layer.num_batches_tracked
    assert count.item() == 1
    np.testing.assert_allclose([layer.running_mean.item(), layer.running_var.item()], [0.2, 1.1])


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: nn.Linear(0, 3), "in_features must be at least 1, not 0"),
        (lambda: nn.Linear(2.5, 3), "2.5"),
        (lambda: nn.Linear(2, 3, dtype=sw.int32), "int32"),
        (lambda: nn.Conv2d(3, 4, 3, groups=2), "in_channels 3"),
        (lambda: nn.Conv2d(3, 4, (3, 3, 3)), "(3, 3, 3)"),
        (lambda: nn.Conv2d(3, 4, 3, 2, "same"), "stride 2"),
        (lambda: nn.Conv1d(3, 4, 3, padding_mode="edge"), "'edge'"),
        (lambda: nn.GroupNorm(3, 4), "3 groups"),
        (lambda: nn.BatchNorm2d(3)(sw.ones((2, 3, 4))), "4 axes, not (2, 3, 4)"),
        (lambda: nn.BatchNorm1d(3)(sw.ones((2, 4))), "(N, 3, ...)"),
        (lambda: nn.Embedding(3, 2, 3), "padding_idx 3"),
        (lambda: nn.Dropout(-0.1), "-0.1"),
    ],
)
def test_bad_arguments_are_named(call, words):
    with pytest.raises(sw.Error) as caught:
        call()
    assert words in str(caught.value)
