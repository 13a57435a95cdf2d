"""The policies of the built-in suites."""

import pytest

from decodebench.signoff.terms import terms_of
from decodebench.suite import load_suite
from decodebench.suite.planning import choose_cells


@pytest.mark.parametrize("name", ["quick", "release"])
def test_exactly_the_cells_that_a_suite_runs_are_required(name):
    suite = load_suite(name)
    assert set(terms_of(suite).required) == set(choose_cells(suite))
