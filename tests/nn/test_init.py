"""`nn.init` draws from the distributions that PyTorch's does."""

import numpy as np
import pytest
import scipy.stats

import stridewise as sw
from stridewise.nn import init

WEIGHT, MATRIX = (40, 12, 3, 3), (30, 70)
CASES = [
    ("constant_", (0.5,), WEIGHT),
    ("zeros_", (), WEIGHT),
    ("ones_", (), WEIGHT),
    ("eye_", (), MATRIX),
    ("uniform_", (-1, 3), WEIGHT),
    ("normal_", (1, 0.02), WEIGHT),
    ("trunc_normal_", (0.5, 2, -1, 3), WEIGHT),
    ("xavier_uniform_", (2,), WEIGHT),
    ("xavier_normal_", (), MATRIX),
    ("kaiming_uniform_", (5**0.5,), WEIGHT),
    ("kaiming_normal_", (0, "fan_out", "tanh"), WEIGHT),
    ("orthogonal_", (2,), WEIGHT),
    ("orthogonal_", (), MATRIX[::-1]),
]


@pytest.mark.parametrize(("name", "args", "shape"), CASES, ids=[case[0] for case in CASES])
def test_the_distribution_is_pytorchs(torch, name, args, shape):
    sw.random.seed(0)
    torch.manual_seed(0)
    weight = sw.nn.Parameter(sw.full(shape, sw.nan))
    assert getattr(init, name)(weight, *args) is weight
    theirs = getattr(torch.nn.init, name)(torch.empty(shape), *args).numpy().ravel()
    ours = weight.detach().numpy().ravel()
    assert scipy.stats.ks_2samp(ours, theirs, method="asymp").pvalue > 1e-3
    assert ours.std() == pytest.approx(theirs.std(), rel=0.06)


@pytest.mark.parametrize(("a", "b"), [(9, 10), (-30, -29), (0.1, 0.101), (0, np.inf)])
def test_truncation_is_right_far_out_and_in_a_narrow_range(a, b):
    x = init.trunc_normal_(sw.empty(2000), a=a, b=b, generator=sw.random.Generator(0))
    assert scipy.stats.kstest(x.numpy(), scipy.stats.truncnorm(a, b).cdf).pvalue > 1e-3


def test_a_layer_sees_its_new_weight(kernels):
    dense, x = sw.nn.Linear(40, 40, bias=False), sw.ones((40, 40))
    dense(x)
    init.eye_(dense.weight)
    assert (dense(x) == x).all()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: init.xavier_normal_(sw.empty(3)), "two axes or more, not shape (3,)"),
        (lambda: init.kaiming_normal_(sw.empty((3, 3)), mode="both"), "'both'"),
        (lambda: init.calculate_gain("gelu"), "'gelu'"),
        (lambda: init.zeros_(None), "not NoneType"),
        (lambda: init.trunc_normal_(sw.empty(3), 100), "98 deviations"),
    ],
)
def test_bad_arguments_are_named(call, words):
    with pytest.raises(sw.Error) as caught:
        call()
    assert words in str(caught.value)
