"""From a cell's evidence to its findings, checks, figures and status."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from ..schema import Cell, CellEvidence, CheckState, Conditions, Finding, ItemFacts, ItemResult, SegmentEvidence
from ..schema.evidence import judged_probe
from ..support.text import command
from . import accuracy
from .base import CHECKS, Check
from .evidence import Evidence
from .explaining import explained, with_trials
from .figures import Totals
from .reading import Reading, ReadTrace, read_segment
from .segment import judge_segment
from .set_aside import notes_on_watching, with_cause

WORST_FIRST: list[CheckState] = ["failed", "unobservable", "passed"]
TRACES_HELD = 64  # the rest are read again if a check needs them, so that a cell of any size fits in memory


def judge_cell(evidence: CellEvidence, read: ReadTrace) -> Cell:
    judging = _Judging(evidence, lru_cache(TRACES_HELD)(read))
    judging.each_segment()
    judging.all_together()
    return judging.cell()


@dataclass(frozen=True)
class _Segments:
    """A cell's segments for `judge_together`. Each is re-read on iteration, and marked if it has a finding."""

    stored: list[tuple[SegmentEvidence, bool]]
    read: Callable[[SegmentEvidence], Reading]

    def __iter__(self) -> Iterator[Evidence]:
        return (replace(self.read(segment).evidence, faulted=faulted) for segment, faulted in self.stored)


class _Judging:
    def __init__(self, evidence: CellEvidence, read: ReadTrace) -> None:
        self._evidence, self._read = evidence, read
        self._transcripts = {item.id: item.transcript for item in evidence.items if evidence.conditions.transcribes}
        self._siblings: dict[object, SegmentEvidence] = {
            (each.item, each.window): each for each in evidence.segments if each.sibling
        }
        self._stop = evidence.stop
        self._findings: list[Finding] = []
        self._checks: dict[str, CheckState] = {}
        self._seen_watching: set[str] = set()  # the checks that a watched decode went through
        self._unseen_plainly: set[str] = set()  # the checks that were unobservable on an unwatched decode
        self._notes: list[str] = []
        self._totals = Totals()
        self._figures: dict[str, Any] = {}
        self._faulted: list[bool] = []
        self._traces: dict[str, list[str]] = defaultdict(list)
        self._reference_traces: dict[str, list[str]] = defaultdict(list)

    def each_segment(self) -> None:
        for segment in self._evidence.segments:
            reading = self._reading(segment)
            judgement, offset = judge_segment(reading.evidence), len(self._findings)
            if segment.sibling and not any(each.fails for each in judgement.findings):
                judgement = replace(judgement, findings=[])
            for finding in with_cause(judgement.findings, reading.evidence):
                follows = None if finding.follows is None else finding.follows + offset
                place = {"item": segment.item, "window": segment.window, "follows": follows}
                if segment.aside and not segment.sibling:
                    place["message"] = f"when not traced, {finding.message}"
                self._add(finding, at_s=reading.evidence.seconds_at(finding.step), **place)
            states = {name: each for name, each in judgement.checks.items() if each == "failed" or not segment.sibling}
            self._note_states(states, watched=not {"traced", "set-aside"}.isdisjoint(segment.decodes))
            self._notes += reading.notes * (not segment.sibling) + judgement.notes + notes_on_watching(reading.evidence)
            self._stop = self._stop or (None if segment.sibling else reading.stop)
            self._totals.add(reading.evidence)
            self._faulted.append(any(finding.fails for finding in judgement.findings))
            if not segment.sibling:
                self._note_traces(segment, reading.evidence)
        for name in self._unseen_plainly - self._seen_watching:
            self._note_state(name, "unobservable")

    def all_together(self) -> None:
        if not self._evidence.segments:
            return
        starts: dict[object, float | None] = {
            (each.item, each.window): each.start_s for each in self._evidence.segments
        }
        explanations: list[Finding] = []
        for name, check in CHECKS.items():
            if outcome := check().outcome_together(*self._shown_to(check)):
                for finding in outcome.findings:
                    at_s = finding.at_s or starts.get((finding.item, finding.window))
                    self._add(finding, at_s=at_s, follows=self._root_for(finding))
                if outcome.listed:
                    self._note_state(name, outcome.state)
                self._notes += outcome.notes
                self._figures |= outcome.figures
                explanations += filter(None, [outcome.explanation])
        for explanation in explanations:
            self._findings = explained(self._findings, explanation)
        conditions = self._evidence.conditions
        may_use_fp16 = conditions.tolerance.reduced and self._evidence.facts.precision_in_force != "bf16"
        ranges = conditions.ranges if may_use_fp16 else []
        self._findings = with_trials(self._findings, self._evidence.trials, ranges)

    def cell(self) -> Cell:
        items, totals = list(map(self._item, self._evidence.items)), self._totals
        return Cell(
            **dict(self._evidence.facts),
            **self._verdict(),
            **self._figures,
            token_accuracy=totals.token_accuracy,
            agreement=totals.agreement,
            logit_error=totals.logit_error,
            **accuracy.error_figures(items),
            items=items,
            watched=self._watched,
            findings=self._findings,
            checks=self._checks,
        )

    def _shown_to(self, check: type[Check]) -> tuple[Conditions, Iterable[Evidence]]:
        """The conditions and segments for a check. If only some clips go by text, it gets those that it can judge."""
        evidence, conditions = self._evidence, self._evidence.conditions
        every = list(zip(evidence.segments, self._faulted, strict=True))
        texts = [pair for pair in every if pair[0].by_text]
        if not texts or (check.needs_tokens and len(texts) < len(every)):
            return conditions, _Segments([pair for pair in every if not pair[0].by_text], self._reading)
        reasons = "; ".join(dict.fromkeys(str(segment.by_text) for segment, _ in texts))
        why = f"{reasons} ({len(texts)} of {len(evidence.items)} clips)"
        return conditions.model_copy(update={"by_text": why}), _Segments(texts, self._reading)

    def _note_traces(self, segment: SegmentEvidence, evidence: Evidence) -> None:
        self._traces[segment.item] += segment.decodes[judged_probe(segment.decodes)][:1]
        if evidence.reference:
            self._reference_traces[segment.item] += segment.decodes.get("checkpoint") or segment.decodes["reference"]

    def _reading(self, segment: SegmentEvidence) -> Reading:
        return read_segment(segment, self._evidence.conditions, self._read, self._transcripts.get(segment.item))

    def _add(self, finding: Finding, **place: Any) -> None:
        facts, item = self._evidence.facts, place.get("item", finding.item)
        options = [("--workload", facts.workload), ("--target", facts.target)]
        if item is not None:
            options.append(("--item", item))
        options += [("--with", pin) for pin in self._evidence.pins]
        options += [("--python", self._evidence.python)] if self._evidence.python else []
        reproduce = self._evidence.reproduce
        if reproduce is None:
            reproduce = command("run", self._evidence.suite, options=options)
        finding = finding.model_copy(update=place | {"reproduce": reproduce})
        if sibling := self._siblings.get((finding.item, finding.window)):
            finding = _of_a_sibling(finding, self._reading(sibling).evidence)
        self._findings.append(finding)

    def _root_for(self, finding: Finding) -> int | None:
        """The index of the first root failure in the finding's item (or cell), from which it is taken to follow."""
        for at, earlier in enumerate(self._findings):
            if earlier.fails and earlier.follows is None and finding.item in (None, earlier.item):
                return at
        return None

    def _note_states(self, states: dict[str, CheckState], watched: bool) -> None:
        """Merges a segment's check states. Checks that need a watched decode count only the watched items."""
        for name, state in states.items():
            if watched:
                self._seen_watching.add(name)
            elif state == "unobservable":
                self._unseen_plainly.add(name)
                state = "passed"
            self._note_state(name, state)

    def _note_state(self, name: str, state: CheckState) -> None:
        self._checks[name] = min(self._checks.get(name, state), state, key=WORST_FIRST.index)

    @property
    def _watched(self) -> int:
        return len({each.item for each in self._evidence.segments if "traced" in each.decodes and not each.aside})

    def _verdict(self) -> dict[str, Any]:
        notes, stop = list(dict.fromkeys(self._notes + self._evidence.notes)), self._stop
        if 0 < self._watched < len(self._evidence.items):
            notes.append(
                f"{self._watched} of {len(self._evidence.items)} items were watched; the rest were judged by replay"
            )
        failures = dict.fromkeys(each.kind for each in self._findings if each.fails and each.follows is None)
        if not failures:
            return {"notes": notes} | (stop.model_dump() if stop else {"status": "pass"})
        cut_short = stop and f"not every item was measured: {stop.reason}"
        if cut_short:
            notes.append(cut_short)
        return {"status": "fail", "reason": ", ".join(failures), "cut_short": cut_short, "notes": notes}

    def _item(self, facts: ItemFacts) -> ItemResult:
        own = self._totals.items[facts.id]
        transcript = self._transcripts.get(facts.id)
        detected: dict[str, Any] = (
            {"language": own.language, "language_detected": True} if own.language and not facts.language else {}
        )

        def text_errors(text: str | None) -> Any:
            if transcript is None or text is None:
                return None
            return accuracy.text_errors(transcript, text, facts.language)

        return ItemResult(
            **dict(facts) | detected,
            tokens=own.tokens,
            text=own.text,
            segments=own.segments,
            reference_tokens=own.reference_tokens,
            reference_text=own.reference_text,
            token_errors=None if own.reference_tokens is None else own.errors,
            token_accuracy=own.token_accuracy,
            agreement=own.agreement,
            logit_error=own.logit_error,
            text_errors=text_errors(own.text),
            reference_text_errors=text_errors(own.reference_text),
            traces=self._traces[facts.id],
            reference_traces=self._reference_traces[facts.id],
        )


def _of_a_sibling(finding: Finding, evidence: Evidence) -> Finding:
    """Reports a finding on a derived (sibling) prompt under the original item, without a step."""
    message = f"{evidence.sibling}, {finding.message}"
    facts = finding.evidence | {"prompt": evidence.prompt}
    return finding.model_copy(
        update={"message": message, "window": 0, "step": None, "output": evidence.trace.sequences, "evidence": facts}
    )
