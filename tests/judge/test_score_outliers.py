"""One step's error against the cell's usual one, in reduced precision."""

from types import SimpleNamespace

import pytest

from decodebench.judge.checks import scores
from decodebench.measure.arithmetic import has_coarser_cache
from decodebench.schema import Tolerance


@pytest.fixture
def outliers(monkeypatch):
    """outliers(sizes, **arithmetic) is the steps that stand out, given each step's error."""
    monkeypatch.setattr(scores, "diagnose", lambda evidence: {})

    def steps(sizes, **arithmetic):
        errors = [scores._Error("0", 0, step, size) for step, size in enumerate(sizes)]
        conditions = SimpleNamespace(tolerance=Tolerance(score_error=11), coarser_cache=has_coarser_cache(arithmetic))
        segment = SimpleNamespace(item="0", window=0, held_to=lambda limit: None)
        return [each.step for each in scores._outlier(errors, conditions, [segment])]

    return steps


@pytest.mark.parametrize(("first", "fires"), [(0.13, False), (0.01, True)])
def test_first_steps_may_be_a_little_quieter_than_the_rest(outliers, first, fires):
    assert outliers([first, *[0.4, 0.7] * 9, 2.8]) == [19] * fires


@pytest.mark.parametrize(
    ("arithmetic", "fires"),
    [
        ({"compute": "fp32", "cache": "int8"}, False),
        ({"compute": "fp32", "cache": "fp16"}, False),
        ({"compute": "bf16", "cache": "int4"}, False),
        ({"compute": "bf16", "cache": "bf16"}, True),
        ({"compute": "bf16"}, True),
        ({"cache": "q8_0"}, True),
    ],
)
def test_an_exact_first_step_is_no_yardstick_for_a_coarser_cache(outliers, arithmetic, fires):
    assert outliers([0, 0.4, 0.7, 2.8], **arithmetic) == [3] * fires


def test_a_step_still_stands_out_from_the_others_that_read_a_coarser_cache(outliers):
    assert outliers([0, *[0.1, 0.2] * 9, 2.8], compute="fp32", cache="int8") == [19]
