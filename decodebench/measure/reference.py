"""The reference: fp32 PyTorch, fed ids one item at a time, in an environment that no other pin touches."""

from functools import cached_property

from .. import environments
from ..environments import requirements
from ..errors import CannotMeasure, Fault, Unsupported
from ..judge.divergence import margin_of
from ..judge.evidence import Tree, through_eos
from ..schema import Cell, ReferenceInfo, Step, Trace
from ..suite import accepted
from ..suite.file import Suite
from ..support import cache
from ..targets.launches import Launch
from .sessions import Sessions
from .workloads import Prepared, Segment


class Reference:
    """The suite's accepted file, if it has one, rules over pins and tokens. `afresh` sets that file aside."""

    def __init__(self, suite: Suite, afresh: bool = False) -> None:
        self._settings = suite.reference
        self._tie = suite.tolerances.fp32
        self._sessions = Sessions()
        self._versions: dict[str, str] = {}
        self._file = None if afresh else accepted.read(suite)
        self._file_name = accepted.path_of(suite).name
        self._decodes = {each.key: each for each in self._file.decodes} if self._file else {}
        self._pins = requirements.parse(self._file.pins if self._file else self._settings.pins, "reference.with")
        # Of the cell that is being measured.
        self._overruled: dict[str, accepted.Decode] = {}  # by item
        self._notes: dict[str, None] = {}

    @cached_property
    def _environment(self) -> environments.Environment:
        cuda = self._settings.device == "cuda"
        if cuda and not environments.gpus():
            raise CannotMeasure("the reference asks for a GPU, and there is none; set reference.device to cpu")
        return environments.ensure("reference", extra=self._pins, cuda=cuda)

    @property
    def info(self) -> ReferenceInfo:
        """Accepting what the reference gives anyway does not change its identity."""
        tokens = [(each.prefix, each.sequences) for each in self._overruled.values()]
        identity = cache.digest(self._environment.key, self._settings.device, *tokens)
        return ReferenceInfo(id=identity, versions=self._versions)

    @property
    def fingerprint(self) -> str:
        """Of the settings and the accepted file, without installing anything."""
        return cache.digest(self._settings.model_dump(), self._file and self._file.model_dump())

    def exact_pins(self) -> list[str]:
        """Without what ties them to one kind of machine: torch's build, and its CUDA libraries."""
        lock = environments.resolve("reference", {}, self._pins, self._settings.device == "cuda")
        named = environments.default_pins("reference") | self._pins
        return sorted(pin.partition("+")[0] if "==" in pin else pin for name, pin in lock.pins.items() if name in named)

    def amended(self, cell: Cell) -> Cell:
        """The cell that was just measured, with what the accepted file meant for it."""
        changes: dict[str, object] = {"notes": [*cell.notes, *self._notes]}
        unheld = [item.id for item in cell.items if item.id in self._overruled and item.reference_tokens is None]
        if unheld and cell.status == "pass":
            reason = f"the tokens of item {unheld[0]} in {self._file_name} break the workload's own rules"
            changes |= {"status": "error", "reason": f"{reason}; run `decodebench accept` again"}
        self._overruled, self._notes = {}, {}
        return cell.model_copy(update=changes)

    def trace(self, workload: Prepared, segment: Segment, along: list[int] | None = None) -> Trace:
        trace = self._decode(workload, segment, along)
        return trace if along or not self._file else self._as_accepted(workload, segment, trace)

    def _as_accepted(self, workload: Prepared, segment: Segment, trace: Trace) -> Trace:
        """The file holds only tokens. The scores that tell a near-tie from a fault are computed along them."""
        notes, name = self._notes, self._file_name
        wanted = requirements.parse(self._settings.pins).items()
        if any(requirements.exact_version(pin) and self._pins.get(package) != pin for package, pin in wanted):
            notes[f"the pins in {name} rule over reference.with; `decodebench accept` moves them"] = None
        decode = self._decodes.get(accepted.key_of(workload, segment))
        if decode is None:
            notes[f"some items are not in {name}, so only its pins applied; `decodebench accept` adds them"] = None
            return trace
        if (decode.sequences, decode.prefix) == (trace.sequences, trace.prefix) or trace.error:
            return trace
        notes[f"the reference no longer gives the tokens in {name}; the file's were used"] = None
        self._overruled[segment.item.id] = decode
        steps = trace.steps if segment.rules.num_beams > 1 else self._steps_if_tied(workload, segment, decode)
        return Trace(sequences=decode.sequences, prefix=decode.prefix, steps=steps, forced_steps=trace.forced_steps)

    def _steps_if_tied(self, workload: Prepared, segment: Segment, decode: accepted.Decode) -> list[Step]:
        """Margins are taken from the best token, so scores that clearly prefer other tokens would excuse those."""
        tokens = through_eos(decode.sequences[0], segment.rules)
        if not tokens or max(tokens) >= workload.checkpoint.config["vocab_size"]:
            return []
        forced = self._decode(workload, segment, tokens)
        rows = Tree(forced).along(tokens)
        tied = rows and all(margin_of(row, token) <= self._tie for row, token in zip(rows, tokens, strict=True))
        return forced.steps if tied else []

    def _decode(self, workload: Prepared, segment: Segment, along: list[int] | None) -> Trace:
        checkpoint = workload.checkpoint
        settings = {"family": checkpoint.family, "folder": checkpoint.folder, "device": self._settings.device}
        settings |= {"precision": "fp32", "attention": None, "threads": 1}
        launch = Launch(self._environment, "pytorch:PyTorch", settings, artifacts={"checkpoint": checkpoint.digest})
        session = self._sessions.get(launch, self._settings.timeout, remember=True)
        try:
            reply = session.call("trace", workload.request([segment], feed="ids"), along=along and [along])
        except (Fault, Unsupported) as error:
            raise CannotMeasure(f"the reference could not decode item {segment.item.id}: {error}") from error
        self._versions = session.facts["versions"]
        return Trace(**reply["items"][0])

    def close(self) -> None:
        self._sessions.close()
