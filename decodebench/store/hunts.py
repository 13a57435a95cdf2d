"""The hunts of a store. Each is a record, beside a folder with its faults' files."""

import shutil
from pathlib import Path

from ..schema import FORMAT
from ..schema.hunts import Hunt
from ..support.cache import write_atomically
from .files import Store


def hunt_folder(store: Store, name: str) -> Path:
    return store.folder / "hunts" / name


def add_hunt(store: Store, hunt: Hunt) -> None:
    store.write(store.folder / "hunts" / f"{hunt.id}.json", hunt.model_dump_json().encode())


def read_hunts(store: Store) -> tuple[list[Hunt], list[str]]:
    """Every readable hunt, oldest first, and a message for each file that is not."""
    hunts, problems = [], []
    for path in sorted((store.folder / "hunts").glob("*.json")):
        try:
            hunt = Hunt.model_validate_json(path.read_bytes())
        except (OSError, ValueError):
            problems.append(f"hunt {path.name} is damaged")
            continue
        if hunt.format > FORMAT:
            problems.append(f"hunt {path.name} has format {hunt.format}; upgrade decodebench to read it")
        else:
            hunts.append(hunt)
    return sorted(hunts, key=lambda hunt: (hunt.created, hunt.id)), problems


def copy_hunts(source: Store, store: Store) -> int:
    """Returns how many were new to `store`."""
    new = [path for path in (source.folder / "hunts").glob("*.json") if not hunt_folder(store, path.name).exists()]
    for path in new:
        if (files := hunt_folder(source, path.stem)).is_dir():
            shutil.copytree(files, hunt_folder(store, path.stem), symlinks=True, dirs_exist_ok=True)
        write_atomically(hunt_folder(store, path.name), path.read_bytes())
    return len(new)
