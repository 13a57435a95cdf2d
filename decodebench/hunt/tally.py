"""Counts the outcomes of a hunt's cases, and which options and pairs of options were judged."""

import re
from collections import Counter
from itertools import combinations
from typing import Any

from ..schema.hunts import Covered, Unjudged
from .crew import Result
from .symptoms import refusal

PATIENCE = 8  # an option that was skipped so often, and never judged, is drawn no more


class Tally:
    def __init__(self) -> None:
        self.cases = self.retried = 0
        self.offered: set[str] = set()
        self._outcomes = Counter[str]()
        self._unjudged = Counter[tuple[str, str, str]]()  # by target, outcome and reason
        self._options, self._skipped = Counter[str](), Counter[str]()
        self._pairs, self._triples = Counter[str](), set[tuple[str, ...]]()

    @property
    def hopeless(self) -> set[str]:
        return {name for name, count in self._skipped.items() if count >= PATIENCE and name not in self._options}

    def add(self, results: list[Result]) -> None:
        """Counts one case, given its result on each target."""
        outcomes = [self._note(result) for result in results]
        names = sorted(results[0].trial.written.keys() - {"seed"})
        if "pass" in outcomes or "fail" in outcomes:
            self._options.update(names)
            self._pairs.update(map(" ".join, combinations(names, 2)))
            self._triples.update(combinations(names, 3))
        else:
            self._skipped.update(names)
        self.cases += 1

    def add_retried(self, result: Result) -> None:
        """Counts a retried case of a known fault. If it gets no verdict, it is reported like a drawn one."""
        if result.cell.status not in ("pass", "fail") or refusal(result):
            self._note(result)
        self.retried += 1

    def summary(self) -> dict[str, Any]:
        """The fields of a Hunt."""
        unjudged = [
            Unjudged(target=target, outcome=outcome, reason=reason, cases=cases)
            for (target, outcome, reason), cases in self._unjudged.most_common()
        ]
        options, pairs = (dict(sorted(each.items())) for each in (self._options, self._pairs))
        covered = Covered(
            options=options, pairs=pairs, triples=len(self._triples), missed=sorted(self.offered - options.keys())
        )
        counts = {"cases": self.cases, "retried": self.retried, "outcomes": self._outcomes}
        return counts | {"unjudged": unjudged, "covered": covered}

    def _note(self, result: Result) -> str:
        refused = refusal(result)
        outcome = "refused" if refused else result.cell.status
        self._outcomes[outcome] += 1
        if outcome not in ("pass", "fail"):
            reason = refused or result.cell.reason or ""
            if outcome != "error":  # an error's details are needed to fix it
                reason = re.sub(r"\[.*\]|(?<![\w.])\d+(?![\w.])", "…", reason)
            self._unjudged[result.cell.target, outcome, reason] += 1
        return outcome
