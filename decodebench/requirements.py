"""Package pins: from `--with`, a target's `with` and its requirements file."""

import re
from collections.abc import Iterable
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from .errors import UsageError

Pins = dict[str, str]  # package name → requirement


def parse(requirements: Iterable[str], where: str = "--with") -> Pins:
    pins = {}
    for text in requirements:
        try:
            requirement = Requirement(text)
        except InvalidRequirement:
            raise UsageError(f"{where}: {text!r} is not a requirement; write it like transformers==4.44.2") from None
        if requirement.marker is None or requirement.marker.evaluate():
            pins[str(canonicalize_name(requirement.name))] = str(requirement)
    return pins


def read(path: Path) -> Pins:
    """A pip requirements file. Of its options, only `-r` and `-c` matter here."""
    pins: Pins = {}
    for number, line in enumerate(path.read_text(encoding="utf-8-sig").replace("\\\n", " ").splitlines(), 1):
        line = re.split(r"(?:^|\s)#|\s--hash", line)[0].strip()
        if included := re.fullmatch(r"(?:-[rc]|--requirement|--constraint)[\s=]*(.+)", line):
            pins |= read(path.parent / included[1])
        elif line and not line.startswith(("-", ".")):
            pins |= parse([line], f"{path.name}, line {number}")
    return pins


def exact_version(requirement: str) -> str | None:
    specifiers = list(Requirement(requirement).specifier)
    exact = len(specifiers) == 1 and specifiers[0].operator in ("==", "===") and "*" not in specifiers[0].version
    return specifiers[0].version if exact else None
