"""What trying a failing target in other ways, and the place of a fault, add to its cause."""

import pytest

from decodebench.judge.checks import long_form
from decodebench.judge.explaining import TRIALS, explained, with_trials
from decodebench.schema import Finding, SpeechTokens
from tests.judge.planting import target, workload

MISMATCH = Finding(kind="token-mismatch", message="at step 0", item="a", cause="Not known.", fix="Bisect.")


def test_the_narrowest_trial_that_is_right_gives_the_fix():
    trials = {"full precision": True, "one scale for each tensor": True}
    (finding,) = with_trials([MISMATCH], trials, [])
    assert (finding.fix, finding.evidence["trials"]) == (TRIALS["one scale for each tensor"][1], trials)


def test_trials_that_fail_too_leave_the_fix():
    (finding,) = with_trials([MISMATCH], {"no cache": False}, [])
    assert finding.fix == MISMATCH.fix and finding.cause != MISMATCH.cause


def test_a_cause_of_another_kind_becomes_the_root_of_the_mismatches_alone():
    crash, under = Finding(kind="crash", message="died"), Finding(kind="beam-score", message="off", follows=0)
    found = explained([MISMATCH, under, crash], Finding(kind="weight-mismatch", message="fc1"))
    assert [(each.kind, each.follows) for each in found] == [
        ("token-mismatch", 3), ("beam-score", 3), ("crash", None), ("weight-mismatch", None),
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("start", "end", "why"),
    [(12, 15, long_form.SHIFTED), (34, 45, long_form.STARTS_WITH_THE_PAUSE), (42, 44, long_form.ONE_TIME)],
)
def test_a_segments_offset_is_blamed_only_if_both_times_are_off_alike(start, end, why):
    due, found = SpeechTokens(start=42, end=45), SpeechTokens(start=start, end=end)
    assert long_form.why_mistimed(due, found, edges=[0, 30, 34]) == why


def test_a_reply_that_is_cut_short_is_not_put_down_to_rounding(shared_project):
    cell = shared_project.run(workload("w") + target("ends-early", precision="int8"))["w", "ends-early"]
    assert cell.status == "fail" and "cut short" in cell.findings[0].cause and "float" not in cell.findings[0].fix


def test_a_release_whose_forward_pass_is_wrong_is_tried_with_eager_attention_and_no_cache(shared_project):
    suite = workload("w") + '[targets.t]\nbackend = "torch-cpu"\nwith = ["transformers==4.52.1"]\n'
    assert shared_project.run(suite)["w", "t"].findings[0].evidence["trials"] == {
        "eager attention": False,
        "no cache": False,
    }


@pytest.mark.slow
def test_weights_that_the_old_runtime_misreads_are_tried_with_one_scale_a_tensor(shared_project):
    keys = 'backend = "tflite-x86"\nruntime = "tflite-runtime"\nprecision = "int8"\ngranularity = "channel"\n'
    finding = shared_project.run(f"{workload('w')}[targets.t]\n{keys}")["w", "t"].findings[0]
    assert finding.evidence["trials"] == {"one scale for each tensor": True, "full precision": True}
