"""The files of a hunted fault. A store may come from elsewhere, and name or link to any file."""

import io
import zipfile
from pathlib import Path


def files_of(store: Path, suite: str) -> dict[str, Path]:
    """All in the folder of the fault's suite file, by their names within it. None that lie outside the hunts."""
    hunts, folder = store.resolve() / "hunts", (store / suite).parent.resolve()
    found = sorted(folder.rglob("*")) if folder.parent.is_relative_to(hunts) else []
    own = (path for path in found if path.is_file() and path.resolve().is_relative_to(folder))
    return {path.relative_to(folder).as_posix(): path for path in own}


def zipped(files: dict[str, Path], folder: str) -> bytes:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for name, path in files.items():
            archive.write(path, f"{folder}/{name}")
    return content.getvalue()
