"""int8 is judged on regret: noise passes however many tokens it flips, and faults of search and batching do not."""

import pytest

from tests.judge.planting import PROMPT, roots, target, workload

PROMPTS = [PROMPT, *([2, 60 + number] for number in range(9))]
SUITE = "".join(
    [
        workload("greedy", prompts=PROMPTS, tokens=12),
        workload("beams", "num_beams = 4", prompts=PROMPTS, tokens=12),
        workload("batch", prompts=PROMPTS, keys="batch_size = 10", tokens=12),
        "[timing]\nsamples = 0\n",
    ]
)


def int8(project, name, fault, more="", **settings):
    return project.run(SUITE + more + target(fault, precision="int8", settings=settings), workloads=[name])[name, fault]


@pytest.mark.parametrize("own_search", [False, True])
@pytest.mark.parametrize("name", ["greedy", "beams", "batch"])
def test_noise_passes(shared_project, name, own_search):
    cell = int8(shared_project, name, "jitter", by=0.1, own_search=own_search)
    assert (cell.status, cell.checks["regret"]) == ("pass", "passed")
    assert cell.token_accuracy < 1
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
def test_a_fault_fails(shared_project, fault, name, kind, own_search):
    assert kind in roots(int8(shared_project, name, fault, own_search=own_search))


@pytest.mark.parametrize(("noise", "status"), [(0.01, "fail"), (0.2, "pass")])
def test_an_error_inside_the_tolerance_fails_if_it_dwarfs_the_targets_own_noise(shared_project, noise, status):
    cell = int8(shared_project, "greedy", "jitter", by=noise, spike=1.5)
    assert cell.status == status
    assert all(
        (each.kind, each.step) == ("score-mismatch", 2) and "precision" not in each.fix for each in cell.findings
    )


def test_a_steady_stretch_of_the_scores_is_no_rounding(shared_project):
    assert roots(int8(shared_project, "greedy", "scaled")) == {"score-mismatch"}


@pytest.mark.parametrize(("written", "floor"), [("int8_cell = 0.999", 0.999), ("int8_item = 0.99", 0.99)])
def test_a_floor_holds_where_it_is_written(shared_project, written, floor):
    cell = int8(shared_project, "greedy", "jitter", f"[tolerances]\n{written}\n", by=0.1)
    assert (cell.status, {each.evidence["floor"] for each in cell.findings}) == ("fail", {floor})


def test_a_written_regret_tightens_int8(shared_project):
    assert int8(shared_project, "greedy", "jitter", "[tolerances]\nint8 = 0.01\n", by=0.1).status == "fail"
