"""Whether a required cell was measured in full, and if not, how to fill the gap."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache as remember

from ..compare.sides import Place, Sighting
from ..store.listing import Listing
from ..support.folders import matches
from ..support.text import command, counted, listed
from .candidate import ReleaseCandidate
from .report import Reason
from .terms import Terms


class Coverage:
    def __init__(self, candidate: ReleaseCandidate, terms: Terms, listing: Listing) -> None:
        self._candidate, self._terms, self._listing = candidate, terms, listing
        self._is_sound = remember(listing.store.has_trace)
        self.required = terms.required
        # Items of several runs are never stitched together: batches and int8's floor need them all at once.
        self.complete: dict[Place, list[Sighting]] = {
            place: [each for each in candidate.at(place) if not self.shortfall(each)] for place in self.required
        }

    def chosen(self, place: Place) -> Sighting | None:
        """The complete cell that stands for the others: the one nearest to a real device, then the latest."""

        def distance(each: Sighting) -> tuple[bool, bool]:
            return each.cell.encoder_elsewhere, bool(each.cell.placement and each.cell.placement.emulated)

        return min(reversed(self.complete.get(place, [])), key=distance, default=None)

    def items(self, place: Place) -> list[str]:
        excluded = self._terms.policy.excluded_items(*place)
        return [item for item in self._candidate.items.get(place[0], {}) if item not in excluded]

    def missing_items(self, measured: Sighting) -> list[str]:
        decoded = {item.id for item in measured.cell.items}
        return [item for item in self.items(measured.place) if item not in decoded]

    def shortfall(self, measured: Sighting) -> str | None:
        cell, wanted = measured.cell, set(self.items(measured.place))
        if cell.status in ("error", "skipped"):
            return f"{cell.status}: {cell.reason}"
        if not measured.item_digests or not (cell.model and cell.model.digest and cell.placement):
            return "its run does not record which inputs and weights were measured, or where"
        if not wanted:
            return "every item is excluded; exclude the workload instead"
        if missing := self.missing_items(measured):
            return f"{len(missing)} of {counted(len(wanted), 'item')} not decoded ({listed(missing)})"
        unsteady = cell.footprint.unsteady if cell.footprint else []
        if changed := [name for name in unsteady if not matches(name, self._terms.policy.ignore)]:
            return f"changed while the run went on: {listed(changed)}"
        if cell.cut_short:
            return cell.cut_short
        if (cell.status == "fail" or "failed" in cell.checks.values()) and not any(f.fails for f in cell.findings):
            return "its record is damaged: it failed, but holds no finding"
        if not cell.checks:
            return "its record is damaged: it lists no checks"
        for item in (item for item in cell.items if item.id in wanted):
            lost = not item.traces or (item.reference_tokens is not None and not item.reference_traces)
            if lost or not all(map(self._is_sound, (*item.traces, *item.reference_traces))):
                return f"a trace of item {item.id} is missing or damaged"
        return None

    def gaps(self) -> list[Reason]:
        if not self.required:
            return [Reason(effect="incomplete", text="the policy excludes every cell", fix="Require at least one.")]
        alike: dict[tuple[str, str, str], list[Place]] = defaultdict(list)
        unlisted = [place for place in self.required if not self.complete[place] and self._is_unlisted(*place)]
        for place in self.required:
            if not self.complete[place] and place not in unlisted:
                alike[place[1], *self._gap(place)].append(place)
        commit = self._candidate.revision.commit
        at_commit = f" Measure at commit {commit[:10]}." if commit else ""
        gaps = [
            Reason(
                effect="incomplete",
                text=text,
                places=places,
                fix=(fix + at_commit).strip(),
                command=self.command(places),
            )
            for (_, text, fix), places in alike.items()
        ]
        if unlisted:
            fix = "Exclude them by name under [[signoff.exclude]], or add them to the list and measure the suite again."
            text = "not in the target's `workloads` list"
            gaps.append(Reason(effect="incomplete", text=text, places=unlisted, fix=fix))
        return gaps

    def command(self, places: Iterable[Place] = ()) -> str:
        """Measures these cells, or the whole suite, for the candidate's revision."""
        places = list(places)
        workloads = list(dict.fromkeys(workload for workload, _ in places))
        options = [("--target", target) for target in dict.fromkeys(target for _, target in places)]
        if len(workloads) < len(self._terms.workloads):
            options += [("--workload", name) for name in workloads]
        options += [("--with", pin) for pin in self._candidate.revision.pins]
        return command("run", self._terms.name, options=options, store=self._listing.store.folder)

    def _gap(self, place: Place) -> tuple[str, str]:
        """What is wrong, and what to do before the command."""
        if attempts := self._candidate.at(place):
            furthest = max(reversed(attempts), key=lambda each: len(each.cell.items))
            fix = "Run it on a machine that can, and merge that store." if furthest.cell.status == "skipped" else ""
            return self.shortfall(furthest) or "", fix
        if others := self._candidate.all_at(place):
            differences = dict.fromkeys(what for each in others for what in self._candidate.differences(each))
            return f"measured only with other {' or '.join(differences)}", ""
        if lost := self._lost_shards():
            return f"not measured; the store lacks shard {listed(lost)}", "Merge the missing store, or run the cells."
        if self._listing.with_cell(*place):
            return "measured only on another revision", ""
        return "not measured", ""

    def _lost_shards(self) -> list[str]:
        held = {run.shard for run in self._candidate.runs if run.shard}
        written_counts = (shard.partition("/")[2] for shard in held)
        counts = sorted({int(count) for count in written_counts if count.isdecimal()})
        expected = (f"{at}/{count}" for count in counts for at in range(1, count + 1))
        return [shard for shard in expected if shard not in held]

    def _is_unlisted(self, workload: str, target: str) -> bool:
        own = self._terms.targets[target].workloads
        return own is not None and workload not in own
