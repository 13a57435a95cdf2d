"""Decoder-only language models, which continue a prompt."""

from typing import Any

from ..plan import Case, Item
from .base import FAMILIES, Family


@FAMILIES.register
class Opt(Family):
    name, rank, title = "opt", 20, "OPT"
    items_key = "prompts"
    own_keys = ("prompts", "feed", "attention_mask")
    tokenizer_class = "GPT2Tokenizer"
    # The last hidden state has a few huge features, and int8 there changes one token in three.
    spares_output_layer = True

    @property
    def context(self) -> int:
        return int(self.checkpoint.config["max_position_embeddings"])

    def prompt(self, item: Item, generate: dict[str, Any]) -> tuple[list[int | None], None]:
        if isinstance(item.prompt, str):
            if self.tokenizer is None:
                raise ValueError(f"{self.checkpoint.name} has no tokenizer; give token ids")
            return self.tokenizer(item.prompt).input_ids or [self.checkpoint.config["bos_token_id"]], None
        ids = item.prompt or []
        if outside := [token for token in ids if not 0 <= token < self.vocabulary]:
            raise ValueError(f"token {outside[0]} is outside the vocabulary of {self.vocabulary}")
        return [*ids], None

    def widest(self, request: dict[str, Any], case: Case) -> dict[str, Any]:
        # Padding would count towards max_length and min_length.
        prompts = request["prompts"] if case.lengths else [start.prompt for start in case.starts.values()]
        longest = max(map(len, prompts))
        return request | {"prompts": [[self.checkpoint.config["bos_token_id"]] * longest]}
