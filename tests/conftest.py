import shutil
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import settings

from decodebench import environments
from decodebench.api import judge_again, run_suite
from decodebench.environments.workers import Worker
from decodebench.store import Store
from decodebench.suite import load_suite
from decodebench.support import cache, processes
from tests.stand_in_gpus import nvml_library, stand_in_gpus  # noqa: F401 (fixtures)

INSIDE = Path(__file__).parent / "inside"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    cases = Counter()
    for item in items:
        if {"workers", "browser"} & set(item.fixturenames):
            item.add_marker("runtimes")
        cases[item.function] += 1
        if any(cases[item.function] > each.args[0] for each in item.iter_markers("slow_after")):
            item.add_marker("slow")
    # The quick files go last, so that neither process is left to finish a long one alone.
    heavy = {item.path for item in items if item.get_closest_marker("runtimes")}
    items.sort(key=lambda item: item.path not in heavy)


@pytest.fixture(scope="session")
def workers():
    """workers("torch")("file.py:function", **arguments) runs a function of tests/inside in that environment."""
    started = {}

    def inside(name):
        if name not in started or not started[name].alive:
            started[name] = Worker(environments.ensure(name), threads=1)
        return lambda task, **arguments: started[name].task(str(INSIDE / task) if ".py:" in task else task, **arguments)

    yield inside
    for worker in started.values():
        worker.close()


@pytest.fixture(scope="session")
def models(workers):
    """A folder with the tiny checkpoints opt, opt-post-norm and whisper. This Whisper's window is 1 s long."""

    def build(out):
        workers("torch")("tiny_models.py:save_all", out=str(out))

    return cache.folder("models", "tiny-" + cache.files_digest([INSIDE / "tiny_models.py"]), build)[0]


@pytest.fixture(scope="session")
def tied(workers, models):
    def build(out):
        workers("torch")("tied_models.py:save_all", models=str(models), out=str(out))

    key = cache.digest(models.name, cache.file_digest(INSIDE / "tied_models.py"))
    return cache.folder("models", f"tied-{key}", build)[0]


@pytest.fixture(scope="session")
def timed(workers, models):
    """The folder of a tiny Whisper with timestamps."""

    def build(out):
        workers("torch")("timed_whisper.py:save", out=str(out))

    key = cache.digest(models.name, cache.file_digest(INSIDE / "timed_whisper.py"))
    return cache.folder("models", f"timed-{key}", build)[0]


@pytest.fixture(scope="session")
def causal(workers):
    """A folder with the tiny checkpoints qwen, gemma, phi, mamba and mpt."""

    def build(out):
        workers("torch")("causal_models.py:save_all", out=str(out))

    return cache.folder("models", "causal-" + cache.files_digest([INSIDE / "causal_models.py"]), build)[0]


class Project:
    """A user's folder, with three clips (a.wav, b.wav, c.wav) and a store."""

    def __init__(self, folder, models):
        self.folder, self.models, self.store = folder, models, Store(folder / ".decodebench")
        for seed, name in enumerate("abc"):
            tone = np.sin(np.linspace(0, 60 * (seed + 1), 12_000) ** 2)
            soundfile.write(
                folder / f"{name}.wav", 0.3 * tone + np.random.default_rng(seed).normal(0, 0.01, 12_000), 16_000
            )

    def write(self, text):
        """Writes decodebench.toml, adding the tiny models `opt`, `opt-post-norm` and `whisper`."""
        sources = (
            f'[models.{name}]\nsource = "{self.models / name}"\n' for name in ("opt", "opt-post-norm", "whisper")
        )
        (self.folder / "decodebench.toml").write_text("\n".join([text, *sources]))
        return self.folder / "decodebench.toml"

    def run(self, text, **options):
        """The cells of a run, by workload and target. Each must come again from its stored evidence."""
        run = run_suite(load_suite(self.write(text)), self.store, **options)
        assert judge_again(run, store=self.store.folder) == run.cells
        return {(cell.workload, cell.target): cell for cell in run.cells}

    def command(self, *arguments):
        return processes.run([sys.executable, "-m", "decodebench", *map(str, arguments)], cwd=self.folder)


@pytest.fixture
def project(tmp_path, models):
    return Project(tmp_path, models)


@pytest.fixture(scope="module")
def shared_project(tmp_path_factory, models):
    """One project for all the tests of a file."""
    return Project(tmp_path_factory.mktemp("project"), models)


@pytest.fixture(scope="session")
def speech():
    folder = Path(__file__).parents[2] / "shared/speech"
    if not folder.is_dir():
        pytest.skip("../shared/speech is absent")
    return folder


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not chromium:
        pytest.skip("Chromium is not on PATH")
    quiet = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=quiet)
