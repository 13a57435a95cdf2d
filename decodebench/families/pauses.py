"""Where to cut a long clip for a target that decodes each window by itself, so that no word lies across a cut."""

import numpy as np

from .sounds import Sound

SEARCHED = 1 / 3  # the share of a window, at its end, that is searched for a pause
PAUSE = 1 / 100  # of a window: 0.3 s of Whisper's, which is longer than the gaps within a word


def cuts_in_pauses(sound: Sound, window: int, hop: int) -> list[int]:
    """The first sample of each piece. None is longer than `window`, and each ends at its quietest moment."""
    starts, pause = [0], max(1, round(window * PAUSE / hop))
    while (start := starts[-1]) + window < sound.length:
        # Leave no piece too short for a word, since the model would hallucinate one.
        end = min(start + window, sound.length - round(window * SEARCHED))
        first = end - round(window * SEARCHED / hop) * hop
        power = np.square(sound.read(first, end), dtype=np.float64).reshape(-1, hop).sum(1)
        quietest = int(np.convolve(power, np.ones(pause), "valid").argmin())
        starts.append(first + (quietest + pause // 2) * hop)
    return starts
