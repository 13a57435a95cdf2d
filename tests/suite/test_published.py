"""Generation configs as checkpoints are really published with them."""

import json
import shutil

from tests.judge.planting import target, workload

PUBLISHED = {"cache_implementation": "hybrid", "temperature": 0.0, "pad_token_id": -1, "eos_token_id": [2, 133]}


def test_they_run_on_transformers_and_on_the_numpy_decoder(project, models):
    folder = shutil.copytree(models / "opt", project.folder / "published")
    (folder / "generation_config.json").write_text(json.dumps(PUBLISHED))
    text = workload("w", prompts=[[2, 32, 41, 42, 43], [2, 31, 41]]).replace('"opt"', '"published"')
    text += '[models.published]\nsource = "published"\n[targets.torch]\nbackend = "torch-cpu"\n' + target("none")
    for cell in project.run(text).values():
        assert (cell.status, cell.reason, cell.token_accuracy) == ("pass", None, 1)
