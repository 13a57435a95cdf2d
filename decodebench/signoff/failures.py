"""The candidate's failing findings, each with an id that a waiver can name, and the runs that disagree."""

from collections import defaultdict
from collections.abc import Iterator
from functools import reduce

from ..compare.sides import Sighting
from ..schema import Cell, Finding
from ..support.text import counted
from .candidate import ReleaseCandidate
from .coverage import Coverage
from .identity import ids_of, stem_of, worst_of
from .policy import Policy
from .report import Conflict, Failure, Reason


def failures_of(candidate: ReleaseCandidate, policy: Policy, coverage: Coverage) -> list[Failure]:
    """From every run of the candidate, so that a later pass hides nothing."""
    alike: dict[str, list[Failure]] = defaultdict(list)
    for place in candidate.places:
        for measured in candidate.all_at(place):
            for failure in failures_in(measured):
                if _is_about(candidate, coverage, measured, failure.finding):
                    required = place in coverage.required and failure.finding.item not in policy.excluded_items(*place)
                    alike[stem_of(failure.id)].append(failure.model_copy(update={"required": required}))
    return list(map(_worst, alike.values()))


def _worst(alike: list[Failure]) -> Failure:
    """One failure as several runs saw it, under an id that covers them all."""
    ids, runs = [each.id for each in alike], [run for each in alike for run in each.runs]
    worst = max(reversed(alike), key=lambda each: each.id)  # extents are written in order of size
    return worst.model_copy(update={"id": reduce(worst_of, ids), "runs": runs})


def failures_in(measured: Sighting) -> Iterator[Failure]:
    cell = measured.cell
    failing = {at: finding for at, finding in enumerate(cell.findings) if finding.fails}
    items = {item.id: item for item in cell.items}
    consequences: dict[int, list[Finding]] = {}
    for at, finding in failing.items():
        # A finding of the whole cell stands alone, or a waiver for one item would cover all the others.
        if finding.follows in consequences and failing[finding.follows].item == finding.item:
            consequences[finding.follows].append(finding)
        else:
            consequences[at] = []
    for at, following in consequences.items():
        finding, item = failing[at], items.get(failing[at].item or "")
        identity, short_id = ids_of(measured, finding, following)
        texts = item.model_dump(include={"text", "reference_text", "logit_error"}) if item else {}
        texts["prompt"] = item.prompt_text if item else None
        yield Failure(
            id=identity,
            short_id=short_id,
            workload=cell.workload,
            target=cell.target,
            finding=finding,
            consequences=following,
            runs=[measured.run.id],
            **texts,
        )


def blocking(failures: list[Failure]) -> list[Reason]:
    """One reason for each kind of failure, with its first instance spelled out."""
    kinds: dict[str, list[Failure]] = defaultdict(list)
    for failure in failures:
        if failure.required and not failure.waiver:
            kinds[failure.finding.kind].append(failure)
    reasons = []
    for kind, alike in kinds.items():
        first = alike[0].finding
        item = "" if first.item is None else f" in item {first.item}"
        more = f" (and {counted(len(alike) - 1, 'more finding')} of this kind)" if len(alike) > 1 else ""
        reasons.append(
            Reason(
                effect="no-go",
                text=f"{kind}{item}: {first.message}{more}",
                places=list(dict.fromkeys((failure.workload, failure.target) for failure in alike)),
                cause=first.cause,
                fix=first.fix,
                command=first.reproduce,
                ids=[failure.id for failure in alike],
            )
        )
    return reasons


def conflicts_of(candidate: ReleaseCandidate) -> list[Conflict]:
    """For each cell, the first item on which two runs disagree."""
    conflicts = []
    for place in candidate.places:
        seen: dict[str, dict[tuple[object, ...], str]] = defaultdict(dict)
        for each in candidate.at(place):
            kinds = _failing_kinds(each.cell)
            for item in each.cell.items:
                outcome = ", ".join(sorted(kinds[item.id] | kinds[None])) or "pass"
                machine = each.run.machine_of(each.cell)
                account = f"run {each.run.id} on machine {machine.id}: {outcome}, {item.text or item.tokens!r}"
                seen[item.id].setdefault((*sorted(kinds[item.id]), *item.tokens), account)
        if disputed := next((item for item, accounts in seen.items() if len(accounts) > 1), None):
            conflicts.append(
                Conflict(workload=place[0], target=place[1], item=disputed, accounts=list(seen[disputed].values()))
            )
    return conflicts


def _failing_kinds(cell: Cell) -> dict[str | None, set[str]]:
    kinds: dict[str | None, set[str]] = defaultdict(set)
    for finding in (finding for finding in cell.findings if finding.fails):
        kinds[finding.item].add(finding.kind)
    return kinds


def _is_about(candidate: ReleaseCandidate, coverage: Coverage, measured: Sighting, finding: Finding) -> bool:
    differences = candidate.differences(measured)
    if finding.item is None:
        # int8's floor for the cell means nothing over the one item that a `reproduce` command decodes.
        return not differences and not (finding.kind == "token-mismatch" and coverage.missing_items(measured))
    # Adding or dropping other items does not undo a failure on this one.
    same_item = measured.item_digests.get(finding.item) == candidate.items.get(measured.place[0], {}).get(finding.item)
    return not differences or (differences == ["inputs"] and same_item)
