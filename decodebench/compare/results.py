"""What a comparison holds, and `compare --json` prints."""

from typing import Literal

from pydantic import computed_field

from ..schema import FORMAT, Finding, Record, Revision, Status

LatencyVerdict = Literal["faster", "same", "slower", "inconclusive"]
ErrorRate = Literal["wer", "cer", "token_error_rate"]
Aspect = Literal["version", "reference", "weights", "inputs", "artifact", "setting", "placement", "machine"]


class Difference(Record):
    """Something other than the results that is not the same on the two sides."""

    aspect: Aspect
    name: str = ""  # of the package, file or setting
    base: str | None
    head: str | None


class Quality(Record):
    """A share of errors, over the items that both sides decoded."""

    measure: ErrorRate
    base: float
    head: float
    items: int
    regressed: bool


class ForwardCalls(Record):
    base: int
    head: int
    rose: bool  # by more than further tokens explain


class LatencyChange(Record):
    verdict: LatencyVerdict = "inconclusive"
    reason: str
    basis: Literal["remeasured", "stored", "none"] = "none"  # "none" where the times cannot be compared at all
    ratio: float | None = None  # the head's time over the base's
    interval: tuple[float, float] | None = None
    base_s: float | None = None
    head_s: float | None = None
    processes: tuple[int, int] = (0, 0)  # of the base and of the head
    remeasurable: bool = False  # whether timing the sides in turn can give a verdict

    @property
    def unsettled(self) -> bool:
        """Whether a verdict that remeasuring could give is still missing."""
        return self.remeasurable and (self.basis != "remeasured" or self.verdict == "inconclusive")


class CellComparison(Record):
    """Near-ties are information, so no list here holds them."""

    workload: str
    target: str
    base_status: Status | None  # the worst that a run measured; None where no run has the cell
    head_status: Status | None
    gap: str | None = None  # what the head should have measured and did not
    new: list[Finding] = []
    persisting: list[Finding] = []  # as the head shows them
    fixed: list[Finding] = []
    unverified: list[Finding] = []  # the base's, where the head could not have shown them
    differences: list[Difference] = []
    quality: list[Quality] = []
    forward_calls: ForwardCalls | None = None
    latency: LatencyChange | None = None  # None unless both sides were timed

    @computed_field  # type: ignore[prop-decorator]
    @property
    def regressions(self) -> list[str]:
        """One phrase for each way in which the head is worse."""
        new_kinds = dict.fromkeys(finding.kind for finding in self.new)
        return [f"new {kind}" for kind in new_kinds] + self.worse_figures

    @property
    def worse_figures(self) -> list[str]:
        """The regressions other than new findings."""
        names = {"wer": "WER", "cer": "CER", "token_error_rate": "token error rate"}
        found = [
            f"{names[each.measure]} rose from {each.base:.1%} to {each.head:.1%}"
            for each in self.quality
            if each.regressed
        ]
        if self.forward_calls and self.forward_calls.rose:
            found.append(f"forward calls rose from {self.forward_calls.base} to {self.forward_calls.head}")
        if self.latency and self.latency.verdict == "slower":
            found.append(f"slower: {self.latency.ratio:.2f}× the base's time")
        return found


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
        """The head lacks something that it should have, or no cell was measured on both sides."""
        compared = ({cell.base_status, cell.head_status} <= {"pass", "fail"} for cell in self.cells)
        return any(cell.gap for cell in self.cells) or not any(compared)

    def cell(self, workload: str, target: str) -> CellComparison | None:
        return next((each for each in self.cells if (each.workload, each.target) == (workload, target)), None)
