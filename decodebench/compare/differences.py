"""What is not the same around two cells: the first places to look for a cause."""

from collections.abc import Mapping

from .results import Aspect, Difference
from .sides import Sighting

_DIGEST_SHOWN = 12


def differences(base: Sighting, head: Sighting) -> list[Difference]:
    before, after = _facts(base), _facts(head)
    return [
        Difference(aspect=aspect, name=name, base=before[aspect].get(name), head=after[aspect].get(name))
        for aspect in before
        for name in sorted({*before[aspect], *after[aspect]})
        if before[aspect].get(name) != after[aspect].get(name)
    ]


def _facts(side: Sighting) -> dict[Aspect, Mapping[str, str | None]]:
    cell, machine = side.cell, side.run.machine
    model, reference, placement = cell.model, cell.reference, cell.placement
    # The worker's versions cover the exporter's where both import a package.
    covered = {name: version for name, version in cell.exporter_versions.items() if cell.versions.get(name) != version}
    packages = ", ".join(map(" ".join, sorted(reference.versions.items()))) if reference else ""
    return {
        "version": cell.versions | {f"{name} (exporter)": version for name, version in covered.items()},
        "reference": {"": f"{_short(reference.id)} ({packages})" if reference else None},
        # A checkpoint that only moved is the same checkpoint.
        "weights": {"": (_short(model.digest) or model.name) if model else None},
        "inputs": {"": _short(cell.inputs_digest)},
        "artifact": {name: _short(digest) for name, digest in cell.artifacts.items()},
        "setting": {name: str(value) for name, value in cell.settings.items()},
        "placement": {"": f"{placement.arch} {placement.core or placement.device}" if placement else None},
        "machine": {"": f"{machine.id} ({machine.cpu}, {machine.cores} cores)"},
    }


def _short(digest: str | None) -> str | None:
    return digest and digest[:_DIGEST_SHOWN]
