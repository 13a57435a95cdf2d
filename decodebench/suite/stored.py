"""Finds a stored run's suite file in this checkout."""

from pathlib import Path

from ..errors import UsageError
from ..schema import SuiteInfo
from ..support.folders import repository_of
from .file import Suite, load_suite


def suite_file_of(info: SuiteInfo, store: Path) -> Path:
    """The suite's file, sought in the current repository and then relative to the store. It need not exist."""
    here = repository_of(Path.cwd()) / info.path
    places = [here, store.resolve() / (info.from_store or ""), Path(info.name).absolute()]
    return next((path.parent.resolve() / path.name for path in places if path.is_file()), here)


def suite_of(info: SuiteInfo, store: Path) -> Suite:
    if info.built_in:
        return load_suite(info.name, to_run=False)
    if not (file := suite_file_of(info, store)).is_file():
        raise UsageError(f"the run's suite, {info.path}, holds the policy and is not here; name its file with --suite")
    return load_suite(file, to_run=False)
