"""From a worker's replies to a cell's figures."""

import numpy as np
import pytest
import soundfile

from decodebench.measure.latency import latency_of, samples_of
from decodebench.schema import Samples


def reply(total_s, other_load):
    return {
        "total_s": total_s,
        "cpu_s": total_s / 2,
        "other_load": other_load,
        "first_token_s": total_s / 4,
        "steps": 4,
    }


def test_a_samples_load_is_that_of_its_batches_weighed_by_their_time():
    samples = samples_of([[reply(9, 0), reply(9, 0.5)], [reply(1, 1), reply(1, 0)]], load_s=1)
    assert (samples.cpu_s, samples.other_load, samples.busy) == ([5, 5], [0.1, 0.45], [False, True])


def test_no_sample_is_marked_where_the_load_is_unknown():
    samples = samples_of([[reply(1, None)]], load_s=1)
    assert (samples.cpu_s, samples.busy, samples.quiet_s) == ([0.5], [], [1])


@pytest.mark.parametrize(("load", "busy", "median_s"), [(0, False, 2), (1, True, 8)])
def test_figures_leave_out_busy_samples_unless_there_are_no_others(load, busy, median_s):
    processes = [samples_of([[reply(2, load), reply(8, 1), reply(8, 1)]], 1), samples_of([[reply(8, 1)]], 1)]
    latency = latency_of(processes, audio_s=16, tokens=40)
    assert (latency.busy, latency.median_s, latency.first_token_s) == (busy, median_s, median_s / 4)
    assert (latency.real_time_factor, latency.tokens_per_s) == (median_s / 16, 40 / median_s)


@pytest.mark.parametrize(("seconds", "emulated"), [(2, True), (0, False)])
def test_an_emulated_time_or_none_gives_no_speed(seconds, emulated):
    processes = [Samples(load_s=1, total_s=[seconds], first_token_s=[1])]
    latency = latency_of(processes, audio_s=16, tokens=40, emulated=emulated)
    assert (latency.real_time_factor, latency.tokens_per_s, latency.first_token_s) == (None, None, None)


def test_a_cell_counts_the_sound_that_was_timed_and_the_files_that_ran(project):
    soundfile.write(project.folder / "long.wav", np.zeros(20_000), 8_000)
    (project.folder / "clips.csv").write_text("audio\nlong.wav\na.wav\nb.wav\n")
    suite = (
        '[timing]\nitems = 2\n[workloads.calls]\nmodel = "whisper"\ninputs = "clips.csv"\ngenerate.max_new_tokens = 2'
    )
    (cell,) = project.run(suite, targets=["torch-cpu"]).values()
    assert cell.latency.audio_s == 2.5 + 0.75
    assert cell.latency.real_time_factor == cell.latency.median_s / 3.25
    assert cell.model_bytes == (project.models / "whisper/model.safetensors").stat().st_size
