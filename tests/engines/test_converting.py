"""What an engine's converter must carry over from the checkpoint."""

import json
import shutil

import pytest

from decodebench.families import seeded
from tests.engines.suites import cell_of, told


@pytest.mark.parametrize("backend", ["llama-cpp", "onnxruntime-genai"])
@pytest.mark.slow_after(1)
def test_a_rotary_base_that_is_not_the_default_reaches_the_engine(project, backend):
    config = shutil.copytree(seeded.build("seeded:chat"), project.folder / "own") / "config.json"
    config.chmod(0o644)
    written = {key: value for key, value in json.loads(config.read_text()).items() if not key.startswith("rope_")}
    config.write_text(json.dumps(written | {"rope_parameters": {"rope_type": "default", "rope_theta": 50.0}}))
    assert told(cell_of(project, backend, source="own")) == ("pass", None, [])
