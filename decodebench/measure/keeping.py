"""Stores a cell's decodes as they are made, and lists them as its evidence."""

from pathlib import Path
from typing import Any

from ..families.causal import ANY_LENGTH
from ..families.inputs import Inputs, Segment
from ..schema import Reach, Record, SegmentEvidence, Trace
from ..schema.paths import through_eos
from ..store import Store
from .probing import Decoded, Decodes
from .provenance import without_local_paths
from .reference import Reference


class Keeper:
    def __init__(self, store: Store, inputs: Inputs, reference: Reference, suite_folder: Path) -> None:
        self._store, self._inputs, self._reference, self._suite_folder = store, inputs, reference, suite_folder
        self._segments: dict[str, dict[int, SegmentEvidence]] = {}  # by item and window
        self._wholes: dict[str, dict[str, list[str]]] = {}  # by item and probe
        self._looped: Inputs | None = None
        self._reached = 0

    def expect_looped(self, inputs: Inputs) -> None:
        """Notes the clips that are decoded with timestamps, though the cell's others are not."""
        self._looped = inputs

    @property
    def items(self) -> list[str]:
        return list(self._segments)

    @property
    def segments(self) -> list[SegmentEvidence]:
        found = []
        for item, windows in self._segments.items():
            first, *later = (windows[number] for number in sorted(windows))
            found += [first.model_copy(update={"decodes": first.decodes | self._wholes.get(item, {})}), *later]
        return found

    @property
    def reach(self) -> Reach | None:
        """How much of the model's context the target's outputs used. None if it gave no output."""
        limit = self._inputs.family.context
        return Reach(reached=self._reached, limit=None if limit == ANY_LENGTH else limit) if self._reached else None

    def keep(self, decoded: Decoded, first_row: int = 0) -> None:
        """Stores a batch's decodes, replacing any stored earlier for the same segments."""
        for row, (segment, decodes) in enumerate(decoded.segments(), first_row):
            kept = self.place(segment).model_copy(update={"row": row, "decodes": self._stored(decodes, segment)})
            self._segments.setdefault(segment.item.id, {})[segment.window] = kept
            self._reached = max(self._reached, _positions(segment, decodes))

    def place(self, segment: Segment) -> SegmentEvidence:
        """A segment's evidence without any decode."""
        reference = self._reference
        return SegmentEvidence(
            item=segment.item.id,
            window=segment.window,
            prompt=segment.prompt,
            max_new_tokens=segment.options.max_new_tokens,
            min_new_tokens=segment.options.min_new_tokens,
            decodes={},
            accepted_in=reference.plan.accepted_name if segment.item.id in reference.overruled else None,
            temperature=segment.temperature,
            aside=segment.aside or bool(segment.sibling),
            sibling=segment.sibling,
            by_text=segment.by_text,
            front_end=self._shared(segment.front_end, "problem", "unseen"),
            own_prompt=self._shared(segment.own_prompt, "error", "unseen"),
            own_text=self._shared(segment.own_text, "error", "unseen"),
            **self._place_in_clip(segment),
        )

    def forget_windows(self, clip: Segment) -> None:
        """Drops a clip's windows, before it is split into windows again."""
        self._segments.get(clip.item.id, {}).clear()

    def keep_whole(self, clip: Segment, decodes: dict[str, list[Trace]]) -> None:
        self._wholes.setdefault(clip.item.id, {}).update(self._stored(decodes, clip))

    def _inputs_of(self, segment: Segment) -> Inputs:
        return self._looped if self._looped and segment.item.id in self._looped.case.starts else self._inputs

    def shareable(self, text: str) -> str:
        return without_local_paths(text, self._suite_folder)

    def _shared(self, record: Record | None, *messages: str) -> Any:
        """The record with local paths removed from the fields named in `messages`."""
        texts = {name: text for name in messages if (text := getattr(record, name, None))}
        return record and record.model_copy(update={name: self.shareable(text) for name, text in texts.items()})

    def _place_in_clip(self, segment: Segment) -> dict[str, Any]:
        inputs = self._inputs_of(segment)
        stretch, rules = segment.stretch, inputs.case.long_form
        if stretch is None:
            return {}
        place: dict[str, Any] = {"start_s": stretch.start / stretch.rate, "clip_s": stretch.sound.length / stretch.rate}
        if rules is None:
            return place
        place["long_form"] = rules if inputs is self._looped else None
        prompt_ids = rules.earlier_text(inputs.case.starts[segment.item.id].prompt)
        return place | {"start_s": rules.seconds(segment.seek or 0), "frames": stretch.frames, "prompt_ids": prompt_ids}

    def _stored(self, decodes: dict[str, list[Trace]], segment: Segment) -> dict[str, list[str]]:
        stored = {}
        for probe, own in decodes.items():
            traces = [self._tidied(each, segment.seek) for each in own]
            if probe == "redrawn":  # hundreds of a few tokens each
                traces = [Trace(calls=traces)]
            stored[probe] = [self._store.add_trace(self._inputs_of(segment).spelled(each, segment)) for each in traces]
        return stored

    def _tidied(self, trace: Trace, seek: int | None) -> Trace:
        windows = [self._tidied(each, each.seek) for each in trace.windows]
        return trace.model_copy(
            update={"error": trace.error and self.shareable(trace.error), "seek": seek, "windows": windows}
        )


def _positions(segment: Segment, decodes: Decodes) -> int:
    """The most context positions that any of the target's outputs used, with its prompt and without padding."""
    outputs = [each for probe in ("traced", "untraced", "redrawn") for each in decodes.get(probe, ()) if each.sequences]
    # A clip's text does not show where the target cut it, so the reference's windows of that clip stand in.
    windows = [window for heard in decodes.get("reference", ()) for window in heard.windows] if outputs else []
    return max(
        (
            max(len(trace.prefix or ()), len(segment.prompt)) + len(through_eos(sequence, segment.options))
            for trace in windows or outputs
            for sequence in trace.sequences
        ),
        default=0,
    )
