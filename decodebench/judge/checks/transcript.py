"""Clips whose decoding cannot be replayed. Their text must contain what was surely said, and little else."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain

from rapidfuzz.distance import Indel

from ...schema import Conditions, Finding, Trace
from ...schema.paths import best
from ...schema.spelling import spell
from ..base import CHECKS, UNOBSERVABLE, Check, Kind, Outcome
from ..evidence import Evidence
from ..hearing import (
    LONGEST_PHRASE,
    Gap,
    Word,
    first_special,
    gaps,
    heard_by,
    is_unanswered,
    is_untimed,
    matches,
    probability_at,
    row_at,
    size_of,
    speech_at,
    spoken_words,
)
from ..words import LOOP_TOKENS, is_said_in, longest_loop, quoted, words_of
from .speech import DROPPED_SPEECH, INVENTED_SPEECH, REPETITION_LOOP

WRONG_TRANSCRIPT = Kind(
    "wrong-transcript",
    meaning="Text that cannot be replayed has other words than were surely said",
    cause="Beams, padding and rounding do not move words so far, so the audio, language or model is another.",
    fix="Check the sample rate and channels, the language and task, the weights and the vocabulary.",
)
BY_THE_LOOP = {
    "cause": "The model or the program around it cut, skipped or repeated a part of the clip.",
    "fix": "Check its limits, its cuts and overlaps, and any filter of silence. "
    "If it is the reference that is wrong, give the clip a transcript.",
}
# In words, weighted by the reference's confidence. docs/figures.md gives the figures of sound programs.
FEWEST_LOST, FEWEST_LOST_WITHIN = 2.5, 4.0  # in a row: at either end of a clip, and elsewhere
FEWEST_LOST_AT_A_BREAK = 0.5
FEWEST_ADDED = 5
# The shares that may be lost on top of FEWEST_LOST. It is higher for characters, since Chinese has two scripts.
OF_A_CELL, OF_A_CLIP, OF_CHARACTERS = 0.15, 0.3, 0.5
STRAY_SHARE, CERTAIN = 0.01, 0.95


@CHECKS.register
class Transcript(Check):
    """Text that cannot be replayed has the words that were surely said, adds no run of others, and does not loop."""

    name, rank = "transcript", 145
    kinds = (REPETITION_LOOP, DROPPED_SPEECH, INVENTED_SPEECH, WRONG_TRANSCRIPT)
    needs_tokens = False

    def judge(self, evidence: Evidence) -> Outcome | None:
        if not evidence.conditions.by_text:
            return None
        if not (texts := _texts(evidence)):
            return UNOBSERVABLE
        for text in texts:
            if finding := text.fault():
                other = {} if text is texts[0] else {"message": f"in a further call, {finding.message}"}
                return Outcome([finding.model_copy(update=other | {"output": text.call.sequences})])
        return Outcome([])

    def judge_together(self, conditions: Conditions, segments: Iterable[Evidence]) -> Outcome | None:
        """Finds errors that are too few to fail any one clip, but add up over the cell."""
        if not conditions.by_text:
            return None
        sure, lost, allowed, same, strays = 0.0, 0.0, FEWEST_LOST, True, list[Finding]()
        notes = [f"judged on its text: {conditions.by_text}"]
        for evidence in segments:
            for text in _texts(evidence)[:1]:
                sure, allowed, same = sure + text.sure, allowed + text.allowed(OF_A_CELL), same and text.is_same
                if not evidence.faulted:
                    lost += text.lost
                    strays += text.strays()
        findings = strays if len(strays) > STRAY_SHARE * sure else []
        if lost >= allowed:
            message = f"in all, it lacks {lost / sure:.0%} of the words that were surely said"
            findings = [WRONG_TRANSCRIPT.finding(message=message, extent=lost / sure)]
        if not (seen := same or sure >= allowed):
            notes.append("the reference is sure of too few words to check the text against; add clips of clear speech")
        return Outcome(findings, observable=seen, notes=tuple(notes))


def _texts(evidence: Evidence) -> list["_Text"]:
    reference = evidence.reference
    if reference is None or not reference.sequences or evidence.trace.error:
        return []
    heard = heard_by(evidence)
    calls = evidence.decodes.get("untraced") or [evidence.trace]
    return [_Text(replace(evidence, trace=call), reference, heard) for call in calls if not call.error]


class _Text:
    """One output of the target's, lined up with the reference's words."""

    def __init__(self, evidence: Evidence, reference: Trace, heard: list[Word]) -> None:
        self.call, self._evidence, self._reference = evidence.trace, evidence, reference
        self._heard, self._written, self._first_special = heard, spoken_words(self.call.text), first_special(evidence)
        self._expected = [word.text for word in heard]
        self._kept, self._gaps = matches(self._expected, self._written), list(gaps(self._expected, self._written))
        self.is_same = self._expected == self._written
        self.sure = sum(word.weight for word in heard)
        self.lost = sum(word.weight for at, word in enumerate(heard) if at not in self._kept)
        if evidence.transcript is not None:  # words that only the target has right offset as many lost ones
            right = matches(self._written, words_of(evidence.transcript)).keys() - self._kept.values()
            self.lost = max(0.0, self.lost - sum(size_of(self._written[at]) for at in right))

    def allowed(self, share: float) -> float:
        return sum(each.weight * (share if size_of(each.text) == 1 else OF_CHARACTERS) for each in self._heard)

    def fault(self) -> Finding | None:
        return next(chain(self._loop(), self._dropped(), self._wrong(), self._invented()), None)

    def strays(self) -> Iterator[Finding]:
        """Single words that the reference is certain of, each replaced by one that it would never have chosen."""
        for gap in self._gaps if len(self._reference.windows) <= 1 else ():  # a cut can garble any word
            if len(gap.heard) == len(gap.written) == 1 and self._is_stray(gap):
                word, found = self._heard[gap.heard.start], self._written[gap.written.start]
                message = f"it has {found!r} where the reference is certain of {word.text!r}"
                yield WRONG_TRANSCRIPT.finding(message=message, item=self._evidence.item, at_s=self._time_of(gap))

    def _is_stray(self, gap: Gap) -> bool:
        word, found = self._heard[gap.heard.start], self._written[gap.written.start]
        row = row_at(self._reference, word.step)
        if word.weight < CERTAIN or not (word.text + found).isalpha() or not row.top:
            return False
        rivals = ("".join(words_of(spell([token], self._reference.pieces))) for token, _ in row.top)
        thought_of = any(rival and found.startswith(rival) for rival in rivals)
        certain = probability_at(self._reference, word.step) >= CERTAIN
        return certain and not thought_of and Indel.normalized_similarity(word.text, found) < 0.5

    def _loop(self) -> Iterator[Finding]:
        tokens, expected = (self._text_tokens(each) for each in (self.call, self._reference))
        loop, period = longest_loop(tokens, LONGEST_PHRASE)
        looped = " ".join(words_of(spell(tokens[loop.start : loop.stop], self.call.pieces)))
        said = looped and looped in " ".join(words_of(self._evidence.transcript or ""))
        if len(loop) >= LOOP_TOKENS and not said and 2 * len(longest_loop(expected, LONGEST_PHRASE)[0]) < LOOP_TOKENS:
            phrase = spell(tokens[loop.start : loop.start + period], self.call.pieces)
            message = f"it repeats {phrase[:80]!r} {len(loop) // period} times, and the reference does not"
            yield REPETITION_LOOP.finding(message=message, extent=len(loop))

    def _dropped(self) -> Iterator[Finding]:
        for gap in self._gaps:
            words = self._heard[gap.heard.start : gap.heard.stop]
            weight = sum(word.weight for word in words) - len(gap.written)
            fewest = FEWEST_LOST_WITHIN if gap.heard.start > 0 and gap.heard.stop < len(self._heard) else FEWEST_LOST
            if gap.heard.stop == len(self._heard) and self._breaks_off:
                fewest = FEWEST_LOST_AT_A_BREAK
            # Words that the reference invents in a pause have low confidence, however many there are.
            is_speech = 2 * sum(word.sure for word in words) >= len(words) or self._evidence.transcript is not None
            if weight >= fewest and is_speech and is_unanswered(gap.heard, gap.written):
                message = f"it lacks the reference's {quoted([word.text for word in words])}"
                yield DROPPED_SPEECH.finding(message=message, at_s=self._time_of(gap), extent=len(words), **BY_THE_LOOP)

    @property
    def _breaks_off(self) -> bool:
        """Whether its last speech has no end time, though the reference's has one."""
        own, expected = self.call.segments, self._reference.segments
        return bool(own and expected and is_untimed(own[-1]) and not is_untimed(expected[-1]))

    def _wrong(self) -> Iterator[Finding]:
        if self.lost >= FEWEST_LOST + self.allowed(OF_A_CLIP):
            share, start = self.lost / self.sure, self.call.text.strip()[:80]
            message = f"it lacks {share:.0%} of the words that were surely said, and has {start!r}"
            yield WRONG_TRANSCRIPT.finding(message=message, extent=share)

    def _invented(self) -> Iterator[Finding]:
        options = self._evidence.options
        cut_off = any(
            len(best(window, options)) >= options.max_new_tokens
            for window in self._reference.windows or [self._reference]
        )
        for gap in self._gaps:
            words = self._written[gap.written.start : gap.written.stop]
            added = sum(map(size_of, words)) - len(gap.heard)
            if added >= FEWEST_ADDED and is_unanswered(gap.written, gap.heard) and not self._was_said(gap, cut_off):
                place = {"at_s": self._time_of(gap), "extent": len(words)}
                yield INVENTED_SPEECH.finding(message=f"it adds {quoted(words)}", **place, **BY_THE_LOOP)

    def _was_said(self, gap: Gap, cut_off: bool) -> bool:
        """Whether it is the reference that dropped these words, by the transcript or by its other windows."""
        if (transcript := self._evidence.transcript) is not None:
            said = matches(self._written, words_of(transcript))
            return 2 * sum(at in said for at in gap.written) >= len(gap.written)
        words = self._written[gap.written.start : gap.written.stop]
        elsewhere = words_of(" ".join(each.text for each in self._evidence.decodes.get("other-windows", ())))
        return cut_off or (is_said_in(words, elsewhere) and not is_said_in(words, self._expected))

    def _text_tokens(self, trace: Trace) -> list[int]:
        return [token for token in best(trace, self._evidence.options) if token < self._first_special]

    def _time_of(self, gap: Gap) -> float | None:
        """The start time of the reference's segment that contains the gap."""
        step = self._heard[gap.heard.start].step if gap.heard.start < len(self._heard) else None
        speech = speech_at(self._reference, step)
        return speech.start if speech else self._evidence.start_s
