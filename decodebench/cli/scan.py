"""decodebench scan"""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..errors import UsageError
from . import options

if TYPE_CHECKING:
    from ..scan import Hazard, Scan

MOST_PLACES = 3  # of one hazard, which a model may repeat in every layer; the rest are in the JSON


def scan(
    file: Annotated[Path, typer.Argument(help="A .tflite or .onnx file.")],
    as_json: options.Json = False,
) -> None:
    """Find mask hazards in a model file without running it."""
    from ..scan import UnreadableModel, scan_file
    from ..support.text import visible

    try:
        result = scan_file(file)
    except UnreadableModel as error:
        raise UsageError(visible(str(error))) from None
    _print(result, stderr=as_json)
    if as_json:
        typer.echo(json.dumps(asdict(result)))
    raise typer.Exit(1 if result.hazards else 0)


def _print(result: "Scan", stderr: bool) -> None:
    from rich.console import Console

    from .terminal import plain

    console = Console(stderr=stderr, highlight=False, soft_wrap=True)
    for word, style, found in (("hazard", "red", result.hazards), ("caution", "yellow", result.cautions)):
        alike: dict[str, list[Hazard]] = {}
        for hazard in found:
            alike.setdefault(hazard.message, []).append(hazard)
        for message, group in alike.items():
            console.print(plain(f"{word}: {message}", style))
            for hazard in group[:MOST_PLACES]:
                source = f"; the mask comes from {hazard.origin}" if hazard.origin else ""
                console.print(plain(f"  at {hazard.place}{source}"))
            if len(group) > MOST_PLACES:
                console.print(plain(f"  and at {len(group) - MOST_PLACES} more places"))
            console.print(plain(f"  {group[0].fix}", "dim"))
    count = {0: "no hazard", 1: "1 hazard"}.get(len(result.hazards), f"{len(result.hazards)} hazards")
    console.print(plain(f"{result.file}: {count} in {result.ops} ops", "bold"))
