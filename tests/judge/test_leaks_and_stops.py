"""State that one call leaves to another, and the last token of an output."""

import pytest

from tests.judge.planting import PROMPT, roots, target, workload

PROMPTS = [PROMPT, [2, 60, 61], [2, 70, 71, 72]]
UNTIMED = "[timing]\nsamples = 0\n"


def run(project, fault, suite, **settings):
    return project.run(suite + UNTIMED + target(fault, settings=settings))["w", fault]


def test_a_stale_prefix_shows_on_a_prompt_that_begins_as_an_item_does(shared_project):
    cell = run(shared_project, "stale-prefix", workload("w", prompts=PROMPTS))
    (finding,) = cell.findings
    assert (cell.status, cell.token_accuracy, finding.item) == ("fail", 1, cell.items[0].id)
    assert finding.evidence["prompt"][:-1] == PROMPT[:-1] and finding.evidence["prompt"] != PROMPT


def test_an_item_is_decoded_again_at_the_end(shared_project):
    cell = run(shared_project, "grows-stale", workload("w", prompts=PROMPTS))
    assert (cell.token_accuracy, roots(cell), cell.checks["untraced"]) == (1, {"token-mismatch"}, "failed")


def test_a_sound_loop_gains_no_item_or_figure_by_that(shared_project):
    cell = run(shared_project, "own-loop", workload("w", prompts=PROMPTS))
    assert (cell.status, cell.findings, cell.regret.tokens) == ("pass", [], 18)
    assert [len(item.traces) for item in cell.items] == [1, 1, 1]
    assert sum(bool(each.sibling) for each in shared_project.store.evidence(cell.evidence).segments) == 1


def test_eos_past_the_limit_is_a_token_too_many(shared_project):
    (finding,) = run(shared_project, "eos-past-the-limit", workload("w")).findings
    assert (finding.kind, finding.evidence["length"]) == ("constraint-violated", 7)


@pytest.mark.parametrize(("fault", "status"), [("first-stop-token", "fail"), ("own-loop", "pass")])
def test_a_beam_ends_on_the_stop_token_that_it_chose(shared_project, fault, status):
    suite = workload("w", f"num_beams = 2, eos_token_id = {[2, *range(100, 250)]}", prompts=PROMPTS, tokens=20)
    assert run(shared_project, fault, suite).status == status


def test_banned_tokens_count_against_the_figures(shared_project):
    tokens = run(shared_project, "own-loop", workload("w")).items[0].tokens
    regret = run(shared_project, "suppress-ignored", workload("w", f"suppress_tokens = {tokens[:3]}")).regret
    assert regret.banned == sum(token in tokens[:3] for token in tokens)
    assert regret.top1 == pytest.approx(1 - regret.banned / 6)


def test_a_missed_prompt_names_the_token_that_changed_the_output_first(shared_project):
    suite = workload("w", "repetition_penalty = 3.0", prompts=[list(range(2, 255, 6))], tokens=12)
    cell = run(shared_project, "penalty-misses-prompt", suite)
    missed, changed = cell.findings[:2]
    assert missed.evidence["tokens"][0] == cell.items[0].tokens[changed.step]
    assert missed.evidence["places"] == list(range(43))
