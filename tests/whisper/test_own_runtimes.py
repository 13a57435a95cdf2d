"""faster-whisper, whisper.cpp and openai-whisper. They have OpenAI's vocabulary built in, so they get whisper-tiny."""

import numpy as np
import pytest
import soundfile

from decodebench.families.audio import read_audio
from decodebench.judge.cell import judge_cell
from decodebench.suite.file import BUILT_IN
from tests.judge.planting import roots

TIMED = 'language = "en", return_timestamps = true'
SHORT, LONG = 'model = "tiny", inputs = "short.wav"', 'model = "tiny", inputs = "long.wav", prompt = "Ferries."'
SUITE = f"""
timing.samples = 0
models.tiny.source = "openai/whisper-tiny"
[workloads]
beams = {{ {SHORT}, generate = {{ language = "en", num_beams = 2, length_penalty = 0.5 }} }}
cut = {{ {SHORT}, generate = {{ language = "en", max_new_tokens = 4 }} }}
fallback = {{ {SHORT}, generate = {{ {TIMED}, temperature = [0, 3], logprob_threshold = 0, max_new_tokens = 3 }} }}
long = {{ {LONG}, generate = {{ {TIMED}, condition_on_prev_tokens = true }} }}
[targets]
faster.backend = "ctranslate2"
openai.backend = "openai-whisper"
cpp = {{ backend = "whisper-cpp", flash_attention = false }}
cpp-q5 = {{ backend = "whisper-cpp", flash_attention = false, precision = "q5_1", workloads = ["cut"] }}
"""


@pytest.fixture(scope="module")
def cells(shared_project):
    ferry, garden = (read_audio(BUILT_IN / f"clips/{name}.flac", 16_000) for name in ("ferry", "garden"))
    long = np.zeros(37 * 16_000, np.float32)
    long[: len(ferry)], long[30 * 16_000 :][: len(garden)] = ferry, garden
    soundfile.write(shared_project.folder / "long.wav", long, 16_000)
    soundfile.write(shared_project.folder / "short.wav", ferry, 16_000)
    return shared_project.run(SUITE)


def windows(project, cell):
    return [project.store.trace(name) for name in cell.items[0].traces]


@pytest.mark.parametrize("target", ["faster", "openai", "cpp"])
def test_each_loop_takes_a_long_clip_and_shows_its_scores(cells, shared_project, target):
    cell = cells["long", target]
    assert (cell.status, cell.checks["long-form"], cell.checks["scores"]) == ("pass", "passed", "passed")
    assert len(windows(shared_project, cell)) > 1 and cell.items[0].segments[-1].end > 30
    assert any(note.startswith("by design") for note in cell.notes)


@pytest.mark.parametrize("target", ["faster", "openai"])
def test_beams_and_fallback_are_held_to_the_loops_own_rules(cells, shared_project, target):
    beams, fallback = cells["beams", target], cells["fallback", target]
    assert (beams.status, beams.token_accuracy, beams.checks["beam-scores"]) == ("pass", 1, "passed")
    assert (fallback.status, fallback.checks["long-form"]) == ("pass", "passed")
    assert [each.temperature for each in windows(shared_project, fallback)][:2] == [0, 3]


def test_what_whisper_cpp_lacks_is_skipped_by_name(cells):
    assert cells["beams", "cpp"].reason.startswith("whisper.cpp has no equivalent of num_beams")
    assert cells["fallback", "cpp"].reason.startswith("whisper.cpp has no equivalent of logprob_threshold")


@pytest.mark.parametrize("target", ["faster", "openai", "cpp"])
def test_the_limit_on_new_tokens_is_mapped(cells, target):
    """For CTranslate2, it is half of the prefix and the limit together."""
    assert (cells["cut", target].status, len(cells["cut", target].items[0].tokens)) == ("pass", 4)


def test_ggml_is_quantised_by_its_own_function(cells):
    assert cells["cut", "cpp-q5"].status == "pass"
    assert cells["cut", "cpp-q5"].model_bytes < cells["cut", "cpp"].model_bytes / 2


@pytest.mark.slow
def test_ctranslate2_4_8_1_stops_at_half_of_max_length(cells, shared_project):
    text = SUITE.replace("max_new_tokens = 4", "max_new_tokens = 8")
    options = {"targets": ["faster"], "workloads": ["cut"], "pins": ["ctranslate2==4.8.1"]}
    cell = shared_project.run(text, **options)["cut", "faster"]
    assert roots(cell) == {"constraint-violated"} and cell.versions["ctranslate2"] == "4.8.1"
    assert "6 is half of the max_length = 12" in cell.findings[0].message


@pytest.mark.parametrize("target", ["faster", "openai", "cpp"])
def test_a_loop_of_its_own_is_no_excuse_for_wrong_times(cells, shared_project, target):
    store = shared_project.store

    def shifted(name):
        trace = store.trace(name)
        late = [each.model_copy(update={"end": each.end + 1}) for each in trace.segments or ()]
        return trace.model_copy(update={"segments": late or trace.segments})

    assert "bad-timestamps" in roots(judge_cell(store.evidence(cells["long", target].evidence), shifted))


def test_keeping_an_unlikelier_attempt_is_a_wrong_window(cells, shared_project):
    store = shared_project.store

    def other_kept(name):
        trace = store.trace(name)
        changed = [each.model_copy(update={"kept_attempt": None}) for each in trace.windows]
        return trace.model_copy(update={"windows": changed})

    evidence = store.evidence(cells["fallback", "faster"].evidence)
    assert "wrong-window" in roots(judge_cell(evidence, other_kept))


def test_a_whisper_of_other_sizes_is_skipped(project):
    cells = project.run('workloads.a = { model = "whisper", inputs = "a.wav" }', targets=["whisper-cpp", "ctranslate2"])
    assert all(cell.status == "skipped" and "OpenAI's vocabulary" in cell.reason for cell in cells.values())
