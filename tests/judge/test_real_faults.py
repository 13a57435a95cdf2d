"""Faults of real transformers releases, on tiny models."""

import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from decodebench.families.standins import lower_padding_scores
from decodebench.hunt.small_models import small_suite

SUITE = """
[workloads.greedy]
model = "opt"
prompts = ["A prompt"]
generate = { max_new_tokens = 6, min_new_tokens = 2 }

[workloads.beams]
model = "opt"
prompts = ["A prompt"]
generate = { max_new_tokens = 6, num_beams = 3 }

[workloads.embeds]
model = "opt"
feed = "embeds"
prompts = ["A prompt"]
generate = { max_new_tokens = 4 }

[workloads.embeds-penalty]
model = "opt"
feed = "embeds"
prompts = ["A prompt"]
generate = { max_new_tokens = 4, repetition_penalty = 1.3 }

[workloads.speech]
model = "whisper"
inputs = "a.wav"
generate = { language = "zh", max_new_tokens = 5, min_new_tokens = 2 }

[workloads.n-best]
model = "whisper"
inputs = "a.wav"
generate = { language = "zh", max_new_tokens = 5, num_beams = 3, num_return_sequences = 3 }

[timing]
samples = 1
"""


def on_release(project, release, suite=SUITE, **options):
    cells = project.run(suite, targets=["torch-cpu"], pins=[f"transformers=={release}"], **options)
    assert {cell.versions["transformers"] for cell in cells.values()} == {release}
    return {workload: cell for (workload, _), cell in cells.items()}


def first(cell):
    return (cell.findings[0].kind, cell.findings[0].step) if cell.findings else None


@pytest.mark.slow
def test_the_oldest_release(project):
    cells = on_release(project, "4.28.1")
    assert [cells[name].status for name in ("greedy", "embeds", "speech")] == ["pass"] * 3
    assert cells["speech"].reference.versions["transformers"] == "5.27.1"
    assert first(cells["beams"])[0] == "beam-score" and "counts the prompt" in cells["beams"].findings[0].message
    assert first(cells["embeds-penalty"]) == ("penalty-context", 0)
    assert cells["embeds-penalty"].findings[0].evidence["warned"] is False


def test_too_many_eos_candidates_are_explained_rather_than_called_a_crash(project):
    greedy = on_release(project, "5.27.1", workloads=["greedy"])["greedy"]
    favourites = [token for token, _ in project.store.trace(greedy.items[0].traces[0]).steps[0].rows[0].top[:3]]
    suite = SUITE.replace("num_beams = 3 }", f"num_beams = 2, eos_token_id = {favourites} }}")
    (finding,) = on_release(project, "4.28.1", suite, workloads=["beams"])["beams"].findings
    assert (finding.kind, finding.step) == ("beam-exhausted", 0)
    assert [finding.evidence[key] for key in ("kept", "eos", "needed")] == [4, 3, 2]
    assert finding.evidence["error"].startswith("ValueError")
    assert on_release(project, "5.27.1", suite, workloads=["beams"])["beams"].status == "pass"


def test_double_scaling(project):
    mild = SUITE.replace("repetition_penalty = 1.3", "repetition_penalty = 1.02")  # or it hides the repeats
    cells = on_release(project, "4.52.1", mild, workloads=["greedy", "embeds-penalty"])
    assert first(cells["greedy"])[0] == "token-mismatch"
    assert cells["embeds-penalty"].reason == "penalty-context, token-mismatch"  # neither follows from the other


@pytest.mark.slow
def test_faults_that_the_reference_shares(project):
    cells = on_release(project, "5.27.1", workloads=["n-best", "embeds-penalty"])
    assert first(cells["n-best"]) == ("beam-duplicates", None)
    assert (cells["n-best"].token_accuracy, cells["n-best"].checks["reference"]) == (None, "unobservable")
    assert cells["embeds-penalty"].findings[0].evidence["warned"] is True


def changed_opt(project, change):
    folder = shutil.copytree(project.models / "opt", project.folder / "changed")
    weights = load_file(folder / "model.safetensors")
    change({name.removeprefix("model.decoder."): value for name, value in weights.items()})
    save_file(weights, folder / "model.safetensors", metadata={"format": "pt"})
    return """
    [models.changed]
    source = "changed"
    [workloads.padded]
    model = "changed"
    batch_size = 2
    prompts = ["The longer prompt", "Short"]
    generate = { max_new_tokens = 3 }
    [targets]
    eager = { backend = "torch-cpu", precision = "fp16", attention = "eager" }
    sdpa = { backend = "torch-cpu", precision = "fp16", attention = "sdpa" }
    """


@pytest.mark.slow
def test_fp16_padding_overflows_in_layer_0_with_constructed_weights(project):
    cells = project.run(changed_opt(project, lambda weights: lower_padding_scores(weights, 16)))
    findings = cells["padded", "eager"].findings
    assert (findings[0].kind, findings[0].step) == ("mask-overflow", 0)
    assert findings[0].stage == "model.decoder.layers.0.self_attn"
    assert {each.item for each in findings if each.fails} == {"1"}
    assert cells["padded", "sdpa"].status == "pass"


@pytest.mark.parametrize("value", [np.nan, 1e6], ids=["nan", "too large for fp16"])
@pytest.mark.slow
def test_a_bad_weight_is_not_blamed_on_the_mask(project, value):
    suite = changed_opt(project, lambda weights: weights["layers.1.fc1.bias"].fill(value))
    finding = project.run(suite, targets=["eager"])["padded", "eager"].findings[0]
    assert (finding.kind, finding.stage) == ("non-finite", "model.decoder.layers.1.fc1")


@pytest.mark.slow
def test_a_regression_in_the_library_reaches_the_export(project):
    cells = project.run(SUITE, targets=["onnxruntime"], workloads=["greedy", "speech"], pins=["transformers==4.52.1"])
    assert [cell.reason for cell in cells.values()] == ["token-mismatch", None]
    assert {cell.exporter_versions["transformers"] for cell in cells.values()} == {"4.52.1"}


@pytest.mark.slow
def test_prefixes_of_one_width_get_their_own_room_on_a_release_that_generates_them(project):
    source = small_suite().file.parent
    text = f'[models.small]\nsource = "{source}/whisper"\n'
    for name, more in (("a", "prompt_ids = [31, 14]"), ("b", "prompt_ids = [31, 14, 4], return_timestamps = true")):
        text += f'[workloads.{name}]\nmodel = "small"\ninputs = "{source}/clips/a.wav"\n'
        text += f'generate = {{ language = "en", max_new_tokens = 1, {more} }}\n'
    cells = on_release(project, "4.31.0", text)
    assert not any("length" in finding.evidence for cell in cells.values() for finding in cell.findings)
