"""Options that must change nothing, and options whose paths through transformers fit no plain trace."""

import pytest

from tests.judge.planting import roots, target, workload

UNEVEN = [[2, 40, 41, 42, 43, 44, 40], [2, 50, 51, 52]]
EMBEDS = 'feed = "embeds"\nbatch_size = 2'
SAMPLED_BEAMS = """
[workloads.sampled-beams]
model = "whisper"
inputs = "a.wav"
generate = { language = "en", do_sample = true, num_beams = 2, repetition_penalty = 2.0, max_new_tokens = 4 }
"""


@pytest.fixture(scope="module")
def on_torch(shared_project):
    text = workload("no-cache", "use_cache = false") + workload("one-beam", "num_beams = 1, length_penalty = 2.0")
    text += workload("lookup", "prompt_lookup_num_tokens = 3", [[2, 40]], tokens=20)
    text += workload("lookup-ngram", "prompt_lookup_num_tokens = 3, no_repeat_ngram_size = 2", tokens=20)
    text += workload("embeds-padded", "repetition_penalty = 1.3", UNEVEN, EMBEDS, tokens=8)
    text += workload("embeds-even", "repetition_penalty = 1.3", UNEVEN[:1] * 2, EMBEDS, tokens=8)
    cells = shared_project.run(text + SAMPLED_BEAMS + "[timing]\nsamples = 0", targets=["torch-cpu"])
    return {name: cell for (name, _), cell in cells.items()}


@pytest.mark.parametrize("name", ["no-cache", "one-beam", "lookup", "lookup-ngram"])
def test_an_idle_option_that_changes_nothing_passes(on_torch, name):
    assert (on_torch[name].status, on_torch[name].checks["idle-options"]) == ("pass", "passed")


def test_an_idle_option_that_changes_the_tokens_is_named(project):
    text = workload("idle", "length_penalty = 0.1") + workload("plain") + target("idle-option-acts")
    idle, plain = project.run(text).values()
    assert roots(idle) == {"option-sensitive"} and "without length_penalty" in idle.findings[0].message
    assert plain.status == "pass" and "idle-options" not in plain.checks


def test_a_penalty_that_skips_generated_tokens_is_a_fault_beside_the_missed_prompt(on_torch):
    assert roots(on_torch["embeds-padded"]) == {"penalty-context", "constraint-violated"}
    assert roots(on_torch["embeds-even"]) == {"penalty-context"}


@pytest.mark.slow
def test_the_numpy_decoder_forces_a_first_token_in_a_padded_row_and_keeps_enough_for_sampled_beams(project):
    text = workload("forced", "forced_bos_token_id = 9", [[2, 40], [2]], "batch_size = 2")
    text += SAMPLED_BEAMS.replace("repetition_penalty = 2.0", "top_k = 1")
    cells = project.run(text, targets=["onnxruntime"])
    assert [cell.status for cell in cells.values()] == ["pass", "pass"]
    assert cells["forced", "onnxruntime"].items[1].tokens[0] == 9


def test_whisper_sampling_without_the_beams_asked_for_is_replayed_without_them(on_torch):
    cell = on_torch["sampled-beams"]
    assert (cell.status, cell.checks["scores"]) == ("pass", "passed")
