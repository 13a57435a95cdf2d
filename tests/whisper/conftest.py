import numpy as np
import pytest
import soundfile


@pytest.fixture(scope="module")
def team(shared_project, timed):
    """A project with the model `timed`, and in long/ clips of two to four windows."""
    (shared_project.folder / "long").mkdir()
    for seed, seconds in enumerate((2.3, 3.57)):
        random, length = np.random.default_rng(seed), int(seconds * 16_000)
        pitch = np.repeat(random.uniform(0.05, 2, length // 800 + 1), 800)[:length]
        soundfile.write(shared_project.folder / f"long/{seed}.wav", 0.3 * np.sin(pitch.cumsum()), 16_000)
    shared_project.model = f'\n[models.timed]\nsource = "{timed}"\n'
    return shared_project
