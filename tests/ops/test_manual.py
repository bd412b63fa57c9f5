"""The manual's page on operations names only functions that exist."""

import re

import stridewise as sw
import stridewise.nn.functional as F


def test_the_families_list_public_functions(pytestconfig):
    text = (pytestconfig.rootpath / "docs" / "operations.md").read_text()
    for name, module in [("sw", sw), ("F", F), ("sw.linalg", sw.linalg), ("sw.fft", sw.fft)]:
        table = text.split(f"| In `{name}` |")[1].split("\n\n")[0]
        listed = set(re.findall(r"`(\w+)`", table))
        assert listed
        assert listed <= set(module.__all__)
