"""A release's failing findings."""

from collections.abc import Iterator

from ..compare.findings import ABSOLUTE_NOISE, RELATIVE_NOISE
from ..compare.sides import Sighting
from ..schema import Finding
from .coverage import Coverage
from .evidence import Evidence
from .objections import Objection
from .report import Failure
from .terms import Terms


def failures_of(evidence: Evidence, terms: Terms, coverage: Coverage) -> list[Failure]:
    """The failures in all the release's runs, so that a later pass hides nothing. Each is listed once."""
    found: dict[str, Failure] = {}
    for place in evidence.places:
        for measured in evidence.on_any_items(place):
            for failure in (
                each for each in failures_in(measured) if _holds(each.finding, measured, evidence, coverage)
            ):
                parts = [(each.kind, each.item, each.window, each.step, each.extent) for each in _findings(failure)]
                key = repr((place, parts))
                runs = [*(found[key].runs if key in found else ()), measured.run.id]
                required = place in terms.required and failure.finding.item not in terms.policy.excluded_items(*place)
                found[key] = failure.model_copy(update={"required": required, "runs": list(dict.fromkeys(runs))})
    return list(found.values())


def failures_in(measured: Sighting) -> Iterator[Failure]:
    cell = measured.cell
    failing = {at: finding for at, finding in enumerate(cell.findings) if finding.fails}
    items = {item.id: item for item in cell.items}
    consequences: dict[int, list[Finding]] = {}
    for at, finding in failing.items():
        if finding.follows in consequences and failing[finding.follows].item == finding.item:
            consequences[finding.follows].append(finding)
        else:
            consequences[at] = []
    for at, following in consequences.items():
        finding, item = failing[at], items.get(failing[at].item or "")
        texts = item.model_dump(include={"text", "reference_text", "logit_error"}) if item else {}
        yield Failure(
            workload=cell.workload,
            target=cell.target,
            finding=finding,
            consequences=following,
            runs=[measured.run.id],
            prompt=item.prompt_text if item else None,
            **texts,
        )


def objections_to(failure: Failure) -> list[Objection]:
    """An objection for the failure's finding and for each consequence, so that waivers must cover them all."""
    return [
        Objection(
            each.kind,
            f"{each.kind}{'' if each.item is None else f' in item {each.item}'}: {each.message}",
            (failure.workload, failure.target),
            "no-go",
            cause=each.cause,
            fix=each.fix,
            command=each.reproduce,
            waivable=True,
            item=each.item,
            figure=each.extent,
            room=(each.extent or 0) * RELATIVE_NOISE + ABSOLUTE_NOISE,
        )
        for each in _findings(failure)
    ]


def _findings(failure: Failure) -> list[Finding]:
    return [failure.finding, *failure.consequences]


def _holds(finding: Finding, measured: Sighting, evidence: Evidence, coverage: Coverage) -> bool:
    """Whether a finding applies to the release's items. Adding or dropping other items does not undo an item's."""
    items = evidence.items.get(measured.cell.workload, {})
    if finding.item is not None:
        return measured.item_digests.get(finding.item) == items.get(finding.item)
    # A floor for the whole cell means nothing over the one item that a `reproduce` command decodes.
    return measured.item_digests == items and not (
        finding.kind == "token-mismatch" and coverage.missing_items(measured)
    )
