"""All that is known of one segment, as the checks see it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from ..schema import ClipProbe, Conditions, FeatureFit, LongForm, Options, Probe, Replay, Tolerance, Trace
from ..schema.paths import replayed_part, with_final_eos
from ..schema.spelling import with_text
from ..schema.tokenized import OwnPrompt, OwnText


@dataclass(frozen=True)
class Evidence:
    trace: Trace  # the decode that is judged
    conditions: Conditions
    prompt: list[int | None]
    decodes: Mapping[str, list[Trace]] = field(default_factory=dict)  # the others, by probe
    item: str = ""
    window: int = 0
    row: int = 0  # in its batch
    faulted: bool = False  # when a cell is judged together: this segment has a finding of its own
    start_s: float | None = None  # this and the next eight are as in SegmentEvidence
    clip_s: float | None = None
    frames: int | None = None
    prompt_ids: list[int] = field(default_factory=list)
    aside: bool = False
    sibling: str = ""
    front_end: FeatureFit | None = None
    own_prompt: OwnPrompt | None = None
    own_text: OwnText | None = None
    transcript: str | None = None  # of the whole item

    @property
    def long_form(self) -> LongForm | None:
        return self.conditions.long_form

    def seconds_at(self, step: int | None) -> float | None:
        """How far into the clip a step is: at the last timestamp before it, or else where its window starts."""
        rules, tokens = self.long_form, self.trace.sequences[0] if self.trace.sequences else []
        if self.start_s is None or rules is None:
            return self.start_s
        stamps = [token for token in tokens[: max(step or 0, 0)] if rules.is_timestamp(token)]
        return round(self.start_s + (rules.seconds(rules.frames_to(stamps[-1])) if stamps else 0), 2)

    @property
    def options(self) -> Options:
        return self.conditions.options

    @property
    def tolerance(self) -> Tolerance:
        return self.conditions.tolerance

    @property
    def margin(self) -> float | None:
        return self.tolerance.margin

    @property
    def reference(self) -> Trace | None:
        return self.decode("reference")

    @property
    def against_checkpoint(self) -> "Evidence":
        """This evidence with the checkpoint in place of the twin, for the figures that show what rounding cost."""
        if "checkpoint" not in self.decodes:
            return self
        own = {"reference": self.decodes["checkpoint"], "replayed": self.decodes.get("checkpoint-replayed", [])}
        return replace(self, decodes={**self.decodes, **own})

    def may_be_any_stop(self, token: int) -> bool:
        """Whether this returned token may stand for another EOS id, which was the one really chosen."""
        stops, conditions = self.options.eos_token_id, self.conditions
        is_a_guess = conditions.plain_call_omits_eos or (conditions.blurs_stops and self.options.num_beams > 1)
        return is_a_guess and len(stops) > 1 and token == stops[0]

    def remark_on_ending(self, length: int) -> str:
        """A remark for the message if an early end, after `length` tokens, is at half of max_length."""
        given = self.trace.max_length_given
        if given is None or length != given // 2:
            return ""
        return f"; {length} is half of the max_length = {given} that the runtime was given"

    def held_to(self, regret: float) -> "Evidence":
        """A copy with `regret` as the tolerance for one token."""
        tolerance = self.tolerance.model_copy(update={"worst_regret": regret})
        return replace(self, conditions=self.conditions.model_copy(update={"tolerance": tolerance}))

    def decode(self, probe: Probe | ClipProbe) -> Trace | None:
        return next(iter(self.decodes.get(probe, ())), None)

    def plain_calls(self, probe: Probe) -> list[Trace]:
        """A probe's plain calls, with any omitted EOS restored so that they do not look cut off."""
        calls = self.decodes.get(probe, [])
        if self.conditions.plain_call_omits_eos:
            return [with_final_eos(trace, self.options) for trace in calls]
        return calls

    def replay_of(self, trace: Trace, result: int = 0) -> Replay | None:
        tokens = replayed_part(trace.sequences[result], self.options)
        replays = (replay for each in self.decodes.get("replayed", ()) for replay in each.replays)
        return next((each for each in replays if (each.tokens, each.prefix) == (tokens, trace.prefix)), None)

    def spell(self, token: int) -> str:
        traces = (self.trace, *(trace for traces in self.decodes.values() for trace in traces))
        return with_text(token, next((trace.pieces for trace in traces if token in trace.pieces), {}))
