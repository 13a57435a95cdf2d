"""The long-form loops that differ from transformers' by design. docs/runtimes.md lists how."""

import zlib
from collections.abc import Callable

from .long_form import TOO_HOT_TO_FOLLOW, Decision, LongForm, Seeker
from .traces import SpeechTokens

Text = Callable[[list[int]], str]  # without timestamps and special tokens


def seeker_for(rules: LongForm, frames: int, prompt_ids: list[int], text: Text, limit: int) -> Seeker:
    """The Seeker for the loop that `rules` names. `limit` is the most new tokens in a window."""
    if rules.loop == "transformers":
        return Seeker(rules, frames, prompt_ids)
    kind = WhisperCppSeeker if rules.loop == "whisper.cpp" else OpenAiSeeker
    return kind(rules, frames, prompt_ids, text, limit)


class _WithText(Seeker):
    def __init__(self, rules: LongForm, frames: int, prompt_ids: list[int], text: Text, limit: int) -> None:
        super().__init__(rules, frames, prompt_ids)
        self._text, self._limit = text, limit

    def _told(self, tokens: list[int]) -> list[int]:
        opening = self._rules.prev_sot_token_id
        return [opening, *tokens[-(self._rules.context // 2 - 1) :]] if tokens and opening is not None else []


class OpenAiSeeker(_WithText):
    """The loop of openai-whisper and faster-whisper."""

    @property
    def earlier_text(self) -> list[int]:
        carried = self._prompt_ids[1:] if self._rules.prompt_in_every_window else []
        return self._told(carried + self._history[len(carried) - (self._rules.context // 2 - 1) :])

    def compression_ratio(self, tokens: list[int]) -> float:
        text = self._text(tokens).strip().encode()
        return len(text) / len(zlib.compress(text))

    def confidence(self, mean_log_probability: float, tokens: list[int], ended: bool) -> float:
        """These loops count an EOS in the mean, even if the length limit was reached first."""
        return mean_log_probability if ended else mean_log_probability * len(tokens) / (len(tokens) + 1)

    def advance(self, tokens: list[int], decision: Decision) -> list[SpeechTokens]:
        history, speech, temperature = list(self._history), list(self.speech), self.temperature
        heard = super().advance(tokens, decision)
        if not heard:
            return []
        heard = [each for each in heard if each.start != each.end and self._text(each.tokens).strip()]
        self.speech, self._history = speech + heard, []
        if self._rules.condition_on_prev_tokens and temperature <= TOO_HOT_TO_FOLLOW:
            self._history = history + [token for each in heard for token in self._own_tokens(each)]
        return heard


class WhisperCppSeeker(_WithText):
    NEAR_THE_END = 10  # frames
    SHORT_TAIL = 500  # frames; a window that starts this close to the end gets no earlier text
    MOST_TOKENS = 220

    @property
    def done(self) -> bool:
        return self.seek + self.NEAR_THE_END >= self._frames

    @property
    def earlier_text(self) -> list[int]:
        if self.seek and self.seek + self.SHORT_TAIL >= self._frames:
            return []
        return self._told(self._history) if self._rules.condition_on_prev_tokens else self._prompt_ids

    def through_the_end(self, tokens: list[int]) -> list[int]:
        """The tokens up to the first timestamp that reaches the clip's end, where whisper.cpp stops the window."""
        last = self._frames - self.NEAR_THE_END - self.seek
        ends = (at + 1 for at in self._moves(tokens) if self._rules.frames_to(tokens[at]) >= last)
        return tokens[: next(ends, len(tokens))]

    def advance(self, tokens: list[int], decision: Decision) -> list[SpeechTokens]:
        rules, tokens = self._rules, self.through_the_end(tokens)
        if not rules.timestamps:
            return self._take_whole(tokens)
        complete = tokens[: max(self._moves(tokens), default=-1) + 1]
        covered = rules.frames_to(complete[-1]) if complete else rules.window_frames
        gave_up = not complete or (len(tokens) == self.MOST_TOKENS and covered < rules.window_frames / 2)
        kept = tokens if gave_up else complete
        heard = self._speech_in(kept, covered)
        if self._moves(kept[-2:]) == [1] and not rules.is_timestamp(kept[-2]):
            covered = self.window_frames
        self._history += complete
        self.speech += heard
        self.seek += covered
        return heard

    def _take_whole(self, tokens: list[int]) -> list[SpeechTokens]:
        """Advances without timestamps. Tokens and EOS join the next prompt, unless the window ran to MOST_TOKENS."""
        heard, ended = self._speech_in(tokens, self._rules.window_frames), len(tokens) < self._limit
        if ended or self._limit < self.MOST_TOKENS:
            self._history += tokens + [self._rules.start_token - 1] * ended
        self.speech += heard
        self.seek += self._rules.window_frames
        return heard

    def _moves(self, tokens: list[int]) -> list[int]:
        """The indices of the timestamps later than <|0.00|>."""
        return [at for at, token in enumerate(tokens) if token > self._rules.first_timestamp]

    def _speech_in(self, tokens: list[int], covered: int) -> list[SpeechTokens]:
        rules, heard = self._rules, []
        start, own = 0, list[int]()
        for token in [*tokens, None]:
            if token is not None and token <= rules.first_timestamp:
                own.append(token)
                continue
            end = covered if token is None else rules.frames_to(token)
            if self._text(own):
                start_s, end_s = rules.seconds(self.seek + start), rules.seconds(self.seek + end)
                heard.append(SpeechTokens(start=start_s, end=end_s, tokens=own))
            start, own = end, []
        return heard
