"""Whisper's front end in NumPy alone, as a target's `features`."""

import numpy as np

MEL_BINS, SECONDS = 80, 30
WINDOW, HOP = 400, 160


def to_mel(hertz: np.ndarray) -> np.ndarray:
    """Slaney's scale: linear up to 1 kHz, and logarithmic above."""
    return np.where(hertz < 1000, hertz * 0.015, 15 + 27 * np.log(np.maximum(hertz, 1) / 1000) / np.log(6.4))


def mel_filters(sample_rate: int) -> np.ndarray:
    fine = np.linspace(0, sample_rate / 2, 100_001)
    edges = np.interp(np.linspace(0, to_mel(fine)[-1], MEL_BINS + 2), to_mel(fine), fine)
    hertz = np.fft.rfftfreq(WINDOW, 1 / sample_rate)
    corners = (edges[at : at + 3] for at in range(MEL_BINS))
    return np.array([np.interp(hertz, each, [0, 2 / (each[2] - each[0]), 0]) for each in corners])


def features(audio: np.ndarray, sample_rate: int) -> np.ndarray:
    audio = np.pad(audio, (0, max(0, SECONDS * sample_rate - len(audio))))
    centred = np.pad(audio, WINDOW // 2, "reflect")
    frames = np.lib.stride_tricks.sliding_window_view(centred, WINDOW)[::HOP][:-1]
    power = np.abs(np.fft.rfft(frames * np.hanning(WINDOW + 1)[:-1])) ** 2
    levels = np.log10(np.maximum(mel_filters(sample_rate) @ power.T, 1e-10))
    levels = np.maximum(levels, levels.max() - 8)
    return np.asarray((levels + 4) / 4, np.float32)
