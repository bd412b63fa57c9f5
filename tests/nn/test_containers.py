"""No layer or parameter is silently left out of a module."""

import pickle
from collections import deque
from types import SimpleNamespace

import pytest

import stridewise as sw
from stridewise import nn

USES = {
    "parameters": lambda model: list(model.parameters()),
    "state_dict": nn.Module.state_dict,
    "load_state_dict": lambda model: model.load_state_dict({}, strict=False),
    "to": lambda model: model.to(dtype=sw.float64),
    "eval": nn.Module.eval,
    "apply": lambda model: model.apply(id),
}


@pytest.mark.parametrize("use", USES)
def test_a_plain_dict_of_layers_names_the_container_to_use(use):
    model = nn.Module()
    model.heads = {"a": nn.Linear(2, 2)}
    with pytest.raises(sw.DTypeError, match=r"(?s)Module\.heads is a plain dict.*nn\.ModuleDict"):
        USES[use](model)
    model.heads = nn.ModuleDict(model.heads)
    USES[use](model)
    assert list(model.state_dict()) == ["heads.a.weight", "heads.a.bias"]


def test_a_member_is_found_at_any_depth_unless_the_tree_holds_it_too(rng):
    wrappers = [lambda x: [1, x], lambda x: (x, "a"), lambda x: {3: x}, lambda x: deque([x])]
    for _ in range(60):
        member = nn.Dropout() if rng.random() < 0.5 else nn.Parameter([1.0])
        model = nn.Sequential(nn.Module(), nn.Module())
        held = {member} if rng.random() < 0.2 else member
        for _ in range(rng.integers(4)):
            held = wrappers[rng.integers(4)](held)
        model[0].later = []
        model[0].later += [held, model[0].later]
        use = list(USES.values())[rng.integers(len(USES))]
        family = "Module" if isinstance(member, nn.Module) else "Parameter"
        with pytest.raises(sw.DTypeError, match=rf"(?s)0\.later is a plain list.*nn\.{family}List"):
            use(model)
        model[1].member = member
        use(model)


def test_a_layer_may_be_kept_out_on_purpose():
    model = nn.Module()
    model.frozen = SimpleNamespace(teacher=nn.Linear(2, 2))
    assert not model.state_dict()


def build(library, tensor):
    model = library.Module()
    model.heads = library.ModuleDict({"a": library.Linear(2, 2), "b": library.ReLU()})
    model.heads.update([("c", library.Linear(2, 1))])
    del model.heads["b"]
    model.gains = library.ParameterList(library.Parameter(tensor([x])) for x in (1.0, 2.0))
    model.gains.append(library.Parameter(tensor([3.0])))
    model.gains[-3] = library.Parameter(tensor([4.0]))
    model.shifts = library.ParameterDict({"x": library.Parameter(tensor([5.0]))})
    return model


def test_the_containers_follow_pytorchs(torch):
    ours, theirs = build(nn, sw.asarray), build(torch.nn, torch.tensor)
    ours = pickle.loads(pickle.dumps(ours))
    assert list(ours.state_dict()) == list(theirs.state_dict())
    assert list(ours.heads) == list(ours.heads.keys()) == list(theirs.heads)
    assert [x.item() for x in ours.gains[:2]] == [x.item() for x in theirs.gains[:2]]
    assert (ours.gains[2].item(), ours.shifts["x"].item(), len(ours.shifts)) == (3, 5, 1)
    assert "a" in ours.heads and "training" not in ours.heads


def test_the_containers_refuse_what_they_cannot_hold():
    for key in ("keys", "a.b", "", 1):
        with pytest.raises(sw.ArgumentError, match="cannot name"):
            nn.ModuleDict({key: nn.ReLU()})
    with pytest.raises(sw.DTypeError, match="holds parameters"):
        nn.ParameterDict({"a": sw.ones(1)})
    with pytest.raises(sw.DTypeError, match="holds parameters"):
        nn.ParameterList([sw.ones(1)])
    with pytest.raises(sw.BoundsError):
        nn.ParameterList()[0]


def test_a_parameter_that_only_a_sparse_tensor_holds():
    model = nn.Module()
    model.links = sw.sparse.from_dense(sw.eye(2))
    assert not model.state_dict()
    model.links = model.links.with_values(nn.Parameter([1.0, 2.0]))
    with pytest.raises(sw.DTypeError, match="with_values in forward"):
        model.state_dict()
    model.weight = model.links.values
    assert list(model.state_dict()) == ["weight"]
