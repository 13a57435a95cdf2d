"""Forced, banned and length rules."""

from collections.abc import Iterator

from ...schema import Finding
from ...schema.paths import content, through_eos
from ..bans import (
    CONSTRAINT_VIOLATED,
    banned_output,
    earliest,
    left_unmasked,
    violation,
)
from ..base import CHECKS, Check, Outcome
from ..evidence import Evidence

END_WITHOUT_EOS = {"max_time", "stop_strings", "no_speech_threshold"}  # options that can end it without EOS


@CHECKS.register
class Constraints(Check):
    """Forced tokens, bans and limits hold."""

    name, rank = "constraints", 50
    kinds = (CONSTRAINT_VIOLATED,)
    invariant = True

    def judge(self, evidence: Evidence) -> Outcome:
        trace = evidence.trace
        findings = [*_prefix(evidence), *_count(evidence)]
        for beam, sequence in enumerate(trace.sequences):
            findings += [
                *_length(evidence, beam, sequence),
                *banned_output(evidence, beam, sequence, from_prompt=False),
            ]
        findings += left_unmasked(evidence, from_prompt=False)
        return Outcome(earliest(findings), bool(trace.sequences))


def _prefix(evidence: Evidence) -> Iterator[Finding]:
    prefix, wanted = evidence.trace.prefix, evidence.prompt
    if not evidence.conditions.has_prefix or prefix is None:
        return
    for position, token in enumerate(wanted):
        found = prefix[position] if position < len(prefix) else None
        if found != token and not (token is None and found in set(evidence.conditions.language_ids)):
            baked = evidence.trace.baked_limit is not None and {found, token} <= set(evidence.conditions.language_ids)
            spelled = [
                evidence.trace.pieces.get(each, str(each)) if each is not None else "a language"
                for each in (token, found)
            ]
            message = f"at position {position} the forced token should be {spelled[0]}, and is {spelled[1]}"
            if baked:
                message += ": the file has another language baked in"
            yield violation(message, position - len(wanted), expected=wanted, found=prefix)
            return


def _count(evidence: Evidence) -> Iterator[Finding]:
    found, wanted = len(evidence.trace.sequences), evidence.options.num_return_sequences
    if found != wanted and not evidence.trace.error:
        yield violation(f"{found} sequences came back, where {wanted} were asked for", None, returned=found)


def _length(evidence: Evidence, beam: int, sequence: list[int]) -> Iterator[Finding]:
    options, trace = evidence.options, evidence.trace
    ended, tokens = through_eos(sequence, options), content(sequence, options)
    has_eos, most = len(ended) > len(tokens), options.max_new_tokens
    baked = f"; the file has a limit of {trace.baked_limit} baked in" if trace.baked_limit not in (None, most) else ""
    length = len(tokens) if _may_add_eos(evidence) else len(ended)
    if length > most and not trace.restarted:
        message = f"{length} tokens came back, over max_new_tokens = {most}{baked}"
        yield _from_max_length(violation(message, most, beam, length=length), evidence)
    if not has_eos and len(tokens) < most and END_WITHOUT_EOS.isdisjoint(evidence.conditions.other_options):
        message = (
            f"the output stops after {len(tokens)} tokens, without EOS and short of max_new_tokens = {most}{baked}"
        )
        message += evidence.remark_on_ending(len(tokens))
        yield _from_max_length(violation(message, len(tokens), beam, length=len(tokens)), evidence)
    if options.forced_eos_token_id and len(ended) == most and ended[-1] not in options.forced_eos_token_id:
        yield violation(f"the last token is {ended[-1]}, not the forced EOS", most - 1, beam, token=ended[-1])
    if (
        options.forced_bos_token_id is not None
        and len(evidence.prompt) == 1
        and ended[:1] != [options.forced_bos_token_id]
        and most > 1
    ):
        yield violation(f"the first token is not the forced {options.forced_bos_token_id}", 0, beam, tokens=ended[:1])
    # Converted files fill what follows EOS with zeros.
    if stray := [
        token for token in sequence[len(ended) :] if token not in (options.pad_token_id, 0, *options.eos_token_id)
    ]:
        yield violation(f"decoding went on after EOS at step {len(tokens)}", len(ended), beam, tokens=stray[:16])


def _may_add_eos(evidence: Evidence) -> bool:
    """Whether EOS may follow the last allowed token: a file fills its output buffer, and windows are padded."""
    return evidence.trace.baked_limit is not None or evidence.long_form is not None


def _from_max_length(finding: Finding, evidence: Evidence) -> Finding:
    """If the limit on new tokens came from max_length, says so in the finding's cause and fix."""
    length, most = evidence.conditions.lengths.get("max_length"), evidence.options.max_new_tokens
    if length is None:
        return finding
    cause = f"max_length = {length} leaves {most} new tokens after the prompt, and the loop counted otherwise."
    fix = "Count the prompt in max_length, with its padding and also when it is embedded; or set max_new_tokens."
    facts = finding.evidence | {"max_length": length}
    return finding.model_copy(update={"cause": cause, "fix": fix, "evidence": facts})
