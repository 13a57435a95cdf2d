"""What a cell's workers reported: their packages, files, arithmetic and device."""

import platform
from typing import Any

from ..environments.interpreters import require_imported
from ..schema import Placement
from ..targets.base import Launch
from ..targets.launcher import Launcher
from .arithmetic import judged_at, really_ran
from .reference import Reference
from .sessions import Session


class Facts:
    def __init__(self, launcher: Launcher, reference: Reference) -> None:
        self._backend, self._family, self._reference = launcher.backend, launcher.inputs.family, reference
        self.fields: dict[str, Any] = {}  # of CellFacts
        self.load_s = 0.0
        self.fresh = False  # a reply came from a worker, and not from the cache
        self.nodes: dict[str, dict[str, int]] = {}

    @property
    def placement(self) -> Placement:
        placement: Placement = self.fields["placement"]
        return placement

    @property
    def shares_the_references_code(self) -> bool:
        """Whether the reference has the target's transformers from a team's interpreter. Our own pins are trusted."""
        if not (self._reference.plan.python and "reference" in self.fields):
            return False
        own, theirs = self.fields["versions"], self.fields["reference"].versions
        return "transformers" in own and own["transformers"] == theirs.get("transformers")

    def note_arithmetic(self, session: Session) -> None:
        """Records the worker's arithmetic, and the precision to judge at if that is coarser than the declared one."""
        if "arithmetic" in self.fields or not session.facts.get("arithmetic"):
            return
        self.fields["arithmetic"] = arithmetic = really_ran(session.facts["arithmetic"])
        declared = self._backend.keys.computes_in
        if (coarser := judged_at(declared, arithmetic)) != declared:
            self.fields["judged_at"] = coarser

    def note(self, session: Session) -> None:
        """Records a session's facts. Raises CannotMeasure if the worker is not what the target declares."""
        launch, facts = session.launch, session.facts
        if not facts:
            return
        self._backend.require_architecture(facts["arch"])
        if self._backend.runs_theirs:
            require_imported(facts["versions"], self._backend.pins_of_the_worker)
        self.load_s = facts["load_s"]
        self.fields |= {
            "versions": launch.exporter_versions
            | self.fields.get("versions", {})
            | facts["versions"]
            | launch.programs,
            "exporter_versions": launch.exporter_versions,
            "artifacts": self._all_artifacts(launch),
            "own_artifact": launch.own_artifact,
            "placement": self._placement(launch, facts),
            "reference": self._reference.info,
        }

    def _all_artifacts(self, launch: Launch) -> dict[str, str]:
        """The artifacts of all launches. Repeated names get a number: whole-generate files for languages share one."""
        known: dict[str, str] = self.fields.get("artifacts", {})
        new = {name: digest for name, digest in launch.artifacts.items() if digest not in known.values()}
        return known | {f"{name} ({len(known) + 1})" if name in known else name: digest for name, digest in new.items()}

    def _placement(self, launch: Launch, facts: dict[str, Any]) -> Placement:
        parts = {"decoder": facts["arch"]}
        if self._family.has_encoder:
            parts = {"encoder": platform.machine() if launch.encoder else facts["arch"], **parts}
        environment = launch.environment
        return Placement(
            arch=facts["arch"],
            device="cuda and cpu" if facts["device"] != "cpu" and "cpu" in self.nodes else facts["device"],
            nodes=self.nodes,
            parts=parts,
            emulated=environment.emulated,
            core=launch.core,
            remote=environment.remote,
            reused=environment.emulated and not self.fresh,
        )
