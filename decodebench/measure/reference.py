"""The reference: fp32 PyTorch, fed ids, in an environment that no other pin touches."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from itertools import groupby, islice
from pathlib import Path
from typing import Any

from ..errors import CannotMeasure, Fault, Unsupported
from ..families.inputs import Inputs, Segment
from ..families.requests import request_for, without_idle_options
from ..plan import ReferencePlan
from ..rivals.searching import Search
from ..schema import Range, ReferenceInfo, Replay, Step, Trace, TwinWeights
from ..schema.accepted import AcceptedDecode
from ..schema.paths import Tree, margin_of, through_eos
from ..support import cache
from .confirming import as_own_decode
from .reference_workers import ReferenceWorkers
from .replies import Replies

DECODED_AT_ONCE = 8
GREEDY = {"do_sample": False, "num_beams": 1, "num_return_sequences": 1}  # changes, as `with_options` takes them


@dataclass(frozen=True)
class Output:
    """One sequence to replay."""

    tokens: list[int]
    prefix: list[int] | None = None  # Whisper's, as the target produced it
    with_rows: bool = True  # each step's best tokens are wanted too
    any_stop: bool = False  # its EOS id is our guess, so the best of them counts
    # Set by rivals; backends/adapters/reference_logits.py reads them.
    fed: list[int] | None = None
    positions: list[int] | None = None
    hidden: list[tuple[int, int]] | None = None


@dataclass(frozen=True)
class Wanted:
    """The replays of one segment."""

    segment: Segment
    outputs: list[Output]
    changes: dict[str, Any] = field(default_factory=dict)  # to its options


@dataclass(frozen=True)
class Twin:
    """The weights that the reference takes on for a cell."""

    precision: str
    weights: Path | None = None  # as decodebench/weights lays them out


def with_options(request: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """The request with `changes` applied to its options. A value of None removes an option."""
    options = {key: value for key, value in changes.items() if key in request["options"] and value is not None}
    generate = {key: value for key, value in changes.items() if key != "dialect"}
    return request | {"options": request["options"] | options, "generate": request["generate"] | generate}


class Reference:
    """One thread's handle on the reference. The suite's accepted file, if any, overrides its pins and tokens."""

    def __init__(self, plan: ReferencePlan, workers: ReferenceWorkers | None = None) -> None:
        self.plan = plan
        self._workers = workers or ReferenceWorkers(plan, Replies())
        self._versions: dict[str, str] = {}
        self._accepted = {each.key: each for each in plan.accepted.decodes} if plan.accepted else {}
        self.begin_cell()

    def begin_cell(self, give_way: Callable[[], None] = lambda: None) -> None:
        """`give_way` is called before each piece of work, and may wait while a target is timed."""
        self._give_way = give_way
        self.overruled: dict[str, AcceptedDecode] = {}  # by item: where the file's tokens are not the reference's
        self.notes: dict[str, None] = {}
        self.twin: Twin | None = None
        self._altered: dict[str, Any] = {}
        self._batches: dict[int, list[Segment]] = {}  # by the identity of each segment

    @contextmanager
    def as_checkpoint(self) -> Iterator[None]:
        twin, self.twin = self.twin, None
        try:
            yield
        finally:
            self.twin = twin

    @contextmanager
    def altered(self, **alterations: Any) -> Iterator[None]:
        """Alters the model within the block. It takes the arguments of `Twin.in_place` in backends/twin/model.py."""
        self._altered = alterations
        try:
            yield
        finally:
            self._altered = {}

    def weights_of(self, inputs: Inputs, twin: Twin) -> TwinWeights:
        try:
            reply = self._workers.hold(self, inputs.case).call("as_twin", {"prompts": [[]]}, **_as_twin(twin, {}, None))
        except (Fault, Unsupported) as error:
            raise CannotMeasure(f"the reference could not load the target's weights: {error}") from error
        return TwinWeights(**reply)

    def ranges(self, inputs: Inputs, path: Wanted) -> list[Range]:
        """The largest values that ops reach along these tokens. Empty if they cannot be replayed."""
        outputs = [asdict(output) | {"item": 0, "with_rows": False} for output in path.outputs]
        request = self._request(inputs, [path.segment], path.changes)
        try:
            return [Range(**each) for each in self._call("ranges", inputs, request, outputs=outputs)]
        except (Fault, Unsupported):
            return []

    @property
    def info(self) -> ReferenceInfo:
        """The reference's id, versions and device. Accepted tokens change the id only if they differ from its own."""
        tokens = [(each.prefix, each.sequences) for each in self.overruled.values()]
        environment, device = self._workers.key_for(self)
        return ReferenceInfo(id=cache.digest(environment, device, *tokens), versions=self._versions, device=device)

    def exact_pins(self) -> list[str]:
        return self._workers.exact_pins()

    def trace(self, inputs: Inputs, segment: Segment, replays: Sequence[Replay] = ()) -> Trace:
        """The reference's own decode of a segment. Nothing is decoded if one of `replays` shows what it would be."""
        # The times of tokens come from attention, which a replay does not keep.
        usable = () if inputs.case.generate.get("return_token_timestamps") else replays
        shown = (as_own_decode(each, segment, inputs.family.has_prefix) for each in usable)
        trace = next(filter(None, shown), None) or self._decode(inputs, segment, None)
        if segment.temperature or segment.sibling or self.twin or inputs.case.adapted or not self.plan.accepted:
            return trace
        return self._as_accepted(inputs, segment, trace)

    def expect_to_trace(self, inputs: Inputs, segments: list[Segment]) -> None:
        """Lets `trace` decode these a few at a time, at little more cost than one, where padding changes nothing."""
        self._batches = {}
        for _, alike in groupby(filter(partial(_ignores_padding, inputs), segments), lambda each: each.options):
            while batch := list(islice(alike, DECODED_AT_ONCE)):
                self._batches |= dict.fromkeys(map(id, batch), batch)

    def _as_accepted(self, inputs: Inputs, segment: Segment, trace: Trace) -> Trace:
        """The trace with the accepted file's tokens. The file has no scores, so they are computed along those."""
        notes, name = self.notes, self.plan.accepted_name
        if self.plan.overruled_pins:
            notes[f"the pins in {name} rule over reference.with; `decodebench accept` moves them"] = None
        decode = self._accepted.get(inputs.accepted_key(segment))
        if decode is None and segment.seek:
            return trace  # after a near-tie, a target comes to windows that the reference did not
        if decode is None:
            notes[f"some items are not in {name}, so only its pins applied; `decodebench accept` adds them"] = None
            return trace
        if (decode.sequences, decode.prefix) == (trace.sequences, trace.prefix) or trace.error:
            return trace
        notes[f"the reference no longer gives the tokens in {name}; the file's were used"] = None
        self.overruled[segment.item.id] = decode
        steps = trace.steps if segment.options.num_beams > 1 else self._steps_if_tied(inputs, segment, decode)
        return Trace(sequences=decode.sequences, prefix=decode.prefix, steps=steps, forced_steps=trace.forced_steps)

    def _steps_if_tied(self, inputs: Inputs, segment: Segment, decode: AcceptedDecode) -> list[Step]:
        """The steps along the accepted tokens, if all are near-ties. Otherwise the scores would excuse other tokens."""
        tokens = through_eos(decode.sequences[0], segment.options)
        if not tokens or max(tokens) >= inputs.family.vocabulary:
            return []
        forced = self._decode(inputs, segment, tokens)
        rows = Tree(forced).along(tokens)
        tied = rows and all(margin_of(row, token) <= self.plan.tie for row, token in zip(rows, tokens, strict=True))
        return forced.steps if tied else []

    def replay(self, inputs: Inputs, wanted: Sequence[Wanted]) -> Iterator[Trace]:
        """Yields for each a trace with its replays or an error. Prompts with the same options share a call."""

        def call_of(each: Wanted) -> Any:
            return id(each) if each.segment.stretch else (each.segment.options, each.changes)

        for _, alike in groupby(wanted, call_of):
            yield from self._replay_together(inputs, list(alike))

    def _replay_together(self, inputs: Inputs, wanted: list[Wanted]) -> list[Trace]:
        outputs = [asdict(output) | {"item": item} for item, each in enumerate(wanted) for output in each.outputs]
        request = self._request(inputs, [each.segment for each in wanted], wanted[0].changes)
        try:
            reply = self._call("replay", inputs, request, outputs=outputs)
        except (Fault, Unsupported) as error:
            if len(wanted) > 1:  # one item must not cost the others their replays
                return [trace for each in wanted for trace in self._replay_together(inputs, [each])]
            return [Trace(error=str(error))]
        replays = iter(reply)
        return [Trace(replays=[next(replays) for _ in each.outputs]) for each in wanted]

    def searches(
        self, inputs: Inputs, segment: Segment, prefix: list[int] | None, wanted: list[Search], noise: float
    ) -> list[Trace]:
        """For each search, a trace with the result of every run under `noise`. Empty if they could not be run."""
        request = self._request(inputs, [segment])
        distinct = list({repr(each.changes): each.changes for each in wanted}.values())
        changes = [{key: with_options(request, each)[key] for key in ("options", "generate")} for each in distinct]
        try:
            reply = self._call("searches", inputs, request, changes=changes, prefix=prefix, noise=noise)
        except (Fault, Unsupported):
            return []
        return [
            Trace(
                rival=(each.rival.name, each.rival.size) if each.rival else None,
                sequences=[[[], *results[: each.place + 1]][-1] for results in reply[distinct.index(each.changes)]],
            )
            for each in wanted
        ]

    def _decode(self, inputs: Inputs, segment: Segment, along: list[int] | None) -> Trace:
        is_compared_whole = self.plan.accepted and not self.twin  # an accepted decode is compared with its padding
        batch = [segment] if along or is_compared_whole else self._batches.get(id(segment), [segment])
        try:
            reply = self._call("trace", inputs, self._request(inputs, batch), along=along and [along])
        except (Fault, Unsupported) as error:
            raise CannotMeasure(f"the reference could not decode item {segment.item.id}: {error}") from error
        return Trace(**reply["items"][list(map(id, batch)).index(id(segment))])

    def _request(self, inputs: Inputs, batch: list[Segment], changes: dict[str, Any] | None = None) -> dict[str, Any]:
        """A request with the checkpoint's own features and ids, and none of the idle options."""
        own = [replace(each, own_features=None, own_ids=None) for each in batch]
        request: dict[str, Any] = request_for(inputs.case, inputs.family, own, feed="ids") | {"fields": {}}
        return with_options(without_idle_options(request, inputs.case), changes or {})

    def _call(self, op: str, inputs: Inputs, request: dict[str, Any], **arguments: Any) -> Any:
        self._give_way()
        session = self._workers.hold(self, inputs.case)
        if self.twin or self._altered:
            op, arguments = "as_twin", arguments | _as_twin(self.twin or Twin("fp32"), self._altered, op)
        reply = session.call(op, request, **arguments)
        self._versions = session.facts["versions"]
        return reply

    def release(self) -> None:
        self._workers.release(self)

    def close(self) -> None:
        self.release()
        self._workers.close_idle()


def _as_twin(twin: Twin, altered: dict[str, Any], op: str | None) -> dict[str, Any]:
    return {"precision": twin.precision, "weights": twin.weights and str(twin.weights), "altered": altered, "call": op}


def _ignores_padding(inputs: Inputs, segment: Segment) -> bool:
    """Whether padding cannot change this segment's decode.

    Penalties, forced tokens and lengths count the padding, and rotary factors may depend on the longest row.
    """
    options, case = segment.options, inputs.case
    counts_it = (
        options.repetition_penalty != 1 or options.no_repeat_ngram_size or options.forced_bos_token_id is not None
    )
    is_plain = case.attention_mask and not (segment.stretch or segment.lengths or case.other_options or options.dialect)
    goes_by_length = re.search("longrope|dynamic|'su'", str(inputs.family.checkpoint.config))
    return is_plain and not (counts_it or goes_by_length)
