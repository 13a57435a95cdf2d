"""Whether the files that will ship are among those that a required cell ran."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..compare.sides import Sighting
from ..errors import UsageError
from ..schema import Cell
from ..support import cache
from ..support.folders import Tree
from .objections import Objection
from .report import Shipped

# The suffixes of the files that count as models in a folder given to --ship.
MODEL_FILES = (
    *(".safetensors", ".bin", ".pt", ".pte", ".onnx", ".onnx_data", ".data", ".ort", ".tflite"),
    *(".engine", ".plan", ".trt", ".gguf", ".pth", ".pb", ".h5", ".mlmodel", ".mnn", ".dlc", ".rknn"),
)


def shipped_files(paths: Sequence[Path], cells: list[Sighting]) -> list[Shipped]:
    ran = [(each.place, _files_that_ran(each.cell)) for each in cells]

    def shipped(file: Path, given: Path) -> Shipped:
        try:
            digest = cache.file_digest(file)
        except OSError as error:
            raise UsageError(f"--ship: cannot read {file}: {error.strerror}") from None
        places = dict.fromkeys(place for place, files in ran if any(digest == sha for _, sha in files))
        return Shipped(name=os.path.relpath(file, given.parent), sha256=digest, measured_by=list(places))

    found = []
    for path in paths:
        inside = sorted(file for file in {*path.rglob("*"), *Tree(path).files_in(path)} if file.is_file())
        models = [file for file in inside if file.suffix in MODEL_FILES]
        if not models and not path.is_file():
            raise UsageError(f"--ship: {path} is neither a file nor a folder of {', '.join(MODEL_FILES)} files")
        own = [shipped(file, path) for file in models or [path]]
        # The settings and tokenizer files that ran beside those must be the same too.
        digests = {each.sha256 for each in own}
        folders = [(files, name.parent) for _, files in ran for name, sha in files if sha in digests]
        beside = {name.name for files, folder in folders for name, _ in files if name.parent == folder}
        found += own + [shipped(file, path) for file in inside if file.name in beside and file not in models]
    return found


def objections_to(shipped: list[Shipped]) -> Iterator[Objection]:
    fix = "Have a required target load it, as its `artifact` or its model's `source`, and measure again."
    for file in (file for file in shipped if not file.measured_by):
        yield Objection("not-shipped", f"no required cell opened {file.name} (SHA-256 {file.sha256[:12]})", fix=fix)


def _files_that_ran(cell: Cell) -> list[tuple[Path, str]]:
    """The files that a cell ran, with digests. Weights count only if the backend says so: it may run an export."""
    footprint = cell.footprint
    recorded = footprint.checkpoint.files | footprint.target.files if footprint else {}
    if cell.own_code:
        return [(Path(name), recorded[name]) for name in (footprint.opened if footprint else ()) if name in recorded]
    ran = set(cell.artifacts.values())
    others = [(name, sha) for name, sha in recorded.items() if sha in ran or Path(name).suffix not in MODEL_FILES]
    return [(Path(name), sha) for name, sha in (*cell.artifacts.items(), *others)]
