"""Adapts a case to a runtime that has its own decoding loop.

An option that the runtime lacks skips the cell. Where it differs by design, the cell says so, and the reference
decodes that way too. So the difference raises no alarm, and everything else is checked as strictly as ever.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from ..cases.decoding import with_options
from ..cases.effects import without_the_checkpoints
from ..families.base import Family
from ..plan import Case
from ..schema import OPTION_NAMES, InForce, Options

ALWAYS_MAPPED = ("max_new_tokens", "eos_token_id", "pad_token_id")
OF_SAMPLING, OF_BEAMS = ("temperature", "top_k", "top_p"), ("length_penalty", "early_stopping")


class Adapting:
    def __init__(self, case: Case, runtime: str) -> None:
        self.case, self._runtime = case, runtime

    def keep_defaults(self, family: Family, defaults: Mapping[str, Any], settings: Mapping[str, Any]) -> None:
        """For a runtime that reads no generation_config.json: what the workload leaves out is the runtime's default.

        `defaults` are the runtime's and `settings` the target's, by transformers' names. Call this method first.
        """
        before, defaults = self.case, {**without_the_checkpoints(family), **defaults}
        case = with_options(before, family, {"runtime": defaults, "settings": settings})
        alike = all(getattr(case, part) == getattr(before, part) for part in ("starts", "long_form", "other_options"))
        self.case = replace(case, adapted=not alike)

    @property
    def options(self) -> Options:
        return self.case.options

    @property
    def samples(self) -> bool:
        """Whether it samples, at its first temperature or at any that it may fall back to."""
        return self.options.do_sample or bool(self.case.long_form and any(self.case.long_form.temperatures))

    def refuse(self, what: str, why: str = "") -> None:
        reason = f"{self._runtime} has no equivalent of {what}" + (f": {why}" if why else "")
        self.case = replace(self.case, obstacle=self.case.obstacle or reason)

    def take_only(self, mapped: Collection[str]) -> None:
        case, usual = self.case, Options()
        idle = (() if self.samples else OF_SAMPLING) + (OF_BEAMS if self.options.num_beams == 1 else ())
        every = [case.options, *(start.options for start in case.starts.values())]
        changed = [name for name in OPTION_NAMES if any(getattr(own, name) != getattr(usual, name) for own in every)]
        changed += case.other_options
        changed += ['feed = "embeds"'] * (case.feed != "ids") + ["attention_mask = false"] * (not case.attention_mask)
        if lacking := [name for name in changed if name not in (*mapped, *ALWAYS_MAPPED, *idle)]:
            self.refuse(", ".join(lacking))
        if self.options.do_sample and self.options.num_beams > 1:
            self.refuse("do_sample with num_beams")

    def state(self, difference: str) -> None:
        self.note(f"by design, {self._runtime} {difference}")

    def note(self, text: str) -> None:
        self.case = replace(self.case, notes=[*self.case.notes, text])

    def fix_option(self, name: str, value: Any, difference: str) -> None:
        """Sets an option that the runtime always has at `value`. The cell is skipped if the suite asks for another."""
        if getattr(self.options, name) == value:
            return
        if self.case.sources.get(name) in ("workload", "settings"):
            self.refuse(f"{name} = {self.case.generate[name]!r}".replace("False", "false"), f"it {difference}")
        self.change(**{name: value})
        self.list_option(name, InForce(value=value, source="runtime"))
        self.case = replace(self.case, library_options=self.case.library_options | {name: value})
        self.state(difference)

    def search(self, difference: str, **traits: Any) -> None:
        self.change(dialect=replace(self.options.searches, **traits))
        self.state(difference)

    def change(self, **options: Any) -> None:
        case = self.case
        starts = {id: replace(own, options=replace(own.options, **options)) for id, own in case.starts.items()}
        self.case = replace(case, options=replace(case.options, **options), starts=starts, adapted=True)

    def list_option(self, name: str, entry: InForce | None) -> None:
        """Sets an option's entry among those in force, or removes it if `entry` is None."""
        listed = {key: value for key, value in (self.case.in_force | {name: entry}).items() if value}
        self.case = replace(self.case, in_force=dict(sorted(listed.items())))

    def judge_by_text(self, why: str) -> None:
        self.case = replace(self.case, by_text=self.case.by_text or why)
