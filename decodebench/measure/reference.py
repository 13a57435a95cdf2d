"""The reference: fp32 PyTorch, fed ids one item at a time, in an environment that no other pin touches."""

from dataclasses import replace
from typing import Any

from ..errors import CannotMeasure, Fault, Unsupported
from ..families.inputs import Inputs, Segment
from ..families.requests import without_idle_options
from ..plan import ReferencePlan
from ..schema import ReferenceInfo, Step, Trace
from ..schema.accepted import AcceptedDecode
from ..schema.paths import Tree, margin_of, through_eos
from ..support import cache
from .reference_workers import ReferenceWorkers
from .replies import Replies


def with_options(request: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    return request | {key: request[key] | changes for key in ("options", "generate")}


class Reference:
    """For one thread. The suite's accepted file, if it has one, rules over pins and tokens."""

    def __init__(self, plan: ReferencePlan, workers: ReferenceWorkers | None = None) -> None:
        self.plan = plan
        self._workers = workers or ReferenceWorkers(plan, Replies())
        self._versions: dict[str, str] = {}
        self._accepted = {each.key: each for each in plan.accepted.decodes} if plan.accepted else {}
        self.begin_cell()

    def begin_cell(self) -> None:
        self.overruled: dict[str, AcceptedDecode] = {}  # by item: where the file's tokens are not the reference's
        self.notes: dict[str, None] = {}

    @property
    def info(self) -> ReferenceInfo:
        """Accepting what the reference gives anyway does not change its identity."""
        tokens = [(each.prefix, each.sequences) for each in self.overruled.values()]
        identity = cache.digest(*self._workers.key, *tokens)
        return ReferenceInfo(id=identity, versions=self._versions)

    def exact_pins(self) -> list[str]:
        return self._workers.exact_pins()

    def trace(self, inputs: Inputs, segment: Segment, along: list[int] | None = None) -> Trace:
        trace = self._decode(inputs, segment, along)
        if along or segment.temperature or inputs.case.adapted or not self.plan.accepted:
            return trace
        return self._as_accepted(inputs, segment, trace)

    def _as_accepted(self, inputs: Inputs, segment: Segment, trace: Trace) -> Trace:
        """The file holds only tokens. The scores that tell a near-tie from a fault are computed along them."""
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
        """Margins are taken from the best token, so scores that clearly prefer other tokens would excuse those."""
        tokens = through_eos(decode.sequences[0], segment.options)
        if not tokens or max(tokens) >= inputs.family.vocabulary:
            return []
        forced = self._decode(inputs, segment, tokens)
        rows = Tree(forced).along(tokens)
        tied = rows and all(margin_of(row, token) <= self.plan.tie for row, token in zip(rows, tokens, strict=True))
        return forced.steps if tied else []

    def replay(self, inputs: Inputs, segment: Segment, outputs: list[dict[str, Any]], **changes: Any) -> Trace:
        """`outputs` are as backends/adapters/reference.py takes them."""
        try:
            return Trace(replays=self._call("replay", inputs, segment, changes, outputs=outputs))
        except (Fault, Unsupported) as error:
            return Trace(error=str(error))

    def results_with(self, inputs: Inputs, segment: Segment, changes: dict[str, Any]) -> list[list[int]]:
        """Under other options. There are none if the library refuses those."""
        try:
            return self._call("trace", inputs, segment, changes, along=None)["items"][0]["sequences"]
        except (Fault, Unsupported):
            return []

    def _decode(self, inputs: Inputs, segment: Segment, along: list[int] | None) -> Trace:
        try:
            reply = self._call("trace", inputs, segment, along=along and [along])
        except (Fault, Unsupported) as error:
            raise CannotMeasure(f"the reference could not decode item {segment.item.id}: {error}") from error
        return Trace(**reply["items"][0])

    def _call(
        self, op: str, inputs: Inputs, segment: Segment, changes: dict[str, Any] | None = None, **arguments: Any
    ) -> Any:
        session = self._workers.hold(self, inputs.case)
        request = without_idle_options(inputs.request([replace(segment, own_features=None)], feed="ids"), inputs.case)
        reply = session.call(op, with_options(request, changes or {}), **arguments)
        self._versions = session.facts["versions"]
        return reply

    def release(self) -> None:
        self._workers.release(self)

    def close(self) -> None:
        self.release()
        self._workers.close_idle()
