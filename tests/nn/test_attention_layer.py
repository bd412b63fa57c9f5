"""`MultiheadAttention` against PyTorch's, with its checkpoint."""

import numpy as np
import pytest

import stridewise as sw
from tests.nn.twins import assert_near

N, L, S, E, HEADS = 2, 3, 5, 8, 4


def twins(torch, rng, **options):
    ours = sw.nn.MultiheadAttention(E, HEADS, dtype=sw.float64, **options)
    theirs = torch.nn.MultiheadAttention(E, HEADS, **options).double()
    for parameter in theirs.parameters():
        parameter.data = torch.tensor(rng.standard_normal(parameter.shape) / 2)
    assert list(ours.state_dict()) == list(theirs.state_dict())
    ours.load_state_dict(theirs.state_dict())
    return ours, theirs


def forbidden(rng, *shape):
    return (rng.random(shape) < 0.4) & (np.arange(shape[-1]) > 0)


# The layer's options, the shapes of the inputs (one for self-attention), and the masks.
CASES = {
    "self": ({}, [(L, N, E)], lambda rng: {}),
    "self, causal and padded": (
        {"batch_first": True},
        [(N, L, E)],
        lambda rng: {"attn_mask": ~np.tri(L, dtype=bool), "key_padding_mask": forbidden(rng, N, L)},
    ),
    "cross": (
        {"bias": False},
        [(L, N, E), (S, N, E), (S, N, E)],
        lambda rng: {"attn_mask": rng.standard_normal((N * HEADS, L, S))},
    ),
    "other widths, without a batch": (
        {"kdim": 3, "vdim": 6},
        [(L, E), (S, 3), (S, 6)],
        lambda rng: {"key_padding_mask": forbidden(rng, S)},
    ),
}


@pytest.mark.parametrize("weights", ["none", "mean", "each"])
@pytest.mark.parametrize("name", CASES)
def test_values_weights_and_gradients(torch, rng, name, weights):
    options, shapes, masks = CASES[name]
    arrays, masks = [rng.standard_normal(shape) for shape in shapes], masks(rng)
    asked = {"need_weights": weights != "none", "average_attn_weights": weights == "mean"}
    found = []
    for layer, convert in zip(
        twins(torch, rng, **options), (sw.asarray, torch.tensor), strict=True
    ):
        inputs = list(map(convert, arrays))
        for x in inputs:
            x.requires_grad = True
        given = {key: convert(mask) for key, mask in masks.items()}
        result, shares = layer(*(inputs * 3)[:3], **given, **asked)
        (result * result).sum().backward()
        gradients = [x.grad for x in (*inputs, *layer.parameters())]
        found.append([result, *gradients, *([] if shares is None else [shares])])
    for ours, theirs in zip(*found, strict=True):
        assert_near(ours, theirs)


@pytest.mark.parametrize("need_weights", [False, True])
def test_compiled_and_causal_without_a_mask(torch, rng, need_weights):
    (ours, theirs), x = twins(torch, rng), rng.standard_normal((L, N, E))
    result, _ = sw.compile(lambda x: ours(x, x, x, None, need_weights, is_causal=True))(
        sw.asarray(x)
    )
    mask = torch.tensor(~np.tri(L, dtype=bool))
    assert_near(result, theirs(*[torch.tensor(x)] * 3, attn_mask=mask)[0])


@pytest.mark.parametrize("need_weights", [False, True])
def test_a_query_that_is_allowed_no_key_mixes_nothing(need_weights):
    layer, x = (
        sw.nn.MultiheadAttention(E, HEADS, dtype=sw.float16),
        sw.ones((L, E), dtype=sw.float16),
    )
    result, _ = layer(x, x, x, [True] * L, need_weights)
    assert (result.dtype, result.any().item()) == (sw.float16, False)


def test_misfits_are_named():
    layer, x = sw.nn.MultiheadAttention(E, HEADS), sw.ones((L, N, E))
    with pytest.raises(sw.ShapeError, match=r"\(L, N, E\).*\(3, 1, 8\)"):
        layer(x, x[:, :1], x[:, :1])
    with pytest.raises(sw.ShapeError, match=r"key_padding_mask must have shape \(2, 3\)"):
        layer(x, x, x, sw.zeros((L, N)))
    with pytest.raises(sw.DTypeError, match="attn_mask must hold bool or floats"):
        layer(x, x, x, attn_mask=np.tri(L, dtype=int))
    with pytest.raises(sw.ArgumentError, match="among 3 heads"):
        sw.nn.MultiheadAttention(E, 3)
