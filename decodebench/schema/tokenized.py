"""What a target's own template and tokenizer made, beside what the checkpoint's make."""

from .record import Record


class Made(Record):
    error: str | None = None  # what the target raised
    unseen: str | None = None  # why the target cannot do this with the checkpoint, so the host did it


class OwnPrompt(Made):
    """The ids that a target made of an item's text or messages. The rest is kept only where they differ."""

    ids: list[int] = []
    count: int | None = None  # in place of `ids`, where a server shows no more
    expected: list[int] = []
    pieces: dict[int, str] = {}  # of both lists, in byte-level BPE's alphabet
    as_the_file_splits: bool = False  # `ids` are what the checkpoint's tokenizer.json gives, exactly as written

    @property
    def differs(self) -> bool:
        return self.ids != self.expected and not self.as_the_file_splits


class OwnText(Made):
    """The text that a target gave for its tokens, without the special ones. It is kept only where it differs."""

    text: str = ""
    expected: str = ""

    @property
    def differs(self) -> bool:
        """Ignores surrounding whitespace, since releases differ on purpose in a text's leading space."""
        return self.text.strip() != self.expected.strip()
