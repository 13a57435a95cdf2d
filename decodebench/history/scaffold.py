"""The files that `init` writes into a team's repository."""

import json
import os
from importlib import metadata
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ..defaults import DEFAULT_FILE
from ..errors import UsageError
from ..suite.file import BUILT_IN
from ..support.git import git
from .walk import configuration

WORKFLOW = ".github/workflows/decodebench.yml"
SAMPLES = "decodebench-samples"  # the folder of the clips and the application that the suite starts with
IGNORED = (".asv/", ".decodebench/", "__pycache__/")  # committed bytecode would change with every run
# GitHub's own expressions are written with braces.
_templates = Environment(
    loader=FileSystemLoader(Path(__file__).parent / "templates"),
    variable_start_string="<<",
    variable_end_string=">>",
    undefined=StrictUndefined,
    keep_trailing_newline=True,
)


def initialise(folder: Path) -> list[str]:
    """Writes the starter files, overwriting none. Returns a line for each thing that was done, or is left to do."""
    requirement = own_requirement()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        inside = git(folder, "rev-parse", "--show-prefix")
        files = _files(folder, (inside or "").rstrip("/"), requirement)
        written = [name for name, content in files.items() if _write_new(folder / name, content)]
        lines = [f"wrote {name}" if name in written else f"kept {name}, which was already there" for name in files]
        lines += _ignore(folder)
    except OSError as error:
        raise UsageError(f"cannot write to {folder}: {error.strerror}") from None
    if WORKFLOW in written and not requirement:
        lines.append("in the workflow, write as DECODEBENCH_REQUIREMENT what pip should install decodebench from")
    if inside is None:
        lines.append("`gate` and asv compare commits, so make this folder a git repository")
    elif inside:
        lines.append(f"GitHub reads workflows only at a repository's top; move {WORKFLOW} there")
    return lines


def own_requirement() -> str:
    """The git address and commit that this decodebench was installed from, or "" if it came another way."""
    origin = json.loads(metadata.distribution("decodebench").read_text("direct_url.json") or "{}")
    if "vcs_info" not in origin or not origin["url"].startswith("https://") or "@" in origin["url"]:
        return ""  # a CI runner could not reach it, or it contains a login
    return f"git+{origin['url']}@{origin['vcs_info']['commit_id']}"


def _files(folder: Path, inside: str, requirement: str) -> dict[str, bytes]:
    """The content of each file to write, by name. `inside` is the folder's path in its repository."""
    repo, settings = os.path.relpath(".", inside or "."), {"suite": DEFAULT_FILE}
    asv_conf = configuration(folder.resolve().name, repo, "HEAD", ".asv/", settings, repo_subdir=inside)
    files = {
        DEFAULT_FILE: _rendered("suite.toml", samples=SAMPLES, requirements=(folder / "requirements.txt").is_file()),
        "asv.conf.json": asv_conf.encode(),
        WORKFLOW: _rendered("workflow.yml", folder=inside or ".", requirement=requirement),
    }
    if not (folder / DEFAULT_FILE).exists():  # a team's own suite needs no samples
        files[f"{SAMPLES}/assistant.py"] = _rendered("assistant.py")
        for path in (BUILT_IN / "clips/clips.csv", *sorted(BUILT_IN.glob("clips/*.flac"))):
            files[f"{SAMPLES}/{path.name}"] = path.read_bytes()
    return files


def _rendered(name: str, **values: object) -> bytes:
    return _templates.get_template(f"{name}.jinja").render(**values).encode()


def _write_new(path: Path, content: bytes) -> bool:
    """Writes the file and returns True, or returns False if the path already exists."""
    if path.exists() or path.is_symlink():
        return False
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return True


def _ignore(folder: Path) -> list[str]:
    path = folder / ".gitignore"
    content = path.read_bytes() if path.exists() else b""
    missing = [name for name in IGNORED if name.encode() not in content.split()]
    if not missing:
        return []
    with path.open("a") as file:
        if content and not content.endswith(b"\n"):
            file.write("\n")
        file.writelines(f"{name}\n" for name in missing)
    return [f"added {', '.join(missing)} to .gitignore"]
