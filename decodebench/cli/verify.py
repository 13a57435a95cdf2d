"""decodebench verify"""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from ..defaults import DEFAULT_STORE
from ..errors import UsageError
from . import options


def verify(
    file: Annotated[Path, typer.Argument(help="JSON Lines: `prompt`, `messages` or `audio`, and `tokens` or `text`.")],
    model: Annotated[str, typer.Option("--model", help="The checkpoint: a folder, or a name on the hub.")],
    precision: Annotated[str, typer.Option("--precision", help="That the outputs were made in.")] = "fp32",
    weights: Annotated[Path | None, typer.Option("--weights", help="The file that made the outputs.")] = None,
    written: Annotated[
        list[str] | None, typer.Option("--option", metavar="KEY=VALUE", help="An option of generate(). Repeatable.")
    ] = None,
    python: options.Python = None,
    label: options.Label = None,
    store: options.StoreFolder = DEFAULT_STORE,
    as_json: options.Json = False,
) -> None:
    """Judge outputs that were made elsewhere, store them as a run and print the verdict."""
    from ..runner import exit_code
    from ..store import Store
    from ..support.text import command
    from ..verifying import verify_file
    from ..verifying.claim import Claim
    from .matrix import print_run

    claim = Claim.checked(model, precision, dict(map(_option, written or ())), weights, python)
    flags = [("--model", model), ("--precision", precision), *(("--option", each) for each in written or ())]
    result = verify_file(claim, file, Store(store), label, command("verify", str(file), options=flags))
    print_run(result, stderr=as_json)
    if as_json:
        typer.echo(result.model_dump_json().encode())
    raise typer.Exit(exit_code(result))


def _option(written: str) -> tuple[str, Any]:
    """A value is JSON, or else text, as in language=de."""
    key, has_value, value = (part.strip() for part in written.partition("="))
    if not (key and has_value):
        raise UsageError(f"--option: write {written!r} as KEY=VALUE, such as max_new_tokens=50")
    try:
        return key, json.loads(value.lower() if value.lower() in ("true", "false") else value)
    except ValueError:
        return key, value
