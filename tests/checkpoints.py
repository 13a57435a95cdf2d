"""Copies of the tiny checkpoints, with other settings."""

import json
import shutil


def variant(project, model, name, generation=(), config=(), without=()):
    """Returns the table that adds it to a suite."""
    folder = shutil.copytree(project.models / model, project.folder / name)
    for file, changes in (("generation_config.json", generation), ("config.json", config)):
        (folder / file).write_text(json.dumps(json.loads((folder / file).read_text()) | dict(changes)))
    for file in without:
        (folder / file).unlink()
    return f'[models.{name}]\nsource = "{name}"\n'
