"""Tiny models through every real runtime, against the reference."""

import pytest

WORKLOADS = """
[workloads.greedy]
model = "opt"
prompts = ["A prompt of some length", [2, 9]]
generate = { max_new_tokens = 6, repetition_penalty = 1.2 }

[workloads.beams]
model = "opt"
prompts = ["Beams"]
generate = { max_new_tokens = 5, num_beams = 3, num_return_sequences = 2 }

[workloads.padded]
model = "opt-post-norm"
batch_size = 2
prompts = ["The longer prompt", "Short"]
generate = { max_new_tokens = 5, num_beams = 2, no_repeat_ngram_size = 2 }

[workloads.speech]
model = "whisper"
inputs = "a.wav"
generate = { language = "zh", max_new_tokens = 6, min_new_tokens = 2 }

[workloads.detected]
model = "whisper"
inputs = "."
batch_size = 2
generate = { max_new_tokens = 4 }

[workloads.speech-beams]
model = "whisper"
inputs = "b.wav"
generate = { language = "en", num_beams = 3, max_new_tokens = 5 }

[timing]
samples = 2
"""


def assert_sound(cell):
    assert (cell.status, cell.reason, cell.findings, cell.notes) == ("pass", None, [], []), cell.workload
    assert cell.token_accuracy == 1
    assert all(item.tokens == item.reference_tokens != [] for item in cell.items)


@pytest.mark.parametrize("target", ["torch-cpu", "onnxruntime", "tflite-x86"])
def test_fp32_gives_the_references_tokens(project, target):
    cells = project.run(WORKLOADS, targets=[target])
    assert len(cells) == 6
    for cell in cells.values():
        assert_sound(cell)
        assert cell.agreement == 1 and cell.logit_error < 1e-3
        assert set(cell.checks.values()) == {"passed"}
        (samples,) = cell.latency.processes
        assert len(samples.total_s) == len(samples.first_token_s) == len(samples.per_token_s) == 2
        assert len(samples.cpu_s) == len(samples.other_load) == len(samples.busy) == 2
        assert bool(samples.encoder_s) == bool(cell.latency.real_time_factor) == (cell.model.name.endswith("whisper"))
        assert min(cell.latency.tokens_per_s, cell.latency.first_token_s, cell.model_bytes) > 0
    assert cells["greedy", target].latency.forward_calls == cells["greedy", target].latency.tokens == 12
    assert cells["padded", target].checks["padding"] == "passed"
