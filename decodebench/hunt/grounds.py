"""What a hunt runs on: its targets, and its models with their inputs."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import cast

from ..errors import CannotMeasure, UsageError
from ..families.base import family_of
from ..plan import Plan, Target, TimingPlan
from ..schema import Cell
from ..suite.file import Suite
from ..suite.planning import make_plan
from ..targets.base import backend_of
from .trials import Ground

DEFAULT_TARGET = "torch-cpu"
MOST_INPUTS, MOST_LIKELY = 16, 12
TEXT_CASES_A_CLIP = 4  # text has more options, and its cases cost less
LONG_CASES_A_CLIP = 0.25
SMALL_TIMEOUT_S = 60.0  # a small model decodes in milliseconds


def plan_hunt(suite: Suite, targets: Sequence[str], pins: Sequence[str], small: bool) -> tuple[Plan, list[str]]:
    """The hunt's plan, and a note for each target of the suite that cannot be hunted on."""
    plan = make_plan(suite, targets=targets or ([] if suite.targets else [DEFAULT_TARGET]), pins=pins)
    for workload, reason in plan.unavailable.items():
        raise CannotMeasure(f"{workload}: {reason}")
    unfit = {name: why for name, target in plan.targets.items() if (why := _unfit(target))}
    reasons = [f"{name} cannot be hunted on: {why}" for name, why in unfit.items()]
    if unfit and (targets or len(unfit) == len(plan.targets)):
        raise UsageError("\n".join(reasons))
    fit = {name: _impatient(target) if small else target for name, target in plan.targets.items() if name not in unfit}
    for package, pin in plan.pins.items():
        if not any(backend_of(target).uses(package) for target in fit.values()):
            raise UsageError(f"--with {pin}: none of {', '.join(fit)} uses {package}; name a target that does with -t")
    untimed = TimingPlan(samples=0, within_s=None, processes=1, items=0)
    cells = [(workload, target) for workload, target in plan.cells if target in fit]
    reference = replace(plan.reference, accepted=None, overruled_pins=False)  # nothing is accepted for drawn options
    return replace(plan, targets=fit, cells=cells, timing=untimed, reference=reference), reasons


def _unfit(target: Target) -> str | None:
    backend = backend_of(target)
    if not backend.takes_options:
        return "it chooses its own options"
    if backend.bakes_options_in:
        return "its file has the options baked in, so each case would need an export"
    obstacle = backend.obstacle()
    return obstacle.why if obstacle else None


def _impatient(target: Target) -> Target:
    return replace(target, keys=target.keys | {"timeout": SMALL_TIMEOUT_S})


def grounds_of(suite: Suite, plan: Plan) -> list[Ground]:
    """Each model with the first inputs of its workloads, and the targets that run it."""
    found = []
    for model in suite.models:
        cells = [(workload, target) for workload, target in plan.cells if suite.workloads[workload].model == model]
        cases = [plan.cases[name] for name in dict.fromkeys(workload for workload, _ in cells)]
        takers = (target for _, target in cells if cases[0].family in (_families(plan, target) or [cases[0].family]))
        if not (targets := list(dict.fromkeys(takers))):
            continue
        items = [(item, case.starts[item.id].prompt) for case in cases for item in case.items]
        clips = {(item.audio, item.part_s): item for item, _ in items if item.audio}
        prompts = {str(prompt): cast(list[int], prompt) for item, prompt in items if not item.audio}
        # The drawn options set the language and the prompt, and would invalidate any transcript.
        bare = [replace(clip, transcript=None, language=None, prompt=None) for clip in clips.values()]
        ground = Ground(model, family_of(cases[0]), targets, bare[:MOST_INPUTS], [*prompts.values()][:MOST_INPUTS])
        backends = [backend_of(plan.targets[target]) for target in targets]
        settings = [each for backend in backends for each in backend.hunted_settings]
        greedy = {"do_sample": False} if any(backend.serves for backend in backends) else {}
        found.append(replace(ground, settings=settings, greedy=greedy))
    if not found:
        raise UsageError(f"{', '.join(plan.targets)} takes none of the models of {suite.name}")
    return found


def _families(plan: Plan, target: str) -> tuple[str, ...] | None:
    return backend_of(plan.targets[target]).families


def shares_of(grounds: list[Ground], cases: int) -> list[int]:
    """Splits the cases among the models. Returns the running total at the end of each model's share."""
    weights = list(accumulate(map(_weight, grounds)))
    return [round(cases * weight / weights[-1]) for weight in weights]


def _weight(ground: Ground) -> float:
    return 1 if ground.clips else LONG_CASES_A_CLIP if ground.is_long else TEXT_CASES_A_CLIP


def with_likely_tokens(ground: Ground, plain: Iterable[Cell]) -> Ground:
    """Adds the tokens most frequent in the plain trials' cells, except Whisper's special ones, which no user bans."""
    items = [item for cell in plain for item in cell.items]
    counts = Counter(token for item in items for token in item.reference_tokens or item.tokens)
    end = min(ground.eos) if ground.clips else ground.family.vocabulary
    likely = [token for token, _ in counts.most_common() if token < end]
    others = (token for token in range(3, end) if token not in ground.eos)
    return replace(ground, likely=list(dict.fromkeys([*likely, *others]))[:MOST_LIKELY])
