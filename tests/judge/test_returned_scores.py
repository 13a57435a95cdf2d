"""The scores that generate() returns are those that its search used."""

import pytest

from decodebench.judge.checks.returned_scores import ReturnedScores
from decodebench.judge.evidence import Evidence
from decodebench.schema import Conditions, Options, Row, Step, Trace

SUITE = """
[workloads.text]
model = "opt"
prompts = ["A prompt", "Short"]
batch_size = 2
generate = { max_new_tokens = 6, num_beams = 3, num_return_sequences = 3 }

[workloads.speech]
model = "whisper"
inputs = "."
batch_size = 3
generate = { language = "zh", max_new_tokens = 8, num_beams = 3 }

[workloads.greedy]
model = "whisper"
inputs = "."
batch_size = 3
generate = { language = "zh", max_new_tokens = 8 }

[timing]
samples = 1
"""


def on_release(project, release, suite=SUITE):
    cells = project.run(suite, targets=["torch-cpu"], pins=[f"transformers=={release}"])
    return {workload: cell for (workload, _), cell in cells.items()}


@pytest.mark.parametrize("release", ["4.36.2", "5.27.1"])
@pytest.mark.slow
def test_sound_releases(project, release):
    assert [cell.checks["returned-scores"] for cell in on_release(project, release).values()] == ["passed"] * 3


def test_a_release_that_loses_whispers_beam_scores_fails_and_still_serves_as_the_reference(project):
    cells = on_release(project, "4.44.2", SUITE + '[reference]\nwith = ["transformers==4.44.2"]')
    assert [cell.reason for cell in cells.values()] == [None, "beam-score", None]
    speech = cells["speech"]
    assert {tuple(finding.evidence["missing"]) for finding in speech.findings} == {("sequences_scores",)}
    assert max(finding.extent or 0 for finding in speech.findings) > 0.1
    assert (speech.checks["reference"], speech.token_accuracy) == ("passed", 1)


@pytest.mark.parametrize(
    ("fields", "state", "extent"),
    [
        ({"scores_asked": ["scores"], "token_scores": [[-0.5]], "scores": [-0.5]}, "passed", None),
        ({"scores_asked": ["scores"], "token_scores": [[-2.5]], "scores": [-0.5]}, "failed", 2),
        ({"scores_asked": ["scores"], "token_scores": [[]], "scores": [-0.5]}, "failed", None),
        ({"scores_asked": ["scores"], "scores": [-0.5]}, "failed", None),
        ({}, "unobservable", None),
    ],
)
def test_one_step(fields, state, extent):
    trace = Trace(sequences=[[7]], steps=[Step(index=0, rows=[Row(top=[(7, -0.5)])])], **fields)
    outcome = ReturnedScores().judge(Evidence(trace, Conditions(options=Options(num_beams=2), vocabulary=9), [2]))
    assert (outcome.state, next((finding.extent for finding in outcome.findings), None)) == (state, extent)
