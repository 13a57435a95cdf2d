"""Splits a clip decoded by a target's own loop into windows, so that each is judged given the earlier ones."""

from collections.abc import Iterator
from dataclasses import replace

from ..families.inputs import Inputs, Segment
from ..schema import Trace
from ..schema.evidence import judged_probe
from ..schema.other_loops import WhisperCppSeeker
from ..schema.paths import best, with_final_eos
from .probing import Decodes
from .walks import Windows, outline

Place = tuple[int, float, tuple[int, ...]]  # a window's seek, temperature and earlier text


class OwnLoop:
    """One clip from a target's own loop. `decodes` are of the whole clip: traced, untraced and alone."""

    def __init__(self, inputs: Inputs, clip: Segment, decodes: Decodes) -> None:
        self._clip, self._windows = clip, Windows(inputs, clip)
        self._decodes = {probe: list(map(self._with_windows, traces)) for probe, traces in decodes.items()}

    @property
    def unfollowed(self) -> str | None:
        """Why its windows do not account for its text, if they do not."""
        calls = [each for each in self._decodes.get("untraced", ()) if not each.error]
        return next(filter(None, (each.unfollowed or self._windows.rules.moved_by for each in calls)), None)

    def wholes(self) -> Decodes:
        calls = list(map(outline, self._decodes.get("traced", []) + self._decodes.get("untraced", [])))
        found = {"clip": [each for at, each in enumerate(calls) if each not in calls[:at]]}
        if "alone" in self._decodes:
            found["clip-alone"] = list(map(outline, self._decodes["alone"]))
        if "set-aside" in self._decodes:
            found["set-aside"] = list(map(outline, self._decodes["set-aside"]))
        return found

    def windows(self) -> Iterator[tuple[Segment, Decodes]]:
        """The windows of the judged decode, and then any that only a further plain call reached."""
        by_place: dict[Place, Decodes] = {}
        aside = set()
        wholes = [(probe, whole) for probe in ("traced", "untraced", "alone") for whole in self._decodes.get(probe, ())]
        for number, (probe, whole) in enumerate(wholes):
            for place, window in self._placed(whole):
                if place not in by_place and probe != "alone":
                    by_place[place] = {"traced" if number else probe: [window]}
                    aside |= {place} if number else set()
                elif place in by_place and number and not (probe == "alone" and window.temperature):
                    by_place[place].setdefault(probe, []).append(window)
        for number, (place, decodes) in enumerate(by_place.items()):
            (seek, temperature, earlier), judged = place, decodes[judged_probe(decodes)][0]
            segment = self._windows.segment(
                number, seek, list(earlier), temperature, self._limit(judged), judged.width or 0
            )
            yield replace(segment, aside=place in aside), decodes
            for trace in (judged, *decodes.get("reference", ())):  # which the caller has added by now
                self._windows.note_language(trace)

    def _placed(self, whole: Trace) -> Iterator[tuple[Place, Trace]]:
        """Each window with its place. One that does not show its prefix is assumed to have had the right one."""
        seeker = self._windows.seeker()
        for window in whole.windows:
            earlier = self._windows.rules.earlier_text(window.prefix) if window.prefix else seeker.earlier_text
            yield (max(window.seek or 0, 0), window.temperature, tuple(earlier)), window
            seeker.advance(best(window, self._clip.options), "keep")

    def _limit(self, window: Trace) -> int:
        """A window's limit on new tokens. Padding takes room, and a library may add earlier text to max_length."""
        written, room = self._clip.options.max_new_tokens, self._windows.rules.room_after(window.width or 0)
        if window.width is None:
            return window.limit or written
        raised = window.limit if window.limit and "max_length" in self._clip.lengths else 0
        return min(max(written, raised), room)

    def _with_windows(self, whole: Trace) -> Trace:
        """The clip's trace with its windows. If the loop shows only tokens, the windows are inferred from those."""
        if whole.windows:
            warned = [each.model_copy(update={"warnings": whole.warnings}) for each in whole.windows]
            return whole.model_copy(update={"windows": self._placed_as_due(warned)})
        if whole.unfollowed:
            return whole
        rules, seeker, windows = self._windows.rules, self._windows.seeker(), []
        rest = whole.sequences[0] if whole.sequences else []
        while not whole.steps and (cut := self._next_window_in(rest)):
            if rules.split(rest[:cut], seeker.seek, seeker.window_frames)[1] >= seeker.window_frames:
                break
            # What the window gave after its last complete speech is lost, so it is judged only that far.
            windows.append(Trace(sequences=[rest[:cut]], seek=seeker.seek, limit=cut))
            seeker.advance(rest[:cut], "keep")
            rest = rest[cut:]
        last = whole.model_copy(update={"seek": seeker.seek, "temperature": seeker.temperature, "segments": None})
        if windows:
            last = Trace(sequences=[rest], seek=seeker.seek)
            last = with_final_eos(last, self._clip.options)
        if whole.sequences:
            seeker.advance(best(last, self._clip.options), "keep")
        segments = seeker.speech if whole.segments is None else whole.segments
        return whole.model_copy(update={"windows": [*windows, last], "segments": segments})

    def _placed_as_due(self, windows: list[Trace]) -> list[Trace]:
        """Fills in the seeks that whisper.cpp does not show. If it sought elsewhere, its scores and times won't fit."""
        seeker, placed = self._windows.seeker(), []
        if not isinstance(seeker, WhisperCppSeeker):
            return windows
        for window in windows:
            tokens = best(window, self._clip.options)
            # Decoding may stop after a timestamp at the clip's end. Appending an impossible token tests for that.
            stopped = [tokens] == window.sequences and seeker.through_the_end([*tokens, -1]) == tokens
            placed.append(window.model_copy(update={"seek": seeker.seek, "limit": len(tokens) if stopped else None}))
            seeker.advance(tokens, "keep")
        return placed

    def _next_window_in(self, tokens: list[int]) -> int | None:
        """Where the next window starts: at the third timestamp in a row, which no single window has."""
        stamps = list(map(self._windows.rules.is_timestamp, tokens))
        return next((at for at in range(2, len(tokens)) if all(stamps[at - 2 : at + 1])), None)
