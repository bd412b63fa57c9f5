"""The optimisers' updates, settings and state."""

import copy
import math
from contextlib import nullcontext

import numpy as np
import pytest

import stridewise as sw
from stridewise.nn import Parameter
from stridewise.optim import SGD, AdamW
from stridewise.tensors.calls import kernels_from
from tests.checked import checked_build
from tests.nn.twins import assert_near, assert_state, copy_of_state


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("SGD", {}),
        ("SGD", {"weight_decay": 0.1}),
        ("SGD", {"momentum": 0.9, "dampening": 0.3, "weight_decay": 0.1}),
        ("SGD", {"momentum": 0.8, "nesterov": True, "weight_decay": 0.1}),
        ("AdamW", {}),
        ("AdamW", {"betas": (0.0, 0.5), "eps": 1e-2, "weight_decay": 0.3}),
    ],
    ids=str,
)
def test_updates_follow_pytorch(torch, rng, engine, name, settings):
    arrays = rng.standard_normal((2, 5))
    ours, theirs = [*map(Parameter, arrays)], [torch.tensor(x, requires_grad=True) for x in arrays]
    optimizers = [
        getattr(library, name)([{"params": a}, {"params": [b], "lr": 0.2}], **settings)
        for library, (a, b) in [(sw.optim, ours), (torch.optim, theirs)]
    ]
    for step in range(6):
        for number in (0, 1) if step % 3 else (0,):  # the second starts late, and misses a step
            grad = rng.standard_normal(5)
            ours[number].grad, theirs[number].grad = grad, torch.tensor(grad)
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
            optimizer.param_groups[1]["lr"] *= 0.9
    for parameter, twin in zip(ours, theirs, strict=True):
        assert_near(parameter, twin)


def assorted(rng):
    """Return more arrays than a launch takes, of mixed sizes, dtypes and strides."""
    sizes = [(), (0, 3), (1,), (4099,), (8192,), *((n, 3) for n in range(1, 50))]
    arrays = [rng.standard_normal(size).astype("df"[i % 7 > 0]) for i, size in enumerate(sizes)]
    return [*arrays, rng.standard_normal((3, 4, 5), "f").T, rng.standard_normal((5, 8), "f")]


@pytest.mark.parametrize("mode", ["numpy", "checked", "compiled"])
@pytest.mark.parametrize(
    ("name", "settings"), [("Adam", {"weight_decay": 0.1}), ("SGD", {"momentum": 0.9})], ids=str
)
def test_assorted_parameters_follow_pytorch(torch, rng, mode, name, settings):
    arrays = assorted(rng)
    ours = [sw.asarray(x, copy=True) for x in arrays]
    ours[-1] = sw.repeat(ours[-1], 2, axis=1)[:, ::2].detach()
    theirs = [torch.tensor(x, requires_grad=True) for x in arrays]
    optimizer = getattr(sw.optim, name)(ours, lr=0.1, **settings)
    twin = getattr(torch.optim, name)(theirs, lr=0.1, **settings)
    step = sw.compile(optimizer.step) if mode == "compiled" else optimizer.step
    with {"numpy": kernels_from(math.inf), "checked": checked_build()}.get(mode, nullcontext()):
        for _ in range(3):
            for x, other, grad in zip(ours, theirs, assorted(rng), strict=True):
                x.requires_grad, x.grad, other.grad = True, grad, torch.tensor(grad)
            step(), twin.step()
    for x, other in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(x.detach(), other.detach(), rtol=1e-5, atol=1e-6)
        assert optimizer.state[x]["step"].item() == 3


def test_parameters_on_one_memory_move_one_after_another(engine):
    whole = sw.arange(9.0)
    first, second = whole[:6].detach(), whole[3:].detach()
    first.requires_grad = second.requires_grad = True
    first.grad, second.grad = sw.ones(6), whole[:6]
    SGD([first, second], lr=1).step()
    assert whole.tolist() == [-1, 0, 1, 3, 3, 3, 4, 4, 4]


@pytest.mark.filterwarnings("error")
def test_an_optimiser_may_live_inside_a_compiled_function():
    def descend(start):
        moved, unused = Parameter(start * 1), Parameter(sw.ones(3))
        optimizer = AdamW([unused, moved], lr=0.1)
        for _ in range(2):
            optimizer.zero_grad()
            (moved * moved + unused).sum().backward()
            optimizer.step()
        return moved.detach()

    compiled = sw.compile(descend)
    for start in (sw.arange(3.0), sw.ones(3)):
        np.testing.assert_allclose(compiled(start), descend(start), rtol=1e-6)


def test_a_step_is_seen_by_stale_gradients_and_by_detect_nan():
    first, second = Parameter([1.0]), Parameter([math.inf])
    loss, first.grad, second.grad = (second * second).sum(), [1.0], [math.inf]
    with pytest.raises(sw.NaNError, match="optimiser's step"), sw.detect_nan():
        SGD([first, second]).step()
    with pytest.raises(sw.GradientError):
        loss.backward()


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_adams_first_step_is_the_rate_however_small_the_gradient(engine, dtype):
    x = Parameter(sw.ones(3, dtype=dtype))
    x.grad = [1e-5, -100, 0]
    AdamW([x], lr=0.25, eps=1e-12, weight_decay=0).step()
    assert x.tolist() == pytest.approx([0.75, 1.25, 1])


def test_an_infinite_parameter_stays_so_without_decay():
    x = Parameter([-math.inf, 1])
    x.grad = [0, 1]
    SGD([x], lr=0.5, momentum=0.9).step()
    assert x.tolist() == [-math.inf, 0.5]


@pytest.mark.parametrize("make", [AdamW, lambda params: SGD(params, momentum=0.9)])
def test_all_state_exists_from_the_start_and_is_updated_in_place(make):
    x = Parameter(sw.ones((1, 2, 2, 2), layout="NHWC"))
    optimizer = make([x])
    (group,), early = optimizer.param_groups, optimizer.state_dict()
    group["lr"] = 0.5
    group["lr"] *= 0.5
    group.update(lr=group["lr"] / 2)
    x.sum().backward()
    optimizer.step()
    assert (early["param_groups.0.lr"].item(), early["state.0.step"].item()) == (0.125, 1)
    assert {tensor.layout for tensor in early.values() if tensor.ndim == 4} == {x.layout}
    assert_state(optimizer, {name: tensor.numpy() for name, tensor in early.items()})


def test_loading_brings_the_settings():
    saved = SGD([Parameter([1.0])], 0.3, momentum=0.7, nesterov=True)
    optimizer = SGD([Parameter([1.0])], 0.1, momentum=0.5, dampening=0.2)
    optimizer.load_state_dict(saved.state_dict())
    assert repr(optimizer) == (
        "SGD(ParamGroup(lr=0.3, momentum=0.7, dampening=0.0, weight_decay=0.0, nesterov=True, "
        "params=1))"
    )


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"state.0.exp_avg": [1.0, 2.0]}, "misshapen: state.0.exp_avg"),
        ({"state.1.step": 1}, "unexpected: state.1.step"),
        ({"param_groups.0.betas": [0.5, 1.5]}, "not 1.5"),
        ({"param_groups.0.lr": math.nan}, "not nan"),
    ],
)
def test_a_failed_load_changes_nothing(change, words):
    optimizer = AdamW([Parameter([1.0])])
    before = copy_of_state(optimizer)
    with pytest.raises(sw.ArgumentError, match=words):
        optimizer.load_state_dict(before | {"state.0.step": np.array(9)} | change)
    assert_state(optimizer, before)


def test_a_deep_copy_trains_its_own_parameters():
    x = Parameter([1.0])
    twin, optimizer = copy.deepcopy((x, SGD([x], lr=1, momentum=0.5)))
    twin.grad = [1.0]
    optimizer.step()
    assert (x.item(), twin.item()) == (1, 0)


def step_with_late_momentum(x):
    optimizer = SGD([x])
    optimizer.param_groups[0]["momentum"] = 0.9
    optimizer.step()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda x: SGD([]), "to optimise"),
        (lambda x: SGD(x), "not a Parameter"),
        (lambda x: SGD({x}), "not a set"),
        (lambda x: SGD([("weight", x)]), "not a tuple"),
        (lambda x: SGD([x * 2]), "not a writable leaf"),
        (lambda x: SGD([sw.asarray([1])]), "int64"),
        (lambda x: SGD([x]).add_param_group({"params": x}), "more than once"),
        (lambda x: SGD([x], lr=-1), "not -1"),
        (lambda x: SGD([x], nesterov=True), "nesterov needs a momentum"),
        (lambda x: AdamW([x], betas=(0.9, 1)), "below 1, not 1"),
        (lambda x: AdamW([x], betas=0.9), "two numbers"),
        (lambda x: AdamW([x]).param_groups[0].update(eps="small"), "'small'"),
        (lambda x: AdamW([x]).param_groups[0].update(params=[]), "add_param_group"),
        (lambda x: SGD([{"params": x, "maximize": True}]), "maximize=True"),
        (lambda x: AdamW([x]).param_groups[0].update(amsgrad=True), "amsgrad=True"),
        (step_with_late_momentum, "made with 0"),
    ],
)
def test_mistakes_are_named(call, words):
    with pytest.raises(sw.Error, match=words):
        call(Parameter([1.0]))


def test_a_schedule_may_start_each_time_from_the_rate_that_it_kept():
    (group,) = SGD([Parameter([0.0])], lr=0.1).param_groups
    group["initial_lr"], rates = group["lr"], []
    for factor in (0.1, 0.5, 1):
        group["lr"] = group["initial_lr"] * factor
        rates.append(group["lr"])
    assert list(map(float, rates)) == pytest.approx([0.01, 0.05, 0.1])
    with pytest.raises(sw.ReadOnlyError):
        group["lr"].fill(0)
    assert float(copy.deepcopy(group)["initial_lr"]) == 0.1


@pytest.mark.parametrize("compiled", [False, True])
def test_a_rate_behaves_as_a_float_does(rng, compiled):
    x = Parameter(sw.zeros((), dtype=sw.float64))
    optimizer = SGD([x], lr=0.1)
    x.grad = 1.0
    (group,), plain = optimizer.param_groups, {"lr": 0.1}
    step = sw.compile(optimizer.step) if compiled else optimizer.step
    kept, distance = ([group["lr"]], [0.1]), 0
    for _ in range(40):
        choice, earlier, factor = rng.integers(4), rng.integers(len(kept[0])), rng.uniform(0.5, 2)
        for settings, seen in zip((group, plain), kept, strict=True):
            if choice == 0:
                settings["lr"] *= factor
            elif choice == 1:
                settings["lr"] = seen[earlier]
            elif choice == 2:
                rate = settings["lr"]
                rate /= factor
            else:
                settings["lr"] = factor
            seen.append(settings["lr"])
        step()
        distance += plain["lr"]
    assert list(map(float, kept[0])) == kept[1]
    assert x.item() == pytest.approx(-distance)


@pytest.mark.filterwarnings("error")
def test_a_schedule_inside_a_compiled_step():
    optimizer = SGD([Parameter([0.0])], lr=1.0)

    @sw.compile
    def decay():
        (group,) = optimizer.param_groups
        before = group["lr"]
        group["lr"] *= 0.5
        return before

    assert list(map(float, [decay() for _ in range(3)])) == [1, 0.5, 0.25]


def test_a_schedule_resumes_from_the_numbers_that_it_kept_in_a_group(tmp_path):
    first, resumed = (SGD([{"params": Parameter([0.0]), "name": "head"}], lr=0.1) for _ in range(2))
    plain = resumed.state_dict()
    (group,) = first.param_groups
    group.update(initial_lr=group["lr"], lr=0.01, epoch=3, floor=1e-5)
    sw.save(tmp_path / "state.safetensors", first.state_dict())
    resumed.load_state_dict(sw.load_all(tmp_path / "state.safetensors"))
    (group,) = resumed.param_groups
    assert (group.setdefault("initial_lr", group["lr"]), group["lr"].item()) == (0.1, 0.01)
    assert (repr(group["epoch"]), group["floor"], group["name"]) == ("3", 1e-5, "head")
    first.load_state_dict(plain)
    assert first.param_groups[0]["epoch"] == 3
