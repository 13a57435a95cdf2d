"""Uses a watched decode that was set aside because it differed from the plain call."""

from ..schema import Finding
from ..schema.paths import same_tokens
from .evidence import Evidence

WATCHED_IS_RIGHT = {
    "cause": "The same call is right when it is watched, which rules out the weights and the precision: it keeps state "
    "between calls, or takes another path when no scores are asked for.",
    "fix": "Look for a cache or buffer that one call leaves to the next, and for a fast path.",
}


def notes_on_watching(evidence: Evidence) -> list[str]:
    """A note on why the checks that need a decode's steps could not be made."""
    watched = evidence.decode("set-aside")
    if watched is None or evidence.trace.error:
        return []
    what = f"failed ({watched.error})" if watched.error else "gave other tokens"
    return [f"a watched decode {what}, so only the plain call was judged"]


def with_cause(findings: list[Finding], evidence: Evidence) -> list[Finding]:
    """The plain call's findings, with a narrower cause if the watched decode gave the reference's tokens."""
    watched, reference = evidence.decode("set-aside"), evidence.reference
    if not (watched and reference and same_tokens(watched, reference, evidence.options)) or evidence.trace.error:
        return findings
    return [each.model_copy(update=WATCHED_IS_RIGHT) if each.fails else each for each in findings]
