"""Rebuilds the windows that Whisper's loop must have gone through, from a record of a whole clip with timestamps.

A record contains only what each window kept. Where that is what the reference keeps, the window is taken to be the
reference's. Any other window is built from the record, and ends with the last speech that it completes.
"""

from collections.abc import Iterator

from ...families.inputs import Segment
from ...schema import Trace
from ...schema.paths import content
from ..walks import Walk, with_confidence
from .outputs import Outputs, limited
from .record import Record


class Clip:
    def __init__(self, outputs: Outputs, record: Record, clip: Segment) -> None:
        assert outputs.inputs.case.long_form and clip.stretch
        self._outputs, self._record, self._rules = outputs, record, outputs.inputs.case.long_form
        self._frames, self.walk = clip.stretch.frames, Walk(outputs.inputs, clip)
        self._prefix, tokens = outputs.split_prefix(clip, record.tokens or [])
        # What no window has accounted for yet.
        self._tokens = content(tokens, clip.options)
        self._text = (record.text or "").strip() if record.tokens is None else ""

    def windows(self) -> Iterator[tuple[Segment, Trace]]:
        while not self.walk.done:
            segment, trace = self._as_the_reference() or self._of_the_record()
            if segment.window == 0 and self._prefix:
                trace = trace.model_copy(update={"prefix": self._prefix})
            tokens = content(trace.sequences[0], segment.options)
            # Some loops decode a short clip once, and return all that it gave.
            only_window = self._frames <= self._rules.window_frames and self._left_after(tokens) == ("", [])
            kept, is_done = self.walk.preview(trace)
            self._text, self._tokens = self._left_after(kept) or (self._text, self._tokens)
            if is_done and (self._text or self._tokens) and not only_window:
                trace = self._with_the_rest(segment, tokens)
            self.walk.take(trace)
            yield segment, trace
            if only_window:
                return

    def _as_the_reference(self) -> tuple[Segment, Trace] | None:
        segment, outputs = self.walk.segment, self._outputs
        if segment.options.do_sample or not (own := outputs.reference.trace(outputs.inputs, segment)).sequences:
            return None
        trace = self._confident(segment, Trace(sequences=own.sequences[:1], prefix=own.prefix))
        kept, is_done = self.walk.preview(trace)
        left = self._left_after(kept)
        return None if left is None or (is_done and any(left)) else (segment, trace)

    def _of_the_record(self) -> tuple[Segment, Trace]:
        segment = self.walk.segment
        is_last = (segment.seek or 0) + self._rules.window_frames >= self._frames
        tokens = self._spelled(segment, is_last) if self._record.tokens is None else self._next_tokens(segment)
        own = content(tokens, segment.options)
        kept = [token for each in self._rules.split(own, 0, self._rules.window_frames)[0] for token in each.tokens]
        cut_off = len(kept) > 1 and all(map(self._rules.is_timestamp, kept[-2:]))
        if cut_off and not (self._frames <= self._rules.window_frames and self._left_after(own) == ("", [])):
            segment, tokens = limited(segment, len(kept)), kept  # what followed was dropped, and cannot be known
        return segment, self._confident(segment, Trace(sequences=[tokens]))

    def _spelled(self, segment: Segment, is_last: bool) -> list[int]:
        search = self._outputs.search(segment, self._text, may_stop_early=not is_last)
        self._outputs.carry_out([search])
        return self._outputs.spelling(self._record, search)

    def _next_tokens(self, segment: Segment) -> list[int]:
        """The next window's tokens. A window ends where time goes back, or before a third timestamp in a row."""
        tokens, stamps, latest = self._tokens, list(map(self._rules.is_timestamp, self._tokens)), 0
        for at, token in enumerate(tokens):
            if stamps[at] and (token < latest or (at > 1 and all(stamps[at - 2 : at]))):
                tokens = tokens[:at]
                break
            latest = token if stamps[at] else latest
        # Some releases leave out the second timestamp of the pair that a window was cut after.
        single = stamps[: len(tokens)][-2:] == [False, True]
        return self._outputs.ended(segment, tokens, others=tokens[-1:] if single else ())

    def _left_after(self, tokens: list[int]) -> tuple[str, list[int]] | None:
        """What is left of the record's text and tokens after `tokens`. None if it does not continue with them."""
        if self._record.tokens is None:
            place = self._outputs.text(self._text).through(tokens)
            return place and (self._text[place.offset + bool(place.pending) :].lstrip(), [])
        doubled = len(tokens) > 1 and all(map(self._rules.is_timestamp, tokens[-2:]))
        for own in (tokens, tokens[:-1]) if doubled else (tokens,):
            if self._tokens[: len(own)] == own:
                return "", self._tokens[len(own) :]
        return None

    def _with_the_rest(self, segment: Segment, tokens: list[int]) -> Trace:
        """Output past the end of the clip counts as the last window's, so that it is judged."""
        rest = self._tokens or self._outputs.lexicon.tokenise(f" {self._text}")
        self._text, self._tokens = "", []
        return Trace(sequences=[self._outputs.ended(segment, tokens + rest)])

    def _confident(self, segment: Segment, trace: Trace) -> Trace:
        return with_confidence(self._outputs.reference, self._outputs.inputs, segment, trace)
