"""Speaks the built-in suites' sentences with Piper's LJ Speech voice, which was trained on public-domain recordings.

uv run --no-project --with piper-tts --with soundfile --with soxr --with huggingface-hub scripts/make_clips.py
"""

import csv
from pathlib import Path

import numpy as np
import soundfile
import soxr
from huggingface_hub import hf_hub_download
from piper import PiperVoice, SynthesisConfig

CLIPS = Path(__file__).parent.parent / "decodebench/suites/clips"
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
RATE = 16_000
SENTENCES = {
    "ferry.flac": "The ferry leaves when the fog has lifted.",
    "kettle.flac": "Please put the kettle on before the guests arrive.",
    "garden.flac": "Nobody had watered the garden since spring.",
}


def main() -> None:
    model, config = (hf_hub_download("rhasspy/piper-voices", name) for name in (VOICE, f"{VOICE}.json"))
    voice = PiperVoice.load(model, config)
    without_noise = SynthesisConfig(noise_scale=0.0, noise_w_scale=0.0)
    for name, sentence in SENTENCES.items():
        speech = np.concatenate([chunk.audio_float_array for chunk in voice.synthesize(sentence, without_noise)])
        soundfile.write(CLIPS / name, 0.8 * soxr.resample(speech, voice.config.sample_rate, RATE), RATE)
    with (CLIPS / "clips.csv").open("w", newline="") as file:
        rows = [(name, sentence, "en") for name, sentence in SENTENCES.items()]
        csv.writer(file, lineterminator="\n").writerows([("audio", "text", "language"), *rows])


if __name__ == "__main__":
    main()
