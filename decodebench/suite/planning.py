"""From a suite, and what was chosen of it, to a plan."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from .. import environments
from ..environments import requirements, sources
from ..environments.reference import without_dependencies
from ..errors import CannotMeasure, UsageError
from ..families.base import Family
from ..plan import Case, Item, Pins, Plan, ReferencePlan, Target, TimingPlan
from ..precisions import tolerance_for
from ..schema import SuiteInfo
from ..schema.accepted import Accepted
from ..support.validation import suggest
from ..targets.base import backend_of, libraries
from . import accepted
from .cases import plan_case
from .file import Suite
from .items import read_items
from .models import find_model
from .shards import item_digests, share_of

SAMPLING_S = 1.0  # more samples from one process add little; more processes help


def make_plan(
    suite: Suite,
    *,
    targets: Sequence[str] = (),
    workloads: Sequence[str] = (),
    items: Sequence[str] = (),
    pins: Sequence[str] = (),
    shard: str | None = None,
) -> Plan:
    """The plan for the chosen cells. Checks every input, and fetches the models."""
    environments.look_again()
    cells, pinned = choose_cells(suite, targets, workloads), overrides(suite, pins)
    _require_in_use(suite, pinned, [*suite.default_targets, *targets])
    chosen = _read_inputs(suite, cells, items)
    digests = {name: item_digests(read_items(suite, name) if items else own) for name, own in chosen.items()}
    cells = [(workload, target) for workload, target in cells if chosen[workload]]
    if shard is not None:
        cells = share_of(cells, shard)
    reference = plan_reference(suite, accepted.read(suite))
    cases, unavailable = plan_cases(suite, {workload: chosen[workload] for workload, _ in cells})
    return Plan(
        suite=suite_info(suite, digests),
        suite_file=suite.file,
        suite_digest=suite.digest,
        project=suite.project,
        pins=pinned,
        cells=cells,
        cases=cases,
        unavailable=unavailable,
        targets={name: plan_target(suite, name, pinned) for name in dict.fromkeys(target for _, target in cells)},
        reference=reference,
        timing=plan_timing(suite),
        shard=shard,
        sampled_tokens=suite.tolerances.sampled_tokens,
        python=suite.python,
    )


def choose_cells(suite: Suite, targets: Sequence[str] = (), workloads: Sequence[str] = ()) -> list[tuple[str, str]]:
    """The chosen (workload, target) pairs, ordered by target and then model, so that one load serves neighbours."""
    for name in workloads:
        if name not in suite.workloads:
            raise UsageError(f"{suite.name} has no workload {name!r}; {suggest(name, suite.workloads)}")
    models = list(suite.models)
    chosen = [name for name in suite.workloads if name in workloads or not workloads]
    chosen.sort(key=lambda name: models.index(suite.workloads[name].model))
    cells = []
    for target in dict.fromkeys(targets or suite.default_targets):
        own = suite.target(target).workloads
        cells += [
            (each, target) for each in chosen if (own is None or each in own) and suite.workloads[each].is_for(target)
        ]
        if targets and own is not None and not any(name == target for _, name in cells):
            raise UsageError(f"the target {target} runs only {', '.join(own or ())}; choose among those with -w")
    if not cells:
        raise UsageError("no target runs the workloads chosen")
    return cells


def overrides(suite: Suite, pins: Sequence[str]) -> Pins:
    if suite.python:
        return sources.overrides_met_by(suite.python, pins)
    named = (name for target in suite.targets.values() for name in suite.target_pins(target))
    return sources.overrides(pins, libraries(), named)


def _require_in_use(suite: Suite, pinned: Pins, targets: Sequence[str]) -> None:
    """Raises for a pin that no target uses. Unchosen targets count, since partial runs make up one revision."""
    backends = [backend_of(plan_target(suite, name, pinned)) for name in targets] if pinned else []
    for package, pin in pinned.items():
        if not any(each.runs_theirs or each.uses(package) for each in backends):
            raise UsageError(f"--with: no target of {suite.name} uses {package}, so {pin} would test nothing")


def suite_info(suite: Suite, item_digests: dict[str, dict[str, str]]) -> SuiteInfo:
    return SuiteInfo(
        name=suite.name,
        path=suite.known_as,
        built_in=suite.built_in,
        workloads=list(suite.workloads),
        targets=list(suite.default_targets),
        target_workloads={name: keys.workloads or [] for name, keys in suite.targets.items()},
        items=item_digests,
        timed_items=suite.timing.items,
        tolerances=suite.tolerances.written,
        python=_from_home(suite.python) if suite.python else None,
        python_key=environments.existing(suite.python).key if suite.python else None,
    )


def plan_target(suite: Suite, name: str, pinned: Pins) -> Target:
    keys = suite.target(name)
    own_pins = suite.target_pins(keys)
    on_a_board = getattr(keys, "launch", None)
    pins = own_pins | pinned
    paths = {key: str(suite.path(written)) for key in keys.paths if (written := getattr(keys, key))}
    written = keys.model_dump(exclude_unset=True, by_alias=True)
    if suite.python and not on_a_board:
        paths["python"], written["python"] = str(suite.python), _from_home(suite.python)
    target = Target(
        name=name,
        backend=keys.backend,
        keys=keys.model_dump(by_alias=True) | paths,
        written=written,
        pins=pins,
        added={},
        tolerances=suite.tolerances.written,
        project=suite.project,
        python=suite.python,
    )
    backend = backend_of(target)
    if backend.runs_theirs or on_a_board:
        added = set(own_pins)
    else:
        added = {package for package in requirements.parse(keys.pins) if not backend.holds(package)}
    return replace(target, added={package: pin for package, pin in pins.items() if package in added})


def plan_reference(suite: Suite, file: Accepted | None) -> ReferencePlan:
    wanted = requirements.parse(suite.reference.pins, "reference.with")
    pins = requirements.parse(file.pins) if file else wanted
    python = suite.python or (suite.path(suite.reference.python) if suite.reference.python else None)
    return ReferencePlan(
        pins=wanted | without_dependencies(pins, wanted) if python else pins,
        device=suite.reference.device,
        timeout=suite.reference.timeout,
        tie=tolerance_for("fp32", suite.tolerances.written).worst_regret,
        accepted=file,
        accepted_name=accepted.path_of(suite).name,
        overruled_pins=any(requirements.exact_version(pin) and pins.get(name) != pin for name, pin in wanted.items()),
        python=python,
    )


def plan_timing(suite: Suite) -> TimingPlan:
    """The timing plan. Unless the suite sets `samples`, slow decodes get fewer, as each averages over the noise."""
    named = "samples" in suite.timing.model_fields_set
    return TimingPlan(**suite.timing.model_dump(), within_s=None if named else SAMPLING_S)


def plan_cases(suite: Suite, items: dict[str, list[Item]]) -> tuple[dict[str, Case], dict[str, str]]:
    """The case of each workload, and the reason for each workload whose model is unavailable."""
    found: dict[str, Family | CannotMeasure] = {}
    cases, unavailable = {}, {}
    for name, own in items.items():
        workload = suite.workloads[name]
        if workload.model not in found:
            try:
                found[workload.model] = find_model(suite, workload.model)
            except CannotMeasure as error:
                found[workload.model] = error
        model = found[workload.model]
        if isinstance(model, Family):
            cases[name] = plan_case(name, workload, model, own)
        else:
            unavailable[name] = str(model)
    return cases, unavailable


def _from_home(path: Path) -> str:
    """The path with `~` for the home folder, so that a shared store does not reveal the user's name."""
    return f"~/{path.relative_to(Path.home())}" if path.is_relative_to(Path.home()) else str(path)


def _read_inputs(suite: Suite, planned: list[tuple[str, str]], wanted: Sequence[str]) -> dict[str, list[Item]]:
    """The wanted items of each planned workload. All workloads' problems are reported in one error."""
    inputs, problems = {}, []
    for name in dict.fromkeys(workload for workload, _ in planned):
        try:
            inputs[name] = read_items(suite, name)
        except UsageError as error:
            problems += str(error).splitlines()
    if problems:
        raise UsageError("\n".join(dict.fromkeys(problems)))
    known = [item.id for items in inputs.values() for item in items]
    for unknown in set(wanted) - set(known):
        raise UsageError(f"--item: no item {unknown!r}; {suggest(unknown, list(dict.fromkeys(known))[:20])}")
    return {
        name: _with_batch_mates(items, wanted, suite.workloads[name].batch_size) if wanted else items
        for name, items in inputs.items()
    }


def _with_batch_mates(items: list[Item], wanted: Sequence[str], size: int) -> list[Item]:
    """The wanted items with the rest of their batches, since padding from neighbours can change a result."""
    batches = {at // size for at, item in enumerate(items) if item.id in wanted}
    return [item for at, item in enumerate(items) if at // size in batches]
