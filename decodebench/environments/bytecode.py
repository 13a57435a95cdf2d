"""Shares bytecode between environments. Recompiling torch would double the cost of each step of a history."""

import os
from contextlib import suppress
from pathlib import Path

MOST_LENDERS = 3


def borrow(new: Path) -> None:
    """Hard-links bytecode into `new` from the most similar environments beside it, for identical source files.

    uv links every environment's files to its own cache, so one release of a package is one set of files.
    """
    pins = set((new / "pins.txt").read_text().splitlines())
    shared = {}
    for listing in new.parent.glob("[!.]*/pins.txt"):
        with suppress(OSError):
            shared[listing.parent] = len(pins.intersection(listing.read_text().splitlines()))
    for lender in sorted(shared, key=shared.__getitem__, reverse=True)[:MOST_LENDERS]:
        for parent, _, names in os.walk(lender):
            if parent.endswith("__pycache__"):
                _link(Path(parent), new / Path(parent).relative_to(lender), names)


def _link(lent: Path, own: Path, names: list[str]) -> None:
    for name in names:
        source = name.partition(".")[0] + ".py"
        with suppress(OSError):
            if not (own / name).exists() and (lent.parent / source).samefile(own.parent / source):
                own.mkdir(exist_ok=True)
                (own / name).hardlink_to(lent / name)
