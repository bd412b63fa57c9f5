"""`Parameter`, `Module` and the containers."""

import copy
import pickle

import numpy as np
import pytest

import stridewise as sw
from stridewise import nn
from tests.nn.twins import assert_state, copy_of_state


def build(library, zeros):
    """Return a network with tied weights, a module used twice, and every kind of buffer."""
    net = library.Module()
    net.register_buffer("offset", zeros(2))
    net.register_buffer("scratch", zeros(2), persistent=False)
    net.register_buffer("absent", None)
    net.body = library.Sequential(library.Conv2d(2, 3, 2), library.BatchNorm2d(3), library.ReLU())
    net.gain = library.Parameter(zeros(3))
    net.heads = library.ModuleList([library.Linear(3, 3), library.Linear(3, 3, bias=False)])
    net.heads[1].weight = net.heads[0].weight
    net.again = net.body[0]
    net.constant = zeros(1)
    return net


@pytest.fixture
def net():
    return build(nn, sw.zeros)


def test_a_parameter_is_a_leaf_with_memory_of_its_own():
    array = np.ones((2, 2), np.float32)
    parameter = nn.Parameter(array)
    array[...] = 5
    (parameter * parameter).sum().backward()
    assert parameter.grad.tolist() == [[2, 2], [2, 2]]
    assert type(parameter + 1) is type(parameter[0]) is sw.Tensor
    assert nn.Parameter(parameter * 2).is_leaf
    assert repr(parameter).startswith("Parameter([[1., 1.],\n           [1., 1.]]")
    with pytest.raises(sw.DTypeError, match="int64"):
        nn.Parameter([1])


@pytest.mark.parametrize(
    "method", ["named_parameters", "named_buffers", "named_children", "named_modules", "state_dict"]
)
def test_names_are_pytorchs(torch, net, method):
    twin = build(torch.nn, torch.zeros)
    assert list(dict(getattr(net, method)())) == list(dict(getattr(twin, method)()))


def test_what_is_tied_is_counted_once(net):
    groups = net.parameters(), net.parameters(False), net.buffers(), net.children(), net.modules()
    assert [len(list(group)) for group in groups] == [7, 1, 5, 3, 8]
    assert {"heads.0.weight", "heads.1.weight", "again.bias"} < set(net.state_dict())


def test_loading_copies_into_the_same_unshared_tensors(net, tmp_path):
    other = build(nn, sw.ones).to(dtype=sw.float64)
    sw.save(tmp_path / "net.safetensors", other.state_dict())
    net.to(layout="NHWC")
    weight = net.again.weight
    assert net.load_state_dict(sw.load_all(tmp_path / "net.safetensors", mmap=True)) == ([], [])
    assert net.again.weight is weight
    assert (weight.dtype, weight.layout, weight.is_leaf) == (sw.float32, "NHWC", True)
    assert not weight._buffer.shared
    assert_state(net, copy_of_state(other))


def test_a_failed_load_lists_every_misfit_and_changes_nothing(net):
    before, state = copy_of_state(net), build(nn, sw.ones).state_dict()
    del state["gain"], state["body.1.bias"]
    state |= {"extra": [1], "offset": [1.0], "heads.0.bias": [1j] * 3, "again.bias": "text"}
    with pytest.raises(sw.ArgumentError) as caught:
        net.load_state_dict(state)
    for words in [
        "missing: gain, body.1.bias",
        "unexpected: extra",
        "offset has shape (1,), but needs (2,)",
        "heads.0.bias is complex64",
        "unusable: again.bias",
    ]:
        assert words in str(caught.value)
    with pytest.raises(sw.DTypeError, match="load_all"):
        net.load_state_dict("net.safetensors")
    assert_state(net, before)


def test_a_lenient_load_returns_what_it_left_out_but_minds_shapes():
    layer = nn.Linear(1, 1)
    keys = layer.load_state_dict({"bias": [4.0], "other": [1.0]}, strict=False)
    assert (keys.missing_keys, keys.unexpected_keys) == (["weight"], ["other"])
    assert layer.bias.item() == 4
    with pytest.raises(sw.ArgumentError, match="misshapen: bias"):
        layer.load_state_dict({"bias": [1.0, 2.0]}, strict=False)


def test_one_name_of_a_tied_weight_is_enough_and_batch_counts_are_optional(net):
    state = net.state_dict()
    del state["heads.1.weight"], state["body.1.num_batches_tracked"]
    assert net.load_state_dict(state) == ([], [])


def test_a_module_can_load_its_own_tensors_swapped():
    layer = nn.LayerNorm(1)
    layer.load_state_dict({"weight": layer.bias, "bias": layer.weight})
    assert (layer.weight.item(), layer.bias.item()) == (0, 1)


def test_loading_replaces_packed_weights(kernels):
    layer, x = nn.Linear(2, 1, bias=False), sw.ones((1, 2))
    layer(x)
    layer.load_state_dict({"weight": [[2.0, 3.0]]})
    assert layer(x).item() == 5


def test_to_keeps_identity_so_that_an_optimiser_goes_on(net):
    optimizer = sw.optim.SGD(net.parameters(), lr=1, momentum=0.5)
    net.gain.requires_grad = False
    weight, mean = net.again.weight, net.body[1].running_mean
    before = np.array(weight.tolist())
    weight.sum().backward()
    assert net.to("cpu", dtype=sw.float64, layout="NHWC") is net
    assert net.again.weight is weight
    assert net.body[1].running_mean is mean
    assert [(x.dtype, x.layout) for x in (weight, weight.grad)] == [(sw.float64, "NHWC")] * 2
    assert (mean.dtype, net.body[1].num_batches_tracked.dtype) == (sw.float64, sw.int64)
    assert not net.gain.requires_grad
    weight.sum().backward()
    optimizer.step()
    assert weight.tolist() == (before - 2).tolist()


def test_modes_freezing_and_clearing(net):
    assert not any(module.training for module in net.eval().modules())
    assert all(module.training for module in net.train().modules())
    net.gain.sum().backward()
    net.zero_grad(set_to_none=False)
    assert net.gain.grad.tolist() == [0, 0, 0]
    net.zero_grad()
    assert net.gain.grad is None
    assert not any(x.requires_grad for x in net.requires_grad_(False).parameters())


def test_apply_visits_children_first(net):
    seen = []
    net.body.apply(lambda module: seen.append(type(module).__name__))
    assert seen == ["Conv2d", "BatchNorm2d", "ReLU", "Sequential"]


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda net: pickle.loads(pickle.dumps(net))])
def test_copies_keep_ties_and_share_nothing(net, clone):
    net.to(layout="NHWC").eval()
    twin, before = clone(net), copy_of_state(net)
    assert_state(twin, before)
    assert twin.heads[0].weight is twin.heads[1].weight
    assert (twin.training, twin.again.weight.layout) == (False, "NHWC")
    assert [type(x) for x in twin.parameters() if x.requires_grad] == [nn.Parameter] * 7
    for x in twin.state_dict().values():
        x.fill(7)
    assert_state(net, before)


def test_repr_shows_what_is_not_default():
    inner = nn.Sequential({"drop": nn.Dropout(0.1), "act": nn.ReLU()})
    assert repr(nn.Sequential(nn.Conv2d(1, 2, 3, padding=1, bias=False), inner)).splitlines() == [
        "Sequential(",
        "  (0): Conv2d(in_channels=1, out_channels=2, kernel_size=(3, 3), padding=(1, 1), "
        "bias=False)",
        "  (1): Sequential(",
        "    (drop): Dropout(p=0.1)",
        "    (act): ReLU()",
        "  )",
        ")",
    ]


def test_containers_act_as_lists():
    double = nn.Upsample(scale_factor=2)
    chain = nn.Sequential(nn.Identity(), double, double)
    assert chain(sw.ones((1, 1, 1))).shape == (1, 1, 4)
    tail = chain[1:].append(nn.Flatten(0))
    assert (len(chain), len(tail), tail(sw.ones((1, 1, 1))).shape) == (3, 3, (4,))
    members = nn.ModuleList(chain).extend([tail])
    members[0] = tail
    assert list(members) == [tail, double, double, tail]
    assert list(members[-2:]) == [double, members[-1]]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda net: setattr(net, "gain", net.gain * 2), "gain is a Parameter"),
        (lambda net: net.register_buffer("a.b", [1]), "'a.b'"),
        (lambda net: net.register_buffer("gain", [1]), "already has an attribute 'gain'"),
        (lambda net: net.to(dtype=sw.int8), "int8"),
        (lambda net: net.to(layout="XYZ"), "XYZ"),
        (lambda net: net.body[3], "index 3"),
        (lambda net: nn.Sequential(nn.ReLU), "holds modules"),
        (lambda net: nn.Sequential({"forward": nn.ReLU()}), "'forward'"),
    ],
)
def test_mistakes_are_named(net, call, words):
    with pytest.raises(sw.Error) as caught:
        call(net)
    assert words in str(caught.value)
