"""The candidate's failing findings, each with an id that a waiver can name, and the runs that disagree."""

import re
from collections import defaultdict
from collections.abc import Iterator

from ..compare.sides import Sighting
from ..schema import Cell, Finding
from ..support import cache
from ..support.text import counted
from .candidate import Candidate
from .coverage import Coverage
from .policy import ID_LENGTH, Policy
from .report import Conflict, Fault, Reason


def faults_of(candidate: Candidate, policy: Policy, coverage: Coverage) -> list[Fault]:
    """From every run of the candidate, so that a later pass hides nothing."""
    found: dict[str, Fault] = {}
    for place in candidate.places:
        for measured in candidate.all_at(place):
            for fault in faults_in(measured):
                if _is_about(candidate, coverage, measured, fault.finding):
                    required = place in coverage.required and fault.finding.item not in policy.excluded_items(*place)
                    runs = found[fault.id].runs if fault.id in found else []
                    found[fault.id] = fault.model_copy(update={"required": required, "runs": runs + fault.runs})
    return list(found.values())


def faults_in(measured: Sighting) -> Iterator[Fault]:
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
        concerned = [item] if item else cell.items
        # The output is part of the id: the same kind of fault with other tokens is another fault.
        identity = cache.digest(
            *measured.place,
            cell.model and cell.model.digest,
            [[each.id, measured.item_digests.get(each.id), each.tokens] for each in concerned],
            [_signature(each) for each in (finding, *following)],
        )
        yield Fault(
            id=identity[:ID_LENGTH],
            workload=cell.workload,
            target=cell.target,
            finding=finding,
            consequences=following,
            runs=[measured.run.id],
            **item.model_dump(include={"prompt", "text", "reference_text"}) if item else {},
        )


def blocking(faults: list[Fault]) -> list[Reason]:
    """One reason for each kind of fault, with its first instance spelled out."""
    kinds: dict[str, list[Fault]] = defaultdict(list)
    for fault in faults:
        if fault.required and not fault.waiver:
            kinds[fault.finding.kind].append(fault)
    reasons = []
    for kind, alike in kinds.items():
        first = alike[0].finding
        item = "" if first.item is None else f" in item {first.item}"
        more = f" (and {counted(len(alike) - 1, 'more finding')} of this kind)" if len(alike) > 1 else ""
        reasons.append(
            Reason(
                effect="no-go",
                text=f"{kind}{item}: {first.message}{more}",
                places=list(dict.fromkeys((fault.workload, fault.target) for fault in alike)),
                cause=first.cause,
                fix=first.fix,
                command=first.reproduce,
                ids=[fault.id for fault in alike],
            )
        )
    return reasons


def conflicts_of(candidate: Candidate) -> list[Conflict]:
    """For each cell, the first item on which two runs disagree."""
    conflicts = []
    for place in candidate.places:
        seen: dict[str, dict[tuple[object, ...], str]] = defaultdict(dict)
        for each in candidate.at(place):
            kinds = _failing_kinds(each.cell)
            for item in each.cell.items:
                outcome = ", ".join(sorted(kinds[item.id] | kinds[None])) or "pass"
                account = f"run {each.run.id} on machine {each.run.machine.id}: {outcome}, {item.text or item.tokens!r}"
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


def _is_about(candidate: Candidate, coverage: Coverage, measured: Sighting, finding: Finding) -> bool:
    differences = candidate.differences(measured)
    if finding.item is None:
        # int8's floor for the cell means nothing over the one item that a `reproduce` command decodes.
        return not differences and not (finding.kind == "token-mismatch" and coverage.missing_items(measured))
    # Adding or dropping other items does not undo a failure on this one.
    same_item = measured.item_digests.get(finding.item) == candidate.items.get(measured.place[0], {}).get(finding.item)
    return not differences or (differences == ["inputs"] and same_item)


def _signature(finding: Finding) -> list[object]:
    """Other messages hold scores, which vary between machines. These two kinds have little else to go by."""
    telling = finding.kind in ("crash", "constraint-violated")
    message = re.sub(r"0x[0-9a-f]+|\d+", "", finding.message) if telling else ""
    return [finding.kind, finding.window, finding.step, finding.stage, finding.beam, finding.op, message]
