"""What a verdict does not vouch for, and what its reader should know besides."""

from collections.abc import Callable, Iterator

from ..compare.sides import Sighting
from ..compare.strictness import eased
from ..schema import Cell, Tolerance
from ..support.text import counted, listed
from ..targets.base import BACKENDS
from .baseline import Baseline
from .evidence import Evidence
from .limits import is_merely_untested
from .objections import Objection, grouped
from .policy import ALLOWANCES, Exclusion
from .report import Failure, LimitCheck, Shipped, describe
from .terms import Terms

NO_BASE = "There is no base, so outputs, WER, speed, memory and size were compared with no earlier release"


def substitutes(measured: Sighting) -> Iterator[Objection]:
    """Objections to evidence that is indirect, such as a stand-in model's. Each blocks unless the policy allows it."""
    cell, place = measured.cell, measured.place
    if cell.encoder_elsewhere:
        fix = 'Set encoder = "arm" in the target, or use a device.'
        yield Objection("host-encoder", "Whisper's encoder ran on x86, not on ARM", place, fix=fix)
    if cell.model and cell.model.replaces:
        text = f"{cell.model.name} took the place of {cell.model.replaces}"
        yield Objection("stand-in", text, place, fix="Measure again where the model can be downloaded.")
    if cell.status == "pass" and (doubt := _doubt(measured)):
        yield Objection("unjudged-output", doubt, place, fix="The cell's notes say what would settle it.")


def _doubt(measured: Sighting) -> str | None:
    """Why nothing could settle whether the output is right."""
    cell, written = measured.cell, measured.run.suite.tolerances or {}
    if {"reference", "regret"} <= set(cell.unobserved) and cell.checks.get("transcript") != "passed":
        return "the tokens could be neither compared with the reference's nor replayed under it"
    if "regret" in cell.unobserved and cell.regret and (cell.twin or cell.regret.mean > Tolerance().mean_regret):
        return "the tokens are too few or too noisy to tell a fault from rounding"
    if "rivals" in cell.unobserved and cell.twin:
        return "the tokens suggest a fault, and are too few to be sure"
    # Beam search and emulated cells never get extra draws, and the default number of draws counts as enough.
    drawable = "beam-scores" not in cell.checks and not (cell.placement and cell.placement.emulated)
    stinted = "sampled_tokens" in written or not (cell.draws and cell.draws.tokens)
    if "sampling" in cell.unobserved and drawable and stinted:
        return "too few tokens were drawn and replayed to test the sampler"
    return None


def of_the_base(baseline: Baseline | None) -> list[str]:
    if baseline is None or not (baseline.sides or baseline.missing):
        return [NO_BASE]
    found = [("Changes in cells that the base did not have", place) for place in baseline.new]
    itself = (place for place, (old, new) in baseline.sides.items() if old[-1].run is new[-1].run)
    found += [("Any change, since this very run is also the base's", place) for place in itself]
    for place, cell in baseline.cells.items():
        if cell.latency and cell.latency.other_weights:
            found.append(("The speed of the base's weights, which are gone; its code was timed on today's", place))
        old = baseline.sides[place][0][-1]
        if old.run.from_git and (footprint := old.cell.footprint):
            files = [*footprint.target.files, *(() if footprint.fetched else footprint.checkpoint.files)]
            if names := [name for name in files if name not in footprint.committed]:
                found.append((f"Changes to {listed(names, 3)}: they are not in git, so the base ran today's", place))
    return [f"{text}: {describe(places)}" for text, places in grouped(found).items()]


def of_the_cells(chosen: list[Sighting], limits: list[LimitCheck], shipped: list[Shipped]) -> list[str]:
    shipping = {file.sha256 for file in shipped}

    def our_export(cell: Cell) -> bool:
        exported = cell.backend in BACKENDS and BACKENDS[cell.backend].exports and not cell.own_artifact
        return exported and not shipping & set(cell.artifacts.values())

    unseen = ", ".join(sorted({name for each in chosen for name in each.cell.unobserved}))
    conditions: dict[str, Callable[[Cell], object]] = {
        "Judged at the coarser precision that the runtime chose": lambda cell: cell.judged_at,
        "Emulation in place of a device": lambda cell: cell.placement and cell.placement.emulated,
        "decodebench's export in place of the file that ships": our_export,
        "A stand-in's weights, not OPT's": lambda cell: (
            cell.model and cell.model.name.startswith("standin:") and not cell.model.replaces
        ),
        "Invariants only, with no reference to compare tokens with": lambda cell: (
            cell.checks.keys().isdisjoint(("sampling", "transcript"))
            and any(item.reference_tokens is None for item in cell.items)
        ),
        f"Some of the checks {unseen}, which could not be observed": lambda cell: cell.unobserved,
        "Changes to what a server or a board runs: it cannot be hashed, so it is measured every time": lambda cell: (
            cell.identity is None and cell.backend in BACKENDS and cell.items and cell.footprint and not cell.own_code
        ),
        "Later changes to files of which the run holds no record": lambda cell: cell.footprint is None,
    }
    found = [(text, each.place) for text, holds in conditions.items() for each in chosen if holds(each.cell)]
    found += [(f"Errors within a widened tolerance ({text})", each.place) for each in chosen if (text := eased(each))]
    idle = filter(is_merely_untested, limits)
    found += [(f"{check.measure} ({check.detail})", (check.workload, check.target)) for check in idle]
    return [*_reach(chosen), *(f"{text}: {describe(places)}" for text, places in grouped(found).items())]


def _reach(chosen: list[Sighting]) -> Iterator[str]:
    """A caveat per model on untested context length: faults of caches, windows and rotary factors begin far in."""
    for model in dict.fromkeys(each.cell.model.name for each in chosen if each.cell.model):
        own = [each.cell.context for each in chosen if each.cell.model and each.cell.model.name == model]
        if longest := max(filter(None, own), key=lambda each: each.reached, default=None):
            of = f" of {longest.limit:,}" if longest.limit else ""
            yield f"Positions past {longest.reached:,}{of} in {model}'s context: the longest item went no further"


def of_the_policy(terms: Terms) -> list[str]:
    lines = list(map(_excluded, terms.policy.exclude))
    if terms.policy.ignore:
        lines.append(f"Changes to files that the policy ignores: {listed(terms.policy.ignore)}")
    if optional := [name for name in terms.suite.default_targets if name not in terms.targets]:
        lines.append(f"Targets that the policy does not require: {', '.join(optional)}")
    return lines


def remarks(evidence: Evidence, terms: Terms, failures: list[Failure]) -> list[str]:
    lines = []
    if outside := [(failure.workload, failure.target) for failure in failures if not failure.required]:
        lines.append(f"{counted(len(outside), 'finding')} outside what the policy requires: {describe(outside)}")
    if places := [each.place for each in evidence.set_aside if each.cell.status == "fail"]:
        lines.append(f"This revision also failed with other weights, files or packages: {describe(places)}")
    states = {place: {each.cell.status for each in evidence.at(place)} for place in evidence.places}
    if places := [place for place, own in states.items() if own >= {"pass", "fail"}]:
        lines.append(f"Runs of this release disagree, and a failure in any of them counts: {describe(places)}")
    for each in terms.policy.exclude:
        known = {item for workload in each.workloads for item in evidence.items.get(workload, ())}
        if known and (unknown := [item for item in each.items if item not in known]):
            lines.append(f"The policy excludes items that do not exist: {listed(unknown)}")
    if unknown := [name for name in terms.policy.allow if name not in ALLOWANCES]:
        lines.append(f"signoff.allow takes {', '.join(ALLOWANCES)}. Remove {listed(unknown, 12)}, which has no effect")
    if not evidence.revision.commit:
        why = "Git did not answer during the run" if evidence.revision.git_refused else "It was measured outside git"
        lines.append(f"{why}, so no commit is tied to this verdict")
    return lines


def _excluded(exclusion: Exclusion) -> str:
    what = f"{listed(exclusion.workloads)} on {exclusion.target or 'every target'}"
    if exclusion.items:
        what = f"{listed(exclusion.items)} of {what}"
    if exclusion.reason:
        what += f" ({exclusion.reason})"
    return f"Excluded: {what}"
