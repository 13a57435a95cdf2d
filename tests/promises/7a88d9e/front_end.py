"""A target's `features`, written to docs/whisper.md."""

import numpy as np
from transformers import WhisperFeatureExtractor


def features(audio, sample_rate):
    assert (audio.ndim, audio.dtype) == (1, np.float32)
    extractor = WhisperFeatureExtractor(feature_size=16, chunk_length=1)
    return extractor(audio, sampling_rate=sample_rate, truncation=False, padding="longest").input_features[0]
