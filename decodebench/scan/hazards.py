"""What a scan can report, and what to do about each kind."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

FIXES = {
    "infinite-product": "Mask with a finite fill, or with a select after all arithmetic.",
    "infinite-difference": "Mask with a finite fill.",
    "overflow": "Combine the masks as booleans and fill once, or use a milder fill such as −1e4.",
    "narrowing-cast": "Mask after the cast, with a fill that the narrower type can hold.",
    "quantisation-range": "Keep the mask and what it is applied to in float.",
    "masked-softmax": "Leave one position of every row unmasked.",
    "nan-constant": "Export the model again, and keep infinite constants out of quantisation.",
    "maybe-masked-softmax": "Make sure that no input masks a whole row, as left padding does.",
    "not-followed": "Run the file to check what this op does with a mask.",
}
# These depend on the inputs, or on an op that the scan does not know, so they do not fail a file.
CAUTIONS = {"maybe-masked-softmax", "not-followed"}


@dataclass(frozen=True)
class Hazard:
    kind: str
    op: str
    place: str
    message: str
    origin: str | None  # the op that brought the mask in; None for the op's own constant
    fix: str


@dataclass(frozen=True)
class Scan:
    file: str
    model_format: str
    ops: int
    hazards: list[Hazard] = field(default_factory=list)
    cautions: list[Hazard] = field(default_factory=list)


def number(value: float) -> str:
    return "+inf" if value == np.inf else f"{value + 0.0:.3g}".replace("-", "−")
