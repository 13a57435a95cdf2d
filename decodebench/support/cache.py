"""The cache of everything that can be rebuilt, keyed by a hash of its inputs."""

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock
from platformdirs import user_cache_path

from ..errors import CannotMeasure
from .bundled import frames
from .processes import raise_if_stopped

MANIFEST = "entry.json"
MOST_HASHED = 32
TAG = "CACHEDIR.TAG"  # backup tools skip a folder that has it, and `cache prune` touches no other


def root() -> Path:
    return Path(os.environ.get("DECODEBENCH_CACHE") or user_cache_path("decodebench")).absolute()


def entry_path(kind: str, key: str) -> Path:
    tag = root() / kind / TAG
    if not tag.exists():
        with _writing():
            write_atomically(tag, b"Signature: 8a477f597d28d172789f06886806bc55\n")
    return tag.with_name(key)


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CannotMeasure(f"cannot write to the cache: {error}; `decodebench cache prune` frees room") from error


def digest(*parts: Any) -> str:
    """A short hash of JSON values and NumPy arrays."""
    hashed = hashlib.sha256()
    for part in frames.encode(parts):
        hashed.update(part)
    return hashed.hexdigest()[:20]


def file_digest(path: Path) -> str:
    """The file's SHA-256. For a large file it is remembered until the file is next written to."""

    def read() -> str:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    stat = path.stat()
    if stat.st_size < 2**24:
        return read()
    return str(memo("digests", digest(stat.st_dev, stat.st_ino, stat.st_size, stat.st_ctime_ns), read))


def files_digest(paths: Iterable[Path]) -> str:
    return digest(sorted((path.name, file_digest(path)) for path in paths))


def write_atomically(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".partial-") as folder:
        partial = Path(folder, "data")
        with partial.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)


def memo(kind: str, key: str, compute: Callable[[], Any]) -> Any:
    """The cached value, made of JSON and arrays. A missing or damaged one is computed and stored."""
    try:
        return recall(kind, key)
    except KeyError:
        pass
    return keep(kind, key, compute())


def recall(kind: str, key: str) -> Any:
    """The cached value. Raises KeyError if it is missing or damaged."""
    path = entry_path(kind, key)
    with suppress(OSError, EOFError, ValueError, KeyError, MemoryError, OverflowError), path.open("rb") as file:
        stored = frames.read(file)
        if digest(stored["value"]) == stored["digest"]:
            os.utime(path)
            return stored["value"]
    raise KeyError(key)


def keep(kind: str, key: str, value: Any) -> Any:
    path = entry_path(kind, key)
    with _writing():
        write_atomically(path, b"".join(frames.encode({"value": value, "digest": digest(value)})))
    return value


def folder(kind: str, key: str, build: Callable[[Path], dict[str, Any] | None]) -> tuple[Path, dict[str, Any]]:
    """A folder that `build` fills once, and the facts that it returned. A damaged one is built again."""
    entry = entry_path(kind, key)
    with _writing(), FileLock(entry.parent / f"{key}.lock").acquire(cancel_check=_unless_stopped):
        with suppress(OSError, ValueError, KeyError):
            manifest = json.loads((entry / MANIFEST).read_bytes())
            if _is_whole(entry, manifest):
                os.utime(entry / MANIFEST)  # `cache prune` goes by last use
                return entry, manifest["facts"]
        partial = entry.parent / f".partial-{key}"
        for stale in (entry, partial):
            shutil.rmtree(stale, ignore_errors=True)
        try:
            partial.mkdir()
            facts = build(partial) or {}
            (partial / MANIFEST).write_text(json.dumps({"facts": facts, **_contents(partial)}))
            partial.rename(entry)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
        return entry, facts


def _unless_stopped() -> bool:
    """Lets Ctrl-C end a thread that waits for another run's export."""
    raise_if_stopped()
    return False


def _contents(top: Path) -> dict[str, Any]:
    """The sizes of a folder's files, and their hashes if they are few: a model's, but not an environment's."""
    files = (Path(parent, name) for parent, _, names in os.walk(top) for name in names if not name.endswith(".pyc"))
    sizes = {str(path.relative_to(top)): path.stat().st_size for path in files if path.exists()}
    return {"sizes": sizes, "hashes": {name: file_digest(top / name) for name in sizes if len(sizes) <= MOST_HASHED}}


def _is_whole(entry: Path, manifest: dict[str, Any]) -> bool:
    # Joined as strings: building a Path for each file of torch would cost more than the check.
    sized = all(os.stat(f"{entry}/{name}").st_size == size for name, size in manifest["sizes"].items())  # noqa: PTH116
    return sized and all(file_digest(entry / name) == sha for name, sha in manifest.get("hashes", {}).items())
