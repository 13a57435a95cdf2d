"""In int8, noise passes however many tokens it flips, and faults of search and batching do not."""

import pytest

from tests.judge.planting import PROMPT, roots, target, workload

PROMPTS = [PROMPT, *([2, 60 + number] for number in range(9))]
SUITE = "".join(
    [
        workload("greedy", prompts=PROMPTS, tokens=12),
        workload("beams", "num_beams = 4", prompts=PROMPTS, tokens=12),
        workload("batch", prompts=PROMPTS, keys="batch_size = 10", tokens=12),
        workload("n-best", "num_beams = 4, num_return_sequences = 3", prompts=PROMPTS[:1]),
        workload("top-k", "do_sample = true, top_k = 3", prompts=PROMPTS, tokens=12),
        "[timing]\nsamples = 0\n",
    ]
)

WIDE = "[tolerances]\nint8 = 3\n"  # so that the fault is within it


def int8(project, name, fault, more="", **settings):
    return project.run(SUITE + more + target(fault, precision="int8", settings=settings), workloads=[name])[name, fault]


@pytest.mark.parametrize("own_search", [False, True])
@pytest.mark.parametrize("name", ["greedy", "beams", "batch"])
@pytest.mark.slow_after(2)
def test_noise_passes(shared_project, name, own_search):
    cell = int8(shared_project, name, "jitter", by=0.1, own_search=own_search)
    assert (cell.status, cell.checks["regret"]) == ("pass", "passed")
    assert cell.token_accuracy < 1
    assert cell.checks["rivals"] == "passed"
    assert (cell.kl_divergence is None) == own_search


def test_the_figures_come_with_intervals(shared_project):
    regret = int8(shared_project, "greedy", "jitter", by=0.1).regret
    assert regret.top1_interval[0] < regret.top1 < regret.top1_interval[1] < 1
    assert 0 <= regret.mean_interval[0] < regret.mean < regret.mean_interval[1] < regret.worst


@pytest.mark.parametrize("own_search", [False, True])
@pytest.mark.parametrize(
    ("fault", "name", "kind"),
    [
        ("cache-not-reordered", "beams", "token-mismatch"),
        ("positions-count-padding", "batch", "padding-sensitive"),
        ("position-off-by-one", "greedy", "token-mismatch"),
    ],
)
@pytest.mark.slow_after(2)
def test_a_fault_fails(shared_project, fault, name, kind, own_search):
    assert kind in roots(int8(shared_project, name, fault, own_search=own_search))


@pytest.mark.parametrize(("noise", "status"), [(0.01, "fail"), (0.2, "pass")])
@pytest.mark.slow_after(1)
def test_an_error_inside_the_tolerance_fails_if_it_dwarfs_the_targets_own_noise(shared_project, noise, status):
    cell = int8(shared_project, "greedy", "jitter", WIDE, by=noise, spike=1.5, rounded=True)
    assert cell.status == status
    assert ("score-mismatch" in [each.kind for each in cell.findings]) == (status == "fail")
    assert all(each.step == 2 and "precision" not in each.cause + each.fix for each in cell.findings)


@pytest.mark.parametrize(("fault", "rival"), [("one-beam", ("num_beams", 1)), ("last-beam", ("runner-up", 3))])
@pytest.mark.slow_after(1)
def test_a_wrong_search_is_no_noise(shared_project, fault, rival):
    cell = int8(shared_project, "beams", fault, tokens_only=True)
    assert cell.status == "fail"
    assert {(each.evidence["rival"], each.evidence["size"]) for each in cell.findings} == {rival}


def test_thin_evidence_of_a_wrong_search_has_more_decoded(shared_project):
    few = workload("few", "num_beams = 4", prompts=PROMPTS[:2], tokens=12)
    cell = int8(shared_project, "few", "last-beam", few + "[tolerances]\nint8 = 500\n", tokens_only=True)
    (finding,) = cell.findings
    assert (cell.status, finding.evidence["rival"]) == ("fail", "runner-up")
    assert finding.evidence["disputes"] > len(cell.items)


def test_a_clear_choice_lost_by_a_quiet_target_is_no_rounding(shared_project):
    cell = int8(shared_project, "greedy", "lowered", WIDE, tokens_only=True, prompt=PROMPT)
    (finding,) = cell.findings
    assert (cell.status, finding.item, finding.step) == ("fail", cell.items[0].id, 2)
    assert finding.evidence["margin"] < 4 and "other choices show noise" in finding.message


@pytest.mark.parametrize(("fault", "found"), [("top-k-too-wide", {"sampling-mismatch"}), ("jitter", set())])
@pytest.mark.slow
def test_a_sampler_is_held_to_its_own_noise(shared_project, fault, found):
    cell = int8(shared_project, "top-k", fault, "[tolerances]\nsampled_tokens = 1500\n", own_search=True, by=0.2)
    assert roots(cell) == found


def test_returned_scores_that_are_all_off_one_way_fail(shared_project):
    assert roots(int8(shared_project, "beams", "beam-score-zero", WIDE, own_search=True)) == {"beam-score"}


@pytest.mark.parametrize(
    ("fault", "settings", "words"), [("worst-first", {}, "comes after"), ("none", {"scores": 1}, "1 scores came back")]
)
def test_returned_scores_are_in_order_and_complete(shared_project, fault, settings, words):
    cell = int8(shared_project, "n-best", fault, own_search=True, **settings)
    assert roots(cell) == {"beam-score"} and words in cell.findings[0].message


def test_a_steady_stretch_of_the_scores_is_no_rounding(shared_project):
    assert roots(int8(shared_project, "greedy", "scaled")) == {"score-mismatch"}


@pytest.mark.parametrize(("written", "floor"), [("int8_cell = 0.999", 0.999), ("int8_item = 0.99", 0.99)])
def test_a_floor_holds_where_it_is_written(shared_project, written, floor):
    cell = int8(shared_project, "greedy", "jitter", f"[tolerances]\n{written}\n", by=0.1)
    assert (cell.status, {each.evidence["floor"] for each in cell.findings}) == ("fail", {floor})


def test_a_written_regret_tightens_int8(shared_project):
    assert int8(shared_project, "greedy", "jitter", "[tolerances]\nint8 = 0.01\n", by=0.1).status == "fail"
