"""A plugin over transformers, written to docs/plugins.md: Whisper and a causal model by steps, and a long-form loop."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
import transformers

WINDOW_FRAMES, FRAME_S = 100, 0.01


class Steps:
    """It has no cache, and takes one item at a time."""

    def __init__(self, model):
        self.model = model

    def start(self, ids, mask):
        assert len(ids) == 1 and mask.all()
        self.ids = ids
        return self.logits()

    def step(self, tokens, parents):
        self.ids = np.column_stack([self.ids[parents], tokens])
        return self.logits()

    def logits(self):
        return self.model(torch.tensor(self.ids)).logits[:, -1].detach().numpy()


class WhisperSteps(Steps):
    def encode(self, features):
        self.features = torch.tensor(features)

    def logits(self):
        return self.model(self.features, decoder_input_ids=torch.tensor(self.ids)).logits[:, -1].detach().numpy()


class LongLoop:
    """Greedy, and with no earlier text but the prompt."""

    long_form = True

    def __init__(self, model):
        self.steps, self.config = WhisperSteps(model), model.generation_config
        self.first_timestamp = self.config.no_timestamps_token_id + 1

    def unsupported(self, request):
        return ", ".join(set(request.other_options) - {"return_timestamps", "prompt_ids"}) or None

    def generate(self, request, recorder):
        clips = zip(request.features, request.frames, request.prompts, strict=True)
        return [self.clip(features[:, :frames], prefix, request.options) for features, frames, prefix in clips]

    def clip(self, features, prefix, options):
        seek, windows, segments = 0, [], []
        while seek < features.shape[1]:
            part = features[:, seek : seek + WINDOW_FRAMES]
            tokens = self.window(np.pad(part, ((0, 0), (0, WINDOW_FRAMES - part.shape[1]))), prefix, options)
            windows.append({"seek": seek, "prefix": prefix, "sequences": [tokens], "temperature": 0})
            spoken, covered = self.split([each for each in tokens if each not in options.eos_token_id], part.shape[1])
            segments += [
                {"start": (seek + start) * FRAME_S, "end": (seek + end) * FRAME_S, "tokens": own}
                for start, end, own in spoken
            ]
            seek += covered
        kept = [token for each in segments for token in each["tokens"]]
        return {"sequences": [kept], "windows": windows, "segments": segments}

    def window(self, features, prefix, options):
        rules = transformers.WhisperTimeStampLogitsProcessor(self.config, begin_index=len(prefix))
        self.steps.encode(features[None])
        tokens = []
        while len(tokens) < options.max_new_tokens and not set(tokens) & set(options.eos_token_id):
            ids = np.array([prefix + tokens])
            scores = self.steps.start(ids, np.ones_like(ids))
            scores[:, [*options.suppress_tokens, *([] if tokens else options.begin_suppress_tokens)]] = -np.inf
            tokens.append(int(rules(torch.tensor(ids), torch.tensor(scores)).argmax()))
        return tokens

    def split(self, tokens, frames):
        """Each segment's first frame, last frame and tokens, and how many frames the window covers."""
        times = [2 * (token - self.first_timestamp) for token in tokens]  # negative for text
        cuts = [at for at in range(1, len(tokens)) if min(times[at - 1], times[at]) >= 0]
        if not cuts:
            return [(0, max(times) or frames, tokens)], frames
        finished = times[-2] < 0 <= times[-1]
        bounds = pairwise([0, *cuts, len(tokens)] if finished else [0, *cuts])
        spoken = [(times[start], times[end - 1], tokens[start:end]) for start, end in bounds]
        if not finished:
            spoken[-1][2].append(tokens[cuts[-1]])
        return spoken, frames if finished else spoken[-1][1]


def load(family, folder, settings):
    if family == "causal":
        assert Path(settings["artifact"]).is_absolute()
        return Steps(transformers.AutoModelForCausalLM.from_pretrained(settings["artifact"], dtype=torch.float32))
    assert family == "whisper"
    model = transformers.WhisperForConditionalGeneration.from_pretrained(folder, dtype=torch.float32)
    return LongLoop(model) if settings.get("loop") else WhisperSteps(model)
