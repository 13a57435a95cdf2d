"""The NumPy decoder and transformers' generate() on the same tiny random model, in the torch environment."""

import runpy
from functools import cache
from pathlib import Path

import numpy as np
import torch
import transformers

from backends.adapters.library import calling, watching
from backends.decoder.loop import decode
from backends.decoder.options import Options
from backends.decoder.scores import log_softmax

tiny = runpy.run_path(str(Path(__file__).with_name("tiny_models.py")))


@cache
def model_for(family, seed, words):
    return tiny["whisper"](seed, words) if family == "whisper" else tiny["opt"](seed, words, norm_first=seed % 2 == 0)


class Uncached:
    """Runs the whole sequence again at each step, so that only the decoder is under test."""

    def __init__(self, model, features):
        self.model = model
        self.encoded = None if features is None else model.model.encoder(features)[0]

    def start(self, ids, mask):
        self.ids, self.mask = torch.tensor(ids), torch.tensor(mask)
        return self.logits()

    def step(self, tokens, parents):
        tokens = torch.tensor(tokens)[:, None]
        self.ids = torch.cat([self.ids[parents], tokens], 1)
        self.mask = torch.cat([self.mask[parents], torch.ones_like(tokens)], 1)
        self.encoded = None if self.encoded is None else self.encoded[parents]
        return self.logits()

    def logits(self):
        if self.encoded is None:
            return self.model(self.ids, attention_mask=self.mask).logits[:, -1].numpy().copy()
        return self.model(encoder_outputs=(self.encoded,), decoder_input_ids=self.ids).logits[:, -1].numpy().copy()


class ScoreLog:
    """Stands in a recorder's place and keeps whole rows."""

    def __init__(self):
        self.rows = {}

    def begin(self, ids, scores):
        self.ids = ids
        return scores

    def stage(self, name, scores):
        pass

    def kept(self, indices):
        pass

    def end(self, scores):
        self.rows.update({tuple(ids): row.copy() for ids, row in zip(self.ids.tolist(), scores, strict=True)})
        return scores


def inputs_for(case):
    model = model_for(case["family"], case["model_seed"], case["words"])
    width = max(map(len, case["prompts"]))
    ids = np.array([[case["options"]["pad_token_id"]] * (width - len(each)) + each for each in case["prompts"]])
    mask = np.array([[0] * (width - len(each)) + [1] * len(each) for each in case["prompts"]])
    features = None
    if case["family"] == "whisper":
        features = torch.randn(len(ids), 16, 100, generator=torch.Generator().manual_seed(case["model_seed"]))
    return model, ids, mask, features


def library_generate(model, ids, mask, features, options, generic=False):
    options = {key: value for key, value in options.items() if value != []}
    options.update(return_dict_in_generate=True, output_scores=True)
    if features is None:
        return model.generate(torch.tensor(ids), attention_mask=torch.tensor(mask), **options)
    if generic:
        return transformers.GenerationMixin.generate(model, features, decoder_input_ids=torch.tensor(ids), **options)
    # Given its EOS id in a list, Whisper's generate() takes it for padding, and raises on an empty transcript.
    options["eos_token_id"] = options["eos_token_id"][0]
    return model.generate(features, language="<|zh|>", task="transcribe", **options)


@torch.no_grad()
def both(case, generic=False):
    model, ids, mask, features = inputs_for(case)
    ours = decode(Uncached(model, features), ids, mask, Options(**case["options"]))
    theirs = library_generate(model, ids, mask, features, case["options"], generic)
    scores = theirs.get("sequences_scores")
    return {
        "ours": [each.tokens for item in ours for each in item],
        "our_scores": [each.score for item in ours for each in item],
        "theirs": theirs["sequences"][:, ids.shape[1] :].tolist(),
        "their_scores": None if scores is None else scores.tolist(),
    }


@torch.no_grad()
def distributions(case):
    """The probabilities that each draws from, after every context that the library's sample went through."""
    model, ids, mask, features = inputs_for(case)
    theirs = {}

    def log(plain, processors, seen, scores):
        scores = plain(processors)(seen, scores)
        theirs.update({tuple(row): each.numpy() for row, each in zip(seen.tolist(), scores, strict=True)})
        return scores

    torch.manual_seed(0)
    with watching(model, "_get_logits_processor", calling(log)):
        library_generate(model, ids, mask, features, case["options"], generic=True)
    ours = ScoreLog()
    for seed in range(3):
        decode(Uncached(model, features), ids, mask, Options(**case["options"]), seed, ours)
    shared = sorted(set(theirs) & set(ours.rows))
    # Beam sampling draws over all beams at once, so a row's scale counts as well as its shape.
    probabilities = (
        (lambda row: np.exp(row)) if case["options"]["num_beams"] > 1 else lambda row: np.exp(log_softmax(row))
    )
    return {
        name: np.stack([probabilities(rows[key]) for key in shared])
        for name, rows in (("ours", ours.rows), ("theirs", theirs))
    }
