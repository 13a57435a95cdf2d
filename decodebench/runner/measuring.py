"""One cell measured on this machine, whether the run began here or a cluster sent it."""

import traceback
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..errors import CannotMeasure, UsageError
from ..families.as_given import AsGiven
from ..families.base import Family, family_of
from ..families.inputs import Inputs
from ..judge.cell import judge_cell
from ..judge.reading import in_doubt
from ..measure.application import AppMeasurement
from ..measure.bench import Bench, Judge
from ..measure.measurement import Measurement
from ..measure.touched import Touched
from ..plan import Plan, Target
from ..schema import CellEvidence
from ..support.processes import raise_if_stopped
from ..targets.base import backend_of
from .surroundings import surroundings

Place = tuple[str, str]  # a cell's workload and target
JUDGE = Judge(in_doubt, judge_cell)


@dataclass(frozen=True)
class Measured:
    evidence: CellEvidence
    surroundings: str
    touched: Touched = field(default_factory=Touched)


@dataclass(frozen=True)
class Unmeasured:
    reason: str


def prepare_inputs(plan: Plan, places: list[Place], scratch: Path) -> dict[str, Inputs]:
    """Each workload's inputs. Audio features are computed for the workloads that a target can run here."""
    cases = [case for name, case in plan.cases.items() if any(name == workload for workload, _ in places)]
    families: dict[Path, Family] = {case.folder: family_of(case) for case in cases}
    inputs = {case.name: Inputs(case, scratch, families[case.folder]) for case in cases}
    for name, each in inputs.items():
        if any(workload == name and not backend_of(plan.targets[target]).obstacle() for workload, target in places):
            each.make_features()
    return inputs


def measure(bench: Bench, inputs: Inputs, target: Target) -> Measured | Unmeasured:
    kind = AppMeasurement if backend_of(target).inputs_type(inputs.family) is AsGiven else Measurement
    try:
        with _alone(bench) if backend_of(target).is_the_teams else nullcontext(bench) as its_bench:
            return Measured(kind(its_bench, inputs, target).run(), surroundings(), bench.sessions.take_touched())
    except UsageError:
        raise
    except Exception as error:
        raise_if_stopped()
        bench.close()
        return unmeasured(error)


@contextmanager
def _alone(bench: Bench) -> Iterator[Bench]:
    """Pauses all other work for a whole cell, since files opened by other work would be attributed to its worker."""
    with bench.turns.alone():
        yield replace(bench, turns=_AlreadyAlone())


class _AlreadyAlone:
    def working(self) -> AbstractContextManager[None]:
        return nullcontext()

    alone = working

    def give_way(self) -> None:
        raise_if_stopped()


def unmeasured(error: Exception) -> Unmeasured:
    """Turns an exception into one cell's error, so that a bug of ours costs only that cell, like a failed install."""
    if isinstance(error, CannotMeasure):
        return Unmeasured(str(error))
    traceback.print_exception(error)
    return Unmeasured(f"decodebench failed: {error!r}")
