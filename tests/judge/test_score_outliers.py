"""One step's error against the cell's usual one, in reduced precision."""

from types import SimpleNamespace

import pytest

from decodebench.judge.checks import scores
from decodebench.schema import Tolerance


@pytest.mark.parametrize(("first", "fires"), [(0.13, False), (0.01, True)])
def test_first_steps_may_be_a_little_quieter_than_the_rest(monkeypatch, first, fires):
    monkeypatch.setattr(scores, "diagnose", lambda evidence: {})
    errors = [scores._Error("0", 0, step, size) for step, size in enumerate([first, *[0.4, 0.7] * 9, 2.8])]
    conditions = SimpleNamespace(tolerance=Tolerance(score_error=11))
    segment = SimpleNamespace(item="0", window=0, held_to=lambda limit: None)
    assert [each.step for each in scores._outlier(errors, conditions, [segment])] == [19] * fires
