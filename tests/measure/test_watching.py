"""Every item gets one plain call. A few are watched too, and so is each that fails."""

import json
from collections import Counter

import pytest

from tests.judge.planting import PLANTED, roots, target, workload

PROMPTS = [[2, 20 + at, 41, 42, 43] for at in range(30)]
PROMPTS[11], PROMPTS[19] = [2, *range(30, 50)], [2, 9]
HIDDEN = 12  # in no sample
ONCE = "[timing]\nsamples = 1\n"


def own_loop(fault, **keys):
    return target(fault, **keys).replace(PLANTED.name, "watched_loop.py")


def was_watched(project, item):
    return bool(project.store.trace(item.traces[0]).steps)


def test_a_sound_loop_is_called_once_for_each_item_and_watched_on_a_few(project):
    log = project.folder / "calls.jsonl"
    (cell,) = project.run(ONCE + workload("w", prompts=PROMPTS) + own_loop("none", settings={"log": str(log)})).values()
    *calls, again, sibling, once_more = [json.loads(line) for line in log.read_text().splitlines()]
    assert again["prompts"] == once_more["prompts"] == PROMPTS[:1] and sibling["prompts"][0][:-1] == PROMPTS[0][:-1]
    plain = Counter(PROMPTS.index(*each["prompts"]) for each in calls if not each["watched"])
    watched = {PROMPTS.index(*each["prompts"]) for each in calls if each["watched"]}
    assert plain == Counter(range(len(PROMPTS)))
    assert {0, 11, 19} <= watched and HIDDEN not in watched
    assert cell.watched == len(watched) <= 8
    assert (cell.status, cell.unobserved, cell.token_accuracy, cell.latency.items) == ("pass", [], 1, 8)
    assert cell.regret.tokens >= sum(len(item.tokens) for item in cell.items)


@pytest.mark.parametrize(
    ("fault", "kind"), [("runner-up", "token-mismatch"), ("nan", "non-finite"), ("raises", "crash")]
)
@pytest.mark.slow_after(2)
def test_an_item_outside_the_sample_is_watched_when_it_fails(project, fault, kind):
    planted = own_loop(fault, settings={"prompt": PROMPTS[HIDDEN]})
    (cell,) = project.run(ONCE + workload("w", prompts=PROMPTS) + planted).values()
    assert roots(cell) == {kind}
    assert {(each.item, each.step) for each in cell.findings} == {(cell.items[HIDDEN].id, 2)}
    assert was_watched(project, cell.items[HIDDEN]) and len(cell.items) == len(PROMPTS)


def test_a_fault_that_only_scores_show_is_found_in_the_sample(project):
    (cell,) = project.run(ONCE + workload("w", prompts=PROMPTS) + own_loop("scaled")).values()
    assert roots(cell) == {"score-mismatch"} and cell.watched <= 8


@pytest.mark.slow
def test_the_item_that_ends_soonest_is_watched(project):
    (sound,) = project.run(ONCE + workload("w", prompts=PROMPTS) + own_loop("none")).values()
    firsts = Counter(item.tokens[0] for item in sound.items)
    unwatched = (item for item in sound.items if not was_watched(project, item))
    chosen = next(item for item in unwatched if firsts[item.tokens[0]] == 1)
    ending = workload("w", f"eos_token_id = {chosen.tokens[0]}", PROMPTS)
    (cell,) = project.run(ONCE + ending + own_loop("none")).values()
    (item,) = (each for each in cell.items if each.id == chosen.id)
    assert (cell.status, item.tokens, was_watched(project, item)) == ("pass", [], True)


def test_padding_that_leaks_is_named_in_any_batch(project):
    prompts = [[2, 20 + at, 41, 42, 43, 44, 45] for at in range(30)]
    prompts[0], prompts[1], prompts[HIDDEN] = [2, 5], [2, 6], [2, 9, 10]
    text = ONCE + workload("w", prompts=prompts, keys="batch_size = 2") + own_loop("mask-dropped")
    (cell,) = project.run(text).values()
    assert roots(cell) == {"padding-sensitive"}
    assert {each.item for each in cell.findings} == {cell.items[HIDDEN].id}


def test_where_the_loop_is_ours_every_item_is_watched(project):
    (cell,) = project.run(ONCE + workload("w", prompts=PROMPTS) + target("none")).values()
    assert (cell.status, cell.watched) == ("pass", len(PROMPTS))


@pytest.mark.parametrize("how", ["hook", "raises", "dies", "differs"])
def test_what_goes_wrong_only_when_watched_costs_only_checks(project, how):
    text = ONCE + workload("w", prompts=PROMPTS[9:13], keys="batch_size = 2")
    (cell,) = project.run(text + own_loop("none", settings={"when_watched": how})).values()
    assert (cell.status, cell.findings, cell.token_accuracy, cell.latency.items) == ("pass", [], 1, 4)
    assert {"scores", "finite-scores"} <= set(cell.unobserved)
    assert (cell.checks["regret"], cell.checks["padding"]) == ("passed", "passed")


@pytest.mark.parametrize(("fault", "kind"), [("runner-up", "token-mismatch"), ("mask-dropped", "padding-sensitive")])
def test_a_loop_that_cannot_be_watched_is_still_judged(project, fault, kind):
    text = ONCE + workload("w", prompts=[[2, 9, 10], [2, *range(40, 47)]], keys="batch_size = 2")
    (cell,) = project.run(text + own_loop(fault, settings={"when_watched": "hook"})).values()
    assert kind in roots(cell) and cell.watched == 0


def test_draws_that_cannot_be_replayed_do_not_pass(project):
    drawn = workload("w", "do_sample = true, guidance_scale = 1.5")
    (cell,) = project.run(drawn + '[targets.torch]\nbackend = "torch-cpu"').values()
    assert (cell.status, cell.findings) == ("skipped", [])
