"""Turns the remaining objections into the report's reasons: similar ones together, the most serious first."""

from collections import defaultdict

from ..compare.sides import Place
from ..store import Store
from ..support.text import command, counted
from .objections import Objection
from .policy import ALLOWANCES
from .report import Reason
from .terms import Terms
from .waivers import Waivers

MEASURED_AGAIN = ("unmeasured", "stale", "absent-files", "uncommitted", "stand-in", "host-encoder")


class Commands:
    """The command lines that the report suggests, for this suite, store, base and pins."""

    def __init__(self, terms: Terms, store: Store, base: str | None, pins: list[str], label: str | None = None) -> None:
        self._terms, self._store, self._base = terms, store.folder, base
        self._label = [("--label", label)] if label else []
        self._pins = [("--with", pin) for pin in pins]
        self._suite = [] if terms.is_default else [terms.suite.name]

    @property
    def gate(self) -> str:
        options = [*(("--suite", name) for name in self._suite), *self._pins, *self._label]
        return command("gate", *filter(None, [self._base]), options=options, store=self._store)

    @property
    def accept(self) -> str:
        return command(
            "accept", *self._suite, options=[("--base", self._base)] if self._base else [], store=self._store
        )

    def run(self, places: list[Place]) -> str:
        """The command that measures these cells, or the whole suite if `places` is empty."""
        workloads = list(dict.fromkeys(workload for workload, _ in places))
        options = [("--target", target) for target in dict.fromkeys(target for _, target in places)]
        if len(workloads) < len(self._terms.suite.workloads):
            options += [("--workload", name) for name in workloads]
        return command("run", self._terms.suite.name, options=options + self._pins, store=self._store)


def reasons_of(
    faults: list[list[Objection]], others: list[Objection], waivers: Waivers, commands: Commands
) -> list[Reason]:
    """The reasons, no-go first. Each of `faults` lists one failure's objections; failures of a kind are merged."""
    by_kind: dict[str, list[list[Objection]]] = defaultdict(list)
    for fault in faults:
        by_kind[fault[0].code].append(fault)
    reasons = []
    for alike in by_kind.values():
        more = f" (and {counted(len(alike) - 1, 'more finding')} of this kind)" if len(alike) > 1 else ""
        reasons.append(_reason([each for fault in alike for each in fault], waivers, commands, more))
    by_text: dict[tuple[str, str], list[Objection]] = defaultdict(list)
    for objection in others:
        by_text[objection.code, objection.text].append(objection)
    reasons += [_reason(alike, waivers, commands) for alike in by_text.values()]
    return sorted(reasons, key=lambda reason: reason.effect != "no-go")


def _reason(alike: list[Objection], waivers: Waivers, commands: Commands, more: str = "") -> Reason:
    first, places = alike[0], list(dict.fromkeys(each.place for each in alike if each.place))
    can_be_measured = first.effect == "incomplete" and first.command
    return Reason(
        code=first.code,
        effect=first.effect,
        text=first.text + more,
        places=places,
        cause=first.cause,
        fix=first.fix,
        command=commands.run(places) if first.code in MEASURED_AGAIN else first.command or commands.gate,
        waiver="" if can_be_measured else waivers.text_for(alike),
        allowance=next((name for name in ALLOWANCES if name == first.code), None),
    )
