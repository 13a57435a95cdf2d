"""The reference's replay, in the torch environment."""

import runpy
from pathlib import Path

import numpy as np
import torch
import transformers

from backends.adapters import reference_logits
from backends.decoder.options import Options
from backends.decoder.timestamps import apply_rules
from backends.replay import describe

causal = runpy.run_path(str(Path(__file__).with_name("causal_models.py")))
SIZES, CHANGE_AT = causal["SIZES"], 16
LONGROPE = {"rope_type": "longrope", "short_factor": [1.0] * 4, "long_factor": [4.0] * 4, "factor": 8.0}
CONFIGS = causal["CONFIGS"] | {
    "longrope": transformers.Phi3Config(
        **SIZES, **causal["NO_BOS_OR_PAD"], original_max_position_embeddings=CHANGE_AT, rope_parameters=LONGROPE
    ),
    "dynamic": transformers.LlamaConfig(
        **SIZES | {"max_position_embeddings": CHANGE_AT}, rope_parameters={"rope_type": "dynamic", "factor": 4.0}
    ),
}


def save(name, out):
    causal["seeded"](CONFIGS[name]).save_pretrained(out)


@torch.no_grad()
def largest_error(name):
    """Between the logits of generate() and those of a replay, on paths of several lengths."""
    model, paths, expected = causal["seeded"](CONFIGS[name]).eval(), [], []
    for length, new in ((10, 14), (3, 2), (1, 9), (7, 5), (12, 5)):
        prompt = torch.arange(5, 5 + length)[None]
        kept = {"return_dict_in_generate": True, "output_logits": True}
        result = model.generate(prompt, max_new_tokens=new, min_new_tokens=new, **kept)
        paths.append(reference_logits.Path(prompt[0].tolist(), result.sequences[0, length:].tolist()))
        expected.append(torch.cat(result.logits))
    errors = {}
    for index, rows in reference_logits.Logits(model).along(paths):
        errors[index] = float((torch.stack([next(rows) for _ in paths[index].tokens]) - expected[index]).abs().max())
    return max(errors[index] for index in range(len(paths)))


@torch.no_grad()
def most_rows_of_logits(prompt_length, new):
    model, seen = causal["seeded"](CONFIGS["qwen"]).eval(), []
    model.lm_head.register_forward_hook(lambda _, __, logits: seen.append(logits[..., 0].numel()))
    for _, rows in reference_logits.Logits(model).along([reference_logits.Path([5] * prompt_length, [6] * new)]):
        assert len(list(rows)) == new
    return max(seen)


def regret_at_a_narrow_lead(lead, token):
    options, logits = Options(9, [8], first_timestamp=10), np.full((3, 21), -20, np.float32)
    logits[:2, [10, 3]] = 0
    logits[2, 11:], logits[2, 3] = 0, np.log(10) + lead

    def process(step, row):
        scores = row[None].numpy().copy()
        apply_rules(options, [[10, 3][:step]], step, scores)
        return torch.from_numpy(scores[0])

    return describe([10, 3, token], torch.from_numpy(logits), process, options, [9], False)["regrets"][2]


def regrets_under_top_p(logits, top_p):
    options = Options(1, do_sample=True, top_p=top_p)

    def process(step, row):
        return transformers.TopPLogitsWarper(top_p)(None, row[None])[0]

    return [describe([token], [torch.tensor(logits)], process, options, [1], False)["regrets"][0] for token in range(4)]
