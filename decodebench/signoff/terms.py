"""Finds the suite that a release is held to, and resolves it to plain data. No other part of sign-off sees a Suite."""

import os
from dataclasses import dataclass
from pathlib import Path

from ..compare.sides import Place
from ..defaults import DEFAULT_FILE
from ..errors import UsageError
from ..schema import Run
from ..store import Store
from ..suite.file import BUILT_IN, Suite, load_suite
from ..suite.items import read_items
from ..suite.shards import item_digests
from ..suite.target_keys import built_in_targets
from .policy import Policy, validated_policy


@dataclass(frozen=True)
class WorkloadTerms:
    model: str  # its key in the suite
    checkpoint: Path  # holds no weights unless the model is a local folder
    # By id, as the items are now. Empty if they cannot be read; None if this machine lacks them or none is required.
    item_digests: dict[str, str] | None


@dataclass(frozen=True)
class TargetTerms:
    own_file: Path | None  # the user's artifact or plugin
    workloads: list[str] | None  # None for all


@dataclass(frozen=True)
class Terms:
    """What a suite asks of a release."""

    name: str  # as `decodebench run` takes it
    file: Path
    project: Path
    digest: str
    policy: Policy
    workloads: dict[str, WorkloadTerms]
    targets: dict[str, TargetTerms]  # the required ones
    optional_targets: list[str]  # those that the suite runs and the policy does not require
    required: list[Place]


def read_policy(suite: Suite) -> Policy:
    return validated_policy(suite.signoff, suite.name, list(suite.workloads), list(suite.targets | built_in_targets()))


def terms_of(suite: Suite) -> Terms:
    policy = read_policy(suite)
    targets = {name: _target_terms(suite, name) for name in policy.require or suite.default_targets}
    required = [
        (workload, target)
        for workload in suite.workloads
        for target in targets
        if not policy.excludes(workload, target)
    ]
    required_workloads = {workload for workload, _ in required}
    workloads = {
        name: WorkloadTerms(
            model=workload.model,
            checkpoint=suite.path(suite.models[workload.model].source),
            item_digests=_current_items(suite, name) if name in required_workloads else None,
        )
        for name, workload in suite.workloads.items()
    }
    return Terms(
        name=suite.name,
        file=suite.file,
        project=suite.project,
        digest=suite.digest,
        policy=policy,
        workloads=workloads,
        targets=targets,
        optional_targets=[name for name in suite.default_targets if name not in targets],
        required=required,
    )


def terms_named_by(runs: list[Run], store: Store) -> Terms:
    """Of the suite that the runs name. With no runs, of the default suite."""
    return terms_of(_find_suite(runs, store) if runs else load_suite(to_run=False))


def suite_file(store: Store, name: str, from_store: str | None, built_in: bool) -> Path:
    """What tells one suite from another, whatever edits it has had. It need not exist."""
    if built_in:
        return (BUILT_IN / f"{name}.toml").resolve()
    beside = store.folder.resolve() / (from_store or "")
    return (beside if beside.is_file() else Path(name)).resolve()


def _find_suite(runs: list[Run], store: Store) -> Suite:
    """As seen from the store or from here; of several files, the one that was measured."""
    info, measured_digest = runs[-1].suite, runs[-1].revision.suite_digest
    if info.built_in:
        built_in = load_suite(BUILT_IN / f"{info.name}.toml", to_run=False)
        return built_in.model_copy(update={"built_in": True})
    beside = [store.folder.resolve() / run.suite.from_store for run in reversed(runs) if run.suite.from_store]
    paths = dict.fromkeys(Path(os.path.normpath(path.absolute())) for path in (*beside, Path(info.name)))
    edited = []
    for path in filter(Path.is_file, paths):
        suite = load_suite(os.path.relpath(path), to_run=False)
        if suite.digest == measured_digest:
            return suite
        edited.append(suite)
    if not edited:
        raise UsageError(
            f"the run's suite, {info.name}, holds the policy but is not to be found from here; "
            f"name it with --suite, as in --suite path/to/{DEFAULT_FILE}"
        )
    return edited[0]


def _target_terms(suite: Suite, name: str) -> TargetTerms:
    target = suite.target(name)
    written = target.own_file
    return TargetTerms(own_file=suite.path(written) if written else None, workloads=target.workloads)


def _current_items(suite: Suite, name: str) -> dict[str, str] | None:
    workload = suite.workloads[name]
    source = workload.inputs or workload.prompts
    if isinstance(source, str) and not suite.path(source).exists():
        return None
    try:
        return item_digests(read_items(suite, name))
    except UsageError:
        return {}
