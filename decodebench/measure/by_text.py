"""Clips whose decoding cannot be replayed. The target's text is stored with the reference's transcription."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..errors import Unsupported
from ..families.base import Family
from ..families.inputs import Inputs, Segment
from ..schema import Row, Step, Trace
from ..schema.paths import Tree, best
from .bench import Bench
from .keeping import Keeper
from .probing import Decoded, Decodes
from .reference import Reference
from .twin import Yardstick
from .walks import Walk, Windows, outline, reference_windows

OVERLAPPING = 3  # each moment lies in this many of the further windows


class TextExaminer:
    """Takes the place of an Examiner where the case has `by_text`. All its decodes are plain calls."""

    doubtful = False

    def __init__(self, bench: Bench, keeper: Keeper, yardstick: Yardstick) -> None:
        self._bench, self._reference, self._keeper, self._yardstick = bench, bench.reference, keeper, yardstick
        self.notes: list[str] = []

    def examine(self, batches: Sequence[Decoded]) -> None:
        for decoded in batches:
            for segment, decodes in decoded.segments():
                decodes["untraced"] = [with_tokens(each, decoded.inputs.family) for each in decodes["untraced"]]
                with self._reference.as_checkpoint():
                    self._keep(decoded.inputs, segment, decodes["untraced"])

    examine_new_calls = examine

    def add_reference_walk(self, inputs: Inputs, clip: Segment) -> None:
        """Does nothing: `examine` has already stored the reference's decode."""

    def _keep(self, inputs: Inputs, clip: Segment, calls: list[Trace]) -> None:
        """Stores the target's outputs for one clip (`calls`, with tokens) together with the reference's decode."""
        fields = {"sequences", "segments", "prefix", "error", "timed_out", "bad_output"}
        outputs = [Trace(**each.model_dump(include=fields)) for each in calls]
        distinct = [each for at, each in enumerate(outputs) if each not in outputs[:at]]
        decodes = {"untraced": sorted(distinct, key=lambda each: not each.error)}
        try:
            decodes["reference"] = [_heard(self._reference, inputs, clip)]
            if clip.item.transcript is None and self._in_doubt(inputs, clip, decodes):
                decodes["other-windows"] = list(_other_windows(self._reference, inputs, clip, decodes["reference"][0]))
        finally:  # a crash is a finding even if the reference fails
            if "reference" in decodes or decodes["untraced"][0].error:
                self._keeper.keep(Decoded(inputs, [clip], [decodes]))

    def _in_doubt(self, inputs: Inputs, clip: Segment, decodes: Decodes) -> bool:
        spelled = {probe: [inputs.spelled(each, clip) for each in traces] for probe, traces in decodes.items()}
        fails = self._bench.judge.in_doubt(self._keeper.place(clip), self._yardstick.conditions, spelled)
        return fails and not decodes["untraced"][0].error


def with_tokens(trace: Trace, family: Family) -> Trace:
    """Adds the tokenizer's tokens to text. They are only counted, and never compared with the reference's."""
    if trace.error or (trace.sequences and not trace.text):
        return trace
    if family.tokenizer is None:
        raise Unsupported(f"{family.checkpoint.name} has no tokenizer, so only token ids can be judged, and not text")
    tokenizer = family.tokenizer

    def tokens_of(text: str) -> list[int]:
        return tokenizer.encode(re.sub(r"<\|[^|]*\|>", "", text), add_special_tokens=False)

    segments = trace.segments and [each.model_copy(update={"tokens": tokens_of(each.text)}) for each in trace.segments]
    return trace.model_copy(update={"sequences": [tokens_of(trace.text)], "segments": segments, "text": ""})


def _heard(reference: Reference, inputs: Inputs, clip: Segment) -> Trace:
    """The reference's decode of a whole clip, with one step for each token that it kept."""
    if not inputs.case.long_form:
        whole = reference.trace(inputs, clip)
        rows = _rows(whole, best(whole, clip.options))
    else:
        walk, rows = Walk(inputs, clip), []
        for _, window in reference_windows(reference, inputs, walk):
            rows += _rows(window, walk.whole().sequences[0][len(rows) :])
        whole = walk.whole()
    return whole.model_copy(update={"steps": [Step(index=at, rows=[row]) for at, row in enumerate(rows)]})


def _other_windows(reference: Reference, inputs: Inputs, clip: Segment, heard: Trace) -> Iterator[Trace]:
    """Decodes the clip again in overlapping windows at other offsets, to find speech that the reference skipped."""
    assert clip.stretch
    rules, frames = inputs.case.long_form, (clip.stretch.end - clip.stretch.start) // inputs.family.hop
    step = max(1, min(frames, rules.window_frames if rules else frames) // OVERLAPPING)
    windows = Windows(inputs, clip) if rules else None
    if windows and heard.windows:
        windows.note_language(heard.windows[0])
    for number, seek in enumerate(range(0, frames, step)):
        window = windows.segment(number, seek, [], 0.0) if windows else replace(clip, seek=seek)
        yield outline(reference.trace(inputs, window))


def _rows(window: Trace, tokens: list[int]) -> list[Row]:
    """The scores that each token was chosen from. A row is empty where the window does not show them."""
    rows = Tree(window).along(tokens) or [Row()] * len(tokens)
    return [Row(top=row.top, normaliser=row.normaliser) for row in rows]
