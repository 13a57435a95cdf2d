"""Reads a server's replies. Each becomes tokens through EOS, whether it gave ids or only text."""

from dataclasses import replace

from ..errors import UsageError
from ..families.inputs import Inputs, Segment
from ..schema import OwnPrompt, OwnText, Trace
from ..schema.paths import content
from .processing import own_prompt
from .recorded.outputs import Outputs
from .recorded.record import Record
from .recorded.texts import Lexicon
from .reference import Reference


class ReplyReader:
    """Reads one cell's replies."""

    def __init__(self, reference: Reference, inputs: Inputs) -> None:
        self._family, self._outputs = inputs.family, Outputs(reference, inputs, Lexicon(inputs.family))
        self._known: dict[tuple[str, str], Trace] = {}  # by prompt and text, the first reply that gave it

    def read(self, segment: Segment, reply: Trace) -> tuple[Segment, Trace]:
        """The reply as tokens, and the segment with what the reply showed of the server's template and tokenizer."""
        if reply.error:
            return segment, reply
        if segment.own_prompt is None:
            segment = replace(segment, own_prompt=self._prompt_of(segment, reply))
        key = str(segment.prompt), reply.text
        if reply.sequences:
            tokens = self._outputs.ended(segment, reply.sequences[0])
            if not (segment.own_text and segment.own_text.differs):
                segment = replace(segment, own_text=self._text_of(segment, tokens, reply.text))
            read = Trace(sequences=[tokens])
        else:
            read = self._known.get(key) or self._spelled(segment, reply.text)
        self._known.setdefault(key, read)
        told = read.model_dump(exclude_defaults=True) | {"from_text": not reply.sequences, "prompt_ids": None}
        return segment, reply.model_copy(update=told)

    def _spelled(self, segment: Segment, text: str) -> Trace:
        search = self._outputs.search(segment, text)
        self._outputs.carry_out([search])
        try:
            return Trace(sequences=[self._outputs.spelling(Record(segment.item, None, text), search)])
        except UsageError:
            return Trace(error=f"no tokens of the model spell its reply, {text!r:.200}", bad_output=True)

    def _text_of(self, segment: Segment, tokens: list[int], text: str) -> OwnText:
        given, spoken = self._outputs.text(text), content(tokens, segment.options)
        if not all(0 <= each < self._family.vocabulary for each in tokens):
            return OwnText()  # that is a finding by itself
        if any(given.is_end(given.through(each)) for each in (spoken, tokens)):
            return OwnText()
        return OwnText(text=text, expected=self._family.shown_text(spoken))

    def _prompt_of(self, segment: Segment, reply: Trace) -> OwnPrompt:
        if reply.prompt_ids is not None:  # however they came about, the reference cannot be given them instead
            return own_prompt(self._family, segment, reply.prompt_ids).model_copy(update={"as_the_file_splits": False})
        if reply.prompt_tokens is None:
            return OwnPrompt(unseen="the server shows neither its prompt nor how long that is")
        if reply.prompt_tokens == len(segment.prompt):
            return OwnPrompt()
        expected = [token for token in segment.prompt if token is not None]
        return OwnPrompt(count=reply.prompt_tokens, expected=expected, pieces=self._family.pieces(set(expected)))
