"""decodebench doctor"""

import json

import typer

from . import options


def doctor(
    suite: options.SuiteArgument = None,
    targets: options.Targets = None,
    pins: options.Pins = None,
    python: options.Python = None,
    as_json: options.Json = False,
) -> None:
    """Say which of a suite's targets can run here, why not, and the fix."""
    from rich.console import Console

    from ..doctor import diagnose
    from ..families.base import FAMILIES
    from ..judge.base import CHECKS
    from ..suite import load_suite, planning
    from ..targets.base import BACKENDS
    from .terminal import plain

    loaded = load_suite(suite, python=python)
    overrides = planning.overrides(loaded, pins or ())
    found = [diagnose(planning.plan_target(loaded, name, overrides)) for name in targets or loaded.default_targets]
    console, width = Console(stderr=as_json, soft_wrap=True), max(len(each.target) for each in found)
    for each in found:
        state = plain(f"{each.state:10}", "red" if each.fix else "green")
        console.print(plain(f"{each.target:{width}}  ") + state + plain(f"  {each.detail}"))
        if each.fix:
            console.print(plain(f"{'':{width + 14}}fix: {each.fix}", "dim"))
    offered = {"backends": list(BACKENDS), "families": list(FAMILIES), "checks": list(CHECKS)}
    for kind, names in offered.items():
        console.print(plain(f"{kind}: {', '.join(names)}", "dim"))
    if as_json:
        typer.echo(json.dumps({"targets": [each.model_dump() for each in found], **offered}))
    raise typer.Exit(3 if targets and any(each.fix for each in found) else 0)
