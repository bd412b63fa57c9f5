"""A habit from PyTorch gets our spelling, which is right, and is the one that the manual prints."""

import re
from pathlib import Path

import numpy as np
import pytest

import stridewise as sw
from stridewise.core.habit_table import HABITS
from stridewise.core.habits import variants

MANUAL = Path(__file__).parents[2] / "docs" / "migrating.md"
ALL = [variant for habit in HABITS for variant in variants(habit) if "cuda" not in variant.theirs]
each_habit = pytest.mark.parametrize("habit", ALL, ids=[habit.theirs for habit in ALL])


def printed(habit):
    others = [word.replace(":", "` (`") for word in habit.likewise.split()[1:]]
    names = ", ".join(f"`{word}`" + ")" * ("(" in word) for word in others)
    notes = ". ".join(filter(None, [habit.note, names and f"Likewise {names}"]))
    return f"| `{habit.theirs}` | `{habit.ours}` | {notes} |".replace("|  |", "| |")


def test_the_manual_prints_the_table():
    rows = MANUAL.read_text("utf-8").split("| PyTorch | Stridewise |")[1].split("\n\n")[0]
    assert rows.splitlines()[2:] == list(map(printed, HABITS))


def run(code, library, convert):
    """Return the value of some code, or if it has none then `x`."""
    x, y = np.random.default_rng(0).uniform(0.5, 1.5, (2, 2, 3, 4, 4)).astype(np.float32)
    arrays = {"x": x, "y": y, "index": np.array([2, 0, 2]), "order": y.argsort(1)}
    nn = library.nn
    names = {"torch": library, "sw": library, "F": nn.functional, "array": y, "model": nn.Module()}
    names |= {"head": nn.ReLU(), "weight": nn.Parameter(convert(y))}
    names["model"].a = nn.ModuleDict({"b": nn.ReLU()})
    names |= {name: convert(array) for name, array in arrays.items()}
    if " = " in code:
        exec(code, names)
        return names["x"]
    value = eval(code, names)
    return names["x"] if value is None else value


def as_array(value):
    if isinstance(value, tuple | list):
        return np.concatenate([as_array(part).ravel() for part in value])
    return np.asarray(value.detach() if hasattr(value, "detach") else value)


@each_habit
def test_both_spellings_give_the_same(torch, habit):
    theirs, ours = run(habit.theirs, torch, torch.tensor), run(habit.ours, sw, sw.asarray)
    if habit.ours.startswith(("model", "dict(model", "sw.no_grad", "sw.random.seed", '"cpu"')):
        return  # these have no values to compare: both have run
    if isinstance(ours, np.dtype) or "bfloat16" in habit.theirs:
        assert str(getattr(theirs, "dtype", theirs)) == f"torch.{getattr(ours, 'dtype', ours)}"
        return
    theirs, ours = as_array(theirs), as_array(ours)
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    if not re.search("random|init|empty", habit.ours):
        np.testing.assert_allclose(ours, theirs, 1e-5, 1e-6)


@each_habit
def test_the_error_gives_our_spelling(habit):
    code = habit.theirs.replace("torch.channels_last", "None")
    with pytest.raises((AttributeError, TypeError, sw.Error)) as caught:
        run(code, sw, sw.asarray)
    # `size` is a number here, and a call of it fails in Python's own words.
    expected = {"x.size(1)": "'int' object", "x.transpose(1, 2)": "use sw.swapaxes"}
    if "memory_format" in code:
        assert "x.to(layout=" in str(caught.value)
    else:
        assert expected.get(code, f" is {habit.ours} here") in str(caught.value)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda x: sw.concat([x], dim=0), "axis=1"),
        (lambda x: sw.linalg.vector_norm(x, dim=0, keepdim=True), "axis=1.*\n.*keepdims=True"),
        (lambda x: sw.fft.rfft(x, dim=0), "axis=1"),
        (lambda x: x.squeeze(dim=0), "axis=1"),
        (lambda x: x.flatten(start_dim=1), "sw.flatten"),
        (lambda x: sw.softmax(x, 0), "F.softmax"),
        (lambda x: sw.outer(x, x), "sw.linalg.outer"),
        (lambda x: sw.nn.functional.softmax(x, axis=0), "called dim"),
        (lambda x: sw.nn.ReLU().to("cpu", x.dtype), "model.to.dtype="),
        (lambda x: x.cuda(), 'x.to."cuda"'),
        (lambda x: sw.cuda.is_available(), "sw.devices"),
        (lambda x: setattr(sw.nn.Parameter(x), "data", x), "copy_from"),
        (lambda x: sw.compile(lambda x: x.view(-1))(x), "x.reshape"),
        (lambda x: sw.sum(x, colour=1), "'colour'$"),
    ],
)
def test_their_kin_are_answered_too(call, words):
    with pytest.raises((AttributeError, TypeError), match=words):
        call(sw.ones((1, 2)))


def test_the_names_are_absent_and_free_for_users():
    x, model = sw.ones(2), sw.nn.ModuleDict({"half": sw.nn.ReLU()})
    assert not any(hasattr(owner, "view") or hasattr(owner, "cat") for owner in (x, sw.Tensor, sw))
    assert "view" not in dir(x)
    assert ("half" in dir(model), "float" in dir(model)) == (True, False)
    assert isinstance(model.half, sw.nn.ReLU)
