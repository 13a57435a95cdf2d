"""The result of a comparison, as `compare --json` prints it."""

from typing import Literal

from pydantic import Field, computed_field

from ..schema import FORMAT, Finding, Instructions, Record, Revision, Status, TimedPair
from ..schema.accepted import Accepted
from ..support.text import counted, listed, points

LatencyVerdict = Literal["faster", "same", "slower", "inconclusive"]
InstructionVerdict = Literal["fewer", "same", "more", "inconclusive"]
ErrorRate = Literal["wer", "cer", "token_error_rate"]
Aspect = Literal[
    "name",
    "version",
    "reference",
    "weights",
    "inputs",
    "option",
    "items",
    "artifact",
    "setting",
    "placement",
    "machine",
]
# Stored times give no verdict, but a difference too large for machine load to explain calls for paired timing.
SUSPECT_RATIO, SUSPECT_S = 4.5, 0.04
MOST_INSTRUCTIONS = 1.01  # the highest passing ratio to the base; repeated counts agree within 0.1%
RATE_NAMES = {"wer": "WER", "cer": "CER", "token_error_rate": "token error rate"}


class Difference(Record):
    """Something other than the results that is not the same on the two sides."""

    aspect: Aspect
    name: str = ""  # of the package, option, file or setting
    base: str | None
    head: str | None


class Quality(Record):
    """An error rate on each side, over the items that both decoded."""

    measure: ErrorRate
    base: float
    head: float
    items: int
    regressed: bool  # by more than chance explains
    interval: tuple[float, float] | None = None  # of head minus base, at 95% over clips
    clips_needed: int | None = None  # how many clips would confirm a regression that these are too few to prove

    @property
    def rise(self) -> str:
        text = f"{RATE_NAMES[self.measure]} rose from {self.base:.1%} to {self.head:.1%}"
        return f"{text} ({points(self.interval)})" if self.interval else text


class ForwardCalls(Record):
    base: int
    head: int
    rose: bool  # by more than extra tokens explain


class InstructionChange(Record):
    verdict: InstructionVerdict = "inconclusive"
    reason: str
    ratio: float | None = None  # the head's count over the base's; only an estimate if their tokens differ in number
    base: Instructions | None = None
    head: Instructions | None = None
    suspect: bool = False  # there is no verdict, and the ratio may be beyond the limit
    lost: bool = False  # the base counted what the head did not

    @property
    def rose(self) -> bool:
        return self.verdict == "more"

    @property
    def figure(self) -> str:
        """The change, as in "+2.03%"."""
        return "" if self.ratio is None else f"{self.ratio - 1:+z.2%}"


class LatencyChange(Record):
    verdict: LatencyVerdict = "inconclusive"
    reason: str
    basis: Literal["identity", "remeasured", "stored", "none"] = "none"  # "none" where times cannot be compared at all
    ratio: float | None = None  # the head's time over the base's
    interval: tuple[float, float] | None = None
    base_s: float | None = None
    head_s: float | None = None
    processes: tuple[int, int] = (0, 0)  # of the base and of the head
    memory: tuple[int, int] | None = None  # the base's and the head's peaks, in bytes
    load_s: tuple[float, float] | None = None
    remeasurable: bool = False  # whether paired timing can give a verdict
    problem: str | None = None  # why the last paired timing fell short
    wrong_output: bool = False  # the head gave other tokens when it was remeasured
    other_weights: bool = False  # the base's weights were gone, so its code was timed on the current ones
    pairs: list[list[TimedPair]] = Field(default=[], exclude=True)  # one list per machine

    @property
    def is_suspect(self) -> bool:
        base_s, head_s = self.base_s or 0, self.head_s or 0
        return self.verdict == "inconclusive" and (self.ratio or 0) > SUSPECT_RATIO and head_s - base_s > SUSPECT_S

    @property
    def unsettled(self) -> bool:
        """Whether a verdict that remeasuring could give is still missing."""
        return self.remeasurable and self.verdict == "inconclusive"


class ChangedOutput(Record):
    """An item that no transcript judges, and whose output differs from the base's by more than rounding."""

    workload: str
    target: str
    item: str
    prompt: str | None = None
    base: str  # the text, or the ids of a model without a tokenizer
    head: str
    reference: str | None = None  # the reference's text, if the head matches it to within rounding
    weights: str | None = None  # the head's checkpoint digest, if it samples: then only new weights are a change

    def is_accepted_in(self, file: Accepted) -> bool:
        item = self.workload, self.item
        own = [each for each in file.outputs if (each.workload, each.item, each.target) == (*item, self.target)]
        if self.weights:
            return any(each.weights == self.weights for each in own)
        of_the_reference = [each.shown for each in file.decodes if (each.workload, each.item) == item]
        return self.reference in of_the_reference or any(each.text == self.head for each in own)


class CellComparison(Record):
    """One cell on the base and on the head. Near-ties fail nothing, so the lists leave them out."""

    workload: str
    target: str
    base_status: Status | None  # the worst that a run measured; None where no run has the cell
    head_status: Status | None
    renamed_from: tuple[str, str] | None = None  # the base's workload and target, where they are not the head's
    lost_checks: list[str] = []  # that the base could observe and the head cannot
    lost_transcripts: list[str] = []  # the clips that had an error rate on the base, and have none on the head
    loosened: list[str] = []  # the precision or tolerances that are looser on the head than on the base
    gap: str | None = None  # what the head should have measured and did not
    new: list[Finding] = []
    persisting: list[Finding] = []  # as the head shows them
    worsened: list[Finding] = []  # the persisting findings whose extent grew
    fixed: list[Finding] = []
    unverified: list[Finding] = []  # the base's, where the head could not have shown them
    differences: list[Difference] = []
    quality: list[Quality] = []
    outputs: list[ChangedOutput] = []
    model_bytes: tuple[int | None, int | None] = (None, None)  # of the base and of the head
    forward_calls: ForwardCalls | None = None
    instructions: InstructionChange | None = None  # None unless both sides were measured, and one was counted
    latency: LatencyChange | None = None  # None unless both sides were measured, and one was timed

    @computed_field  # type: ignore[prop-decorator]
    @property
    def regressions(self) -> list[str]:
        """One phrase for each way in which the head is worse."""
        new_kinds = dict.fromkeys(finding.kind for finding in self.new)
        return [f"new {kind}" for kind in new_kinds] + self.worse_figures

    @property
    def worse_figures(self) -> list[str]:
        """The regressions other than new findings."""
        found = [each.rise for each in self.quality if each.regressed]
        found += [f"worse {kind}" for kind in dict.fromkeys(finding.kind for finding in self.worsened)]
        if self.forward_calls and self.forward_calls.rose:
            found.append(f"forward calls rose from {self.forward_calls.base} to {self.forward_calls.head}")
        if self.instructions and self.instructions.rose:
            found.append(f"more instructions than the base: {self.instructions.figure}")
        if self.latency and self.latency.verdict == "slower":
            found.append(f"slower: {self.latency.ratio:.2f}× the base's time")
        return found

    @computed_field  # type: ignore[prop-decorator]
    @property
    def doubts(self) -> list[str]:
        """One phrase for each way in which the head may be worse, and the evidence cannot tell."""
        found = [
            f"{each.rise}; {counted(each.items, 'clip')} cannot tell that from chance, and about "
            f"{each.clips_needed:,} would"
            for each in self.quality
            if each.clips_needed
        ]
        if self.lost_checks:
            found.append(f"checks that can no longer be observed: {', '.join(self.lost_checks)}")
        if self.lost_transcripts:
            found.append(f"clips that are no longer checked against a transcript: {listed(self.lost_transcripts)}")
        if self.loosened:
            found.append(f"checked less strictly than the base: {', '.join(self.loosened)}")
        if (count := self.instructions) and count.suspect:
            found.append(f"instructions may have risen, by {count.figure}: {count.reason}")
        elif count and count.lost:
            found.append(f"instructions that are no longer counted: {count.reason}")
        if self.latency and self.latency.is_suspect:
            found.append("it took many times as long as the base, though the times allow no verdict")
        if self.latency and self.latency.wrong_output:
            found.append("it gave other tokens when it was remeasured")
        return found

    @property
    def base_place(self) -> tuple[str, str]:
        return self.renamed_from or (self.workload, self.target)


class Side(Record):
    revision: Revision
    runs: list[str]


class Comparison(Record):
    format: int = FORMAT
    base: Side
    head: Side
    cells: list[CellComparison]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def regressed(self) -> bool:
        return any(cell.regressions for cell in self.cells)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def incomplete(self) -> bool:
        """Whether a head cell has a gap or an unresolved doubt, or no cell was measured on both sides."""
        compared = ({cell.base_status, cell.head_status} <= {"pass", "fail"} for cell in self.cells)
        return any(cell.gap or cell.doubts for cell in self.cells) or not any(compared)

    def cell(self, workload: str, target: str) -> CellComparison | None:
        return next((each for each in self.cells if (each.workload, each.target) == (workload, target)), None)

    def without_latency(self) -> "Comparison":
        return self.model_copy(update={"cells": [cell.model_copy(update={"latency": None}) for cell in self.cells]})
