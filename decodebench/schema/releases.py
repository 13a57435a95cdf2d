"""What the store keeps of a release that got `go`."""

from datetime import datetime

from .record import Record


class Drift(Record):
    """The product of a cell's ratios against each base, since the release at which the figure was lowest."""

    workload: str
    target: str
    limit: str  # the limit that each ratio was checked against
    ratio: float
    since: str
    releases: int


class SignedOff(Record):
    format: int = 1
    number: int = 0  # one more than any already in the store. Releases are ordered by it, and not by a clock
    key: str  # of the revision, and of all that its cells ran on
    name: str
    suite: str = ""  # as `SuiteInfo.path`
    commit: str | None = None
    signed: datetime
    runs: list[str]
    named: list[str]  # those of the runs that said which weights and inputs were meant
    places: list[tuple[str, str]]  # the cells that were required
    drift: list[Drift] = []

    def is_of(self, key: str, latest_run: str) -> bool:
        return key == self.key or latest_run in self.named
