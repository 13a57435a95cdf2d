"""Whether each required cell was measured in full, and if not, how to fill the gap."""

from collections.abc import Iterator
from functools import cache as remember

from ..compare.sides import Place, Sighting
from ..store import Store
from ..support.text import counted, listed
from .evidence import Evidence
from .objections import Objection
from .terms import Terms


class Coverage:
    def __init__(self, evidence: Evidence, terms: Terms, store: Store) -> None:
        self._evidence, self._terms, self._is_sound = evidence, terms, remember(store.has_trace)
        # Items of several runs are never stitched together: batches and a cell's means need them all at once.
        self.complete: dict[Place, list[Sighting]] = {
            place: [each for each in evidence.at(place) if not self._shortfall(each)] for place in terms.required
        }
        # The measurement that represents each cell: the nearest to a real device, and then the latest.
        self.chosen = {place: min(reversed(own), key=_distance) for place, own in self.complete.items() if own}

    def items(self, place: Place) -> list[str]:
        excluded = self._terms.policy.excluded_items(*place)
        return [item for item in self._evidence.items.get(place[0], {}) if item not in excluded]

    def missing_items(self, measured: Sighting) -> list[str]:
        decoded = {item.id for item in measured.cell.items}
        return [item for item in self.items(measured.place) if item not in decoded]

    def objections(self) -> Iterator[Objection]:
        if not self._terms.required:
            yield Objection("unmeasured", "the policy excludes every cell", fix="Require at least one.")
        for place in (place for place in self._terms.required if place not in self.chosen):
            text, fix = self._gap(place)
            yield Objection("unmeasured", text, place, fix=fix)

    def _shortfall(self, measured: Sighting) -> str | None:
        cell, wanted = measured.cell, set(self.items(measured.place))
        if not measured.measured:
            return f"{cell.status}: {cell.reason}"
        if not measured.item_digests or not (cell.model and cell.model.digest and cell.placement):
            return "its run does not record which inputs and weights were measured, or where"
        if not wanted:
            return "every item is excluded; exclude the workload instead"
        if missing := self.missing_items(measured):
            return f"{len(missing)} of {counted(len(wanted), 'item')} not decoded ({listed(missing)})"
        unsteady = cell.footprint.unsteady if cell.footprint else []
        if changed := [name for name in unsteady if not self._terms.ignores(name)]:
            return f"changed while the run went on: {listed(changed)}"
        if cell.cut_short:
            return cell.cut_short
        has_failed = cell.status == "fail" or "failed" in cell.checks.values()
        if not cell.checks or (has_failed and not any(finding.fails for finding in cell.findings)):
            return "its record is damaged: its checks or findings are missing"
        for item in (item for item in cell.items if item.id in wanted):
            lost = not item.traces or (item.reference_tokens is not None and not item.reference_traces)
            if lost or not all(map(self._is_sound, (*item.traces, *item.reference_traces))):
                return f"a trace of item {item.id} is missing or damaged"
        return None

    def _gap(self, place: Place) -> tuple[str, str]:
        """Why a required cell has no complete measurement, and what to do before measuring it."""
        if (own := self._terms.suite.target(place[1]).workloads) is not None and place[0] not in own:
            return "not in the target's `workloads` list", "Add them, or exclude them under [[signoff.exclude]]."
        if attempts := self._evidence.at(place):
            furthest = max(reversed(attempts), key=lambda each: len(each.cell.items))
            fix = "Run it on a machine that can, and merge that store." if furthest.cell.status == "skipped" else ""
            return self._shortfall(furthest) or "", fix
        if self._evidence.on_any_items(place) or any(each.place == place for each in self._evidence.set_aside):
            return "measured only with other inputs, weights, files or packages", ""
        if shards := sorted({run.shard for run in self._evidence.runs if run.shard}):
            return f"not measured; the store has only shard {listed(shards)}", "Merge the rest, or run the cells."
        return "not measured", ""


def _distance(measured: Sighting) -> tuple[bool, bool]:
    return measured.cell.encoder_elsewhere, bool(measured.cell.placement and measured.cell.placement.emulated)
