"""Public names and parameters are kept for good, and the reference shows them as they are."""

import inspect
import pickle
import traceback
import typing

import pytest

import stridewise as sw
from stridewise import cli
from tests.runtime.children import run_python
from tools import api_reference
from tools.api_reference import COMMAND, PAGE, RECORD, recorded_breaks
from tools.public_surface import MODULES, breaks, exports, from_record, surface, to_record

BEFORE = "(x, /, axis=None, size=1, *, out=None, **options)"


def test_nothing_public_has_gone_or_changed():
    assert recorded_breaks() == []


def test_the_record_has_every_addition():
    recorded = from_record(RECORD.read_text("utf-8"))
    assert surface().items() - recorded.items() == set(), f"Run `{COMMAND}`."


def test_the_reference_is_up_to_date():
    is_current = PAGE.read_text("utf-8") == api_reference.page()
    assert is_current, f"docs/api.md is stale. Run `{COMMAND}`."


@pytest.mark.parametrize("module", MODULES.values(), ids=MODULES)
def test_classes_and_functions_show_a_public_module_and_are_pickled_by_it(module):
    homes = {home.__name__ for home in MODULES.values()}
    for value in exports(module).values():
        if inspect.isclass(value) or inspect.isfunction(value):
            assert value.__module__ in homes
            assert pickle.loads(pickle.dumps(value)) is value


def test_a_class_shows_its_public_module_however_it_is_first_reached():
    code = "import stridewise as sw; print(type(sw.compare(1, 1)), sw.linalg.matmul.__module__)"
    assert run_python(code) == "<class 'stridewise.Comparison'> stridewise"


def test_a_traceback_names_the_public_error_and_shows_the_source():
    with pytest.raises(sw.ShapeError) as caught:
        sw.nn.Linear(2, 2)(1.0)
    text = "".join(traceback.format_exception(caught.value))
    assert "\nstridewise.ShapeError: linear" in text
    assert inspect.getsource(sw.nn.Linear.forward).splitlines()[-1].strip() in text


def test_the_annotations_of_a_users_module_resolve():
    class Scaled(sw.nn.Linear):
        factor: float

    assert typing.get_type_hints(Scaled).items() >= {("factor", float), ("training", bool)}


@pytest.mark.parametrize(
    ("after", "fault"),
    [
        ("(x, /, axis=None, size=1, **options)", "out is gone"),
        ("(x, /, dim=None, size=1, *, out=None, **options)", "axis is gone"),
        ("(x, /, axis=None, size=1, *, out=None)", "**kwargs is gone"),
        ("(x, axis=None, /, size=1, *, out=None, **options)", "axis is gone"),
        ("(x, /, axis=None, *, size=1, out=None, **options)", "size was positional or keyword"),
        ("(x, /, size=1, axis=None, *, out=None, **options)", "axis has moved"),
        ("(x, /, axis, size=1, *, out=None, **options)", "axis has lost its default"),
        ("(x, /, axis=0, size=1, *, out=None, **options)", "axis has lost its default"),
        ("(x, /, axis=None, size=1, *, out=None, mode, **options)", "mode is new and required"),
        ("", "became"),
    ],
)
def test_a_change_that_breaks_callers_is_noticed(after, fault):
    assert fault in breaks({"f": BEFORE}, {"f": after})[0]


@pytest.mark.parametrize(
    "after",
    [
        "(renamed, /, axis=None, size=1, *, out=None, **others)",
        "(x=0, /, axis=None, size=1, more=2, *, first=0, out=None, **options)",
    ],
)
def test_additions_break_nothing(after):
    assert breaks({"f": BEFORE}, {"f": after, "g": "(x)"}) == []


def test_a_lost_function_method_and_subcommand_are_noticed(monkeypatch):
    before = from_record(to_record(surface()))
    monkeypatch.setattr(sw, "__all__", [name for name in sw.__all__ if name != "erf"])
    monkeypatch.delattr(sw.Tensor, "physical")
    monkeypatch.setattr(cli, "COMMANDS", [name for name in cli.COMMANDS if name != "ls"])
    lost = ["sw.erf", "sw.Tensor.physical", "stridewise ls", "stridewise ls --json"]
    assert {f"{name} is gone" for name in lost} <= set(breaks(before, surface(inherited=True)))
