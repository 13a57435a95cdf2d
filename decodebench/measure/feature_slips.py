"""How far two sets of log-mel features are apart, and how much of that each known mistake would explain."""

from collections.abc import Iterator

import numpy as np

from ..schema import FeatureFit

EDGE = 2  # frames at either end, which libraries fill by reflection or with zeros
FAR = 0.02  # 0.8 dB
MOST_FRAMES = 6000  # the most that are searched for a cause
SHIFTS = [step / 4 for step in range(-40, 41) if step]  # in frames
RATES = (8_000, 11_025, 22_050, 24_000, 32_000, 44_100, 48_000)  # that 16 kHz is mistaken for or resampled to
ALIKE_IN_TIME = 0.9  # the correlation of two loudness curves


def fit(ours: np.ndarray, theirs: np.ndarray, heard: int) -> FeatureFit:
    """Compares features whose first `heard` frames are the clip and the rest padding. The worse part counts."""
    gaps = np.abs(ours - theirs)
    parts = [part for part in (gaps[:, EDGE : heard - EDGE], gaps[:, heard + EDGE : -EDGE]) if part.size] or [gaps]
    found = FeatureFit(
        error=max(float(part.mean()) for part in parts), far_share=max(float((part > FAR).mean()) for part in parts)
    )
    if found.agrees:
        return found
    left_over, sizes = dict[str, float](), {}
    for name, share, size in _slips(ours, theirs, heard):
        if np.isfinite([share, size]).all() and share < left_over.get(name, np.inf):
            left_over[name], sizes[name] = round(share, 4), round(size, 4)
    return found.model_copy(update={"left_over": left_over, "sizes": sizes})


def _slips(ours: np.ndarray, theirs: np.ndarray, heard: int) -> Iterator[tuple[str, float, float]]:
    """Yields each mistake's name, the share of the error that it leaves unexplained (0 to about 1), and its size."""
    speech = slice(EDGE, max(heard - EDGE, EDGE + 1))
    # These two leave the speech almost unchanged, however large the error in the padding is.
    if theirs.min() < ours.min() - FAR:
        left = np.abs(ours - np.maximum(theirs, ours.min()))
        yield "clamp", float(max(left.mean(), left[:, speech].mean()) / FAR), float(theirs.min())
    if heard + EDGE < ours.shape[1]:
        yield (
            "padding",
            float(np.abs(ours - theirs)[:, speech].mean() / FAR),
            float(np.median(theirs[:, heard + EDGE :])),
        )
    length = min(heard, MOST_FRAMES)
    if length > 4 * EDGE:
        yield from _in_the_speech(ours[:, :length], theirs)


def _in_the_speech(ours: np.ndarray, all_theirs: np.ndarray) -> Iterator[tuple[str, float, float]]:
    frames = np.arange(ours.shape[1])
    theirs = all_theirs[:, : len(frames)]
    error = np.abs(ours - theirs).mean() + 1e-9
    unclamped = (ours > ours.min() + FAR) & (theirs > theirs.min() + FAR)
    if unclamped.sum() > len(ours):
        slope, offset = np.polyfit(ours[unclamped], theirs[unclamped], 1)
        left = float(np.abs(slope * ours + offset - theirs)[unclamped].mean() / error)
        if abs(slope - 1) > FAR:
            yield "logarithm", left, float(slope)
        elif abs(level := float(np.median((theirs - ours)[unclamped]))) > FAR / 10:
            yield "scale", left, level
    for shift in SHIFTS:
        yield "shift", float(np.abs(_sampled(all_theirs, frames + shift) - ours).mean() / error), shift
    loudness, their_loudness = ours.mean(0), all_theirs.mean(0, keepdims=True)

    def likeness(stretch: float) -> float:
        within = frames[frames * stretch < all_theirs.shape[1]]
        with np.errstate(all="ignore"):
            return float(np.corrcoef(loudness[within], _sampled(their_loudness, within * stretch)[0])[0, 1])

    if likeness(1) > ALIKE_IN_TIME:
        yield "mel-filters", 1 - likeness(1), 0.0
        return
    for stretch in (each for rate in RATES for each in (rate / 16_000, 16_000 / rate)):
        yield "rate", 1 - likeness(stretch), stretch


def _sampled(features: np.ndarray, at: np.ndarray) -> np.ndarray:
    """The features at these frame positions, interpolated linearly."""
    at = np.clip(at, 0, features.shape[1] - 1)
    before, share = np.floor(at).astype(int), at % 1
    return np.asarray(features[:, before] * (1 - share) + features[:, np.ceil(at).astype(int)] * share)
