"""What runs on a Dask worker. It keeps nothing between cells but its decodebench cache."""

import shutil
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ..environments import nvidia
from ..environments.requirements import WHEELS
from ..errors import CannotMeasure
from ..measure.bench import Bench
from ..measure.reference import Reference
from ..measure.reference_workers import ReferenceWorkers
from ..measure.replies import Replies
from ..plan import Plan, Target
from ..store import Store
from ..store.files import TRACES
from ..support import cache
from ..support.scratch import scratch_folder
from ..support.turns import MachineTurns, sole_use_of
from ..targets.base import backend_of
from .measuring import JUDGE, Measured, Unmeasured, measure, prepare_inputs
from .parcels import Parcel, under
from .surroundings import own_code_digest, surroundings

RECEIVED = "received"
OTHER_CODE = "has another release of decodebench; install the same one on every machine, and start its worker again"


@dataclass(frozen=True)
class Offer:
    """A Dask worker's digests of its code and its machine's set-up, and the targets that it can run."""

    code: str
    surroundings: str
    targets: list[str]  # those that can run there


@dataclass(frozen=True)
class Missing:
    worker: str
    files: list[Path]


@dataclass(frozen=True)
class Done:
    result: Measured | Unmeasured
    traces: list[bytes]


def offer(targets: list[Target]) -> Offer:
    able = [target.name for target in targets if not backend_of(target).obstacle()]
    return Offer(own_code_digest(), surroundings(), able)


def lacking(hashes: list[str]) -> list[str]:
    return [sha256 for sha256 in hashes if not _has(sha256)]


def receive(transfer: str, sha256: str, piece: bytes, last: bool) -> None:
    """Appends a piece to a transfer's file. After the last one, checks the hash and renames the file to it."""
    unfinished = cache.entry_path(RECEIVED, f".partial-{transfer}")
    with unfinished.open("ab") as file:
        file.write(piece)
    if not last:
        return
    if cache.file_digest(unfinished) != sha256:
        unfinished.unlink()
        raise CannotMeasure("one of its files changed after the run began")
    unfinished.replace(_received(sha256))


def measure_parcel(parcel: Parcel) -> Done | Missing:
    from distributed import get_worker

    if parcel.code != own_code_digest():
        return Done(Unmeasured(f"a worker of the cluster {OTHER_CODE}"), [])
    turns = MachineTurns()
    # Lock the GPU first: a cell that waited for it during its turn would block the timing of the one that has it.
    with _gpu_for(parcel.plan), turns.working(), scratch_folder() as scratch:
        if missing := [path for path, sha256 in parcel.files.items() if not _has(sha256)]:
            return Missing(get_worker().address, missing)
        _unpack(parcel, scratch / "sent")
        store = Store(scratch / "store")
        result = _measure(parcel.plan_under(scratch / "sent"), store, turns, Replies(parcel.fresh), scratch)
        segments = result.evidence.segments if isinstance(result, Measured) else []
        names = {name for segment in segments for traces in segment.decodes.values() for name in traces}
        return Done(result, [store.content(TRACES, name) or b"" for name in names])


def _gpu_for(plan: Plan) -> AbstractContextManager[object]:
    """Locks this worker's GPU if the cell's target or its reference may run there."""
    (target,), gpu = plan.targets.values(), nvidia.gpu()
    wanted = backend_of(target).device == "cuda" or plan.reference.device != "cpu"
    return sole_use_of(gpu.uuid) if gpu and wanted else nullcontext()


def _measure(plan: Plan, store: Store, turns: MachineTurns, replies: Replies, scratch: Path) -> Measured | Unmeasured:
    ((workload, target),) = plan.cells
    inputs = prepare_inputs(plan, plan.cells, scratch)[workload]
    reference = Reference(plan.reference, ReferenceWorkers(plan.reference, replies))
    with closing(Bench(plan, JUDGE, store, reference, replies, turns)) as bench:
        return measure(bench, inputs, plan.targets[target])


def _received(sha256: str) -> Path:
    return cache.entry_path(RECEIVED, sha256)


def _has(sha256: str) -> bool:
    path = _received(sha256)
    return path.is_file() and cache.file_digest(path) == sha256


def _unpack(parcel: Parcel, root: Path) -> None:
    """Lays out the parcel's files under `root`, as copies: ONNX Runtime refuses weights behind a link."""
    for path, sha256 in parcel.files.items():
        place = under(root, path)
        place.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(_received(sha256), place)
    for key, wheel in parcel.wheels.items():
        cache.folder(WHEELS, key, partial(_copy, under(root, wheel)))


def _copy(file: Path, folder: Path) -> None:
    shutil.copy(file, folder)
