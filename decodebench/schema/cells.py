"""One workload on one target, as it was judged."""

from typing import Any, Literal

from .costs import Instructions, Latency
from .footprints import Footprint
from .machines import Machine
from .options import InForce
from .record import Record
from .traces import Speech
from .twins import Noise, TwinWeights

Status = Literal["pass", "fail", "error", "skipped"]
# What could not be honoured: the target's own keys, the workload on it, or this machine and the command line.
SkippedFor = Literal["target", "workload", "set-up"]
CheckState = Literal["passed", "failed", "unobservable"]
Normaliser = Literal["plain", "whisper"]  # of text, before its errors are counted
MISMATCHES = ("token-mismatch", "score-mismatch")  # the kinds of finding that name no cause by themselves


class Finding(Record):
    kind: str  # one that a check declares
    message: str
    item: str | None = None  # None for the cell as a whole
    window: int = 0  # of a clip longer than 30 s
    step: int | None = None
    at_s: float | None = None  # how far into its clip, in seconds
    stage: str | None = None  # a logits processor, a module, or a place in a graph
    beam: int | None = None
    op: str | None = None
    evidence: dict[str, Any] = {}
    cause: str = ""
    fix: str = ""
    reproduce: str = ""
    follows: int | None = None  # the index, among the cell's findings, of the one that this follows from
    extent: float | None = None  # its severity, where the item's tokens do not show that; larger is worse
    output: list[list[int]] | None = None  # the results at fault, where they are not the item's `tokens`
    wording: str | None = None  # the message without the text of its tokens; no longer written

    @property
    def fails(self) -> bool:
        return self.kind != "near-tie"

    @property
    def is_unexplained(self) -> bool:
        """Whether it says where a decode went wrong, and its cause is still to be found."""
        return self.kind in MISMATCHES and self.follows is None and "rival" not in self.evidence


class TextErrors(Record):
    """Errors against a transcript, in characters for languages written without spaces, otherwise in words."""

    unit: Literal["word", "character"]
    errors: int
    length: int
    normaliser: Normaliser = "plain"


class Regret(Record):
    """The reference's best score minus its score for the target's token, along the target's own tokens."""

    tokens: int
    top1: float  # the share of tokens with no regret
    top1_interval: tuple[float, float]  # at 95%, as is the next
    mean: float
    mean_interval: tuple[float, float] | None = None
    worst: float
    banned: int = 0  # how many tokens the options ban; they count against `top1` and have no regret


class TwinFigures(Record):
    """What a cell in reduced precision was judged by. Its other figures are against the checkpoint."""

    weights: TwinWeights | None = None  # None if no file was read
    noise: Noise
    tolerance: float  # for the regret of one token
    regret: Regret | None = None


class Draws(Record):
    """How much a sampled cell showed of its sampler."""

    tokens: int
    visible_temperature_error: float | None = None  # the smallest that would be caught 9 times in 10


class ItemFacts(Record):
    """What was decoded."""

    id: str
    prompt: str | None = None
    messages: list[dict[str, Any]] | None = None  # a chat, in place of `prompt`
    audio: str | None = None  # relative to the suite file
    audio_sha256: str | None = None
    part_s: tuple[float, float | None] | None = None  # where it starts and ends, if it is not the whole file
    language: str | None = None
    language_detected: bool = False  # the suite names none, so it is the one that the target decoded in
    transcript: str | None = None

    @property
    def prompt_text(self) -> str | None:
        """The prompt, or a chat with each message on a line after its role."""
        if self.messages is None:
            return self.prompt
        return "\n".join(f"{each['role']}: {each['content'] or each.get('tool_calls', '')}" for each in self.messages)

    @property
    def named_language(self) -> str | None:
        """The language that the suite names, if any. It identifies an item, being the same on every target."""
        return None if self.language_detected else self.language

    @property
    def sound(self) -> str | None:
        """Identifies a clip by its content, whatever its name."""
        return f"{self.audio_sha256} {self.part_s}" if self.part_s else self.audio_sha256


class ItemResult(ItemFacts):
    tokens: list[int] = []  # of the best sequence: no prompt, prefix or final EOS
    text: str = ""
    segments: list[Speech] | None = None  # with timestamps
    reference_tokens: list[int] | None = None  # None where nothing is comparable
    reference_text: str | None = None
    token_errors: int | None = None  # edit distance
    token_accuracy: float | None = None
    agreement: float | None = None  # teacher-forced top-1
    logit_error: float | None = None
    text_errors: TextErrors | None = None
    reference_text_errors: TextErrors | None = None
    traces: list[str] = []  # one a window, by their hashes in the store
    reference_traces: list[str] = []


class ModelInfo(Record):
    name: str
    digest: str | None = None
    replaces: str | None = None  # the model that a built-in suite named and the hub refused

    @property
    def caveat(self) -> str | None:
        text = f"{self.name} stood in for {self.replaces or 'OPT'}: its figures are not OPT's"
        return text if self.name.startswith("standin:") else None


class Placement(Record):
    """Where a cell really ran."""

    arch: str
    device: str = "cpu"
    parts: dict[str, str] = {}  # "encoder" and "decoder" → architecture
    emulated: bool = False
    core: str | None = None
    remote: bool = False
    reused: bool = False  # an emulated result from the cache, with artefact, runtime, core and input unchanged
    nodes: dict[str, dict[str, int]] = {}  # by device and op, where a GPU's runtime places each node itself

    @property
    def strays(self) -> str | None:
        """The nodes that computed on the CPU, though a GPU was asked for."""
        ops = ", ".join(f"{count} {op}" for op, count in sorted(self.nodes.get("cpu", {}).items()))
        return f"{ops} nodes ran on the CPU" if ops and self.device != "cpu" else None

    @property
    def description(self) -> str:
        remarks = [", ".join(f"{part} on {arch}" for part, arch in self.parts.items())]
        if self.emulated:
            remarks.append(f"emulated {self.core}")
        if self.strays:
            remarks.append(self.strays)
        if self.reused:
            remarks.append("reused from an identical run")
        return "; ".join(remarks)


class ReferenceInfo(Record):
    id: str
    versions: dict[str, str] = {}
    device: str | None = None


class Reach(Record):
    """How far into the model's context the longest item went, prompt and output together."""

    reached: int
    limit: int | None = None


class CellFacts(Record):
    """What ran, where, and how fast. Judging changes none of it."""

    workload: str
    target: str
    backend: str = ""
    precision: str = "fp32"  # as the suite declares it
    arithmetic: dict[str, str] = {}  # what the runtime said it used, of "compute", "cache" and "activations"
    judged_at: str | None = None  # the precision whose tolerance applied, if `arithmetic` was coarser than `precision`
    settings: dict[str, Any] = {}  # the target's keys, as written
    options: dict[str, Any] | None = (
        None  # the workload's, as written: those of `generate`, and its batch_size and so on
    )
    in_force: dict[str, InForce] | None = None  # every option that had an effect
    model: ModelInfo | None = None
    inputs_digest: str | None = None  # items and options
    workload_digest: str | None = None  # those and the weights
    versions: dict[str, str] = {}  # the exporter's, with the worker's on top
    exporter_versions: dict[str, str] = {}
    artifacts: dict[str, str] = {}  # file name → SHA-256, of the files that ran
    own_artifact: bool = False  # the user's file rather than our export
    footprint: Footprint | None = None
    placement: Placement | None = None
    reference: ReferenceInfo | None = None
    latency: Latency | None = None
    instructions: Instructions | None = None
    model_bytes: int | None = None  # of the files in `artifacts`; for a plugin or application, of the data it ships
    machine: Machine | None = None  # where it was measured; see `Run.machine_of`
    context: Reach | None = None
    own_code: bool = False  # the team's code or interpreter ran, so the cell is never reused by another run
    identity: str | None = None  # one hash of the target's plan, packages and files; None if some cannot be seen
    reuse_key: str | None = None  # of the identity, the workload, our own code and the machine
    reused_from: str | None = None  # the run that measured it, if another. Its times are that run's samples

    @property
    def precision_in_force(self) -> str:
        return self.judged_at or self.precision

    @property
    def precision_told(self) -> str:
        """The precision, with what the runtime made of it."""
        parts = (f"{part} in {kind}" for part, kind in self.arithmetic.items() if kind not in ("fp32", self.precision))
        told = f"{self.precision} with {rounded}" if (rounded := " and ".join(parts)) else self.precision
        return f"{told}, judged as {self.judged_at}" if self.judged_at else told

    @property
    def encoder_elsewhere(self) -> bool:
        """Whether the encoder ran on another architecture than the rest."""
        place = self.placement
        return bool(place and place.parts.get("encoder", place.arch) != place.arch)


class Cell(CellFacts):
    status: Status
    reason: str | None = None
    skipped_for: SkippedFor | None = None
    cut_short: str | None = None  # why a cell that failed could not be measured to its end
    token_accuracy: float | None = None
    agreement: float | None = None
    logit_error: float | None = None
    regret: Regret | None = None
    kl_divergence: float | None = None  # per token, of the target's scores from the reference's
    twin: TwinFigures | None = None
    draws: Draws | None = None
    wer: float | None = None
    cer: float | None = None
    wer_interval: tuple[float, float] | None = None  # at 95% over clips, as is the next
    cer_interval: tuple[float, float] | None = None
    items: list[ItemResult] = []
    watched: int | None = None  # how many items were also traced; None where all had to be
    findings: list[Finding] = []
    checks: dict[str, CheckState] = {}
    notes: list[str] = []
    evidence: str | None = None  # what it was judged from, by its hash in the store

    @property
    def normaliser(self) -> Normaliser | None:
        """The text normaliser that `wer` and `cer` were computed with."""
        return next((item.text_errors.normaliser for item in self.items if item.text_errors), None)

    @property
    def unobserved(self) -> list[str]:
        return [name for name, state in self.checks.items() if state == "unobservable"]

    @property
    def sampled(self) -> bool:
        """Whether the cell sampled. One that was stored without `draws` is recognised by having no reference."""
        return self.draws is not None or self.reference is None

    @property
    def state(self) -> str:
        """The status, or "near-tie" for a pass that has near-ties."""
        return "near-tie" if self.status == "pass" and self.findings else self.status
