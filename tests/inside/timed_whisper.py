"""A tiny seeded Whisper that has timestamps and takes a prompt. Its window is 1 s long."""

import runpy
from pathlib import Path

import transformers

TINY = runpy.run_path(str(Path(__file__).with_name("tiny_models.py")))
NAMES = ("endoftext", "startoftranscript", "en", "zh", "translate", "transcribe", "startofprev", "nospeech")
SPECIALS = [f"<|{name}|>" for name in (*NAMES, "notimestamps")]
TIMES = [f"<|{step / 50:.2f}|>" for step in range(51)]


def save(out):
    ids = {name.strip("<|>"): 256 + number for number, name in enumerate(SPECIALS)}
    plain = TINY["whisper"]()
    plain.config.vocab_size = 256 + len(SPECIALS) + len(TIMES)
    model = TINY["randomise"](transformers.WhisperForConditionalGeneration(plain.config), 1)
    weights = model.get_output_embeddings().weight.data
    weights[ids["endoftext"]] *= 2
    weights[ids["nospeech"]] *= 2
    model.generation_config = config = plain.generation_config
    config.no_timestamps_token_id, config.prev_sot_token_id = ids["notimestamps"], ids["startofprev"]
    config.suppress_tokens = [1, 2, *(ids[name] for name in NAMES[1:])]
    config.max_initial_timestamp_index, config.alignment_heads, config.max_length = 10, [[1, 0], [1, 1]], 64
    model.save_pretrained(out)
    TINY["write_tokenizer"](Path(out), TINY["BYTES"] + SPECIALS + TIMES, additional_special_tokens=SPECIALS)
    transformers.WhisperFeatureExtractor(feature_size=16, chunk_length=1).save_pretrained(out)
