"""Decodes with generate.tflite, which holds the whole loop, with its language and options.

pip install numpy transformers soundfile soxr ai-edge-litert
python example.py CLIP          # Whisper, for the first 30 s
python example.py "A prompt"    # OPT
"""

import sys
from pathlib import Path

import numpy as np
import transformers
from ai_edge_litert.interpreter import Interpreter

HERE = Path(__file__).parent


def main() -> None:
    generate = Interpreter(str(HERE / "generate.tflite")).get_signature_runner()
    wanted = generate.get_input_details()
    if "ids" in wanted:
        tokenizer = transformers.GPT2Tokenizer.from_pretrained(HERE, padding_side="left")
        prompt = tokenizer([sys.argv[1]], padding="max_length", max_length=int(wanted["ids"]["shape"][1]))
        inputs = {"ids": np.array(prompt.input_ids, np.int32), "mask": np.array(prompt.attention_mask, np.int32)}
    else:
        import soundfile
        import soxr

        audio, rate = soundfile.read(sys.argv[1], dtype="float32", always_2d=True)
        audio = audio.mean(1) if rate == 16_000 else soxr.resample(audio.mean(1), rate, 16_000)
        tokenizer = transformers.WhisperTokenizer.from_pretrained(HERE)
        extractor = transformers.WhisperFeatureExtractor.from_pretrained(HERE)
        features = extractor(audio, sampling_rate=16_000, return_tensors="np")["input_features"]
        inputs = dict.fromkeys(wanted, features.astype(np.float32))
    (sequences,) = generate(**inputs).values()
    tokens = sequences[0, inputs["ids"].shape[1] if "ids" in inputs else 0 :].tolist()
    end = tokens.index(tokenizer.eos_token_id) if tokenizer.eos_token_id in tokens else None
    print(tokenizer.decode(tokens[:end], skip_special_tokens=True))


if __name__ == "__main__":
    main()
