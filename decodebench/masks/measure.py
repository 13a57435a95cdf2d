"""Build, convert, run and scan each case on each target."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from .. import environments
from ..environments import Environment, arm
from ..environments.workers import Worker, code_digest
from ..errors import CannotMeasure, Fault, Unsupported
from ..plan import Pins
from ..scan import UnreadableModel, scan_file
from ..schema import MaskResult
from ..support import cache, progress
from .cases import MaskCase
from .targets import Converter, MaskTarget
from .verdict import outcome_of

_TIMEOUT_S = 300  # the first call also imports the framework


class _Died(Fault):
    """The framework or runtime took its process down, or hung."""


class _Station:
    """An environment with a worker that starts when first needed, and again after a crash."""

    def __init__(self, ensure: Callable[[], Environment]) -> None:
        self._ensure = ensure
        self._environment: Environment | Exception | None = None
        self._worker: Worker | None = None

    @property
    def environment(self) -> Environment:
        if self._environment is None:
            try:
                self._environment = self._ensure()
            except (CannotMeasure, Unsupported) as error:
                self._environment = error  # one failed install answers for every case
        if isinstance(self._environment, Exception):
            raise self._environment.with_traceback(None)
        return self._environment

    def task(self, name: str, **arguments: Any) -> Any:
        worker = self._worker = self._worker or Worker(self.environment, threads=1)
        try:
            return worker.call("task", _TIMEOUT_S, name=f"masks.{name}", arguments=arguments)
        except Fault as fault:
            if worker.alive:
                raise
            raise _Died(str(fault).partition(":")[0], fault.timed_out) from None  # the stack after it is ours
        finally:
            if not worker.alive:
                self.close()

    def versions(self) -> dict[str, str]:
        return self._worker.call("versions") if self._worker else {}

    def close(self) -> None:
        if self._worker:
            self._worker.close()
        self._worker = None


def measure_masks(targets: Sequence[MaskTarget], cases: Sequence[MaskCase], pins: Pins) -> list[MaskResult]:
    """One result for every combination that exists. Conversions are cached; every run is made anew."""
    results = []
    for target in targets:
        own = [case for case in cases if target.has(case)]
        with _stations(target, pins) as stations, progress.bar(f"Masks on {target.name}", len(own)) as advance:
            for case in own:
                results.append(_measure_one(target, case, *stations))
                advance()
    return results


@contextmanager
def _stations(target: MaskTarget, pins: Pins) -> Iterator[tuple[_Station, _Station]]:
    """Where the target's graphs run, and where they are converted."""
    builder = target.converter.environment if target.converter else target.environment
    # Only the TensorFlow graphs use transformers, so its pin should not put the others out of range.
    if builder != "tensorflow":
        pins = {package: pin for package, pin in pins.items() if package != "transformers"}

    def runner() -> Environment:
        if target.backend == "tflite-arm":
            return arm.ensure(target.environment, pins, arm.core_for(target.force_fp16))
        if target.backend == "tflite-x86" and arm.is_native():
            raise Unsupported("this machine is not x86")
        return environments.ensure(target.environment, pins)

    stations = _Station(runner), _Station(lambda: environments.ensure(builder, pins))
    with ExitStack() as stack:
        for station in stations:
            stack.callback(station.close)
        yield stations


def _measure_one(target: MaskTarget, case: MaskCase, runner: _Station, builder: _Station) -> MaskResult:
    facts: dict[str, Any] = {"versions": {}}
    arguments: dict[str, Any] = {"probes": [probe.inputs for probe in case.probes]}
    try:
        runner.environment  # noqa: B018 (nothing is converted for a target that cannot run)
        if target.converter:
            path, facts["versions"] = _converted(target.converter, case, target.recipe(case), builder)
            facts["file"] = path.relative_to(cache.root()).as_posix()
            facts["hazards"] = [hazard.message for hazard in scan_file(path).hazards]
            arguments["path"] = str(path)
            if target.runtime:
                arguments |= {"runtime": target.runtime, "force_fp16": target.force_fp16}
        else:
            arguments["recipe"] = case.recipe
        outcome, detail = outcome_of(case.probes, runner.task(f"{target.module}:run", **arguments))
        if target.force_fp16:
            facts["stayed_in_fp32"] = _stays_in_fp32(case, runner, target, arguments)
        facts["versions"] = facts["versions"] | runner.versions()
    except _Died as death:
        outcome, detail = "crash", str(death)
    except (Unsupported, Fault) as refusal:
        outcome, detail = "skipped", str(refusal)
    except (CannotMeasure, UnreadableModel) as error:
        outcome, detail = "error", str(error)
    facts |= {"outcome": outcome, "detail": detail}
    return MaskResult(way=case.name, fill=case.fill, precision=case.precision, target=target.name, **facts)


def _stays_in_fp32(case: MaskCase, runner: _Station, target: MaskTarget, arguments: dict[str, Any]) -> bool:
    """Feeds scores that fp16 cannot represent, and sees whether they come out unrounded."""
    inputs = case.probes[0].inputs
    finer = inputs | {"scores": inputs["scores"] + np.float32(2**-16)}
    (output,) = runner.task(f"{target.module}:run", **arguments | {"probes": [finer]})
    kept = output["scores"].ravel()[~case.probes[0].banned]
    return bool((kept != kept.astype(np.float16))[np.isfinite(kept)].any())


def _converted(
    converter: Converter, case: MaskCase, recipe: dict[str, Any], builder: _Station
) -> tuple[Path, dict[str, str]]:
    """The converted file, and the versions that made it. A converter's refusal or crash is cached like a file."""
    name, probes = f"{case.name}{converter.suffix}", [probe.inputs for probe in case.probes]

    def build(folder: Path) -> dict[str, Any]:
        try:
            builder.task(f"{converter.module}:convert", recipe=recipe, probes=probes, path=str(folder / name))
        except (Unsupported, Fault) as refusal:
            if isinstance(refusal, Fault) and refusal.timed_out:  # says more about this machine than the converter
                raise CannotMeasure(f"not converted: {refusal}") from refusal
            return {"refusal": str(refusal)}
        return {"versions": builder.versions()}

    code = code_digest(f"masks/{converter.module}.py", "masks/fills.py")
    folder, facts = cache.folder("masks", cache.digest(builder.environment.key, code, name, recipe, probes), build)
    if "refusal" in facts:
        raise Unsupported(f"not converted: {facts['refusal']}")
    return folder / name, facts["versions"]
