"""How close a cell's decodes are to the reference's."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from ..schema import Options, Row, Speech, Trace
from ..schema.paths import Tree, best, first_difference, margin_of, reference_rows, through_eos
from . import accuracy
from .divergence import score_error
from .drift import jumps
from .evidence import Evidence


@dataclass(frozen=True)
class Forced:
    """The target's scores beside the reference's, at each step along the reference's tokens."""

    margins: list[float]  # in the reference, of the token that the target ranks first
    choices: list[tuple[int | None, int | None]]  # the reference's first and the target's
    logit_error: float | None

    @property
    def agreeing(self) -> int:
        return sum(ours == theirs for ours, theirs in self.choices)


def teacher_forced(evidence: Evidence) -> Forced | None:
    """Compares scores along the checkpoint's tokens, even if the scores are the twin's. None if any are missing."""
    guide = evidence.against_checkpoint.reference
    if not (
        evidence.reference and guide and guide.sequences and (path := through_eos(guide.sequences[0], evidence.options))
    ):
        return None
    rows = Tree(guide).rows if guide is evidence.reference else reference_rows(evidence.decodes, guide.prefix)
    found = Tree(evidence.decode("forced") or evidence.trace).along(path)
    expected = [rows[own] for step in range(len(path)) if (own := tuple(path[:step])) in rows]
    if len(expected) < len(path) or found is None:
        return None
    pairs = list(zip(expected, found, strict=True))
    errors = [error for ours, theirs in pairs if (error := score_error(ours, theirs)) is not None]
    return Forced(
        [0.0 if jumps(evidence, ours, theirs) else margin_of(ours, top_token(theirs)) for ours, theirs in pairs],
        [(top_token(ours), top_token(theirs)) for ours, theirs in pairs],
        max(errors, default=None),
    )


def top_token(row: Row) -> int | None:
    return row.top[0][0] if row.top else None


@dataclass
class ItemFigures:
    """One item's output and figures, summed over its windows."""

    tokens: list[int] = field(default_factory=list)
    text: str = ""
    reference_tokens: list[int] | None = None
    reference_text: str | None = None
    errors: int = 0
    agreeing: int = 0
    forced_steps: int = 0
    logit_error: float | None = None
    first_difference: int | None = None
    crashed: bool = False
    segments: list[Speech] | None = None
    language: str | None = None

    def add(self, evidence: Evidence) -> None:
        if evidence.aside:
            return
        if evidence.conditions.by_text:
            if not (evidence.long_form and evidence.window):  # the first window has the whole clip's text
                self._add_text(evidence)
            return
        if not evidence.long_form:
            self._add_output(_as_spelled(evidence.trace, evidence), evidence.reference, evidence.options)
        elif clip := evidence.decode("clip"):
            self._add_output(_as_spelled(clip, evidence), evidence.decode("clip-reference"), evidence.options)
            self.segments = [Speech(start=each.start, end=each.end, text=each.text) for each in clip.segments or ()]
        self.language = self.language or _language(evidence)
        self.crashed |= evidence.trace.error is not None
        if reference := evidence.reference:
            expected, tokens = best(reference, evidence.options), best(evidence.trace, evidence.options)
            if expected != tokens and self.first_difference is None:
                self.first_difference = first_difference(expected, tokens)
            self.errors += accuracy.token_errors(expected, tokens)
        if evidence.long_form and evidence.trace.error:  # the rest of the clip has no windows to count in
            self.errors = accuracy.token_errors(self.reference_tokens or [], self.tokens)
        if forced := teacher_forced(evidence):
            self.agreeing += forced.agreeing
            self.forced_steps += len(forced.choices)
            self.logit_error = _largest([self.logit_error, forced.logit_error])

    def _add_text(self, evidence: Evidence) -> None:
        """Adds a clip that is judged by its text. Its tokens were not replayed, so they are not compared."""
        trace, reference = evidence.trace, evidence.reference
        self._add_output(_as_spelled(trace, evidence), None, evidence.options)
        self.reference_text = (self.reference_text or "") + reference.text if reference else None
        self.language = self.language or _language(evidence)
        self.crashed |= trace.error is not None
        if trace.segments is not None:
            self.segments = [Speech(start=each.start, end=each.end, text=each.text) for each in trace.segments]

    def _add_output(self, trace: Trace, reference: Trace | None, options: Options) -> None:
        self.tokens += best(trace, options)
        self.text += trace.text
        if reference:
            self.reference_tokens = (self.reference_tokens or []) + best(reference, options)
            self.reference_text = (self.reference_text or "") + reference.text

    @property
    def token_accuracy(self) -> float | None:
        return (
            None if self.reference_tokens is None else accuracy.token_accuracy(self.errors, len(self.reference_tokens))
        )

    @property
    def agreement(self) -> float | None:
        return self.agreeing / self.forced_steps if self.forced_steps else None


class Totals:
    """The figures of a cell, summed over its items."""

    def __init__(self, segments: Iterable[Evidence] = ()) -> None:
        self.items: dict[str, ItemFigures] = {}
        for evidence in segments:
            self.add(evidence)

    def add(self, evidence: Evidence) -> None:
        self.items.setdefault(evidence.item, ItemFigures()).add(evidence.against_checkpoint)

    @property
    def compared(self) -> list[ItemFigures]:
        return [item for item in self.items.values() if item.reference_tokens is not None]

    @property
    def token_accuracy(self) -> float | None:
        lengths = [max(len(item.reference_tokens or ()), 1) for item in self.compared]
        errors = sum(min(item.errors, length) for item, length in zip(self.compared, lengths, strict=True))
        return accuracy.token_accuracy(errors, sum(lengths)) if lengths else None

    @property
    def agreement(self) -> float | None:
        steps = sum(item.forced_steps for item in self.compared)
        return sum(item.agreeing for item in self.compared) / steps if steps else None

    @property
    def logit_error(self) -> float | None:
        return _largest([item.logit_error for item in self.compared])


def _as_spelled(trace: Trace, evidence: Evidence) -> Trace:
    """The trace with the target's own text, where that differs from the checkpoint tokenizer's."""
    own = evidence.own_text
    return trace.model_copy(update={"text": own.text}) if own and own.differs else trace


def _language(evidence: Evidence) -> str | None:
    prefix, known = evidence.trace.prefix or evidence.prompt, evidence.conditions.language_ids
    token = next((each for each in reversed(prefix) if each is not None and each in known), -1)
    return evidence.trace.pieces.get(token, "").strip("<|>") or None


def _largest(values: list[float | None]) -> float | None:
    return max((value for value in values if value is not None), default=None)
