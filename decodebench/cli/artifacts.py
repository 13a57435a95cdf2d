"""decodebench artifacts"""

import json
from pathlib import Path
from typing import Annotated

import typer

from ..defaults import DEFAULT_STORE
from . import options


def artifacts(
    targets: Annotated[list[str], typer.Option("--target", "-t", help="Whose files to hand over. Repeatable.")],
    out: Annotated[Path, typer.Option("--out", metavar="DIR", help="They go into DIR/MODEL/TARGET.")],
    suite: options.SuiteArgument = None,
    workloads: options.Workloads = None,
    items: Annotated[list[str] | None, typer.Option("--item", help="Only the file for this item.")] = None,
    pins: options.Pins = None,
    python: options.Python = None,
    store: options.StoreFolder = DEFAULT_STORE,
    as_json: options.Json = False,
) -> None:
    """Hand over the model files that a target runs, with their hashes, their inputs and outputs, and an example."""
    from ..handover import hand_over
    from ..store import Store
    from ..suite import load_suite
    from ..suite.planning import make_plan
    from .terminal import console_on, plain

    loaded = load_suite(suite, python=python)
    plan = make_plan(loaded, targets=targets, workloads=workloads or (), items=items or (), pins=pins or ())
    made = hand_over(plan, {name: each.model for name, each in loaded.workloads.items()}, Store(store), out)
    console = console_on(as_json)
    for folder, handover in made.items():
        lines = [plain(str(folder), "bold")]
        lines += [plain(f"  {file.sha256}  {name}") for name, file in handover.files.items()]
        lines += [plain(f"  {test.workload}: {test.status} in run {test.run}") for test in handover.tested_in]
        if not handover.tested_in:
            lines.append(plain(f"  no recent run in {store} has tested these files: `decodebench run`", "yellow"))
        console.print(*lines, sep="\n", soft_wrap=True)
    if as_json:
        folders = [{"folder": str(folder), **handover.model_dump()} for folder, handover in made.items()]
        typer.echo(json.dumps({"artifacts": folders}))
