"""The files that `init` writes into a team's repository."""

import os
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ..defaults import DEFAULT_FILE
from ..errors import UsageError
from ..support.git import git
from .walk import configuration

WORKFLOW = ".github/workflows/decodebench.yml"
IGNORED = (".asv/", ".decodebench/")
# GitHub's own expressions are written with braces.
_templates = Environment(
    loader=FileSystemLoader(Path(__file__).parent / "templates"),
    variable_start_string="<<",
    variable_end_string=">>",
    undefined=StrictUndefined,
    keep_trailing_newline=True,
)


def initialise(folder: Path) -> list[str]:
    """Overwrites nothing. Returns a line for each thing that was done, or is left to do."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lines = [_write(folder, name, text) for name, text in _files(folder).items()] + _ignore(folder)
    except OSError as error:
        raise UsageError(f"cannot write to {folder}: {error.strerror}") from None
    lines.append("the workflow installs decodebench from the repository variable DECODEBENCH_REQUIREMENT; set it")
    inside = git(folder, "rev-parse", "--show-prefix")
    if inside is None:
        lines.append("asv measures commits, so make this folder a git repository")
    elif inside:
        lines.append(f"GitHub reads workflows only at a repository's top; move {WORKFLOW} there")
    return lines


def _files(folder: Path) -> dict[str, str]:
    inside = (git(folder, "rev-parse", "--show-prefix") or "").rstrip("/")
    repo = os.path.relpath(".", inside or ".")
    return {
        DEFAULT_FILE: _templates.get_template("suite.toml.jinja").render(
            requirements=(folder / "requirements.txt").is_file()
        ),
        "asv.conf.json": configuration(
            folder.resolve().name, repo, "HEAD", ".asv/", {"suite": DEFAULT_FILE}, repo_subdir=inside
        ),
        WORKFLOW: _templates.get_template("workflow.yml.jinja").render(folder=inside or "."),
    }


def _write(folder: Path, name: str, text: str) -> str:
    path = folder / name
    if path.exists() or path.is_symlink():
        return f"kept {name}, which was already there"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return f"wrote {name}"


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
    return [f"added {' and '.join(missing)} to .gitignore"]
