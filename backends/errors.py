"""Whose fault an exception is. Only a `Fault` counts against the code under test."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager

# Frameworks report a refused allocation with their all-purpose exception.
_OUT_OF_MEMORY = re.compile(
    r"MemoryError|ResourceExhaustedError|bad_alloc|out of memory|(can't|cannot|failed to) allocate memory", re.I
)


class Unsupported(Exception):
    """The target cannot honour what was asked: the cell is skipped."""


class CannotMeasure(Exception):
    """The measurement could not be made, or our own code broke: the cell is an error."""


class Fault(Exception):
    """The code under test raised."""


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())}"[:2000]


@contextmanager
def under_test() -> Iterator[None]:
    """Around calls into the library, runtime or plugin."""
    try:
        yield
    except (Unsupported, CannotMeasure, Fault):
        raise
    except Exception as error:
        if _OUT_OF_MEMORY.search(describe(error)):
            raise CannotMeasure(f"out of memory ({describe(error)}); free some, or use a smaller model") from error
        raise Fault(describe(error)) from error


@contextmanager
def own_code() -> Iterator[None]:
    """Around our hooks, which run inside the code under test."""
    try:
        yield
    except Exception as error:
        raise CannotMeasure(f"decodebench's own hook failed: {describe(error)}") from error
