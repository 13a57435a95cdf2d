"""Samplers, judged by their tokens alone."""

import pytest

from tests.judge.planting import PROMPT, roots, target, workload

OPTIONS = {
    "temperature": "temperature = 0.6, top_k = 0",
    "top-k": "top_k = 3",
    "top-p": "top_p = 0.5, top_k = 0",
    "everything": "temperature = 1.3, top_k = 9, top_p = 0.9, repetition_penalty = 1.4, num_return_sequences = 2",
}
SUITE = "".join(
    workload(name, f"do_sample = true, {options}", prompts=[PROMPT, [2, 50], [2, 9, 31]], tokens=12)
    for name, options in OPTIONS.items()
)
SUITE += "[timing]\nsamples = 0\n"
FEW_DRAWS = "[tolerances]\nsampled_tokens = 1500\n"


def sampled(project, name, fault, tolerances=FEW_DRAWS, **keys):
    keys["settings"] = {"own_search": True, **keys.get("settings", {})}
    return project.run(SUITE + tolerances + target(fault, **keys), workloads=[name])[name, fault]


@pytest.mark.parametrize("name", OPTIONS)
@pytest.mark.slow_after(1)
def test_a_sound_sampler_passes_whatever_its_way_of_drawing(shared_project, name):
    cell = sampled(shared_project, name, "inverse-cdf")
    assert (cell.status, cell.checks["sampling"], cell.token_accuracy) == ("pass", "passed", None)
    assert cell.draws.tokens > 200 and 0 < cell.draws.visible_temperature_error < 1


@pytest.mark.parametrize(
    ("fault", "name", "words"),
    [
        ("temperature-ignored", "temperature", "temperature"),
        ("temperature-twice", "temperature", "temperature"),
        ("hidden-top-p", "temperature", "top-p"),
        ("top-k-too-wide", "top-k", "the options rule out"),
        ("top-k-too-narrow", "top-k", "last-allowed"),
        ("top-p-ignored", "top-p", "the options rule out"),
        ("uniform", "top-k", "temperature"),
        ("argmax", "top-k", "are the same sequence"),
        ("seed-ignored", "temperature", "are the same sequence"),
        ("argmax-first", "temperature", "first-step"),
        ("short-cdf", "temperature", "highest-ids"),
        ("same-number", "temperature", ""),
    ],
)
@pytest.mark.slow_after(3)
def test_a_wrong_sampler_fails(shared_project, fault, name, words):
    cell = sampled(shared_project, name, fault)
    assert roots(cell) == {"sampling-mismatch"}
    finding = cell.findings[0]
    assert words in finding.evidence.get("rival", finding.message)


@pytest.mark.slow
def test_the_noise_of_int8_at_the_edge_of_a_cut_passes(shared_project):
    noisy = {"settings": {"by": 0.05}}
    assert sampled(shared_project, "top-k", "jitter", precision="int8", **noisy).status == "pass"
    assert sampled(shared_project, "top-k", "jitter", **noisy).status == "fail"


def test_too_few_draws_are_no_passed_check(shared_project):
    cell = sampled(shared_project, "temperature", "none", "[tolerances]\nsampled_tokens = 0\n")
    assert cell.checks["sampling"] == "unobservable"
    assert any("odds were not tested" in note for note in cell.notes)


@pytest.mark.slow
def test_the_library_samples_soundly(shared_project):
    cells = shared_project.run(SUITE + FEW_DRAWS, targets=["torch-cpu"], workloads=["everything"])
    assert [(cell.status, cell.checks["sampling"]) for cell in cells.values()] == [("pass", "passed")]


@pytest.mark.parametrize(("fault", "kinds"), [("seed-ignored", {"sampling-mismatch"}), ("inverse-cdf", set())])
def test_one_seed_for_every_call_shows_though_each_item_is_drawn_again_only_once(shared_project, fault, kinds):
    suite = workload("many", "do_sample = true, top_k = 0", prompts=[[2, 3 + at] for at in range(40)], tokens=2)
    suite += "[timing]\nsamples = 0\n[tolerances]\nsampled_tokens = 40\n"
    (cell,) = shared_project.run(suite + target(fault, settings={"own_search": True})).values()
    assert roots(cell) == kinds
