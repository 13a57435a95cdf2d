"""A case of a hunt, as plain data that can be drawn, shrunk, and written as a suite."""

import json
from dataclasses import dataclass, field, replace
from typing import Any

from ..families.base import Family
from ..plan import Case, Item, Target
from ..suite.cases import plan_case
from ..suite.file import Workload
from ..targets.base import backend_of

OF_THE_WORKLOAD, SETTINGS = ("feed", "seed"), "settings"  # the other options are generate()'s
LONG_PROMPT = 64  # tokens


@dataclass(frozen=True)
class Ground:
    """A model to hunt on, and what its cases are made of."""

    name: str
    family: Family
    targets: list[str]
    clips: list[Item]
    prompts: list[list[int]]
    likely: list[int] = field(default_factory=list)  # tokens that it often emits, so that bans and EOS ids take effect
    settings: list[dict[str, Any]] = field(default_factory=list)  # runtime settings to try on some targets
    greedy: dict[str, Any] = field(default_factory=dict)  # the options that keep every target from sampling

    @property
    def eos(self) -> list[int]:
        ids = self.family.checkpoint.generation.get("eos_token_id")
        return [ids] if isinstance(ids, int) else list(ids or ())

    @property
    def is_long(self) -> bool:
        """Whether its prompts are long enough to reach attention windows, cache limits and rotary factor changes."""
        return max(map(len, self.prompts), default=0) >= LONG_PROMPT

    def plain_trials(self) -> list["Trial"]:
        inputs: list[Item | list[int]] = [*self.clips, *self.prompts]
        return [Trial(self, [each], {"max_new_tokens": 8} | self.greedy) for each in inputs]


@dataclass(frozen=True)
class Trial:
    """One case: a batch of clips or prompts, and the options to decode it with."""

    ground: Ground
    inputs: list[Any]
    options: dict[str, Any]
    draws: int = 0  # how many tokens to sample for the test of their distribution

    @property
    def named_inputs(self) -> list[list[int] | str]:
        return [each.id if isinstance(each, Item) else each for each in self.inputs]

    @property
    def key(self) -> str:
        return json.dumps([self.ground.name, self.named_inputs, self.options, self.draws], sort_keys=True)

    @property
    def generate(self) -> dict[str, Any]:
        return {key: value for key, value in self.options.items() if key not in (*OF_THE_WORKLOAD, SETTINGS)}

    @property
    def written(self) -> dict[str, Any]:
        """Every option that a suite has to write."""
        return self.options | ({"batch_size": len(self.inputs)} if len(self.inputs) > 1 else {})

    @property
    def traits(self) -> set[str]:
        """The names of the written options and settings, plus "padding" if the batch needs it."""
        uneven = len({len(each) for each in self.inputs if isinstance(each, list)}) > 1
        names = {
            name for name, value in self.written.items() if name != SETTINGS and (name, value) != ("do_sample", False)
        }
        return {*names, *self.options.get(SETTINGS, ()), *["padding"] * uneven}

    @property
    def size(self) -> tuple[int, int]:
        return len(self.traits), sum(1 if isinstance(each, Item) else len(each) for each in self.inputs)

    def with_options(self, **changes: Any) -> "Trial":
        """A copy with these options changed. A value of None removes the option."""
        return replace(
            self, options={key: value for key, value in (self.options | changes).items() if value is not None}
        )

    def on(self, target: Target) -> Target:
        """The target with the trial's settings added, if they are meant for its backend."""
        drawn = self.options.get(SETTINGS)
        if drawn is None or drawn not in backend_of(target).hunted_settings:
            return target
        settings = {SETTINGS: target.keys[SETTINGS] | drawn}
        return replace(target, keys=target.keys | settings, written=target.written | settings)

    def workload(self) -> Workload:
        inputs: dict[str, Any] = {"inputs": "clips.jsonl"} if self.ground.clips else {"prompts": self.inputs}
        own = {key: value for key, value in self.written.items() if key not in (*self.generate, SETTINGS)}
        return Workload(model=self.ground.name, **inputs, **own, generate=self.generate)

    def case(self) -> Case:
        """Plans the trial as a workload's case. Raises UsageError if a suite with it would be invalid."""
        if self.ground.clips:
            items = [replace(clip, id=str(at)) for at, clip in enumerate(self.inputs)]
        else:
            items = [Item(str(at), "a prompt", prompt=prompt) for at, prompt in enumerate(self.inputs)]
        return plan_case("fault", self.workload(), self.ground.family, items)
