"""Compares the release with its base, using `compare`."""

from collections.abc import Iterator
from functools import partial

from ..compare import CellComparison, ChangedOutput
from ..compare.cells import compare_sightings
from ..compare.renames import former_places
from ..compare.sides import Place, Sighting, fullest
from ..schema import Finding, Run
from ..store.listing import Listing
from ..support import git
from ..support.text import counted, listed
from .evidence import Evidence
from .failures import failures_in
from .objections import Objection
from .report import Failure
from .selection import Base
from .terms import Terms


class Baseline:
    def __init__(self, base: Base, head: Evidence, terms: Terms, listing: Listing) -> None:
        self.base, self._head, self._terms = base, head, terms
        self.problem: str | None = None  # why `gate` could not measure the base at all
        self.evidence = old = Evidence(_by_authority(base.runs, head), terms) if base.runs else None
        before = {place: own for place in old.places if (own := old.at(place))} if old else {}
        after = {place: own for place in head.places if (own := head.at(place))}
        self.before, self._former = before, former_places(before, after)
        measured = [place for place in terms.required if fullest(head.at(place))]
        self.sides = {
            place: (was, after[place])
            for place in measured
            if _is_whole(fullest(was := before.get(self._former.get(place, place), [])))
        }
        # Cells measured on the head that still have to be measured on the base.
        self.missing = [place for place in measured if place not in self.sides and self._had(place)]
        self.new = [place for place in measured if place not in self.sides and place not in self.missing]
        identities = {each.identity for _, own in self.sides.values() for each in own}
        timings = (run for run in listing.heads if any(each.head in identities for each in run.remeasurements))
        self.timings = listing.whole(timings)
        self.cells: dict[Place, CellComparison] = {
            place: compare_sightings(place, *sides, self.timings) for place, sides in self.sides.items()
        }

    def objections(self, gate: str) -> Iterator[Objection]:
        """Objections from the comparison, other than limits and outputs. `gate` is the command that fills gaps."""
        objection = partial(Objection, waivable=True, against_the_base=True)
        for place in self.missing:
            tried = [each.cell.reason for each in self.before.get(place, []) if each.run.from_git]
            if problem := self.problem or (tried and (tried[-1] or "it gave no output")):
                yield objection("no-base", f"the base, {self.base.name}, could not be measured: {problem}", place)
            else:
                command = gate if self.base.commit else ""
                yield objection("no-base", f"not measured on the base, {self.base.name}", place, command=command)
        for place, cell in self.cells.items():
            if (calls := cell.forward_calls) and calls.rose:
                text = f"forward calls rose from {calls.base} to {calls.head}"
                yield objection("forward-calls", text, place, "no-go", figure=calls.head / calls.base)
            if cell.lost_checks:
                text = f"checks that the base could observe and the head cannot: {', '.join(cell.lost_checks)}"
                yield objection("lost-check", text, place, fix="Have the target show its scores, as the base did.")
            if cell.loosened:
                text = f"checked less strictly than the base: {', '.join(cell.loosened)}"
                yield objection("looser-tolerance", text, place, fix="Put back what the base had.")
        for place, text in self._dropped():
            yield objection("narrower-suite", text, place, fix="Restore what was taken out of the suite.")

    def unaccepted(self) -> list[ChangedOutput]:
        excluded = self._terms.policy.excluded_items
        changed = (each for cell in self.cells.values() for each in cell.outputs)
        required = [each for each in changed if each.item not in excluded(each.workload, each.target)]
        file = self._terms.accepted if required else None
        return [each for each in required if not (file and each.is_accepted_in(file))]

    def with_change(self, failure: Failure) -> Failure:
        """The failure, marked as new or persisting if its cell was compared with the base."""
        cell = self.cells.get((failure.workload, failure.target))
        changes = dict.fromkeys(map(_key, cell.new), "new") if cell else {}
        changes |= dict.fromkeys(map(_key, cell.persisting), "persisting") if cell else {}
        return failure.model_copy(update={"change": changes.get(_key(failure.finding))})

    def gone(self) -> list[Failure]:
        """The base's failures that are fixed, or that the head could not have shown."""
        gone = {}
        for place, cell in self.cells.items():
            changes = dict.fromkeys(map(_key, cell.fixed), "fixed")
            changes |= dict.fromkeys(map(_key, cell.unverified), "unverified")
            for failure in (failure for each in self.sides[place][0] for failure in failures_in(each)):
                if change := changes.get(_key(failure.finding)):
                    gone[place, _key(failure.finding)] = failure.model_copy(update={"change": change})
        return list(gone.values())

    def remarks(self) -> list[str]:
        """A line on what changed since the base, which is the first place to look for a cause."""
        differences = [each for cell in self.cells.values() for each in cell.differences]
        names: list[str] = [each.aspect for each in differences if each.aspect in ("weights", "reference", "inputs")]
        named = (each for each in differences if each.aspect in ("option", "version"))
        names += [f"{each.name} {each.base or 'none'} → {each.head or 'none'}" for each in named]
        return [f"Changed since the base: {listed(names, 6)}"] if names else []

    def _had(self, place: Place) -> bool:
        """Whether the base's suite had that cell, and could decode it."""
        if not self.evidence:
            commit = self.base.commit
            return not commit or self._terms.suite.built_in or _may_hold(self._terms, commit)
        if any(each.cell.skipped_for in ("target", "workload") for each in self.before.get(place, [])):
            return False
        suite, (workload, target) = self.evidence.latest.suite, place
        is_listed = target in suite.targets or target not in self._terms.suite.default_targets
        return is_listed and workload in (suite.target_workloads.get(target) or suite.workloads)

    def _dropped(self) -> Iterator[tuple[Place, str]]:
        listed_then = [
            place
            for place, own in self.before.items()
            if any(each.measured and place[1] in each.run.suite.targets for each in own)
        ]
        for place in self.base.record.places if self.base.record else listed_then:
            if not self._terms.has(place) and place not in self._former.values():
                yield place, "measured for the base, and no longer in the suite"
        for place, (old, new) in self.sides.items():
            if (now := len(new[-1].item_digests)) < (then := len(old[-1].item_digests)):
                yield place, f"the workload has {counted(now, 'item')}, where the base's had {then}"


def _by_authority(runs: list[Run], head: Evidence) -> list[Run]:
    """Sorts runs least trusted first: those using today's untracked files, then those identical to the head."""
    own = {each.identity for place in head.places for each in head.at(place)}

    def authority(run: Run) -> tuple[bool, bool]:
        return not run.from_git, any(Sighting(run, cell).identity not in own for cell in run.cells if cell.items)

    return sorted(runs, key=authority)


def _is_whole(measured: Sighting | None) -> bool:
    """Whether a cell can be a base: it decoded all its items, or it failed and so may have been cut short."""
    return bool(measured and (measured.cell.status == "fail" or len(measured.cell.items) >= len(measured.item_digests)))


def _may_hold(terms: Terms, commit: str) -> bool:
    """Whether the commit may contain the suite. False only if git has the commit, and it predates the suite."""
    return not git.commit_of(terms.top, commit) or git.path_at(terms.top, commit, terms.path) is not None


def _key(finding: Finding) -> tuple[str, str | None, int]:
    return finding.kind, finding.item, finding.window
