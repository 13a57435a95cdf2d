"""Greedy decoding with the files of this folder.

    pip install numpy transformers soundfile soxr onnxruntime    # or ai-edge-litert in place of onnxruntime
    python example.py CLIP [LANGUAGE]                            # Whisper, for the first 30 s
    python example.py "A prompt"                                 # a language model

Each token takes one slot of the cache. `visible` shows a new token the slots in use, and then itself.
"""

import json
import os
import sys
from pathlib import Path
from typing import Any

import numpy as np
import transformers

HERE = Path(__file__).parent
CONFIG = json.loads((HERE / "config.json").read_text())
if (HERE / "generation_config.json").exists():
    CONFIG |= json.loads((HERE / "generation_config.json").read_text())


def load(name: str, signature: str) -> tuple[Any, dict[str, Any]]:
    """A function from inputs to outputs, both by name, and the shape of each input."""
    if (HERE / f"{name}.onnx").exists():
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # it reports its start before any call can forbid that
        import onnxruntime

        session = onnxruntime.InferenceSession(HERE / f"{name}.onnx")
        wanted, names = session.get_inputs(), [each.name for each in session.get_outputs()]

        def run(**inputs: np.ndarray) -> dict[str, np.ndarray]:
            wide = {each.name: inputs[each.name].astype(np.int64) for each in wanted if "int64" in each.type}
            return dict(zip(names, session.run(None, inputs | wide), strict=True))

        return run, {each.name: each.shape for each in wanted}
    from ai_edge_litert.interpreter import Interpreter

    runner = Interpreter(str(HERE / f"{name}.tflite")).get_signature_runner(signature)
    return runner, {name: each["shape"].tolist() for name, each in runner.get_input_details().items()}


class Decoder:
    def __init__(self, cross: dict[str, np.ndarray]) -> None:
        self.run, shapes = load("decoder", "step_1")
        self.cross, self.used, self.grows = cross, 0, "wanted" in shapes  # ONNX takes only the slots in use
        self.slots = CONFIG.get("max_target_positions") or CONFIG.get("max_position_embeddings") or 1024
        self.slots = self.slots if self.grows else min(self.slots, shapes["past_0"][0])
        room = self.slots if self.grows else shapes["past_0"][0]
        self.past = {key: np.zeros((room, 1, *shape[2:]), np.float32) for key, shape in shapes.items() if "past" in key}

    def feed(self, token: int) -> np.ndarray:
        past = {key: cache[: self.used] if self.grows else cache for key, cache in self.past.items()}
        visible = np.zeros((1, 1, len(past["past_0"]) + 1), np.int32)
        visible[..., : self.used] = visible[..., -1] = 1
        inputs = {"ids": np.array([[token]], np.int32), "positions": np.array([[self.used]], np.int32)}
        if self.grows:
            inputs["wanted"] = np.zeros(1, np.int32)
        outputs = self.run(**inputs, visible=visible, **past, **self.cross)
        for key, cache in self.past.items():
            cache[self.used] = outputs[key.replace("past", "new")][0]
        self.used += 1
        return np.array(outputs["logits"][0, 0])


def start_whisper(clip: str, language: str = "en") -> tuple[Decoder, list[int]]:
    import soundfile
    import soxr

    audio, rate = soundfile.read(clip, dtype="float32", always_2d=True)
    audio = audio.mean(1) if rate == 16_000 else soxr.resample(audio.mean(1), rate, 16_000)
    extractor = transformers.WhisperFeatureExtractor.from_pretrained(HERE)
    features = extractor(audio, sampling_rate=16_000, return_tensors="np")["input_features"].astype(np.float32)
    prefix = [CONFIG["decoder_start_token_id"], CONFIG["no_timestamps_token_id"]]
    if CONFIG.get("is_multilingual"):
        prefix[1:1] = CONFIG["lang_to_id"][f"<|{language}|>"], CONFIG["task_to_id"]["transcribe"]
    return Decoder(load("encoder", "encode")[0](features=features)), prefix


def main() -> None:
    if CONFIG["model_type"] == "whisper":
        tokenizer, (decoder, prompt) = transformers.WhisperTokenizer.from_pretrained(HERE), start_whisper(*sys.argv[1:])
        most = decoder.slots - len(prompt)
    else:
        tokenizer = transformers.AutoTokenizer.from_pretrained(HERE)
        decoder, prompt, most = Decoder({}), tokenizer(sys.argv[1]).input_ids, 20
    logits = [decoder.feed(token) for token in prompt][-1]
    logits[CONFIG.get("begin_suppress_tokens") or []] = -np.inf
    tokens: list[int] = []
    while len(tokens) < most:
        logits[CONFIG.get("suppress_tokens") or []] = -np.inf
        if (token := int(logits.argmax())) in np.atleast_1d(CONFIG.get("eos_token_id")):
            break
        tokens.append(token)
        logits = decoder.feed(token)
    print(tokenizer.decode(tokens, clean_up_tokenization_spaces=False))


if __name__ == "__main__":
    main()
