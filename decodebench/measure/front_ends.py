"""Compares a target's own features with the checkpoint's: a team's front end, or a runtime that takes audio."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import Fault
from ..families import log_mel
from ..families.base import Stretch
from ..families.inputs import Inputs, Segment
from ..schema import FeatureFit, LongForm
from ..support import cache
from .feature_slips import EDGE, fit
from .probing import Probing
from .sessions import Session


def with_front_end(session: Session, inputs: Inputs, batch: list[Segment], folder: Path) -> list[Segment]:
    """The batch with features from the target's front end, if any. They are saved in `folder` for the cell."""
    if session.launch.front_end is None:
        return batch
    return [_with_own_features(session, segment, inputs.family.hop, folder) for segment in batch]


def _with_own_features(session: Session, segment: Segment, hop: int, folder: Path) -> Segment:
    stretch = segment.stretch
    assert stretch
    try:
        return with_features(segment, _run(session, stretch, hop), hop, folder)
    except Fault as fault:
        return replace(segment, front_end=FeatureFit(problem=f"it failed: {fault}"))


def with_features(segment: Segment, theirs: np.ndarray, hop: int, folder: Path) -> Segment:
    """The segment with a target's own features, and with how those compare."""
    stretch = segment.stretch
    assert stretch
    ours = log_mel.load(stretch.features, 0, stretch.frames)
    if theirs.shape != ours.shape:
        problem = (
            f"it returns {list(theirs.shape)} for {stretch.seconds:.1f} s, where the model takes {list(ours.shape)}"
        )
        return replace(segment, front_end=FeatureFit(problem=problem))
    heard = (stretch.end - stretch.start) // hop
    found, shared = _compared(ours, theirs, heard)
    if found.problem:
        return replace(segment, front_end=found)
    stretch = replace(stretch, features=_saved(shared, folder, segment, "reference"))
    return replace(segment, stretch=stretch, own_features=_saved(theirs, folder, segment, "own"), front_end=found)


def as_the_runtime_heard(probing: Probing, folder: Path) -> list[Segment]:
    """The batch that a runtime has just decoded from audio, with the features that the reference is to get."""
    heard: list[dict[str, Any] | None] = []
    if not probing.session.went_cold:
        heard = probing.session.call("heard", {"prompts": [each.prompt for each in probing.batch]})
    rules = probing.inputs.case.long_form
    assert rules
    pairs = zip(probing.batch, heard or [None] * len(probing.batch), strict=True)
    return [_with_heard(clip, own, rules, folder) for clip, own in pairs]


def _with_heard(clip: Segment, heard: dict[str, Any] | None, rules: LongForm, folder: Path) -> Segment:
    stretch = clip.stretch
    assert stretch
    ours = log_mel.load(stretch.features, 0, log_mel.frames_in(stretch.features))
    found = FeatureFit(unseen="the runtime's own features could not be read")
    usual = ours if rules.pads_with_silence else _zeros_after(ours, stretch.frames)
    if heard and abs(heard["frames"] - stretch.frames) > EDGE:
        seconds = rules.seconds(heard["frames"])
        found = FeatureFit(problem=f"it reads {seconds:.2f} s of a clip that lasts {stretch.seconds:.2f} s")
    elif heard:
        stretch, theirs = replace(stretch, frames=heard["frames"]), heard["features"][:, : ours.shape[1]]
        found, shared = _compared(ours[:, : theirs.shape[1]], theirs, stretch.frames)
        usual = np.hstack([shared, usual[:, theirs.shape[1] :]])
        if (other := heard["language_features"]) is not None:
            its_fit, shared = _compared(ours[:, : other.shape[1]], other, stretch.frames)
            stretch = replace(stretch, language_features=_saved(shared, folder, clip, "language"))
            found = its_fit if found.agrees and not its_fit.agrees else found
    return replace(clip, stretch=replace(stretch, features=_saved(usual, folder, clip, "reference")), front_end=found)


def _compared(ours: np.ndarray, theirs: np.ndarray, heard: int) -> tuple[FeatureFit, np.ndarray]:
    """The fit, and the features for the reference: the target's if sound, so that their rounding is no fault."""
    if theirs.shape != ours.shape:
        return FeatureFit(problem=f"it makes {len(theirs)} mel bins, where the model takes {len(ours)}"), ours
    if not np.isfinite(theirs).all():
        problem = f"{np.mean(~np.isfinite(theirs)):.1%} of its values are NaN or infinite, as after a logarithm of 0"
        return FeatureFit(problem=problem), ours
    if not theirs[:, heard + EDGE :].any():  # as openai-whisper pads
        ours = _zeros_after(ours, heard)
    found = fit(ours, theirs, heard)
    return found, theirs if found.agrees else ours


def _zeros_after(features: np.ndarray, frames: int) -> np.ndarray:
    padded = features.copy()
    padded[:, frames:] = 0
    return padded


def _saved(features: np.ndarray, folder: Path, segment: Segment, name: str) -> Path:
    path = folder / f"{cache.digest(segment.item.id, segment.window, name)}.npy"
    np.save(path, np.asfortranarray(features))
    return path


def _run(session: Session, stretch: Stretch, hop: int) -> np.ndarray:
    """Runs the front end on the unpadded clip, so that its own padding shows. If it does not pad, adds silence."""
    audio = stretch.sound.read(stretch.start, stretch.end)
    features = session.features(audio, stretch.rate)
    missing = stretch.frames * hop - len(audio)
    if features.ndim > 1 and features.shape[-1] < stretch.frames and missing > 0:
        features = session.features(np.pad(audio, (0, missing)), stretch.rate)
    if features.ndim == 3 and len(features) == 1:
        features = features[0]
    one_too_many = features.ndim == 2 and features.shape[1] == stretch.frames + 1  # a centred transform's last frame
    return features[:, :-1] if one_too_many else features
