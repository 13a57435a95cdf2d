"""The timestamps of one window."""

from collections.abc import Iterator

from ...schema import Finding, LongForm, Trace
from ...schema.paths import best
from ..base import CHECKS, UNOBSERVABLE, Check, Kind, Outcome
from ..evidence import Evidence
from ..regrets import first_beyond_tolerance

BAD_TIMESTAMPS = Kind(
    "bad-timestamps",
    meaning="Times are unpaired, out of order, outside the audio, or not the reference's",
    cause="Whisper's rules for timestamps were not applied, or were undone by a later stage.",
    fix="After a start time allow only text; after an end time, only a time that is no earlier, or EOS.",
)
OTHER_TIME = {
    "cause": "The rules hold, but the scores of the timestamps are not the reference's.",
    "fix": "Check the audio's offset and sample rate, the encoder's positions, and the id of the first timestamp.",
}
OVERHANG_S = 1.0  # the model rounds its last time up


@CHECKS.register
class Timestamps(Check):
    """Timestamps come in pairs, in order, inside the audio, and where the reference puts them."""

    name, rank = "timestamps", 55
    kinds = (BAD_TIMESTAMPS,)
    invariant = True

    def judge(self, evidence: Evidence) -> Outcome | None:
        rules = evidence.long_form
        if rules is None or not rules.timestamps:
            return None
        if not evidence.trace.sequences or evidence.trace.restarted:
            return UNOBSERVABLE
        findings = [*_against_the_rules(evidence, rules), *_elsewhere(evidence, rules)]
        end, notes = _overhang(evidence, rules, evidence.trace), list[str]()
        if end > OVERHANG_S and (reference := evidence.reference):
            if _overhang(evidence, rules, reference) > OVERHANG_S / 2:
                notes.append(f"item {evidence.item}: the model gives times past the clip's end, in the reference too")
            else:
                message = f"a timestamp lies {end:.2f} s past the end of the clip, and none of the reference's does"
                findings.append(BAD_TIMESTAMPS.finding(message=message, extent=end, **OTHER_TIME))
        return Outcome(findings[:1], notes=tuple(notes))


def _against_the_rules(evidence: Evidence, rules: LongForm) -> Iterator[Finding]:
    tokens = best(evidence.trace, evidence.options)
    stamps, latest = list(map(rules.is_timestamp, tokens)), rules.first_timestamp
    loose = evidence.options.searches.loose_timestamps
    for step, token in enumerate(tokens):
        after_an_end = step > 1 and stamps[step - 2 : step] == [False, True]
        after_a_start = step > 0 and stamps[step - 1] and not after_an_end
        problem = None
        if not stamps[step]:
            is_text = token < min(evidence.options.eos_token_id, default=rules.first_timestamp)
            if (step == 0 and not loose) or (after_an_end and is_text):
                problem = "text comes without a start time"
        elif after_a_start:
            problem = "a start time is followed by another time, and not by text"
        elif token < latest:
            problem = f"time goes back from {_time(evidence, rules, latest)} to {_time(evidence, rules, token)}"
        elif token == latest and step > 0 and not (after_an_end or loose):
            problem = f"speech ends when it starts, at {_time(evidence, rules, token)}"
        elif step == 0 and _starts_too_late(rules, token):
            problem = f"the first time is {_time(evidence, rules, token)}, past max_initial_timestamp_index"
        if problem:
            yield BAD_TIMESTAMPS.finding(step=step, message=f"at step {step} {problem}", evidence={"token": token})
        latest = token if stamps[step] else latest


def _starts_too_late(rules: LongForm, token: int) -> bool:
    limit = rules.max_initial_timestamp_index
    return limit is not None and token - rules.first_timestamp > limit


def _elsewhere(evidence: Evidence, rules: LongForm) -> Iterator[Finding]:
    """Finds a timestamp that differs from the reference's. Regret decides, since a pause may be cut anywhere."""
    wrong = first_beyond_tolerance(evidence, evidence.trace)
    if wrong and wrong.best is not None and rules.is_timestamp(wrong.token) and rules.is_timestamp(wrong.best):
        found, expected = (_time(evidence, rules, token) for token in (wrong.token, wrong.best))
        message = f"at step {wrong.step} it gives {found} where the reference gives {expected}"
        facts = {"expected": wrong.best, "found": wrong.token}
        yield BAD_TIMESTAMPS.finding(step=wrong.step, message=message, evidence=facts, **OTHER_TIME)


def _overhang(evidence: Evidence, rules: LongForm, trace: Trace) -> float:
    """The seconds by which the trace's latest timestamp lies past the end of the clip."""
    latest = max(best(trace, evidence.options), default=0)
    if not rules.is_timestamp(latest) or evidence.clip_s is None:
        return 0.0
    return (evidence.start_s or 0) + rules.seconds(rules.frames_to(latest)) - evidence.clip_s


def _time(evidence: Evidence, rules: LongForm, token: int) -> str:
    return f"{(evidence.start_s or 0) + rules.seconds(rules.frames_to(token)):.2f} s"
