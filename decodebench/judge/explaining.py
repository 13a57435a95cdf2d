"""Gives a cell's mismatches the cause that was found for the cell as a whole."""

from ..schema import Finding, Range
from ..schema.cells import MISMATCHES
from ..schema.twins import FP16_MAX

# For each variant: the cause and the fix, if the target is right in that variant.
TRIALS = {
    "eager attention": ("the fault is in the fused attention kernel or its mask", 'Set attention = "eager".'),
    "no cache": ("the fault is in the KV cache", "Check what the cache stores, and the positions of new tokens."),
    "one scale for each tensor": (
        "the runtime misreads weights that have a scale for each channel",
        'Set granularity = "tensor", or use a runtime that reads them, such as ai-edge-litert.',
    ),
    "no draft model": ("the fault is in speculative decoding", "Serve without it, or try another build."),
    "a cache in fp16": ("the fault comes with the cache's type", "Keep the keys, at least, in more bits."),
    "full precision": (
        "the fault is in this precision's conversion or kernels",
        "Try another release of the runtime and its converter, or another precision.",
    ),
}


def explained(findings: list[Finding], explanation: Finding) -> list[Finding]:
    """Gives unexplained mismatches the explanation's cause. If it is not a mismatch, it also becomes their root."""
    findings = list(findings)
    vague = [at for at, each in enumerate(findings) if each.is_unexplained and each.message != explanation.message]
    own = next((at for at, each in enumerate(findings) if each.message == explanation.message), None)
    for at in vague:
        told = explanation.model_dump(include={"cause", "fix", "stage", "op"}, exclude_none=True)
        told["evidence"] = explanation.evidence | findings[at].evidence
        if explanation.kind in MISMATCHES and own is None:
            told["cause"] += f" Over the cell, {explanation.message}."
        findings[at] = findings[at].model_copy(update=told)
    if explanation.kind in MISMATCHES or not vague:
        return findings
    if own is None:
        own = len(findings)
        findings.append(explanation.model_copy(update={"reproduce": findings[vague[0]].reproduce}))
    for at, each in enumerate(findings):
        if at == own or at in vague or each.follows in vague:
            findings[at] = each.model_copy(update={"follows": None if at == own else own})
    return findings


def with_trials(findings: list[Finding], trials: dict[str, bool], ranges: list[Range]) -> list[Finding]:
    """Adds what was learnt by running the target in other ways, and the ops that would not fit fp16."""
    cure = next((name for name in TRIALS if trials.get(name)), None)
    ruled_out = [name for name, is_right in trials.items() if not is_right]
    too_large = [each for each in ranges if each.value > FP16_MAX]

    def told(finding: Finding) -> Finding:
        cause, fix = finding.cause, finding.fix
        if cure:
            cause, fix = f"It is right with {cure}, so {TRIALS[cure][0]}.", TRIALS[cure][1]
        if ruled_out:
            cause += f" It is still wrong with {' and with '.join(ruled_out)}."
        if too_large:
            cause += f" If the runtime computes in fp16, not all fits: {too_large[0]}."
        facts = finding.evidence | ({"trials": trials} if trials else {})
        return finding.model_copy(update={"cause": cause, "fix": fix, "evidence": facts})

    return [told(each) if each.is_unexplained else each for each in findings]
