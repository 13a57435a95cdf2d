"""The launches of one cell."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from ..environments import memory
from ..errors import Refused, Unsupported
from ..families.inputs import Inputs, Segment
from ..plan import Target
from ..support.folders import repository_of
from .base import Launch, backend_of
from .exports import Exporter
from .named_files import named_by


class Launcher:
    """Launches a target. Its `inputs` are the case adapted to the runtime. Cases of one model may share `launches`."""

    def __init__(
        self,
        target: Target,
        inputs: Inputs,
        before_export: Callable[[], None] = lambda: None,
        launches: dict[str, Launch] | None = None,
    ) -> None:
        self.backend, family = backend_of(target), inputs.family
        self._exporter = Exporter(family, target.pins, before_export, target.python)
        takes = self.backend.families
        if takes and family.name not in takes:
            kind = family.checkpoint.config.get("model_type")
            case = replace(inputs.case, obstacle=f"{self.backend.name} has no {kind} model")
        else:
            case = self.backend.adapt_to_files(inputs.case, self._exporter)
            if case.obstacle and case is not inputs.case:  # a skipped cell keeps no adaptations
                case = replace(inputs.case, obstacle=case.obstacle)
        if self.backend.blurs_stops and case.options.num_beams > 1 and len(case.options.eos_token_id) > 1:
            case = replace(case, blurs_stops=True)
        kind = self.backend.inputs_type(family)
        if case.concurrency > 1 and not self.backend.serves:
            case = replace(case, notes=[*case.notes, "concurrency has no effect, since this target is no server"])
        self.inputs = inputs if case is inputs.case else kind(case, inputs.scratch, family)
        self._made = {} if launches is None else launches

    @property
    def launches(self) -> list[Launch]:
        """The launches made so far."""
        return list(self._made.values())

    def raise_any_obstacle(self) -> None:
        """Raises Unsupported if the cell is known not to run, before any work is done for it."""
        obstacle = self.backend.obstacle()
        if why := self.inputs.case.obstacle or (obstacle and obstacle.why):
            raise (obstacle.error if obstacle else Unsupported)(why)

    def launch(self, batch: list[Segment]) -> Launch:
        baked = self.backend.baked_in(batch)
        if self.inputs.case.obstacle or baked not in self._made:
            self.raise_any_obstacle()
            if self.inputs.case.call is not None and self.backend.keys.features:
                raise Refused(f"{self.backend.name} makes its own features, which are checked; remove `features`")
            self.backend.require_pins_in_use()
            if self.backend.own_interpreter():
                self.backend.environment()  # an unfit one is refused before any export
            need = self.backend.need(self.inputs.family.checkpoint)
            memory.require(need)  # before anything is installed or exported for it
            launch = self.backend.launch(self._exporter, self.inputs, batch)
            keys = self.backend.keys
            front_end = Path(keys.features) if keys.features and self.inputs.family.has_encoder else None
            packages = None if self.backend.runs_theirs else tuple(filter(self.backend.uses, self.backend.target.pins))
            launch = replace(launch, threads=keys.threads, front_end=front_end, need=need, packages=packages)
            self._made[baked] = self._with_watching(launch)
        return self._made[baked]

    def _with_watching(self, launch: Launch) -> Launch:
        """Tracks the files the team's code opens. Our adapters and environments load only what the launch names."""
        if launch.environment.remote or not self.backend.runs_theirs:
            return launch
        target = self.backend.target
        places = (repository_of(target.project), self.inputs.family.checkpoint.folder, *named_by(target))
        return replace(launch, watched=True, places=places if self.backend.is_the_teams else ())
