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
MET_FIRST = {
    "sw": """
        zeros asarray from_physical from_dlpack empty ones full arange linspace reshape permute_dims
        flatten broadcast_to concat stack split where take clip add exp log matmul einsum sum mean
        max argmax sort top_k grad value_and_grad no_grad custom_gradient compile kernel Layout
        Tensor load load_all save compare to_text to_html plot_channels plot_errors
    """,
    "sw.Tensor": "to astype physical reshape transpose copy_from backward detach item numpy",
    "sw.nn": """
        Module Parameter Sequential Linear Conv2d BatchNorm2d LayerNorm MaxPool2d Embedding Dropout
        Flatten
    """,
    "sw.nn.Module": "load_state_dict to",
    "sw.nn.functional": """
        relu softmax linear conv2d max_pool2d cross_entropy mse_loss scaled_dot_product_attention
    """,
    "sw.optim": "SGD AdamW",
    "sw.random": "Generator seed uniform normal integers permutation",
    "sw.sparse": "coo",
    "sw.testing": "assert_close",
}


def names_where(holds):
    return [name for name, value in PUBLIC.items() if holds(value)]


@pytest.mark.parametrize(
    "name", [f"{owner}.{name}" for owner, names in MET_FIRST.items() for name in names.split()]
)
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
