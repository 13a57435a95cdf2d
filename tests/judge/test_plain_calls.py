"""Whisper's plain call leaves EOS off, and then pads its batch."""

import pytest

from decodebench.judge.evidence import Evidence
from decodebench.judge.segment import judge_segment
from decodebench.schema import Conditions, Options, Trace

EOS, PAD = 7, 9


@pytest.mark.parametrize(
    ("plain", "state"), [([4, 5, PAD, PAD], "passed"), ([4, 5], "passed"), ([4, 5, PAD, 3], "failed")]
)
def test_padding_in_place_of_eos_is_no_other_output(plain, state):
    options = Options(max_new_tokens=4, eos_token_id=[EOS], pad_token_id=PAD)
    conditions = Conditions(options=options, vocabulary=10, plain_call_omits_eos=True)
    right = Trace(sequences=[[4, 5, EOS]])
    evidence = Evidence(right, conditions, [1], {"reference": [right], "untraced": [Trace(sequences=[plain])]})
    assert judge_segment(evidence).checks["untraced"] == state
