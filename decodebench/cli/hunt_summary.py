"""Prints what a hunt found, and what it covered."""

from math import comb
from pathlib import Path

from ..hunt.waivers import waiver_text
from ..schema.hunts import Hunt
from ..support.text import counted, seconds
from .terminal import console_on, plain

MOST_REASONS = 6


def print_hunt(hunt: Hunt, stderr: bool, can_waive: bool = False) -> None:
    """With `can_waive`, each open fault comes with the waiver to paste into the suite."""
    console = console_on(stderr)

    def say(text: str, style: str = "") -> None:
        console.print(plain(text, style), soft_wrap=True)

    for fault in hunt.faults:
        remarks = [
            counted(fault.cases, "case"),
            "new" if fault.new else "known",
            *([] if fault.shrunk else ["not shrunk"]),
        ]
        style = "bold yellow" if fault.waived else "bold red"
        say(f"{fault.kind}: {fault.model} on {fault.target} ({', '.join(remarks)})", style)
        say(f"  {fault.spelled_options}")
        say(f"  {fault.finding.message}")
        if others := dict.fromkeys(sign.kind for sign in fault.signs if sign.kind != fault.kind):
            say(f"  also as {', '.join(others)}")
        say(f"  {Path(fault.suite).parent}", "dim")
        if fault.waived:
            say(f"  waived {fault.waived}", "yellow")
        elif can_waive:
            say(f"  To let it stand for now, fill this in and add it to {hunt.suite}:", "dim")
            for line in waiver_text(fault, hunt.created.date()).splitlines():
                say(f"    {line}", "dim")
    for each in hunt.unjudged[:MOST_REASONS]:
        say(f"{each.outcome} on {each.target}, {counted(each.cases, 'case')}: {each.reason}", "yellow")
    if (more := len(hunt.unjudged) - MOST_REASONS) > 0:
        say(f"--json has {counted(more, 'more reason')} why cases got no verdict.", "yellow")
    for note in hunt.notes:
        say(note, "yellow")
    if hunt.retried:
        say(f"Tried {counted(hunt.retried, 'case')} of earlier hunts' faults again.")
    covered = hunt.covered
    say(f"Covered {counted(len(covered.options), 'option')}: {', '.join(covered.options)}.")
    pairs, triples = (comb(len(covered.options), size) for size in (2, 3))
    say(f"Covered {len(covered.pairs)} of {pairs} pairs (see --json) and {covered.triples} of {triples} triples.")
    if covered.missed:
        say(f"Not covered: {', '.join(covered.missed)}.")
    outcomes = ", ".join(f"{count} {outcome}" for outcome, count in sorted(hunt.outcomes.items()))
    found = f"{counted(len(hunt.faults), 'fault')}, {sum(fault.new for fault in hunt.faults)} new"
    if waived := sum(bool(fault.waived) for fault in hunt.faults):
        found += f", {waived} waived"
    say(
        f"{counted(hunt.cases, 'case')} with seed {hunt.seed} in {seconds(hunt.seconds)} ({outcomes}): {found}.", "bold"
    )
