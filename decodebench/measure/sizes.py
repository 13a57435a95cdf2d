"""How large the files that ran are."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from ..support import cache
from ..targets.base import Launch


def model_bytes(launches: Iterable[Launch]) -> int | None:
    """Of the launches' artifacts, each counted once. None unless all are found."""
    wanted: set[str] = set()
    sizes: dict[str, int] = {}  # by digest
    for launch in launches:
        wanted.update(launch.artifacts.values())
        sizes |= {cache.file_digest(file): file.stat().st_size for file in files_of(launch)}
    return sum(sizes[digest] for digest in wanted) if wanted and wanted <= sizes.keys() else None


def files_of(launch: Launch) -> Iterator[Path]:
    for path in launch.settings.values():
        if isinstance(path, Path):
            candidates = [path / name for name in launch.artifacts] if path.is_dir() else [path]
            yield from (file for file in candidates if file.is_file())
