"""Whisper's forced prefix: start, language, task, no timestamps."""

from typing import Any

from .checkpoints import Checkpoint
from .languages import language_code


def _languages(checkpoint: Checkpoint) -> dict[str, int]:
    generation = checkpoint.generation
    return dict(generation.get("lang_to_id") or {}) if generation.get("is_multilingual", True) else {}


def language_ids(checkpoint: Checkpoint) -> list[int]:
    return sorted(_languages(checkpoint).values())


def language_token(checkpoint: Checkpoint, written: str | None) -> str | None:
    """From a code, a locale or an English name. None leaves the language to the model."""
    languages = _languages(checkpoint)
    written = written or checkpoint.generation.get("language")
    if not written:
        return None
    code = language_code(written)
    if f"<|{code}|>" in languages:
        return f"<|{code}|>"
    if not languages and code == "en":
        return None
    hint = (
        "use a code such as en or zh"
        if languages
        else "its generation_config.json lists none, as for English-only models"
    )
    raise ValueError(f"{checkpoint.name} has no language {written!r}; {hint}")


def library_options(checkpoint: Checkpoint, language: str | None, generate: dict[str, Any]) -> dict[str, Any]:
    """The task is always named: without one, old releases fall back to the English of config.json."""
    if not _languages(checkpoint):
        return {}
    task = generate.get("task") or checkpoint.generation.get("task") or "transcribe"
    return {"task": task} | ({"language": language} if language else {})


def prefix(checkpoint: Checkpoint, language: str | None, generate: dict[str, Any]) -> list[int | None]:
    generation = checkpoint.generation
    tokens = [
        *generate.get("prompt_ids", ()),
        generation.get("decoder_start_token_id", checkpoint.config["decoder_start_token_id"]),
    ]
    if chosen := library_options(checkpoint, language, generate):
        tokens += [language and _languages(checkpoint)[language], generation["task_to_id"][chosen["task"]]]
    elif generate.get("task") == "translate":
        raise ValueError(f"{checkpoint.name} is English-only and cannot translate; remove `task`")
    elif "no_timestamps_token_id" not in generation:
        forced = generation.get("forced_decoder_ids") or checkpoint.config.get("forced_decoder_ids") or []
        return tokens + [token for _, token in forced]
    timestamps = generate.get("return_timestamps", generation.get("return_timestamps"))
    return tokens if timestamps else [*tokens, generation["no_timestamps_token_id"]]
