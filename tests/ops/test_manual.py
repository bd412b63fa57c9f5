"""The manual's pages on operations and gradients run, and name only functions that exist."""

import re

import pytest

import stridewise as sw
import stridewise.nn.functional as F


@pytest.mark.parametrize("page", ["gradients.md", "operations.md"])
def test_the_examples_run(pytestconfig, page):
    text = (pytestconfig.rootpath / "docs" / page).read_text()
    code = "\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL))
    assert "assert " in code
    exec(compile(code, page, "exec"), {})


def test_the_families_list_public_functions(pytestconfig):
    text = (pytestconfig.rootpath / "docs" / "operations.md").read_text()
    for name, module in [("sw", sw), ("F", F), ("sw.linalg", sw.linalg), ("sw.fft", sw.fft)]:
        table = text.split(f"| In `{name}` |")[1].split("\n\n")[0]
        listed = set(re.findall(r"`(\w+)`", table))
        assert listed
        assert listed <= set(module.__all__)
