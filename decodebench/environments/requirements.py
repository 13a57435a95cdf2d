"""Package pins: from `--with`, a target's `with` and its requirements file."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from urllib.parse import unquote

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename

from ..errors import CannotMeasure, UsageError
from ..plan import Pins
from ..support import cache
from ..support.validation import read_text

# `name @ source:KEY` is a wheel that sources.py put in the cache. Runs store that form, and never a path.
SOURCE = "source:"
WHEELS = "wheels"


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


def read(path: Path, libraries: Sequence[str] = (), within: tuple[Path, ...] = ()) -> Pins:
    """Reads a pip requirements file, following `-r` and `-c` but no other option. `libraries` are those under test."""
    if path.resolve() in within:
        raise UsageError(f"{path.name} includes itself")
    pins: Pins = {}
    for number, line in enumerate(read_text(path).replace("\\\n", " ").splitlines(), 1):
        line, where = re.split(r"(?:^|\s)#|\s--hash", line)[0].strip(), f"{path.name}, line {number}"
        if included := re.fullmatch(r"(?:-[rc]|--requirement|--constraint)[\s=]*(.+)", line):
            pins |= read(path.parent / included[1], libraries, (*within, path.resolve()))
        elif line.startswith(("-e", "--editable", ".", "/")):
            # Local paths to a team's own packages are ignored, but one to a library under test is an error.
            if library := next((each for each in libraries if _is_path_of(each, line)), None):
                raise UsageError(f"{where}: write it like `{library} @ URL`, or give its folder to --with")
        elif line and not line.startswith("-"):
            pins |= parse([line], where)
    return pins


def _is_path_of(library: str, line: str) -> bool:
    """Whether the line is a path to this library. A "py" prefix is allowed, since torch's checkout is pytorch."""
    name = library.replace("-", "[-_]")
    return bool(re.search(rf"[/=\s](?:py)?{name}(?:-\d[^/]*|\.git\b.*|[@\[&].*|/)?$", line))


def with_extras_of(usual: str | None, pin: str) -> str:
    """`pin` with the extras of `usual`: another release of onnxruntime-gpu still needs those that bring CUDA."""
    requirement = Requirement(pin)
    requirement.extras |= Requirement(usual).extras if usual else set()
    return str(requirement) if requirement.extras else pin


def installable(pin: str) -> str:
    wheel = wheel_of(pin)
    return f"{pin.partition(' @ ')[0]} @ {wheel.as_uri()}" if wheel else pin


def wheel_of(pin: str) -> Path | None:
    """The cached wheel that a `source:` pin names, or None for any other pin."""
    _, found, key = pin.partition(f" @ {SOURCE}")
    if not found:
        return None
    wheel = next((cache.root() / WHEELS / Path(key).name).glob("*.whl"), None)
    if wheel is None:
        raise CannotMeasure(f"{pin} is not in this machine's cache; give its folder to --with")
    return wheel


def exact_version(requirement: str) -> str | None:
    if (url := Requirement(requirement).url) and url.startswith((cache.root() / WHEELS).as_uri()):
        return parse_wheel_filename(unquote(url.rpartition("/")[2]))[1].public
    specifiers = list(Requirement(requirement).specifier)
    exact = len(specifiers) == 1 and specifiers[0].operator in ("==", "===") and "*" not in specifiers[0].version
    return specifiers[0].version if exact else None
