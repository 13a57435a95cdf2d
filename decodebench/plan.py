"""What a run will do, with every path, pin and default resolved. It is plain data, and contains no `Suite`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .schema import InForce, LongForm, ModelInfo, Options, OptionSource, SuiteInfo
from .schema.accepted import Accepted

Pins = dict[str, str]  # package name → requirement
# The limits that count the prompt too, and the count of new tokens that each comes to.
COUNT_OF = {"max_length": "max_new_tokens", "min_length": "min_new_tokens"}
THRESHOLDS = ("compression_ratio_threshold", "logprob_threshold", "no_speech_threshold")
LONG_FORM_OPTIONS = ("return_timestamps", "condition_on_prev_tokens", "prompt_condition_type", *THRESHOLDS)


@dataclass(frozen=True)
class Item:
    """A clip or a prompt."""

    id: str
    where: str  # for messages
    audio: Path | None = None
    transcript: str | None = None
    language: str | None = None
    prompt: str | list[int] | None = None  # of a clip, the text that Whisper is told came before
    part_s: tuple[float, float | None] | None = None  # where a clip starts and ends, if it is not the whole file
    messages: list[dict[str, Any]] | None = None  # a chat, in place of `prompt`


@dataclass(frozen=True)
class Start:
    """How the decoding of one item begins."""

    prompt: list[int | None]  # None is a language left to the model
    options: Options  # with the counts of new tokens that it has alone
    language: str | None = None  # as written in its token


@dataclass(frozen=True)
class Case:
    """A workload's model, items and options."""

    name: str
    model: ModelInfo
    family: str
    folder: Path
    items: list[Item]
    starts: dict[str, Start]  # by item
    options: Options  # the checkpoint's, with `generate` on top
    written: dict[str, Any]  # every option of the workload, its batch_size and so on too
    generate: dict[str, Any]  # all options that override the checkpoint's, by transformers' names
    sources: dict[str, OptionSource]  # who gave each of those
    in_force: dict[str, InForce]  # every option that has an effect
    library_options: dict[str, Any]  # the same, as a library's generate() takes them
    other_options: list[str]  # in force, but not among `options`
    uncompared: list[str]  # options that ask for output which no check reads
    lengths: dict[str, int]  # max_length and min_length, where the counts of new tokens come from them
    notes: list[str]  # for each of its cells
    obstacle: str | None  # why no target can honour the checkpoint's options
    batch_size: int
    seed: int
    feed: str
    attention_mask: bool
    inputs_digest: str  # of the items and options, whatever the weights
    digest: str  # of those and the weights
    long_form: LongForm | None = None  # with timestamps
    call: dict[str, Any] | None = None  # for a runtime that takes audio: the workload's options, by its names
    adapted: bool = False  # to a runtime that gives other tokens by design, so accepted ones do not apply
    idle_options: list[str] = field(default_factory=list)  # of `library_options`: they must not change the tokens
    by_text: str | None = None  # why the target's clips cannot be replayed, so that only their text is judged
    concurrency: int = 1  # requests in flight, where the target is a server
    fields: dict[str, str] = field(
        default_factory=dict
    )  # for an engine: the options that it is given, and by what name
    blurs_stops: bool = False  # its target's beams may end on the first EOS id, whichever they chose

    @property
    def unjudged_options(self) -> list[str]:
        """The options that change tokens in ways which the judge has no rules for."""
        known = ("use_cache", "prompt_ids", "return_token_timestamps", *(LONG_FORM_OPTIONS if self.long_form else ()))
        return [option for option in self.other_options if option not in (*known, *self.idle_options)]


@dataclass(frozen=True)
class Target:
    name: str
    backend: str
    keys: dict[str, Any]  # all that the backend takes, with absolute paths
    written: dict[str, Any]
    pins: Pins  # with those of --with on top
    added: Pins  # the pins that are installed even if an environment lacks the package
    tolerances: dict[str, float]  # those that the suite writes
    project: Path  # as in Plan
    python: Path | None = None  # from --python: its exporters run there too


@dataclass(frozen=True)
class ReferencePlan:
    pins: Pins
    device: str  # cpu, cuda, or auto: a GPU if the reference's torch sees one
    timeout: float
    tie: float  # fp32's margin
    accepted: Accepted | None  # overrides pins and tokens
    accepted_name: str
    overruled_pins: bool  # the suite asks for other pins than the accepted ones
    python: Path | None = None  # an interpreter of the team's own, in place of our environment


@dataclass(frozen=True)
class TimingPlan:
    samples: int  # in each process, at most
    within_s: float | None  # slow decodes get fewer samples, so that they fit
    processes: int
    items: int

    def samples_of(self, decode_s: float) -> int:
        if self.within_s is None:
            return self.samples
        return max(1, sum(count * decode_s <= self.within_s for count in range(1, self.samples + 1)))


@dataclass(frozen=True)
class Plan:
    suite: SuiteInfo
    suite_file: Path
    suite_digest: str
    project: Path  # the folder whose commit is under test
    pins: Pins  # from --with
    cells: list[tuple[str, str]]  # case and target, in the order of measuring
    cases: dict[str, Case]
    unavailable: dict[str, str]  # workload → why its model is unavailable
    targets: dict[str, Target]
    reference: ReferencePlan
    timing: TimingPlan
    shard: str | None = None
    sampled_tokens: int | None = None  # to draw for a sampled cell; if None, the model's size decides
    python: Path | None = None  # from --python
    from_git: bool = False  # the project is a copy of another commit
