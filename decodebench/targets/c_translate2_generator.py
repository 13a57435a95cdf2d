"""A language model's case, as CTranslate2's `generate_batch` decodes it at its defaults and under `settings`."""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from ..cases.effects import without_the_checkpoints
from ..cases.options import check_generate
from ..families.base import Family
from ..plan import COUNT_OF, Case
from ..schema.options import Dialect
from .dialects import Adapting

MAX_LENGTH = 512
RENAMED = {
    "beam_size": "num_beams",
    "num_hypotheses": "num_return_sequences",
    "sampling_topp": "top_p",
    **{name: name for name in ("length_penalty", "repetition_penalty", "no_repeat_ngram_size")},
}
# The settings that become options, from which the worker makes the same arguments again.
AS_OPTIONS = {*RENAMED, *COUNT_OF, "sampling_topk", "sampling_temperature", "end_token", "suppress_sequences"}
MAPPED = (
    *RENAMED.values(),
    *("early_stopping", "do_sample", "temperature", "top_k", "min_new_tokens", "bad_words_ids", "suppress_tokens"),
)


def pieces_of(family: Family) -> list[str | None]:
    """The checkpoint's token strings by id, since CTranslate2 takes tokens as strings."""
    return family.tokenizer.pieces(list(range(family.vocabulary))) if family.tokenizer else []


class GeneratorCall:
    """Adapts a case. `folder()` gives the converted model or None, and is called only if its config is needed."""

    def __init__(self, case: Case, family: Family, settings: dict[str, Any], folder: Callable[[], Path | None]) -> None:
        self._case, self._family, self._settings, self._folder = case, family, settings, folder
        self._echoes = settings.get("include_prompt_in_result", True)

    def adapted(self) -> Case:
        try:
            static, given = self._ids("static_prompt", self._settings.get("static_prompt", [])), self._as_options()
        except ValueError as error:
            return replace(self._case, obstacle=str(error))
        # The loop begins from the first token of a prompt. It sees and counts only those after it.
        unseen = len(static) + 1
        given |= self._limits({key: self._settings[key] for key in COUNT_OF if key in self._settings}, unseen)
        adapting = Adapting(self._after(static), "CTranslate2")
        adapting.keep_defaults(self._family, self._defaults(given, unseen), given)
        adapting.take_only(MAPPED)
        if static or without_the_checkpoints(self._family):
            adapting.change(dialect=Dialect(own_defaults=True))
        if self._settings.get("return_alternatives"):
            adapting.case = replace(adapting.case, obstacle="the reference cannot decode as return_alternatives does")
        self._state_penalties(adapting, unseen)
        if adapting.options.num_beams > 1:
            self._state_beams(adapting, unseen)
        self._state_limits(adapting)
        return adapting.case

    def _after(self, static: list[int]) -> Case:
        """The case with the static prompt before each item's."""
        case = self._case
        if not static:
            return case
        prompts = ([*static, *(token or 0 for token in case.starts[item.id].prompt)] for item in case.items)
        return replace(case, items=[replace(item, prompt=next(prompts), messages=None) for item in case.items])

    def _as_options(self) -> dict[str, Any]:
        """The settings in transformers' words. Raises ValueError for one that has a wrong value."""
        settings = self._settings
        options = {option: settings[name] for name, option in RENAMED.items() if name in settings}
        if "sampling_topk" in settings:
            options |= {"do_sample": settings["sampling_topk"] != 1, "top_k": settings["sampling_topk"]}
        if (temperature := settings.get("sampling_temperature")) is not None:
            options |= {"temperature": temperature} if temperature else {"do_sample": False}
        if (ends := settings.get("end_token")) is not None:
            options["eos_token_id"] = self._ids("end_token", ends if isinstance(ends, list) else [ends])
        if (words := settings.get("suppress_sequences")) is not None:
            words = words if isinstance(words, list) else [words]
            options["bad_words_ids"] = [self._ids("suppress_sequences", word) for word in words]
        if settings.get("disable_unk") and (unknown := self._special("unk_token")) is not None:
            options["suppress_tokens"] = [*self._case.generate.get("suppress_tokens", []), unknown]
        lengths = {key: settings[key] for key in COUNT_OF if key in settings}
        if problems := check_generate(self._case.generate | options | lengths, "as an option"):
            raise ValueError(f"CTranslate2 cannot take the settings {', '.join(settings)}; {problems[0]}")
        if not (isinstance(patience := settings.get("patience", 1), int | float) and patience > 0):
            raise ValueError(f"the setting patience must be above 0, not {patience!r}")
        return options

    def _limits(self, limits: dict[str, int], unseen: int) -> dict[str, int | None]:
        """CTranslate2's max_length and min_length in transformers' words."""
        if not self._echoes:
            return {COUNT_OF[key]: limit for key, limit in limits.items()}
        return {key: limit + unseen for key, limit in limits.items()} | dict.fromkeys(map(COUNT_OF.__getitem__, limits))

    def _defaults(self, given: dict[str, Any], unseen: int) -> dict[str, Any]:
        written, defaults = self._case.generate | given, dict[str, Any]()
        if not written.keys() & {"max_length", "max_new_tokens"}:
            defaults |= self._limits({"max_length": MAX_LENGTH}, unseen)
        if written.get("do_sample"):
            defaults["top_k"] = 0  # its default, 1, would turn sampling off
        if "eos_token_id" not in written and len(ends := self._case.options.eos_token_id) != 1:
            # A folder has one end token. If that is none of the checkpoint's, the folder is at fault.
            own = self._special("eos_token")
            if own is not None and (own in ends or not ends):
                defaults["eos_token_id"] = [own]
        return defaults

    def _state_penalties(self, adapting: Adapting, unseen: int) -> None:
        options = adapting.options
        long_words = any(len(word) > 1 for word in options.bad_words_ids)
        if options.repetition_penalty == 1 and not options.no_repeat_ngram_size and not long_words:
            return
        if self._echoes:
            adapting.search("leaves a prompt's first token out of its penalties and bans", unseen_prompt=unseen)
        else:
            difference = "leaves the prompt out of its penalties and bans, with include_prompt_in_result = false"
            adapting.search(difference, penalties_skip_prompt=True)

    def _state_beams(self, adapting: Adapting, unseen: int) -> None:
        adapting.fix_option("early_stopping", True, "stops once num_beams results have ended")
        adapting.search("takes the softmax after its penalties and bans", normalises_last=True)
        if (patience := self._settings.get("patience", 1)) != 1:
            adapting.search("waits for patience times as many results", patience=patience)
        if self._echoes:
            difference = "counts the prompt in a beam's length, and lets only the best beam end straight after it"
            adapting.search(difference, unseen_prompt=unseen, searches_through_prompt=True)

    def _state_limits(self, adapting: Adapting) -> None:
        case, options = adapting.case, adapting.options
        if case.sources.get("eos_token_id") == "runtime" and self._case.options.eos_token_id:
            ends = ", ".join(map(str, self._case.options.eos_token_id))
            adapting.state(f"stops only at {options.eos_token_id[0]} of the checkpoint's EOS ids {ends}")
        uneven = case.batch_size > 1 and len({len(start.prompt) for start in case.starts.values()}) > 1
        has_minimum = any(start.options.min_new_tokens for start in case.starts.values())
        if self._echoes and uneven and (options.num_beams > 1 or has_minimum):
            adapting.note("CTranslate2's limits count the prompt, so prompts of unlike lengths were not in one call")

    def _ids(self, setting: str, tokens: Any) -> list[int]:
        if not isinstance(tokens, list):
            raise ValueError(f"the setting {setting} must list tokens, not be {tokens!r}")
        for token in tokens:
            if not (isinstance(token, int) or (isinstance(token, str) and token in self._id_of)):
                raise ValueError(f"the setting {setting} has {token!r}, which is no token of the checkpoint")
        return [token if isinstance(token, int) else self._id_of[token] for token in tokens]

    def _special(self, key: str) -> int | None:
        """The id of a token that the folder's config names."""
        folder = self._folder()
        try:
            return self._id_of.get(json.loads((folder / "config.json").read_bytes())[key]) if folder else None
        except (OSError, ValueError, KeyError, TypeError):  # loading the folder will say what is wrong with it
            return None

    @cached_property
    def _id_of(self) -> dict[str, int]:
        return {piece: token for token, piece in enumerate(pieces_of(self._family)) if piece is not None}
