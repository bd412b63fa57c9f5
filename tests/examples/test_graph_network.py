"""The graph network, as a user runs it."""

import re

import pytest

from tests.examples.conftest import _import_example


@pytest.fixture(scope="module")
def graph_network():
    return _import_example("graph_network")


def test_links_help_to_label_the_other_digits(graph_network, command):
    status, (known, *results), errors = command(graph_network)
    assert (status, known, errors) == (0, "50 of 1797 digits are labelled.", [])
    without, linked = (float(re.search(r"([\d.]+)%", line)[1]) for line in results)
    assert linked > max(88, without + 3)


def test_more_neighbours_than_there_can_be_are_refused(graph_network, capsys):
    with pytest.raises(SystemExit, match="2"):
        graph_network.main(["--neighbours", "2000"])
    assert "100 at most" in capsys.readouterr().err
