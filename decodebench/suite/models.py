"""From a suite's [models] to their files: a folder, the hub, a stand-in or a seeded model."""

import re
from dataclasses import replace
from pathlib import Path

from ..errors import CannotMeasure, UsageError
from ..families import hub, seeded, standins
from ..families.base import FAMILIES, Family
from ..families.checkpoints import SETTINGS, WEIGHTS, Checkpoint
from ..support import progress
from ..support.validation import suggest
from .file import Model, Suite

# For the built-in suites alone, where the hub will not serve the model.
STAND_INS = {"facebook/opt-125m": "standin:distilgpt2"}


def find_model(suite: Suite, name: str) -> Family:
    model = suite.models[name]
    try:
        checkpoint = _locate(suite, name, model)
    except CannotMeasure as error:
        if not (suite.built_in and model.source in STAND_INS):
            raise
        stand_in = STAND_INS[model.source]
        progress.notice(
            f"{error}. Going on with {stand_in}: OPT's code with GPT-2's weights. Its figures are not OPT's."
        )
        checkpoint = replace(_locate(suite, name, Model(source=stand_in)), replaces=model.source)
    if not (checkpoint.folder / "config.json").exists() or not checkpoint.weights:
        raise UsageError(
            f"models.{name}.source: {model.source} needs a config.json, and all of its safetensors or .bin weights"
        )
    for family in FAMILIES.values():
        if family.claims(checkpoint.config):
            return family(checkpoint)
    raise UsageError(
        f"models.{name}.source: {model.source} is a {checkpoint.config.get('model_type')} model; "
        "use Whisper, or a decoder-only model that transformers loads without remote code"
    )


def _locate(suite: Suite, name: str, model: Model) -> Checkpoint:
    source, offline = model.source, suite.python is not None
    is_ours = source.startswith(("standin:", "seeded:"))
    is_hub = not is_ours and not suite.path(source).is_dir()
    if model.revision and not is_hub:
        raise UsageError(f"models.{name}.revision: only a hub model has one; remove it")
    if source in standins.NAMES:
        return Checkpoint(source, standins.build(source, offline))
    if source in seeded.NAMES:
        return Checkpoint(source, seeded.build(source))
    if is_ours:
        raise UsageError(f"models.{name}.source: no {source}; {suggest(source, [*standins.NAMES, *seeded.NAMES])}")
    if not is_hub:
        return Checkpoint(source, suite.path(source))
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", source):
        raise UsageError(
            f"models.{name}.source: {source} is neither a folder nor a hub name such as openai/whisper-tiny"
        )
    settings = [f"*{suffix}" for suffix in SETTINGS]

    def fetch(names: list[str]) -> Checkpoint:
        def is_whole(folder: Path) -> object:
            return Checkpoint(source, folder).weights

        return Checkpoint(source, hub.download(source, [*settings, *names], model.revision, is_whole, offline))

    for kind in WEIGHTS:
        checkpoint = fetch([kind])  # or its index, which is among the settings
        if not checkpoint.weights and (shards := checkpoint.files_of(kind)) != [kind]:
            checkpoint = fetch(shards)
        if checkpoint.weights:
            break
    return checkpoint
