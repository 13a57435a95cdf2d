"""Turns groups of failing trials into faults that can be reported."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..judge.base import checks_finding
from ..plan import Plan
from ..schema.hunts import HuntedFault, Sign
from ..support import cache
from .crew import Hand, Result
from .folders import Catch
from .groups import Group
from .scripts import candidates_for, first_that_fails
from .sides import sides_of


def catch_of(group: Group, elsewhere: Sequence[Result] = ()) -> Catch:
    """The fault that a group shows, without a script. It needs no worker, so it works after Ctrl-C too."""
    result, finding, symptom = group.smallest, group.finding, group.symptom
    fault = HuntedFault(
        kind=finding.kind,
        target=symptom.target,
        model=result.trial.ground.name,
        options=result.trial.written,
        inputs=result.trial.named_inputs,
        finding=finding.model_copy(update={"reproduce": ""}),
        sides=sides_of(result, finding, list(elsewhere)),
        versions=result.cell.versions,
        shrunk=group.shrunk,
    )
    failed = [name for name, state in result.cell.checks.items() if state == "failed"]
    checks = [name for name in failed if name in checks_finding(finding.kind)]
    return Catch(fault, result.trial, checks)


def catches_of(groups: list[Group], plan: Plan, hand: Hand) -> list[Catch]:
    """The faults of groups that share a model and target, with the other targets' decodes and a tested script."""
    trial, target = groups[0].smallest.trial, groups[0].symptom.target
    candidates = [candidates_for(each, hand, plan.targets[target]) for each in groups]
    with tempfile.TemporaryDirectory() as folder:
        model = trial.ground.family.checkpoint.folder
        scripts = first_that_fails(candidates, model, hand.launch(trial, target), Path(folder))
    catches = []
    for group, script in zip(groups, scripts, strict=True):
        others = (name for name in trial.ground.targets if name != target)
        catch = catch_of(group, [hand.attempt(group.smallest.trial, other) for other in others])
        fault = catch.fault.model_copy(update={"script_shows_it": script is not None})
        catches.append(replace(catch, fault=fault, script=script))
    return catches


def with_others(catch: Catch, group: Group, others: list[Group]) -> Catch:
    """The catch with the signs and case counts of all the groups that share its cause."""
    signs = [
        Sign(
            kind=each.finding.kind,
            options=each.smallest.trial.written,
            message=each.finding.message,
            symptom=cache.digest(each.symptom.target, each.symptom.kind, each.symptom.detail),
            trigger=sorted(each.trigger),
            name=each.symptom.name,
            model=each.smallest.trial.ground.name,
            inputs=each.smallest.trial.named_inputs,
        )
        for each in (group, *others)
    ]
    cases = sum(each.cases for each in (group, *others))
    return replace(catch, fault=catch.fault.model_copy(update={"signs": signs, "cases": cases}))
