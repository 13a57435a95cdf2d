"""The suite's [signoff] table."""

from collections.abc import Iterable
from datetime import date
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, NonNegativeFloat, PositiveFloat, ValidationError, field_validator, model_validator

from ..compare.results import MOST_INSTRUCTIONS
from ..errors import UsageError
from ..suite.tolerances import Share
from ..support.text import listed
from ..support.validation import Table, explain, suggest
from ..targets.base import Precision

Allowance = Literal["uncommitted", "stand-in", "host-encoder", "unjudged-output", "absent-files"]
ALLOWANCES: tuple[Allowance, ...] = get_args(Allowance)
Measure = Literal[
    "min_token_accuracy",
    "max_wer",
    "min_word_accuracy_ratio",
    "max_wer_increase",
    "max_latency_s",
    "max_latency_ratio",
    "max_instruction_ratio",
    "max_memory_ratio",
    "max_size_ratio",
]
MEASURES: tuple[Measure, ...] = get_args(Measure)


class Exclusion(Table):
    target: str | None = None
    workloads: list[str] = []
    items: list[str] = []
    reason: str = ""

    @model_validator(mode="after")
    def _names_something(self) -> Self:
        if not self.workloads:
            raise ValueError("name the `workloads`; to leave out a whole target, drop it from `require`")
        if "items" in self.model_fields_set and not self.items:
            raise ValueError("`items` is empty; name some, or remove the key to exclude the whole workload")
        return self

    def selects(self, workload: str, target: str) -> bool:
        return workload in self.workloads and self.target in (None, target)


class Limit(Table):
    precision: Precision | None = None
    target: str | None = None
    workload: str | None = None
    language: str | None = None
    min_token_accuracy: Share | None = None
    max_wer: NonNegativeFloat | None = None
    min_word_accuracy_ratio: Share | None = None
    max_wer_increase: NonNegativeFloat | None = None
    max_latency_s: PositiveFloat | None = None
    max_latency_ratio: PositiveFloat | None = None
    max_instruction_ratio: PositiveFloat | None = None
    max_memory_ratio: PositiveFloat | None = None
    max_size_ratio: PositiveFloat | None = None

    @model_validator(mode="after")
    def _limits_something(self) -> Self:
        if all(getattr(self, measure) is None for measure in MEASURES):
            raise ValueError(f"this limits nothing; add one of {', '.join(MEASURES)}")
        return self

    @property
    def selectors(self) -> dict[str, str]:
        return self.model_dump(include={"precision", "target", "workload", "language"}, exclude_none=True)


# MLPerf's rule for a quantised model, and no step back from the last release.
DEFAULT_LIMIT = Limit(
    min_word_accuracy_ratio=0.99,
    max_wer_increase=0.0,
    max_latency_ratio=1.1,
    max_instruction_ratio=MOST_INSTRUCTIONS,
    max_memory_ratio=1.2,
    max_size_ratio=1.1,
)


class Waiver(Table):
    workload: str = ""
    target: str = ""
    kind: str = ""  # a reason's code
    items: list[str] = []  # default: all of the cell
    up_to: NonNegativeFloat | None = None  # the largest figure that is covered; None for what has no figure
    base: str | None = None  # the one release against which a change is waived
    reason: str
    owner: str
    expires: date  # the last day on which it applies
    findings: list[str] = []  # finding ids; they waive nothing, and sign-off prints the text to replace them

    @model_validator(mode="after")
    def _names_its_subject(self) -> Self:
        if not (self.findings or (self.workload and self.target and self.kind)):
            raise ValueError("name the `workload`, `target` and `kind`; `decodebench signoff` prints the text to paste")
        return self

    @property
    def subject(self) -> str:
        return f"{self.kind} of {self.workload} on {self.target}" if self.kind else f"the ids {listed(self.findings)}"

    @field_validator("reason", "owner")
    @classmethod
    def _is_filled_in(cls, text: str) -> str:
        if not text.strip():
            raise ValueError("this is empty; fill it in")
        return text

    @field_validator("expires", mode="before")
    @classmethod
    def _is_a_date(cls, value: object) -> object:
        if type(value) is not date:
            raise ValueError("write a date without quotes or a time, as in expires = 2030-01-31")
        return value


class Policy(Table):
    require: Annotated[list[str], Field(min_length=1)] | None = None
    allow: list[str] = []  # an unknown name has no effect, and the report says so
    ignore: list[str] = []  # patterns for files whose bytes do not matter
    exclude: list[Exclusion] = []
    limits: list[Limit] = []
    waivers: list[Waiver] = []

    def excludes(self, workload: str, target: str) -> bool:
        """Whether the whole cell is excluded, rather than some of its items."""
        return any(each.selects(workload, target) and not each.items for each in self.exclude)

    def excluded_items(self, workload: str, target: str) -> set[str]:
        return {item for each in self.exclude if each.selects(workload, target) for item in each.items}


def validated_policy(table: dict[str, Any], suite_name: str, workloads: list[str], targets: list[str]) -> Policy:
    """Parses the [signoff] table, or raises UsageError. `workloads` and `targets` are the names that it may use."""
    try:
        policy = Policy.model_validate(table)
        problems = _unknown_names(policy, workloads, targets)
    except ValidationError as error:
        problems = explain(Policy, error, "signoff")
    if problems:
        raise UsageError("\n".join(f"{suite_name}: {problem}" for problem in problems))
    return policy


def _unknown_names(policy: Policy, workloads: list[str], targets: list[str]) -> list[str]:
    known = {"target": targets, "workload": workloads}

    def check(key: str, kind: str, names: Iterable[str | None]) -> list[str]:
        unknown = (name for name in names if name is not None and name not in known[kind])
        return [f"signoff.{key}: no {kind} {name!r}; {suggest(name, known[kind])}" for name in unknown]

    problems = check("require", "target", policy.require or ())
    for at, exclusion in enumerate(policy.exclude):
        problems += check(f"exclude.{at}.target", "target", [exclusion.target])
        problems += check(f"exclude.{at}.workloads", "workload", exclusion.workloads)
    for at, limit in enumerate(policy.limits):
        problems += check(f"limits.{at}.target", "target", [limit.target])
        problems += check(f"limits.{at}.workload", "workload", [limit.workload])
    return problems
