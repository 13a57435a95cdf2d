"""faster-whisper, whisper.cpp and openai-whisper on whisper-tiny, as they ship."""

import numpy as np
import pytest
import soundfile

import decodebench
from decodebench.families.audio import read_audio
from decodebench.judge.cell import judge_cell
from decodebench.suite.file import BUILT_IN
from tests.judge.planting import roots
from tests.rebuilding import seconds_again

TIMED = 'language = "en", return_timestamps = true'
SHORT, LONG = 'model = "tiny", inputs = "short.wav"', 'model = "tiny", inputs = "long.wav", prompt = "Ferries."'
UNTIMED = 'language = "en", return_timestamps = false, do_sample = false'
SUITE = f"""
timing.samples = 0
models.tiny.source = "openai/whisper-tiny"
[workloads]
usual = {{ model = "tiny", inputs = "usual" }}
beams = {{ {SHORT}, generate = {{ {UNTIMED}, num_beams = 2, length_penalty = 0.5 }} }}
cut = {{ {SHORT}, generate = {{ {UNTIMED}, num_beams = 1, max_new_tokens = 4 }} }}
long = {{ {LONG}, generate = {{ {TIMED}, num_beams = 1, temperature = 0 }} }}
short = {{ {SHORT}, generate = {{ {TIMED} }} }}
fallback = {{ {SHORT}, generate = {{ {TIMED}, num_beams = 1, temperature = [0, 1], logprob_threshold = 0 }} }}
[targets]
faster.backend = "ctranslate2"
openai.backend = "openai-whisper"
cpp = {{ backend = "whisper-cpp", flash_attention = false }}
cpp-usual.backend = "whisper-cpp"
cpp-q5 = {{ backend = "whisper-cpp", flash_attention = false, precision = "q5_1" }}
"""


@pytest.fixture(scope="module")
def team(shared_project):
    ferry, garden = (read_audio(BUILT_IN / f"clips/{name}.flac", 16_000) for name in ("ferry", "garden"))
    long = np.zeros(37 * 16_000, np.float32)
    long[: len(ferry)], long[30 * 16_000 :][: len(garden)] = ferry, garden
    noise = np.random.default_rng(0).normal(0, 0.1, 48_000)
    (shared_project.folder / "usual").mkdir()
    clips = {"long": long, "short": ferry, "garden": garden}
    clips |= {"usual/brief": garden[:15_000], "usual/noise": noise, "usual/speech": ferry}
    for name, samples in clips.items():
        soundfile.write(shared_project.folder / f"{name}.wav", samples, 16_000)
    soundfile.write(shared_project.folder / "stereo.mp3", np.repeat(ferry, 3)[:, None] * [0.9, 0.5], 48_000)
    return shared_project


@pytest.fixture(scope="module")
def cells(team):
    """By workload and target. Each is measured when it is first asked for."""

    class Cells(dict):
        def __missing__(self, place):
            self.update(team.run(SUITE, workloads=place[:1], targets=place[1:]))
            return self[place]

    return Cells()


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def windows(project, cell):
    return [project.store.trace(name) for name in cell.items[0].traces]


def alone(team, workload, keys, text=SUITE):
    return team.run(f"{text}one = {{ {keys} }}", targets=["one"], workloads=[workload])[workload, "one"]


@pytest.mark.parametrize(
    ("target", "runtime", "call", "pattern"),
    [
        ("faster", "ctranslate2", "faster_whisper", ""),
        slow("openai", "openai-whisper", "openai_whisper", "*.pt"),
        slow("cpp-usual", "whisper-cpp", "whisper_cpp", "*.bin"),
    ],
)
def test_with_no_options_the_text_is_that_of_the_readmes_call(cells, team, workers, target, runtime, call, pattern):
    cell, folder = cells["usual", target], team.folder / f"ship/tiny/{target}"
    team.write(SUITE)
    assert team.command("artifacts", "-t", target, "-w", "usual", "--out", "ship").returncode == 0
    model = next(folder.glob(pattern)) if pattern else folder
    clips = [str(team.folder / item.audio) for item in cell.items]
    texts = workers(runtime)(f"readme_calls.py:{call}", model=str(model), clips=clips)
    assert [item.text.strip() for item in cell.items] == [text.strip() for text in texts]
    assert cell.checks["front-end"] == "passed"
    assert roots(cell) <= ({"score-mismatch"} if runtime == "whisper-cpp" else set())  # from its flash attention


@pytest.mark.slow
def test_a_fallback_that_draws_other_tokens_can_be_timed_again(team):
    team.write(SUITE.replace("timing.samples = 0", "timing.samples = 1"))
    run = decodebench.run(
        team.folder / "decodebench.toml", store=team.store.folder, targets="faster", workloads="fallback"
    )
    assert seconds_again(team.store, run, run.cells[0]) > 0


def test_the_defaults_are_listed_as_the_runtimes(cells):
    listed = {name: (each.value, each.source) for name, each in cells["usual", "faster"].in_force.items()}
    assert listed["num_beams"] == listed["best_of"] == (5, "runtime")
    assert cells["beams", "faster"].in_force["num_beams"].source == "workload"
    assert cells["usual", "cpp-usual"].in_force["language"].value == "en"


@pytest.mark.parametrize("target", ["cpp", slow("faster"), slow("openai")])
def test_each_loop_takes_a_long_clip_and_shows_its_scores(cells, team, target):
    cell = cells["long", target]
    assert (cell.status, cell.checks["long-form"], cell.checks["scores"]) == ("pass", "passed", "passed")
    assert len(windows(team, cell)) > 1 and cell.items[0].segments[-1].end > 30


@pytest.mark.parametrize("target", ["faster", slow("openai")])
def test_beams_and_fallback_are_held_to_the_loops_own_rules(cells, team, target):
    beams, fallback = cells["beams", target], cells["fallback", target]
    assert (beams.status, beams.token_accuracy, beams.checks["beam-scores"]) == ("pass", 1, "passed")
    assert (fallback.status, fallback.checks["long-form"]) == ("pass", "passed")
    assert [each.temperature for each in windows(team, fallback)][:2] == [0, 1]


def test_whisper_cpps_beams_are_run_and_judged_on_their_text(cells):
    cell = cells["beams", "cpp"]
    assert (cell.status, cell.checks["transcript"], cell.checks["regret"]) == ("pass", "passed", "unobservable")


def test_whisper_cpps_greedy_attempt_is_replayed_and_its_fallback_judged_on_its_text(cells):
    checks = cells["fallback", "cpp"].checks
    assert (checks["regret"], checks["long-form"]) == ("passed", "unobservable") and "transcript" in checks


@pytest.mark.slow
def test_ggml_is_quantised_by_its_own_function(cells):
    assert cells["cut", "cpp-q5"].status == cells["cut", "cpp"].status == "pass"
    assert cells["cut", "cpp-q5"].model_bytes < cells["cut", "cpp"].model_bytes / 2


@pytest.mark.parametrize(
    ("settings", "unobserved"),
    [
        ("word_timestamps = true", {"long-form"}),
        ("vad_filter = true", {"long-form", "regret"}),
        ("batch_size = 2", {"long-form", "regret"}),
    ],
)
@pytest.mark.slow
def test_a_setting_costs_only_the_checks_that_it_touches(team, settings, unobserved):
    cell = alone(team, "short", f'backend = "ctranslate2", settings = {{ beam_size = 1, {settings} }}')
    assert (cell.status, cell.checks["transcript"]) == ("pass", "passed")
    assert {"long-form", "regret"} & set(cell.unobserved) == unobserved


@pytest.mark.slow
def test_a_file_that_faster_whisper_resamples_has_the_checkpoints_features(team):
    cell = alone(team, "short", 'backend = "ctranslate2"', SUITE.replace("short.wav", "stereo.mp3"))
    assert (cell.status, cell.checks["front-end"]) == ("pass", "passed")


@pytest.mark.parametrize(("release", "found"), [("1.4.1", {"dropped-speech"}), ("1.5.1", set())])
def test_max_tokens_must_not_skip_the_rest_of_a_window(team, release, found):
    keys = f'backend = "whisper-cpp", with = ["pywhispercpp=={release}"], settings = {{ max_tokens = 6 }}'
    assert roots(alone(team, "short", keys, SUITE.replace("short.wav", "garden.wav"))) == found


@pytest.mark.slow
@pytest.mark.parametrize(
    ("backend", "pin"), [("ctranslate2", "faster-whisper==1.0.3"), ("whisper-cpp", "pywhispercpp==1.3.0")]
)
def test_an_old_release_runs_as_it_ships(team, backend, pin):
    assert alone(team, "short", f'backend = "{backend}", with = ["{pin}"]').status == "pass"


@pytest.mark.slow
def test_ctranslate2_4_8_1_stops_at_half_of_max_length(team):
    text = SUITE.replace("max_new_tokens = 4", "max_new_tokens = 8")
    cell = alone(team, "cut", 'backend = "ctranslate2", with = ["ctranslate2==4.8.1"]', text)
    assert roots(cell) == {"constraint-violated"} and cell.versions["ctranslate2"] == "4.8.1"
    assert "6 is half of the max_length = 12" in cell.findings[0].message


@pytest.mark.parametrize("target", ["cpp", slow("faster"), slow("openai")])
def test_a_loop_of_its_own_is_no_excuse_for_wrong_times(cells, team, target):
    def shifted(name):
        trace = team.store.trace(name)
        late = [each.model_copy(update={"end": each.end + 1}) for each in trace.segments or ()]
        return trace.model_copy(update={"segments": late or trace.segments})

    assert "bad-timestamps" in roots(judge_cell(team.store.evidence(cells["long", target].evidence), shifted))


def test_keeping_an_unlikelier_attempt_is_a_wrong_window(cells, team):
    def other_kept(name):
        trace = team.store.trace(name)
        changed = [each.model_copy(update={"kept_attempt": None}) for each in trace.windows]
        return trace.model_copy(update={"windows": changed})

    evidence = team.store.evidence(cells["fallback", "faster"].evidence)
    assert "wrong-window" in roots(judge_cell(evidence, other_kept))


def test_a_whisper_of_other_sizes_is_skipped(project):
    cells = project.run('workloads.a = { model = "whisper", inputs = "a.wav" }', targets=["whisper-cpp", "ctranslate2"])
    assert all(cell.status == "skipped" and "OpenAI's vocabulary" in cell.reason for cell in cells.values())
