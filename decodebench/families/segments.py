"""What is decoded in one go."""

from dataclasses import dataclass
from pathlib import Path

from ..plan import Item
from ..schema import FeatureFit, Options, OwnPrompt, OwnText
from .base import Stretch


@dataclass(frozen=True)
class Segment:
    """A prompt, or one window of a clip. With timestamps it is a whole clip, until it is given a `seek`."""

    item: Item
    window: int
    prompt: list[int | None]
    options: Options
    language: str | None
    lengths: dict[str, int]  # as in `Case.lengths`
    width: int  # of its batch's longest prompt, after which `options` count the new tokens
    stretch: Stretch | None = None
    seek: int | None = None  # the window's first frame
    temperature: float = 0.0  # of this attempt at the window
    own_features: Path | None = None  # from the target's front end
    front_end: FeatureFit | None = None
    by_text: str | None = None  # why this whole clip is judged on its text, after any windows that were followed
    own_ids: list[int] | None = None  # from the target's tokenizer, where those are not `prompt`
    own_prompt: OwnPrompt | None = None
    own_text: OwnText | None = None
    aside: bool = False  # only a plain call reached this window
    sibling: str = ""  # for a prompt that we derived from the item's, how it differs
