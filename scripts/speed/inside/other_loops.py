"""Decoding without any of decodebench's code: `python other_loops.py LOOP FOLDER REQUEST.pickle`.

Each line on stdin asks for one decode, and gets a line of JSON with its seconds and tokens.
"""

import json
import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

Decode = Callable[[], list[int]]


def bare_torch(folder: str, request: dict[str, Any]) -> Decode:
    import transformers

    return _generating(transformers.OPTForCausalLM.from_pretrained(folder), request)


def bare_onnxruntime(folder: str, request: dict[str, Any]) -> Decode:
    import onnxruntime

    session = onnxruntime.InferenceSession(f"{folder}/decoder.onnx", _one_thread())
    shapes = {each.name: each.shape[2:] for each in session.get_inputs() if each.name.startswith("past_")}
    prompt, options = request["prompts"][0], request["options"]
    total = len(prompt) + options["max_new_tokens"]

    def decode() -> list[int]:
        tokens, used = list(prompt), 0
        past = {name: np.empty((total, 1, *shape), np.float32) for name, shape in shapes.items()}
        while (length := len(tokens)) < total:
            feed = {
                "ids": np.array([tokens[used:]], np.int32),
                "positions": np.arange(used, length)[None],
                "visible": np.tri(length - used, length, used, np.int32)[None],
                "wanted": np.array([length - used - 1]),
            }
            logits, *new = session.run(None, feed | {name: cache[:used] for name, cache in past.items()})
            for cache, values in zip(past.values(), new, strict=True):
                cache[used:length] = values
            logits[..., options["eos_token_id"]] = -np.inf
            tokens.append(int(logits.argmax()))
            used = length
        return tokens[len(prompt) :]

    return decode


def optimum(folder: str, request: dict[str, Any]) -> Decode:
    from optimum.onnxruntime import ORTModelForCausalLM, ORTModelForSpeechSeq2Seq

    kind = ORTModelForCausalLM if request["family"] == "opt" else ORTModelForSpeechSeq2Seq
    return _generating(kind.from_pretrained(folder, session_options=_one_thread()), request)


def _generating(model: Any, request: dict[str, Any]) -> Decode:
    import torch

    torch.set_num_threads(1)
    if request["family"] == "opt":
        ids = torch.tensor(request["prompts"])
        inputs = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
    else:
        inputs = {"input_features": torch.from_numpy(request["features"])}
    count = request["options"]["max_new_tokens"]
    return lambda: model.generate(**inputs, **request["generate"])[0, -count:].tolist()


def _one_thread() -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return options


if __name__ == "__main__":
    loop, folder, request_file = sys.argv[1:]
    answers, sys.stdout = sys.stdout, sys.stderr
    decode = globals()[loop](folder, pickle.loads(Path(request_file).read_bytes()))
    for _ in sys.stdin:
        start = perf_counter()
        tokens = decode()
        print(json.dumps([perf_counter() - start, tokens]), file=answers, flush=True)
