"""Between text and token ids, as a checkpoint's tokenizer does it in transformers."""

from functools import cached_property, lru_cache
from typing import Any

import tokenizers

from .checkpoints import Checkpoint


class Tokenizer:
    """Most tokenizers need only the `tokenizers` package, which loads in a tenth of transformers' time."""

    def __init__(self, checkpoint: Checkpoint, kind: str) -> None:
        self._checkpoint, self._kind = checkpoint, kind
        plain = checkpoint.recall("plain_tokenizer", kind)
        self._plain = _parsed(plain) if plain else None

    @cached_property
    def whole(self) -> Any:
        """transformers' own object, for all that the methods here do not offer."""
        return self._checkpoint.load(self._kind)

    @cached_property
    def literal(self) -> Any:
        """tokenizer.json exactly as written, as transformers 4 reads it. From 5 on, a class may rebuild parts of it."""
        path = self._checkpoint.folder / "tokenizer.json"
        return tokenizers.Tokenizer.from_file(str(path)) if path.exists() else None

    def encode(self, text: str, add_special_tokens: bool = True) -> list[int]:
        if self._plain:
            return list(self._plain.encode(text, add_special_tokens=add_special_tokens).ids)
        return list(self.whole(text, add_special_tokens=add_special_tokens).input_ids)

    def decode(self, tokens: list[int], skip_special_tokens: bool = False) -> str:
        """The text of the tokens, without cleaning up spaces."""
        if self._plain:
            return str(self._plain.decode(tokens, skip_special_tokens=skip_special_tokens))
        return str(
            self.whole.decode(tokens, skip_special_tokens=skip_special_tokens, clean_up_tokenization_spaces=False)
        )

    def is_special(self, token: int) -> bool:
        own = self._plain or self.whole
        return not own.decode([token], skip_special_tokens=True)

    def pieces(self, tokens: list[int]) -> list[str | None]:
        """Each token's string in the vocabulary, or None for an id that it lacks."""
        if self._plain:
            return [self._plain.id_to_token(token) for token in tokens]
        return list(self.whole.convert_ids_to_tokens(tokens))

    @cached_property
    def is_byte_level(self) -> bool:
        """Whether pieces write a space as Ġ, as GPT-2's do."""
        if self._plain:
            return self._plain.decoder is not None and self._plain.decoder.decode(["aĠb"]) == "a b"
        return bool(self.whole.convert_tokens_to_string(["aĠb"]) == "a b")


@lru_cache(2)
def _parsed(plain: str) -> Any:
    return tokenizers.Tokenizer.from_str(plain)
