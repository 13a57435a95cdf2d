"""A search for faults, as it is stored and as `hunt --json` prints it."""

from datetime import datetime
from typing import Any

from .cells import Finding
from .record import Record
from .runs import FORMAT

MODEL = "model"  # the folder beside a fault's files that holds a copy of its model, if that is a built-in one


def spell_options(options: dict[str, Any]) -> str:
    return ", ".join(f"{key} = {value}" for key, value in options.items())


class Side(Record):
    """One way in which the item of a finding was decoded."""

    name: str
    sequences: list[list[int]] = []
    broke: str | None = None  # the rule that it broke, in a finding's words


class Sign(Record):
    """One way in which a fault showed."""

    kind: str
    options: dict[str, Any]
    message: str
    symptom: str  # a fault is known if an earlier one had this,
    trigger: list[str]  # with these options, or fewer, or more
    name: str = ""  # the symptom in words, as a waiver gives it
    model: str = ""  # with `inputs` and `options`, the case that showed it; where empty, see the fault's
    inputs: list[list[int] | str] = []


class HuntedFault(Record):
    kind: str
    target: str
    model: str
    options: dict[str, Any]
    inputs: list[list[int] | str]  # prompts, or the names of clips
    finding: Finding
    sides: list[Side] = []
    versions: dict[str, str] = {}
    cases: int = 1  # how many cases showed it
    shrunk: bool = True
    signs: list[Sign] = []  # the first is the one that its files show
    new: bool = True
    waived: str | None = None  # by whom, until when and why
    # Its files. In a store, they are relative to the store.
    suite: str = ""
    script: str = ""
    report: str = ""
    script_shows_it: bool = False  # it was run on the bare library, and failed there

    @property
    def spelled_options(self) -> str:
        return spell_options(self.options)


class Unjudged(Record):
    target: str
    outcome: str  # refused, skipped or error
    reason: str
    cases: int


class Covered(Record):
    options: dict[str, int] = {}  # how many judged cases had each
    pairs: dict[str, int] = {}  # the same, by two names with a space between
    triples: int = 0  # how many distinct ones
    missed: list[str] = []  # options that could be drawn, but were in no judged case


class Hunt(Record):
    format: int = FORMAT
    id: str
    created: datetime
    suite: str | None = None  # the suite that identifies the hunt; None for the small built-in models
    targets: list[str]
    pins: list[str] = []
    seed: int
    cases: int
    retried: int = 0  # cases of earlier hunts' faults, besides those
    seconds: float = 0.0
    interrupted: bool = False
    outcomes: dict[str, int] = {}  # of each case on each target
    unjudged: list[Unjudged] = []
    covered: Covered = Covered()
    faults: list[HuntedFault] = []
    notes: list[str] = []
