"""Decoder-only language models, which continue a prompt."""

from functools import cached_property
from typing import Any

from ..plan import Case, Item
from ..schema.spelling import as_piece
from . import library
from .base import FAMILIES, Family

ANY_LENGTH = 2**20  # the context of a model that has no positions to run out of
CONTEXT_KEYS = ("max_position_embeddings", "max_seq_len")


@FAMILIES.register
class Causal(Family):
    name, rank, title = "causal", 30, "a decoder-only model"
    items_key = "prompts"
    own_keys = ("prompts", "feed", "attention_mask")
    tokenizer_class = "AutoTokenizer"
    # The last hidden state has a few huge features, and int8 there changes one token in three.
    spares_output_layer = True

    @classmethod
    def claims(cls, config: dict[str, Any]) -> bool:
        """Claims checkpoints saved as a causal LM. BERT and BART have a causal class, but were not trained as one."""
        own = library.recall("causal_classes").get(str(config.get("model_type")))
        saved_as = config.get("architectures") or [own]
        generates = any(name == own or str(name).endswith("ForCausalLM") for name in saved_as)
        return bool(own) and generates and not config.get("is_encoder_decoder")

    @cached_property
    def _sizes(self) -> dict[str, Any]:
        """The vocabulary and context sizes under their usual names, since GPT-2 calls its context n_positions."""
        return dict(self.checkpoint.recall("text_sizes", "AutoConfig", ("vocab_size", *CONTEXT_KEYS)))

    @property
    def vocabulary(self) -> int:
        return int(self._sizes["vocab_size"])

    @property
    def context(self) -> int:
        return int(next((size for key in CONTEXT_KEYS if (size := self._sizes.get(key) or 0) > 0), ANY_LENGTH))

    def prompt(self, item: Item, generate: dict[str, Any]) -> tuple[list[int | None], None]:
        if isinstance(item.prompt, list):
            ids = item.prompt
        elif self.tokenizer is None:
            raise ValueError(f"{self.checkpoint.name} has no tokenizer; give token ids")
        elif item.messages:
            ids = self._chat_ids(self.tokenizer.whole, item.messages)
        else:
            ids = self.tokenizer.encode(item.prompt or "") or [self._bos_for_an_empty_prompt()]
        if outside := [token for token in ids if not 0 <= token < self.vocabulary]:
            raise ValueError(f"token {outside[0]} is outside the vocabulary of {self.vocabulary}")
        return [*ids], None

    def splits_as_its_file(self, item: Item, ids: list[int]) -> bool:
        tokenizer = self.tokenizer
        if tokenizer is None or tokenizer.literal is None:
            return False
        text, added = item.prompt, tokenizer.encode("")  # such as BOS
        if item.messages:
            text, added = tokenizer.whole.apply_chat_template(item.messages, tokenize=False, **_turn(item.messages)), []
        body = tokenizer.literal.encode(text, add_special_tokens=False).ids
        return any(ids == [*added[:at], *body, *added[at:]] for at in range(len(added) + 1))

    def _chat_ids(self, tokenizer: Any, messages: list[dict[str, Any]]) -> list[int]:
        name = self.checkpoint.name
        if not tokenizer.chat_template:
            raise ValueError(f"{name} has no chat template; give a `prompt`, or use a model that is tuned for chat")
        try:
            ids = tokenizer.apply_chat_template(messages, return_dict=False, **_turn(messages))
        except library.LibraryError as error:
            raise ValueError(f"the chat template of {name} raised: {' '.join(str(error).split()):.300}") from None
        if not ids:
            raise ValueError(f"the chat template of {name} makes no text of these messages")
        return list(ids)

    def _bos_for_an_empty_prompt(self) -> int:
        if (bos := self.checkpoint.config.get("bos_token_id")) is None:
            raise ValueError(f"the prompt is empty, and {self.checkpoint.name} has no BOS token to start from")
        return int(bos)

    def widest(self, request: dict[str, Any], case: Case) -> dict[str, Any]:
        # Padding would count towards max_length and min_length.
        prompts = request["prompts"] if case.lengths else [start.prompt for start in case.starts.values()]
        longest = max(map(len, prompts))
        return request | {"prompts": [[self.checkpoint.config["bos_token_id"]] * longest]}

    def pieces(self, tokens: set[int]) -> dict[int, str]:
        pieces = super().pieces(tokens)
        if self.tokenizer is None or self.tokenizer.is_byte_level:
            return pieces
        return {token: as_piece(_sentence_piece_bytes(piece)) for token, piece in pieces.items()}


def _turn(messages: list[dict[str, Any]]) -> dict[str, bool]:
    """Chat template arguments. As in transformers' pipeline, a final assistant message is continued, not answered."""
    continued = messages[-1]["role"] == "assistant"
    return {"add_generation_prompt": not continued, "continue_final_message": continued}


def _sentence_piece_bytes(piece: str) -> bytes:
    if len(piece) == len("<0x0A>") and piece.startswith("<0x"):
        return bytes.fromhex(piece[3:5])
    return piece.replace("▁", " ").encode()


@FAMILIES.register
class Opt(Causal):
    """Apart from the others, since TensorFlow has it too and plugins know it by name."""

    name, rank, title = "opt", 20, "OPT"
    tokenizer_class = "GPT2Tokenizer"

    @classmethod
    def claims(cls, config: dict[str, Any]) -> bool:
        return config.get("model_type") == cls.name

    @cached_property
    def _sizes(self) -> dict[str, Any]:
        return self.checkpoint.config
