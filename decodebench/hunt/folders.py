"""A fault's folder: a suite that fails, a script, and a report for the maintainers."""

import json
import os
import shutil
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import tomlkit

from ..judge.base import CHECKS
from ..plan import Item, Plan
from ..schema.hunts import MODEL, HuntedFault
from ..suite.file import Suite
from ..targets.base import backend_of
from .scripts import Script
from .templating import render
from .trials import Trial

SUITE, SCRIPT, REPORT = "decodebench.toml", "reproduce.py", "report.md"


@dataclass(frozen=True)
class Catch:
    """A fault, with all that its folder is made from."""

    fault: HuntedFault
    trial: Trial
    checks: list[str]  # the checks that it failed
    script: Script | None = None


@dataclass(frozen=True)
class Folders:
    suite: Suite
    plan: Plan
    small: bool  # the built-in models and clips are copied, and a suite's are pointed to

    def write_all(self, catches: list[Catch], top: Path) -> list[HuntedFault]:
        """Writes a numbered folder for each fault, skipping numbers in use. Returns the faults with their paths."""
        free = (folder for number in count(1) if not (folder := top / str(number)).exists())
        faults = []
        for catch, folder in zip(catches, free, strict=False):
            self._write(catch, folder)
            paths = {"suite": folder / SUITE, "script": folder / SCRIPT, "report": folder / REPORT}
            faults.append(catch.fault.model_copy(update={key: str(path) for key, path in paths.items()}))
        return faults

    def _write(self, catch: Catch, folder: Path) -> None:
        fault, trial = catch.fault, catch.trial
        folder.mkdir(parents=True)
        model, expression = self._model(trial, folder)
        if trial.ground.clips:
            lines = [json.dumps(self._clip(clip, folder)) + "\n" for clip in trial.inputs]
            (folder / "clips.jsonl").write_text("".join(lines))
        (folder / SUITE).write_text(tomlkit.dumps(self._tables(catch, model, folder)), "utf-8")
        if catch.script:
            catch.script.write(folder / SCRIPT, expression, self.small)
        else:
            script = render("through_decodebench.py", kind=fault.kind, message=fault.finding.message)
            (folder / SCRIPT).write_text(script, "utf-8")
        report = render(
            "report.md",
            fault=fault,
            model=f"a small seeded {fault.model}, in the folder {MODEL}" if self.small else model["source"],
            clips=bool(trial.ground.clips),
            expected=" ".join(CHECKS[name].__doc__ or "" for name in catch.checks),
            verdict=_verdict(fault),
        )
        (folder / REPORT).write_text(report, "utf-8")

    def _model(self, trial: Trial, folder: Path) -> tuple[dict[str, str], str]:
        """The model as a suite's table and as a Python expression. A built-in model is copied into the folder."""
        model, files = self.suite.models[trial.ground.name], trial.ground.family.checkpoint
        if self.small:
            shutil.copytree(files.folder, folder / MODEL)
            return {"source": MODEL}, f"here / {MODEL!r}"
        relative = _relative(files.folder, folder)
        if self.suite.path(model.source).is_dir():
            return {"source": relative}, f"here / {relative!r}"
        if files.name.startswith("standin:"):
            return {"source": files.name}, f"here / {relative!r}"
        revision = f", revision={model.revision!r}" if model.revision else ""
        return model.model_dump(exclude_none=True), f"{model.source!r}{revision}"

    def _clip(self, clip: Item, folder: Path) -> dict[str, Any]:
        assert clip.audio
        path = Path(shutil.copy(clip.audio, folder)) if self.small else clip.audio
        start, end = clip.part_s or (0, None)
        part = {"offset": start, "duration": end and end - start}
        return {"audio": _relative(path, folder)} | {key: value for key, value in part.items() if value}

    def _tables(self, catch: Catch, model: dict[str, str], folder: Path) -> dict[str, Any]:
        trial, target = catch.trial, catch.trial.on(self.plan.targets[catch.fault.target])
        backend = backend_of(target)
        keys = {"backend": target.backend, **target.written}
        keys |= {key: _relative(Path(target.keys[key]), folder) for key in backend.keys.paths if key in keys}
        keys["with"] = [pin for name, pin in target.pins.items() if name not in self.plan.pins or backend.uses(name)]
        if catch.fault.kind == "timeout":
            keys["timeout"] = target.keys["timeout"]
        tolerances = self.suite.tolerances.written
        tables = {
            "models": {trial.ground.name: model},
            "workloads": {"fault": trial.workload().model_dump(exclude_defaults=True)},
            "targets": {target.name: {key: value for key, value in keys.items() if _belongs(key, value)}},
            "reference": {"with": list(self.plan.reference.pins.values())} if self.plan.reference.pins else {},
            "tolerances": tolerances | ({"sampled_tokens": trial.draws} if trial.options.get("do_sample") else {}),
            "timing": {"samples": 0},
        }
        return {name: table for name, table in tables.items() if table}


def _belongs(key: str, value: Any) -> bool:
    """Whether to write this target key in the fault's suite. `requirements` is already merged into its pins."""
    return key not in ("workloads", "requirements") and value not in (None, [])


def _relative(path: Path, folder: Path) -> str:
    return os.path.relpath(path, folder.resolve())


def _verdict(fault: HuntedFault) -> str:
    """A sentence for the report on whether the target or the reference is wrong."""
    reference = next((side for side in fault.sides if side.name == "the reference"), None)
    if not any(side.broke for side in fault.sides if side is not reference):
        if reference and reference.broke:
            return "The reference breaks a rule, and the target's decodes break none by themselves."
        return "No decode breaks a rule by itself: the fault shows only in holding one against another."
    return "The reference breaks a rule too." if reference and reference.broke else "The target breaks a rule."
