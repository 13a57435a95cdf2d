"""All that is known of one segment, as the checks see it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..schema import Conditions, Options, Probe, Trace


@dataclass(frozen=True)
class Evidence:
    trace: Trace  # the decode that is judged
    conditions: Conditions
    prompt: list[int | None]
    decodes: Mapping[str, list[Trace]] = field(default_factory=dict)  # the others, by probe
    item: str = ""
    window: int = 0

    @property
    def options(self) -> Options:
        return self.conditions.options

    @property
    def margin(self) -> float | None:
        return self.conditions.tolerance.margin

    @property
    def reference(self) -> Trace | None:
        return self.decode("reference")

    def decode(self, probe: Probe) -> Trace | None:
        return next(iter(self.decodes.get(probe, ())), None)


def as_tokens_only(untraced: Trace, evidence: Evidence) -> Trace:
    """Whisper's plain generate() leaves EOS off in some releases, which must not read as a cut-off output."""
    options = evidence.options
    if not evidence.conditions.plain_call_omits_eos or untraced.baked_limit:
        return untraced
    eos = options.eos_token_id[:1]
    ended = [each + eos if len(each) < options.max_new_tokens else each for each in untraced.sequences]
    return untraced.model_copy(update={"sequences": ended})


def odd_one(repeats: list[Trace]) -> Trace:
    """If repeats disagree, the odd one is the one worth judging."""
    return min(repeats, key=repeats.count)
