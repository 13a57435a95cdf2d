"""The files and folders that the suite names for a target."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from ..plan import Target

_LIKE_A_PATH = re.compile(r"[^\s:{}]*(/[^\s:{}]*|\.[A-Za-z]\w*)")


def named_by(target: Target) -> list[Path]:
    """The absolute paths that the suite names for a target. Some may not exist, such as an engine not yet built."""
    keys = target.keys
    paths = [Path(keys[key]) for key in ("artifact", "encoder_artifact", "plugin", "features") if keys.get(key)]
    if keys.get("requirements"):
        paths += _with_included(Path(keys["requirements"]))
    if keys.get("plugin"):
        # Only the plugin knows what a relative path starts from.
        texts = list(_strings(keys["settings"]))
        paths += _paths(texts, [target.project, Path(keys["plugin"]).parent])
        paths += filter(os.path.exists, _paths(texts, [Path.cwd()]))
    if "call" in keys:  # an application
        arguments = [part for each in keys["command"] or () for part in (each, each.rpartition("=")[2])]
        texts = [(keys["call"] or "").rpartition(":")[0], *arguments, *_strings(keys["settings"])]
        paths += _paths(texts, [Path(keys["cwd"])]) + _program_on_path(target)
    return paths


def _program_on_path(target: Target) -> list[Path]:
    """The command's program, if found on PATH. A target's own Python is left out, being known by its packages."""
    program, python = (target.keys["command"] or [""])[0], target.keys["python"]
    if "/" in program or (program.startswith("python") and (python or target.added)):
        return []
    folders = [str(Path(python).parent)] if python else []
    found = shutil.which(program, path=os.pathsep.join([*folders, *os.get_exec_path()]))
    return [Path(found).absolute()] if found else []


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _strings(each)


def _paths(texts: Iterable[str], starts: list[Path]) -> list[Path]:
    """The texts that exist as paths or look like them, relative to each of `starts`. "." is left out."""
    written = {os.path.expandvars(os.path.expanduser(text)) for text in texts}  # noqa: PTH111 (never raises)
    paths = {
        os.path.normpath(start / text)
        for text in written
        for start in starts
        if os.path.normpath(text) != "." and (os.path.exists(start / text) or _LIKE_A_PATH.fullmatch(text))  # noqa: PTH110
    }
    return sorted(map(Path, paths))


def _with_included(requirements: Path) -> list[Path]:
    """A requirements file and all that it includes. Planning has already rejected any cycle."""
    if not requirements.is_file():  # the plan contains its pins, and runs without it
        return []
    text = requirements.read_text(errors="replace")
    included = re.findall(r"^\s*(?:-[rc]|--requirement|--constraint)[\s=]*(\S+)", text, re.MULTILINE)
    return [requirements, *(each for path in _paths(included, [requirements.parent]) for each in _with_included(path))]
