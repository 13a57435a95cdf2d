"""The ids that Whisper's runtimes have built in, in a checkpoint's vocabulary."""

from ..families.base import Family

SPACE, TIMESTAMPS = 220, 1501
CONTROL_TOKENS = 5  # translate, transcribe, startoflm, startofprev and nospeech, which precede notimestamps
# The symbols that OpenAI bans, so that speaker tags and sound annotations are not transcribed.
SYMBOLS = (
    *'"#()*+/:;<=>@[\\]^_`{|}~「」『』',
    *("<<", ">>", "<<<", ">>>", "--", "---", "-(", "-[", "('", '("', "((", "))", "(((", ")))"),
    *("[[", "]]", "{{", "}}", "♪♪", "♪♪♪"),
)
NOTES = "♩♪♫♬♭♮♯"


def start(family: Family) -> int:
    return int(family.checkpoint.config["decoder_start_token_id"])


def end(family: Family) -> int:
    return start(family) - 1


def first_timestamp(family: Family) -> int:
    return family.vocabulary - TIMESTAMPS


def earlier_text(family: Family) -> int:
    """<|startofprev|>."""
    return first_timestamp(family) - 3


def blank(family: Family) -> list[int]:
    return [SPACE, end(family)]


def control(family: Family) -> list[int]:
    no_timestamps = first_timestamp(family) - 1
    return [start(family), *range(no_timestamps - CONTROL_TOKENS, no_timestamps)]


def prompt(family: Family, text: str) -> list[int]:
    return [earlier_text(family), *_ids(family, " " + str.strip(text))]


def not_speech(family: Family, split_notes: bool = True) -> list[int]:
    """The ids of one-token symbols, with or without a leading space. `split_notes` adds a longer note's first."""
    banned = {_ids(family, " -")[0], _ids(family, " '")[0]}
    for symbol in (*SYMBOLS, *NOTES):
        spellings = (_ids(family, space + symbol) for space in ("", " "))
        banned |= {ids[0] for ids in spellings if len(ids) == 1 or (split_notes and symbol in NOTES)}
    return sorted(banned)


def _ids(family: Family, text: str) -> list[int]:
    assert family.tokenizer
    return family.tokenizer.encode(text, add_special_tokens=False)
