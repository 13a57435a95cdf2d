"""Options whose effect cannot be observed."""

from ..base import CHECKS, Check, Outcome
from ..evidence import Evidence


@CHECKS.register
class OptionsSeen(Check):
    """Every option's work can be seen. It is listed only where some option's cannot."""

    name, rank = "options", 510
    kinds = ()

    def judge(self, evidence: Evidence) -> Outcome | None:
        notes = [f"{option} asks for output that nothing compares" for option in evidence.conditions.uncompared]
        notes += [
            f"the target has a loop of its own, and only its tokens can show whether it applied {option}"
            for option in evidence.trace.unconfirmed_options
        ]
        return Outcome([], observable=False, notes=tuple(notes)) if notes else None
