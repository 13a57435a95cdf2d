"""openai-whisper's own timestamp rules and long-form loop, on scores and tokens that the test makes up."""

from types import SimpleNamespace

import numpy as np
import torch
import whisper
from whisper.decoding import ApplyTimestampRules, DecodingResult
from whisper.tokenizer import get_tokenizer

from backends.decoder.options import Options
from backends.decoder.timestamps import apply_rules


def steps_with_other_bans(walks):
    """Along random walks through what the rules allow. Returns their count, and that of all steps."""
    tokenizer, random = get_tokenizer(multilingual=True), np.random.default_rng(0)
    first = tokenizer.timestamp_begin
    options = Options(30, [tokenizer.eot], first_timestamp=first, max_initial_timestamp_index=50)
    theirs, differing, steps = ApplyTimestampRules(tokenizer, 1, 50), 0, 0
    for _ in range(walks):
        tokens = [tokenizer.sot]
        for step in range(options.max_new_tokens):
            scores = random.normal(0, 2, (1, first + 1501)).astype(np.float32)
            scores[:, first:] -= random.uniform(0, 3) + np.linspace(0, 3, 1501)
            expected = torch.tensor(scores)
            theirs.apply(expected, torch.tensor([tokens]))
            apply_rules(options, [tokens], step, scores)
            differing, steps = differing + (not np.array_equal(scores, expected.numpy())), steps + 1
            tokens.append(int(scores.argmax()))
    return differing, steps


def transcribe(seconds, attempts, options):
    """`attempts` has the tokens, mean log-probability and chance of no speech of each decode in turn."""
    asked, script = [], iter(attempts)

    def decode(features, settings):
        tokens, log_probability, no_speech = next(script)
        asked.append([settings.temperature, list(settings.prompt)])
        figures = {"avg_logprob": log_probability, "no_speech_prob": no_speech, "compression_ratio": 1.0}
        return DecodingResult(None, "en", tokens=tokens, temperature=settings.temperature, **figures)

    sizes = SimpleNamespace(n_mels=80, n_audio_ctx=1500, n_text_ctx=448)
    model = SimpleNamespace(
        dims=sizes, device=torch.device("cpu"), is_multilingual=True, num_languages=99, decode=decode
    )
    result = whisper.transcribe(model, np.zeros(16_000 * seconds, np.float32), language="en", fp16=False, **options)
    return asked, [[each["start"], each["end"]] for each in result["segments"]]
