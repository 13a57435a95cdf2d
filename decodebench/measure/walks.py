"""A clip with timestamps, decoded one window at a time: by the NumPy decoder, and by the reference."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from copy import deepcopy
from dataclasses import replace
from typing import Any

from ..families.inputs import Inputs, Segment
from ..schema import Trace
from ..schema.long_form import Seeker
from ..schema.other_loops import seeker_for
from ..schema.paths import best, through_eos
from .reference import Output, Reference, Wanted
from .sessions import Session


class Windows:
    """Makes the segments of one clip. The language that the first window detects applies to the rest."""

    def __init__(self, inputs: Inputs, clip: Segment) -> None:
        assert inputs.case.long_form and clip.stretch
        self.rules, self.clip, self._family = inputs.case.long_form, clip, inputs.family
        self._prompt_ids, self._frames = self.rules.earlier_text(clip.prompt), clip.stretch.frames
        self._prefix, self._language = clip.prompt[len(self._prompt_ids) :], clip.language

    def seeker(self) -> Seeker:
        end = min(self.clip.options.eos_token_id, default=self.rules.first_timestamp)

        def text(tokens: list[int]) -> str:
            return self._family.text([token for token in tokens if token < end])

        return seeker_for(self.rules, self._frames, self._prompt_ids, text, self.clip.options.max_new_tokens)

    def segment(
        self, number: int, seek: int, earlier: list[int], temperature: float, limit: int = 0, width: int = 0
    ) -> Segment:
        """The segment for one window. `width` is the length of the prefix with a batch's padding."""
        prompt, options = [*earlier, *self._prefix], self.clip.options
        most = max(1, min(limit or options.max_new_tokens, self.rules.room_after(len(prompt))))
        least = options.min_new_tokens
        if "min_length" in self.clip.lengths:  # which counts the earlier text
            least = max(0, self.clip.lengths["min_length"] - max(width, len(prompt)))
        options = replace(options.at_temperature(temperature), max_new_tokens=most, min_new_tokens=min(least, most))
        place = {"window": number, "seek": seek, "temperature": temperature, "language": self._language}
        return replace(self.clip, prompt=prompt, width=len(prompt), options=options, **place)  # type: ignore[arg-type]

    def note_language(self, trace: Trace) -> None:
        if None in self._prefix and trace.prefix and len(trace.prefix) >= len(self._prefix):
            token = trace.prefix[self._prefix.index(None) - len(self._prefix)]
            if language := self._family.language_of(token):
                self._prefix, self._language = [token if each is None else each for each in self._prefix], language


class Walk:
    def __init__(self, inputs: Inputs, clip: Segment) -> None:
        self.clip, self._windows = clip, Windows(inputs, clip)
        self._seeker = self._windows.seeker()
        self._taken: list[Trace] = []
        self._times: list[float] = []

    @property
    def done(self) -> bool:
        return self._seeker.done or any(not each.sequences for each in self._taken[-1:])

    @property
    def share_done(self) -> float:
        assert self.clip.stretch
        return 1.0 if self.done else self._seeker.seek / self.clip.stretch.frames

    @property
    def segment(self) -> Segment:
        seeker = self._seeker
        return self._windows.segment(len(self._taken), seeker.seek, seeker.earlier_text, seeker.temperature)

    def take(self, trace: Trace) -> None:
        """Records the decode of the current `segment`, and moves on."""
        rules, segment = self._windows.rules, self.segment
        assert segment.seek is not None
        self._taken.append(outline(trace).model_copy(update={"seek": segment.seek, "temperature": segment.temperature}))
        self._windows.note_language(trace)
        if not trace.sequences:
            return
        kept = len(self._advance(self._seeker, trace))
        self._times += [rules.seconds(segment.seek) + time for time in (trace.token_times or [])[:kept]]

    def preview(self, trace: Trace) -> tuple[list[int], bool]:
        """What `take` would keep of this decode, and whether it would end the clip."""
        seeker = deepcopy(self._seeker)
        return self._advance(seeker, trace), seeker.done

    def _advance(self, seeker: Seeker, trace: Trace) -> list[int]:
        options = self.clip.options
        decision = seeker.decide(through_eos(trace.sequences[0], options), trace.mean_log_probability, trace.no_speech)
        return [token for each in seeker.advance(best(trace, options), decision) for token in each.tokens]

    def whole(self) -> Trace:
        speech = self._seeker.speech
        return Trace(
            sequences=[[token for each in speech for token in each.tokens]],
            segments=speech,
            windows=self._taken,
            token_times=self._times or None,
            error=next((each.error for each in self._taken if each.error), None),
        )


def outline(trace: Trace) -> Trace:
    """The trace without its scores, which take nearly all of its space."""
    return trace.model_copy(update={"steps": [], "token_scores": None, "windows": list(map(outline, trace.windows))})


def rounds(walks: list[Walk]) -> Iterator[list[Walk]]:
    """Yields batches of walks for the caller to advance. Prefixes are never padded: not every graph takes a mask."""
    while unfinished := [walk for walk in walks if not walk.done]:
        alike = defaultdict(list)
        for walk in unfinished:
            segment = walk.segment
            alike[segment.width, segment.temperature, None in segment.prompt].append(walk)
        yield from alike.values()


def place_of(segment: Segment) -> str:
    """A key for a window, made of all that decides its tokens."""
    return str((segment.item.id, segment.seek, segment.temperature, segment.prompt, segment.options))


def reference_windows(
    reference: Reference, inputs: Inputs, walk: Walk, known: Mapping[str, Trace] | None = None
) -> Iterator[tuple[Segment, Trace]]:
    """Yields the reference's decode of each window of a clip. `known` has those already made, by `place_of`."""
    while not walk.done:
        segment = walk.segment
        trace = (known or {}).get(place_of(segment)) or reference.trace(inputs, segment)
        walk.take(with_confidence(reference, inputs, segment, trace))
        yield segment, trace


def reference_clip(
    reference: Reference, inputs: Inputs, clip: Segment, known: Mapping[str, Trace] | None = None
) -> Trace:
    """The reference's decode of a whole clip."""
    walk = Walk(inputs, clip)
    for _ in reference_windows(reference, inputs, walk, known):
        pass
    return walk.whole()


def with_confidence(reference: Reference, inputs: Inputs, segment: Segment, trace: Trace) -> Trace:
    """A window's decode with the reference's figures for Whisper's thresholds, if those are in force."""
    assert inputs.case.long_form
    if not (inputs.case.long_form.needs_confidence and trace.sequences):
        return trace
    output = Output(through_eos(trace.sequences[0], segment.options), trace.prefix)
    (replayed,) = reference.replay(inputs, [Wanted(segment, [output])])
    sure = [each.model_dump(include={"mean_log_probability", "no_speech"}) for each in replayed.replays]
    return trace.model_copy(update=sure[0]) if sure else trace


def reference_decodes(reference: Reference, inputs: Inputs, segment: Segment) -> Iterator[tuple[Segment, Trace]]:
    """The reference's decode of a segment, or of each window if it is a whole clip."""
    if inputs.case.long_form:
        yield from reference_windows(reference, inputs, Walk(inputs, segment))
    else:
        yield segment, reference.trace(inputs, segment)


def timed_calls(session: Session, inputs: Inputs, batch: list[Segment]) -> tuple[list[Trace], list[dict[str, Any]]]:
    """The plain calls that decode a batch: each segment's output, and their timings."""
    if not inputs.case.long_form or session.has_own_loop():
        timing = session.call("time", inputs.request(batch))
        return [Trace(**item) for item in timing["items"]], [timing]
    walks, timings = [Walk(inputs, clip) for clip in batch], []
    for group in rounds(walks):
        timings.append(session.call("time", inputs.request([walk.segment for walk in group])))
        for walk, item in zip(group, timings[-1]["items"], strict=True):
            walk.take(Trace(**item))
    return [walk.whole() for walk in walks], timings
