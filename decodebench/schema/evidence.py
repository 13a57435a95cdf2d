"""All that was measured for a cell, and all that judging it needs."""

from collections.abc import Container
from typing import Literal

from .cells import CellFacts, ItemFacts, SkippedFor
from .long_form import LongForm
from .options import Options
from .record import Record
from .tokenized import OwnPrompt, OwnText
from .twins import Noise, Range, TwinWeights

# The ways in which a segment is decoded. measure/examiner.py says when each is used. In reduced precision
# "reference" and "replayed" are the twin's, and the checkpoint's have names of their own.
Probe = Literal[
    "traced", "reference", "untraced", "alone", "by-ids", "forced", "replayed", "redrawn", "rival", "greedy",
    "without-idle", "set-aside", "checkpoint", "checkpoint-replayed", "searched",
]  # fmt: skip
# The probes of a whole clip with timestamps, stored on its first window: the target's traced decode, then its plain
# calls; the clip without the rest of its batch; and the reference's. "other-windows" are further reference decodes
# of a clip that is judged by its text.
ClipProbe = Literal["clip", "clip-alone", "clip-reference", "other-windows"]


def judged_probe(probes: Container[str]) -> Probe:
    """The probe whose first decode is judged: the plain call, or a traced one that adds its steps to it.

    A watched decode that differs from the plain call is stored as `set-aside`, and not as `traced`.
    """
    return "traced" if "traced" in probes else "untraced"


class Tolerance(Record):
    """How far a target may differ from the reference. The defaults are fp32's; precisions.py makes the others."""

    margin: float | None = 0.001  # within which another token is a near-tie; None for int8, which need not be equal
    worst_regret: float = 0.001
    mean_regret: float = 0.001
    score_error: float = 0.005  # by which the gap between two tokens' scores may differ from the reference's
    kl_divergence: float | None = None  # on average; None where `score_error` leaves no room for any
    int8_cell: float | None = None  # floors on agreement, where the suite writes them
    int8_item: float | None = None

    @property
    def reduced(self) -> bool:
        """Whether it is for a precision below fp32."""
        return self.kl_divergence is not None


class Conditions(Record):
    """The options and limits that all of a cell's decodes are checked against."""

    options: Options
    vocabulary: int
    tolerance: Tolerance = Tolerance()
    other_options: list[str] = []  # options that change tokens, but are not among `options`
    uncompared: list[str] = []  # options that ask for output which no check reads
    idle_options: list[str] = []  # options that must not change the tokens
    lengths: dict[str, int] = {}  # max_length and min_length, where the counts of new tokens come from them
    has_prefix: bool = False  # the prompt is a forced prefix, which some loops generate, as Whisper's is
    language_ids: list[int] = []
    plain_call_omits_eos: bool = False
    transcribes: bool = True  # the output can be compared with an item's transcript
    long_form: LongForm | None = None
    token_times: bool = False  # the workload asks for token timestamps
    recorded: bool = False  # the outputs were made elsewhere, so the rest is what a caller said of them
    by_text: str | None = None  # why only the text of each clip is judged; a segment is then all of its clip
    blurs_stops: bool = True  # as in transformers, a beam may show the first EOS id whichever one ended it
    weights: TwinWeights | None = None  # of the target's file
    noise: Noise | None = None  # that `tolerance` was made from
    coarser_cache: bool = False  # than the arithmetic, so a first step, which need not read it, may round far less
    ranges: list[Range] = []  # of the ops that overflow fp16, or nearly do


class FeatureFit(Record):
    """How a team's own features of a clip compare with the checkpoint's. Errors are mean absolute differences."""

    problem: str | None = None  # why they could not be used at all
    unseen: str | None = None  # why there are none to compare
    error: float = 0.0
    far_share: float = 0.0  # of the values that are far off
    left_over: dict[str, float] = {}  # by kind of mistake, how much it leaves unexplained, from 0 to about 1
    sizes: dict[str, float] = {}  # by kind of mistake, how large it would be

    @property
    def agrees(self) -> bool:
        return self.problem is None and self.error <= 0.002 and self.far_share <= 0.001


class SegmentEvidence(Record):
    """The evidence for one prompt, or one window of a clip."""

    item: str
    window: int
    row: int = 0  # in its batch
    prompt: list[int | None]  # None is a language left to the model
    max_new_tokens: int
    min_new_tokens: int
    decodes: dict[str, list[str]]  # probe → traces, by their hashes in the store
    accepted_in: str | None = None  # the file whose tokens took the place of the reference's own
    start_s: float | None = None  # of a window, in its clip
    clip_s: float | None = None
    frames: int | None = None  # of a clip with timestamps, as are the next three
    prompt_ids: list[int] = []  # that the workload gives the clip
    temperature: float = 0.0
    aside: bool = False  # only a plain call reached this window
    sibling: str = ""  # for a prompt that we derived from the item's, how it differs
    front_end: FeatureFit | None = None
    by_text: str | None = None  # as in Conditions, for this clip alone, which comes after any recorded windows
    long_form: LongForm | None = None  # in place of the conditions', where only the long clips have timestamps
    own_prompt: OwnPrompt | None = None  # these two where the target has a tokenizer of its own
    own_text: OwnText | None = None


class Stop(Record):
    """Why measuring ended early."""

    status: Literal["error", "skipped"]
    reason: str
    skipped_for: SkippedFor | None = None


class CellEvidence(Record):
    facts: CellFacts
    conditions: Conditions
    suite: str  # with `pins` and `python`, for the command that reproduces a finding
    pins: list[str] = []
    reproduce: str | None = None  # that command, where it is not `run`
    python: str | None = None
    items: list[ItemFacts] = []
    segments: list[SegmentEvidence] = []
    notes: list[str] = []
    trials: dict[str, bool] = {}  # other ways in which a target that fails was run, and whether it was right then
    stop: Stop | None = None
