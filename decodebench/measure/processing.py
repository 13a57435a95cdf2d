"""Has a target make its own ids, features and text, apart from its timed calls, and notes them on each segment."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import Fault
from ..families import log_mel
from ..families.base import Family
from ..families.inputs import Inputs, Segment
from ..schema import FeatureFit, OwnPrompt, OwnText, Trace
from ..schema.paths import best
from .feature_slips import fit
from .front_ends import with_features
from .probing import Probing
from .sessions import Session

SAME_FEATURES = 1e-3  # in every value; one formula differs by less between NumPy and torch


def with_own_inputs(session: Session, inputs: Inputs, batch: list[Segment], folder: Path) -> list[Segment]:
    """The batch with the target's own ids and features, where they differ. Features are saved in `folder`."""
    if not (session.launch.processes and session.loads()):  # if it does not, the first decode reports that
        return batch
    batch = [_with_own_prompt(session, inputs.family, segment) for segment in batch]
    if inputs.family.has_encoder and not session.launch.front_end:
        return [_with_own_features(session, inputs, segment, folder) for segment in batch]
    return batch


def with_own_text(probing: Probing) -> list[Segment]:
    """The batch, with the text that the target makes of each output."""
    family, pairs = probing.inputs.family, zip(probing.batch, probing.outputs, strict=True)
    if probing.inputs.case.call is not None:
        return [replace(segment, own_text=_text_of_segments(family, segment, output)) for segment, output in pairs]
    if not (probing.session.launch.processes and family.tokenizer) or probing.lost_worker:
        return probing.batch
    return [replace(segment, own_text=_own_text(probing, segment, output)) for segment, output in pairs]


def own_prompt(family: Family, segment: Segment, ids: list[int]) -> OwnPrompt:
    """Compares the ids that a target made of a segment's item with the checkpoint's."""
    expected = family.prompt_options(segment.prompt).get("prompt_ids", segment.prompt)
    if ids == expected:
        return OwnPrompt()
    literal = family.splits_as_its_file(segment.item, ids)
    return OwnPrompt(ids=ids, expected=expected, pieces=family.pieces({*ids, *expected}), as_the_file_splits=literal)


def own_text(family: Family, tokens: list[int], text: str) -> OwnText:
    """Compares the text that a target gave for these tokens with the checkpoint tokenizer's."""
    tokenizer = family.tokenizer
    assert tokenizer
    made = OwnText(text=text, expected=tokenizer.decode(tokens, skip_special_tokens=True))
    if made.differs and not (tokenizer.literal and tokenizer.literal.decode(tokens).strip() == text.strip()):
        return made
    return OwnText()


def _with_own_prompt(session: Session, family: Family, segment: Segment) -> Segment:
    given = segment.item.messages or segment.item.prompt
    if not given or not (segment.item.messages or isinstance(given, str)):
        return segment
    reply = _ask(session, "ids", given)
    if "unseen" in reply:
        reply["unseen"] += "; it was given the checkpoint's ids"
    if "result" not in reply:
        return replace(segment, own_prompt=OwnPrompt(**reply))
    made = own_prompt(family, segment, reply["result"])
    # Whisper's prompt is only a part of its prefix, which each window's checks go by.
    usable = made.differs and made.ids and not family.has_prefix and max(made.ids) < family.vocabulary
    return replace(segment, own_prompt=made, own_ids=made.ids if usable else None)


def _with_own_features(session: Session, inputs: Inputs, segment: Segment, folder: Path) -> Segment:
    stretch, rules, hop = segment.stretch, inputs.case.long_form, inputs.family.hop
    assert stretch
    audio, long = stretch.sound.read(stretch.start, stretch.end), bool(rules and stretch.frames > rules.window_frames)
    reply = _ask(session, "features", {"audio": audio, "rate": stretch.rate, "long": long})
    if "result" not in reply:
        problem = reply.get("error") and f"it failed: {reply['error']}"
        unseen = reply.get("unseen") and f"{reply['unseen']}; it was given the checkpoint's features"
        return replace(segment, front_end=FeatureFit(problem=problem, unseen=unseen))
    ours, theirs = log_mel.load(stretch.features, 0, stretch.frames), reply["result"]
    if theirs.shape == ours.shape and np.allclose(theirs, ours, rtol=0, atol=SAME_FEATURES):
        # With the same features as every other target, it shares the reference's cached replies.
        return replace(segment, front_end=fit(ours, theirs, len(audio) // hop))
    return with_features(segment, theirs, hop, folder)


def _own_text(probing: Probing, segment: Segment, output: Trace) -> OwnText | None:
    if not output.sequences:
        return None
    family, tokens = probing.inputs.family, best(output, segment.options)
    # Whisper's timestamps and control tokens lie past EOS, and releases differ on purpose in which they show as text.
    end = min(segment.options.eos_token_id) if family.has_prefix and segment.options.eos_token_id else family.vocabulary
    known = family.pieces({token for token in tokens if token < end})
    tokens = [token for token in tokens if token in known]
    reply = _ask(probing.session, "text", tokens)
    return own_text(family, tokens, reply["result"]) if "result" in reply else OwnText(**reply)


def _text_of_segments(family: Family, clip: Segment, output: Trace) -> OwnText | None:
    """Checks the text of a runtime that takes audio, which detokenises each segment with its own vocabulary."""
    speech, end = output.segments or [], min(clip.options.eos_token_id)
    if output.error:
        return None
    expected = "".join(family.text([token for token in each.tokens if token < end]) for each in speech)
    made = OwnText(text="".join(each.text for each in speech), expected=expected)
    return made if made.differs else OwnText()


def _ask(session: Session, step: str, value: Any) -> dict[str, Any]:
    try:
        return dict(session.call("process", {"prompts": [value]}, step=step))
    except Fault as fault:
        return {"error": str(fault)}
