"""Hooks around `forward`, eagerly and compiled."""

import copy
import warnings

import pytest

import stridewise as sw
from stridewise import nn


def hooked_result(library, x):
    class Shift(library.Module):
        def forward(self, x, by=0):
            return x + by

    shift = Shift()
    shift.register_forward_hook(lambda module, args, y: y * 2)
    shift.register_forward_hook(lambda module, args, y: y + args[0], prepend=True)
    shift.register_forward_hook(lambda module, args, kwargs, y: y - kwargs["by"], with_kwargs=True)
    shift.register_forward_pre_hook(lambda module, args: args[0] * 3)
    shift.register_forward_pre_hook(lambda module, args: None)
    shift.register_forward_pre_hook(
        lambda module, args, kwargs: ((args[0] + 1,), {"by": kwargs["by"] + 7}),
        with_kwargs=True,
        prepend=True,
    )
    shift.register_forward_hook(lambda module, args, y: y * 0).remove()
    return shift(x, by=100).item()


def test_their_order_and_arguments_are_pytorchs(torch):
    assert hooked_result(nn, sw.ones(())) == hooked_result(torch.nn, torch.ones(()))


class Subclass(nn.Module):
    def forward(self, x):
        return x


@pytest.mark.parametrize("layer", [nn.ReLU, Subclass])
@pytest.mark.parametrize("whole", [False, True], ids=["in a child", "at the top"])
def test_a_compiled_module_follows_its_hooks_and_what_they_read(layer, whole):
    inner, x, factor = layer(), sw.ones(2), [2]
    compiled = sw.compile(inner if whole else nn.Sequential(inner))
    with warnings.catch_warnings(action="error"):
        results = [compiled(x)]
        with inner.register_forward_hook(lambda module, args, y: y * factor[0]):
            results.append(compiled(x))
            factor[0] = 3
            results.append(compiled(x))
            with inner.register_forward_pre_hook(lambda module, args: args[0] + 1):
                results.append(compiled(x))
        results.append(compiled(x))
    assert [y[0].item() for y in results] == [1, 2, 3, 6, 1]


def test_a_hook_of_a_compiled_module_records_at_each_call():
    net, seen = nn.Sequential(nn.ReLU()), {}
    net[0].register_forward_hook(lambda module, args, y: seen.update(features=y))
    compiled = sw.compile(net)
    for value in (1.0, 2.0, 3.0):
        compiled(sw.full(2, value))
        assert seen.pop("features").tolist() == [value, value]


def test_a_copy_has_hooks_of_its_own():
    relu = nn.ReLU()
    handle = relu.register_forward_hook(lambda module, args, y: y + 1)
    twin = copy.deepcopy(relu)
    handle.remove()
    handle.remove()
    assert (relu(1.0).item(), twin(1.0).item()) == (1, 2)


def test_misuse_is_named():
    relu = nn.ReLU()
    with pytest.raises(sw.DTypeError, match="must be a function, not 3"):
        relu.register_forward_hook(3)
    relu.register_forward_pre_hook(lambda module, args, kwargs: args, with_kwargs=True)
    with pytest.raises(sw.DTypeError, match=r"\(args, kwargs\), not \(1.0,\)"):
        relu(1.0)
