"""Replay gives the logits that generate() had, and can stand for the reference's own decode."""

import pytest

from decodebench.measure.sessions import Session
from decodebench.schema.paths import Tree
from tests.judge.planting import target, workload

PROMPTS = [[2, 40 + at, 41, 42][: 2 + at % 3] for at in range(5)]


@pytest.mark.parametrize("name", ["qwen", "gemma", "phi", "mamba", "mpt", "longrope", "dynamic"])
def test_replayed_logits_are_those_of_generate(workers, name):
    assert workers("torch")("replays.py:largest_error", name=name) < 1e-3


def test_no_logits_are_made_for_the_prompt(workers):
    assert workers("torch")("replays.py:most_rows_of_logits", prompt_length=100, new=3) == 3


def test_a_sound_sampler_passes_across_a_change_of_rotary_factors(workers, project):
    workers("torch")("replays.py:save", name="longrope", out=str(project.folder / "longrope"))
    (cell,) = project.run(f"""
        [models.longrope]
        source = "longrope"
        [workloads.w]
        model = "longrope"
        prompts = [{list(range(5, 15))}]
        generate = {{ max_new_tokens = 14, min_new_tokens = 14, do_sample = true, top_k = 2 }}
        [targets.torch]
        backend = "torch-cpu"
        [tolerances]
        sampled_tokens = 60
    """).values()
    assert (cell.status, cell.findings, cell.checks["scores"]) == ("pass", [], "passed")


def test_the_reference_decodes_only_what_no_replay_shows(project, monkeypatch):
    asked, call = [], Session.call

    def logged(session, op, request, **arguments):
        if session.launch.adapter.endswith(":Reference"):
            asked.append((op, request["prompts"]))
        return call(session, op, request, **arguments)

    monkeypatch.setattr(Session, "call", logged)
    cells = project.run(workload("w", prompts=PROMPTS) + target("runner-up", settings={"prompt": PROMPTS[3]}))
    cell = cells["w", "runner-up"]
    assert asked[0] == ("replay", PROMPTS) and [each for op, each in asked if op == "trace"] == [[PROMPTS[3]]]
    assert [item.tokens == item.reference_tokens for item in cell.items] == [True, True, True, False, True]
    for item in cell.items:
        reference = project.store.trace(item.reference_traces[0])
        assert [row.top[0][0] for row in Tree(reference).along(item.reference_tokens)] == item.reference_tokens


def test_of_two_tokens_that_tie_at_the_edge_of_a_cut_either_may_be_drawn(workers):
    regrets = workers("torch")("replays.py:regrets_under_top_p", logits=[2.0, 0.0, 0.0, -1.0], top_p=0.8)
    assert max(regrets[:3]) < 1e-3 and regrets[3] > 0.9
