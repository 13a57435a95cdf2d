"""What a target's own template and tokenizer made, beside what the checkpoint's make."""

from .record import Record


class Made(Record):
    error: str | None = None  # that it raised
    unseen: str | None = None  # why the target cannot do this with the checkpoint, so that it was done for it


class OwnPrompt(Made):
    """The ids that a target made of an item's text or messages. The rest is kept only where they differ."""

    ids: list[int] = []
    count: int | None = None  # in place of `ids`, where a server shows no more
    expected: list[int] = []
    pieces: dict[int, str] = {}  # of both, as byte-level BPE spells them
    as_the_file_splits: bool = False  # they are what the checkpoint's tokenizer.json gives, read to the letter

    @property
    def differs(self) -> bool:
        return self.ids != self.expected and not self.as_the_file_splits


class OwnText(Made):
    """The text that a target gave for its tokens, without the special ones. It is kept only where it differs."""

    text: str = ""
    expected: str = ""

    @property
    def differs(self) -> bool:
        """Releases differ on purpose in the space that opens a text."""
        return self.text.strip() != self.expected.strip()
