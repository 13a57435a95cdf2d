"""Hands over the files that a target runs, with what it takes to check and use them."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

from ..errors import CannotMeasure, UsageError
from ..families.checkpoints import Checkpoint
from ..families.inputs import Inputs
from ..measure.sizes import files_of
from ..plan import Case, Plan, Target
from ..schema import Record
from ..store import Store
from ..store.index import listing_of
from ..support import cache
from ..support.scratch import scratch_folder
from ..targets.base import Launch, backend_of
from ..targets.launcher import Launcher
from .signatures import Signature, signatures_of

MANIFEST = "artifacts.json"
MOST_RUNS_READ = 100  # the latest, in the search for cells that ran the files
EXAMPLES = Path(__file__).with_name("examples")


class HandedFile(Record):
    sha256: str
    bytes: int
    signatures: list[Signature]


class Test(Record):
    """A stored cell that ran these very files."""

    run: str
    workload: str
    status: str


class Handover(Record):
    model: str
    target: str
    backend: str
    precision: str
    versions: dict[str, str]  # of the exporters
    files: dict[str, HandedFile]
    tested_in: list[Test]  # the latest for each workload


def hand_over(plan: Plan, models: dict[str, str], store: Store, out: Path) -> dict[Path, Handover]:
    """By folder. `models` gives the name that each workload's model has in the suite."""
    for reason in plan.unavailable.values():
        raise CannotMeasure(reason)
    for target in plan.targets.values():
        if not backend_of(target).exports:
            raise UsageError(f"{target.name} runs no exported file; choose one that does, such as onnxruntime, with -t")
    groups: dict[tuple[str, str], list[Case]] = {}
    for workload, name in plan.cells:
        groups.setdefault((models[workload], name), []).append(plan.cases[workload])
    made = {}
    for (model, name), cases in groups.items():
        folder = out / _as_folder(model) / _as_folder(name)
        made[folder] = _write(folder, _Chosen.among(cases, plan.targets[name]), store)
    return made


def _as_folder(name: str) -> str:
    return name.replace("/", "_") if name.strip(".") else "_" * (len(name) + 1)


@dataclass(frozen=True)
class _Chosen:
    case: Case
    target: Target
    launch: Launch

    @classmethod
    def among(cls, cases: list[Case], target: Target) -> "_Chosen":
        """Step graphs differ only in the size of their cache, and the largest serves every workload."""
        with scratch_folder() as scratch:
            every = sorted((Inputs(case, scratch) for case in cases), key=lambda inputs: -inputs.cache_slots)
            launchers = [Launcher(target, inputs) for inputs in every]
            batches = [(own, batch) for own, inputs in zip(launchers, every, strict=True) for batch in inputs.batches()]
            if len({own.backend.baked_in(batch) for own, batch in batches}) > 1:
                raise UsageError(
                    f"{target.name} has a file for each language and set of options; choose one with -w and --item"
                )
            return cls(every[0].case, target, launchers[0].launch(batches[0][1]))


def _write(folder: Path, chosen: _Chosen, store: Store) -> Handover:
    launch, case, target = chosen.launch, chosen.case, chosen.target
    files = {path.name: path for path in files_of(launch)}
    handover = Handover(
        model=case.model.name,
        target=target.name,
        backend=target.backend,
        precision=target.keys["precision"],
        versions=launch.exporter_versions,
        files={name: _described(path) for name, path in files.items()},
        tested_in=_tests(store, target.name, set(launch.artifacts.values())),
    )
    files = {path.name: path for path in Checkpoint(case.model.name, case.folder).settings} | files
    if example := _example_for(set(files)):
        files["example.py"] = example
    _require_room(folder, files)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, path in files.items():
            if not (folder / name).exists():
                Path(shutil.copyfile(path, folder / f".{name}.partial")).rename(folder / name)
        cache.write_atomically(folder / MANIFEST, json.dumps(handover.model_dump(), indent=1).encode())
    except OSError as error:
        raise UsageError(f"cannot write to {folder}: {error.strerror}") from None
    return handover


def _described(path: Path) -> HandedFile:
    return HandedFile(sha256=cache.file_digest(path), bytes=path.stat().st_size, signatures=signatures_of(path))


def _example_for(names: set[str]) -> Path | None:
    """Only for decodebench's own graphs."""
    if names & {"decoder.onnx", "decoder.tflite"}:
        return EXAMPLES / "steps.py"
    return EXAMPLES / "whole.py" if "generate.tflite" in names else None


def _require_room(folder: Path, files: dict[str, Path]) -> None:
    """What lies there may have been shipped, and must not be lost or mixed with these."""
    for path in folder.glob("*"):
        same = path.name in files and path.is_file() and cache.file_digest(path) == cache.file_digest(files[path.name])
        if not (same or path.name == MANIFEST or path.name.startswith((".", "__pycache__"))):
            raise UsageError(f"{folder} already holds another {path.name}; remove the folder, or change --out")


def _tests(store: Store, target: str, digests: set[str]) -> list[Test]:
    listing, tests = listing_of(store), dict[str, Test]()
    for head in listing.heads[-MOST_RUNS_READ:]:
        for cell in listing.read(head).cells:
            if cell.target == target and cell.status in ("pass", "fail") and digests <= set(cell.artifacts.values()):
                tests[cell.workload] = Test(run=head.id, workload=cell.workload, status=cell.status)
    return list(tests.values())
