"""`help()` is enough to call what a user meets first, and every example prints what it shows."""

import doctest
import inspect
import re

import numpy as np
import pytest

import stridewise as sw
from tools.docstrings import arguments, sections
from tools.public_surface import documented, parameters

PUBLIC = documented()
MET_FIRST = {"sw.": "zeros"}


def names_where(holds):
    return [name for name, value in PUBLIC.items() if holds(value)]


@pytest.mark.parametrize("name", [p + n for p, names in MET_FIRST.items() for n in names.split()])
def test_a_name_met_first_has_arguments_and_an_example(name):
    value = PUBLIC[name]
    assert ">>> " in sections(value).get("Example", "")
    assert arguments(value) or not parameter_names(name)


def parameter_names(name):
    value = PUBLIC[name]
    names = inspect.signature(value).parameters if parameters(value) else ()
    return [name for name in names if name != "self"]


@pytest.mark.parametrize("name", names_where(arguments))
def test_the_arguments_described_are_the_parameters(name):
    described = re.findall(r"\w+", " ".join(arguments(PUBLIC[name])))
    assert sorted(described) == sorted(parameter_names(name))


@pytest.mark.parametrize("name", names_where(lambda value: ">>>" in value.__doc__))
def test_an_example_prints_what_it_shows(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    given = {"sw": sw, "np": np, "F": sw.nn.functional, "__name__": "__main__"}
    example = doctest.DocTestParser().get_doctest(PUBLIC[name].__doc__, given, name, None, 0)
    runner = doctest.DocTestRunner(
        verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    )
    report = []
    assert not runner.run(example, out=report.append).failed, "".join(report)
