"""What a sign-off says. `signoff --json` prints it, and every other format is made from it alone."""

import datetime
from typing import Literal

from ..compare import ChangedOutput, Difference, LatencyChange
from ..schema import Cell, Finding, Machine, Record, Revision, Run
from ..schema.releases import Drift
from ..support.text import counted, listed
from .policy import Allowance, Measure, Policy, Waiver

FORMAT = 2

Verdict = Literal["go", "no-go", "incomplete"]
Effect = Literal["no-go", "incomplete"]
EXIT_CODES: dict[Verdict, int] = {"go": 0, "no-go": 1, "incomplete": 3}
Outcome = Literal["pass", "waived", "fail", "missing", "error", "skipped", "excluded", "not run"]


class Reason(Record):
    """Why the verdict is not `go`."""

    code: str  # a kind of finding, a limit, or one that docs/signoff.md lists
    effect: Effect
    text: str
    places: list[tuple[str, str]] = []  # workload and target; none for the release as a whole
    cause: str = ""
    fix: str = ""
    command: str = ""
    waiver: str = ""  # to paste into the suite, and complete with a reason and an owner
    allowance: Allowance | None = None  # what `allow` would have to name

    @property
    def where(self) -> str:
        return describe(self.places)

    @property
    def headline(self) -> str:
        return f"{self.where}: {self.text}" if self.places else self.text


class Entry(Record):
    """One place in the matrix."""

    workload: str
    target: str
    required: bool
    outcome: Outcome
    run: str | None = None
    machine: str | None = None
    cell: Cell | None = None  # without its items and findings
    items: int = 0


class Failure(Record):
    """A failing finding, with those that follow from it."""

    workload: str
    target: str
    finding: Finding
    consequences: list[Finding] = []
    required: bool = True
    change: Literal["new", "persisting", "fixed", "unverified"] | None = None  # None where the base does not tell
    waiver: Waiver | None = None
    runs: list[str] = []
    prompt: str | None = None
    text: str | None = None
    reference_text: str | None = None
    logit_error: float | None = None


class LimitCheck(Record):
    workload: str
    target: str
    measure: Measure
    limit: float
    written: bool  # in the policy, rather than a default
    outcome: Literal["met", "broken", "inconclusive", "unapplied"]  # the last: there was nothing to apply it to
    detail: str
    figure: float | None = None  # as a waiver's `up_to` takes it
    fix: str = ""
    waiver: Waiver | None = None


class Timed(Record):
    workload: str
    target: str
    change: LatencyChange


class TrendPoint(Record):
    name: str
    failed: bool
    token_accuracy: float | None = None
    error_rate: float | None = None  # WER, else CER
    median_s: float | None = None  # only from the machine of the last point


class Trend(Record):
    workload: str
    target: str
    points: list[TrendPoint]


class RunSummary(Record):
    id: str
    label: str | None
    created: datetime.datetime
    machine: str
    named: bool  # False if it was only found as another run of the revision
    shard: str | None
    interrupted: bool
    cells: int


class Release(Record):
    name: str
    key: str  # digest of the revision, and of all that its cells ran on
    commit: str | None = None  # the release's commit; its policy may differ from the measured commit's
    revision: Revision
    runs: list[RunSummary]


class Shipped(Record):
    name: str
    sha256: str
    measured_by: list[tuple[str, str]]


class Report(Record):
    format: int = FORMAT
    verdict: Verdict
    date: datetime.date
    suite: str  # as `SuiteInfo.path`
    head: Release | None  # None if no run could be read
    base: Release | None = None
    reasons: list[Reason] = []
    not_tested: list[str] = []
    remarks: list[str] = []
    matrix: list[Entry] = []
    faults: list[Failure] = []
    fixed: list[Failure] = []  # the base's failures that the head lacks
    outputs: list[ChangedOutput] = []  # that differ from the base's, and wait for `accept`
    differences: list[Difference] = []  # from the base, other than in the results
    limits: list[LimitCheck] = []
    latency: list[Timed] = []
    drift: list[Drift] = []
    trends: list[Trend] = []
    shipped: list[Shipped] = []
    machines: list[Machine] = []
    policy: Policy

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.verdict]

    @property
    def summary(self) -> str:
        required = [entry.outcome for entry in self.matrix if entry.required]
        words = {"pass": "passed", "waived": "waived", "fail": "failed", "missing": "without full evidence"}
        counts = ", ".join(f"{required.count(key)} {word}" for key, word in words.items() if key in required)
        total = counted(len(required), "required cell")
        return f"{total}: {counts}." if counts else f"{total}."


def release_name(run: Run) -> str:
    revision = run.revision
    source = next(iter(revision.tags), None) or (revision.commit or "")[:10]
    return run.label or " ".join(filter(None, [source, *revision.pins])) or run.id


def describe(places: list[tuple[str, str]]) -> str:
    """Names cells briefly, as in "a, b on torch-cpu, phone; c on gpu"."""
    targets_of: dict[tuple[str, ...], list[str]] = {}
    for target in dict.fromkeys(target for _, target in places):
        workloads = tuple(dict.fromkeys(workload for workload, its in places if its == target))
        targets_of.setdefault(workloads, []).append(target)
    if len(targets_of) > 2:
        return f"{counted(len(set(places)), 'cell')} on {listed([target for _, target in places])}"
    return "; ".join(f"{listed(list(names), 3)} on {listed(targets)}" for names, targets in targets_of.items())
