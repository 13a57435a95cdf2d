"""The applications of examples/, on the real whisper-tiny."""

import os
import platform
import shutil
from pathlib import Path

import pytest

import decodebench
from decodebench import environments
from decodebench.environments import conda_forge
from decodebench.suite.file import BUILT_IN
from tests.conftest import INSIDE

WHISPER_CPP = conda_forge.Packages("whisper.cpp", "linux-64", "2.28", ("whisper.cpp==1.8.3",))
SPOILED = """
import transcriber

def transcribe(path):
    text = "".join(each.text for each in transcriber.transcribe(path, "en"))
    return text[: len(text) // 2]
"""


def example(project, name, backend):
    """The example's suite in the project, and the folder that `artifacts` wrote that backend's model to."""
    shutil.copytree(INSIDE.parents[1] / "examples/applications", project.folder, dirs_exist_ok=True)
    suite = project.folder / name
    text = suite.read_text().replace("../../decodebench/suites", str(BUILT_IN))
    project.write(text.partition("[targets.")[0])
    done = project.command("artifacts", "-t", backend, "--out", "made")
    assert done.returncode == 0, done.stderr
    suite.write_text(f"{text}\n[timing]\nsamples = 1\nprocesses = 1\n")
    return suite, project.folder / "made/tiny" / backend


def assert_sound(cell):
    assert (cell.status, cell.checks["transcript"], cell.checks["segment-times"]) == ("pass", "passed", "passed")
    assert cell.latency.real_time_factor and cell.model_bytes > 50_000_000
    assert cell.latency.processes[0].peak_memory > 100_000_000


@pytest.mark.slow
def test_a_faster_whisper_application_passes_and_one_that_cuts_its_text_fails(project):
    suite, made = example(project, "faster_whisper.toml", "ctranslate2")
    made.rename(project.folder / "whisper-tiny-ct2")
    (project.folder / "spoiled.py").write_text(SPOILED)
    pins = 'with = ["faster-whisper==1.2.1"]'
    text = f'{suite.read_text()}[targets.spoiled]\nbackend = "app"\ncall = "spoiled.py:transcribe"\n{pins}\n'
    # An environment that other tests have installed already meets the pin.
    suite.write_text(text.replace(pins, f'{pins}\npython = "{environments.ensure("ctranslate2").command[0]}"'))
    sound, cut = decodebench.run(suite, store=project.store.folder).cells
    assert_sound(sound)
    assert sound.wer < 0.3 < cut.wer
    assert (cut.status, cut.reason) == ("fail", "dropped-speech")
    assert "whisper-tiny-ct2/model.bin" in cut.footprint.target.files


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="conda-forge's build is installed for x86-64")
def test_whisper_cpps_program_passes(project, monkeypatch):
    suite, made = example(project, "whisper_cpp.toml", "whisper-cpp")
    next(made.glob("*.bin")).rename(project.folder / "ggml-tiny.bin")
    one_clip = 'kettle.flac"\ngenerate = { language = "en" }'  # this build takes its time
    suite.write_text(suite.read_text().replace('clips.csv"', one_clip))
    programs = Path(conda_forge.ensure(WHISPER_CPP)[0], "bin")
    monkeypatch.setenv("PATH", f"{programs}{os.pathsep}{os.environ['PATH']}")
    (cell,) = decodebench.run(suite, store=project.store.folder).cells
    assert_sound(cell)
