"""Compares a target's own template and tokenizer with the checkpoint's."""

from ...schema import Finding, OwnPrompt, OwnText
from ...schema.paths import first_difference
from ...schema.spelling import spell, with_text
from ..base import CHECKS, Check, Kind, Outcome
from ..evidence import Evidence

PROMPT_MISMATCH = Kind(
    "prompt-mismatch",
    meaning="The target's template or tokenizer gives other ids than the checkpoint's",
    cause="The target reads the checkpoint's tokenizer or chat template in another way, so the model gets a prompt "
    "that it was not trained on.",
    fix="Use a release that reads the checkpoint's files rightly. Look at tokenizer_class, the special tokens that are "
    "added, and where the chat template is stored.",
    spoils_scores=True,
    sways_beams=True,
)
TEXT_MISMATCH = Kind(
    "text-mismatch",
    meaning="The target makes other text of its tokens than the checkpoint's tokenizer does",
    cause="The tokens may be right, but the target detokenises them wrongly.",
    fix="Use a release that reads the checkpoint's files rightly. Look at tokenizer_class, and at the decoder in "
    "tokenizer.json.",
    stands_alone=True,
)
TWO_READINGS = (
    "the checkpoint's tokenizer.json and its tokenizer_class split prompts differently; the target follows the file, "
    "and was given the ids of the class, as the reference was"
)
TOKENS_SHOWN, CHARACTERS_SHOWN = 12, 40  # on each side of the first difference


@CHECKS.register
class PromptIds(Check):
    """The target's own template and tokenizer give the checkpoint's ids."""

    name, rank = "prompt", 4
    kinds = (PROMPT_MISMATCH,)

    def judge(self, evidence: Evidence) -> Outcome | None:
        made = evidence.own_prompt
        if made is None or (evidence.window and not evidence.sibling):
            return None
        if made.unseen:
            return Outcome([], observable=False, notes=(made.unseen,))
        if made.error:
            message = f"its tokenizer failed: {made.error}; the checkpoint's ids were decoded in its place"
            return Outcome([PROMPT_MISMATCH.finding(message=message)])
        if made.as_the_file_splits:
            return Outcome([], notes=(TWO_READINGS,))
        if made.count is not None:
            return Outcome([_other_count(made)])
        return Outcome([_other_ids(made)] if made.differs else [])


@CHECKS.register
class Text(Check):
    """The target's own tokenizer gives the checkpoint's text for its tokens."""

    name, rank = "text", 520
    kinds = (TEXT_MISMATCH,)
    needs_tokens = False

    def judge(self, evidence: Evidence) -> Outcome | None:
        made = evidence.own_text
        if made is None or (evidence.long_form and evidence.window):  # a whole clip has one text
            return None
        if made.unseen:
            return Outcome([], observable=False, notes=(f"{made.unseen}; its text is the checkpoint's tokenizer's",))
        if made.error:
            return Outcome([TEXT_MISMATCH.finding(message=f"its tokenizer failed: {made.error}")])
        return Outcome([_other_text(made)] if made.differs else [])


def _other_count(made: OwnPrompt) -> Finding:
    expected = spell(made.expected, made.pieces)
    shown = expected if len(expected) <= 3 * CHARACTERS_SHOWN else f"{expected[: 3 * CHARACTERS_SHOWN]}…"
    message = f"it counts {made.count} tokens in its prompt, and the checkpoint's is {shown!r} in {len(made.expected)}"
    facts = {"count": made.count, "expected_ids": made.expected, "expected_prompt": expected}
    return PROMPT_MISMATCH.finding(message=message, evidence=facts)


def _other_ids(made: OwnPrompt) -> Finding:
    at = first_difference(made.ids, made.expected)

    def text(ids: list[int]) -> str:
        return spell(ids, made.pieces)

    def around(ids: list[int]) -> str:
        start, end = max(0, at - TOKENS_SHOWN), at + TOKENS_SHOWN
        return repr("…" * (start > 0) + text(ids[start:end]) + "…" * (end < len(ids)))

    def token(ids: list[int]) -> str:
        return with_text(ids[at], made.pieces) if at < len(ids) else "its end"

    message = (
        f"its prompt is {around(made.ids)} in {len(made.ids)} tokens, and the checkpoint's {around(made.expected)} in "
        f"{len(made.expected)}; they part at token {at}, where it has {token(made.ids)} for {token(made.expected)}"
    )
    facts = {"at": at, "ids": made.ids, "expected_ids": made.expected}
    facts |= {"prompt": text(made.ids), "expected_prompt": text(made.expected)}
    return PROMPT_MISMATCH.finding(message=message, evidence=facts, output=[made.ids])


def _other_text(made: OwnText) -> Finding:
    text, expected = made.text.strip(), made.expected.strip()
    at = first_difference([*map(ord, text)], [*map(ord, expected)])

    def around(whole: str) -> str:
        start, end = max(0, at - CHARACTERS_SHOWN), at + CHARACTERS_SHOWN
        return repr("…" * (start > 0) + whole[start:end] + "…" * (end < len(whole)))

    message = f"it spells its tokens {around(text)}, and the checkpoint {around(expected)}; they part at character {at}"
    return TEXT_MISMATCH.finding(message=message, evidence={"at": at, "text": text, "expected_text": expected})
