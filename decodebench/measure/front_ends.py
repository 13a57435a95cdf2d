"""Runs a team's own front end in the target's environment, and puts its features in place of the checkpoint's."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ..errors import Fault
from ..families import log_mel
from ..families.base import Stretch
from ..families.inputs import Inputs, Segment
from ..schema import FeatureFit
from ..support import cache
from .feature_slips import fit
from .sessions import Session


def with_front_end(session: Session, inputs: Inputs, batch: list[Segment], folder: Path) -> list[Segment]:
    """`folder` holds the features while the cell is measured."""
    if session.launch.front_end is None:
        return batch
    return [_with_own_features(session, segment, inputs.family.hop, folder) for segment in batch]


def _with_own_features(session: Session, segment: Segment, hop: int, folder: Path) -> Segment:
    stretch = segment.stretch
    assert stretch
    ours = log_mel.load(stretch.features, 0, stretch.frames)
    try:
        theirs = _run(session, stretch, hop)
    except Fault as fault:
        return replace(segment, front_end=FeatureFit(problem=f"it failed: {fault}"))
    if theirs.shape != ours.shape:
        problem = (
            f"it returns {list(theirs.shape)} for {stretch.seconds:.1f} s, where the model takes {list(ours.shape)}"
        )
        return replace(segment, front_end=FeatureFit(problem=problem))
    if not np.isfinite(theirs).all():
        problem = f"{np.mean(~np.isfinite(theirs)):.1%} of its values are NaN or infinite, as after a logarithm of 0"
        return replace(segment, front_end=FeatureFit(problem=problem))
    path = folder / f"{cache.digest(segment.item.id, segment.window)}.npy"
    np.save(path, np.asfortranarray(theirs))
    found = fit(ours, theirs, (stretch.end - stretch.start) // hop)
    # A sound one's rounding is not held against the runtime: the reference gets the same features.
    shared = replace(stretch, features=path) if found.agrees else stretch
    return replace(segment, stretch=shared, own_features=path, front_end=found)


def _run(session: Session, stretch: Stretch, hop: int) -> np.ndarray:
    """It gets the clip as it is, so that its own padding shows. One that does not pad gets silence added."""
    audio = stretch.sound.read(stretch.start, stretch.end)
    features = session.features(audio, stretch.rate)
    missing = stretch.frames * hop - len(audio)
    if features.ndim > 1 and features.shape[-1] < stretch.frames and missing > 0:
        features = session.features(np.pad(audio, (0, missing)), stretch.rate)
    if features.ndim == 3 and len(features) == 1:
        features = features[0]
    one_too_many = features.ndim == 2 and features.shape[1] == stretch.frames + 1  # a centred transform's last frame
    return features[:, :-1] if one_too_many else features
