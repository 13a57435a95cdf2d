"""What a worker saw while decoding one segment. Facts only, no verdict."""

from typing import Any

from pydantic import model_validator

from .record import Record

FULL_ROW = 12  # tokens that a row lists, unless fewer are allowed


class Stage(Record):
    """Counts over a step's live rows, in the model's own scores or after one logits processor."""

    name: str
    nan: int = 0
    posinf: int = 0
    masked: int = 0
    empty_rows: int = 0


class Row(Record):
    """One distinct live sequence: `token` after row `parent` of the step before."""

    parent: int | None = None
    token: int | None = None
    score: float | None = 0.0  # the sum of its processed scores
    top: list[tuple[int, float]] = []  # the best next tokens, after every processor
    normaliser: float | None = None  # a score minus this is its log-probability
    unmasked: list[int] = []  # banned by the rules, yet left with a usable score
    unpenalised: list[int] = []  # in the context, yet passed over by the repetition penalty


class Candidate(Record):
    parent: int
    token: int
    score: float | None  # cumulative
    eos: bool = False
    kept: bool = False  # by the search under test


class Step(Record):
    index: int  # generated tokens count from 0, and Whisper's prefix is negative
    stages: list[Stage] = []
    rows: list[Row] = []
    candidates: list[Candidate] = []  # beam search only
    kept: int | None = None  # how many candidates the search kept,
    kept_eos: int | None = None  # and how many of those were EOS


class Origin(Record):
    """The first op whose output went bad."""

    op: str
    place: str
    mask: bool
    detail: str
    iteration: int | None = None
    made_nan: bool | None = None  # False: only infinities. None: not known

    @model_validator(mode="before")
    @classmethod
    def _migrate(cls, stored: Any) -> Any:
        """Infers `made_nan` from the words of `detail`, for an origin that was stored without it."""
        if not isinstance(stored, dict) or "made_nan" in stored:
            return stored
        detail = str(stored.get("detail"))
        if any(words in detail for words in ("NaN", "computes 0 ×", "softmax")):
            return stored | {"made_nan": True}
        if any(words in detail for words in ("overflows", "into +inf")):
            return stored | {"made_nan": False}
        return stored


class Replay(Record):
    """The reference's replay of one of the target's sequences."""

    tokens: list[int]  # through EOS
    prefix: list[int] | None = None
    regrets: list[float | None] = []  # how far each token is from one that could be chosen; None if it is banned
    language_regret: float = 0.0  # of the language that the target detected
    rows: list[Row] = []  # kept where the target's own scores can be compared with them
    totals: list[float] = []  # beams: the sum of the tokens' scores, for each EOS id that may have ended them
    log_probability: float = 0.0  # sampling, as are the rest
    information: float = 0.0  # the variance of that, which the test of the temperature uses
    rivals: dict[str, dict[float, float]] = {}  # by way and size, log-likelihood ratios; see backends/rivals.py
    mean_log_probability: float | None = None  # these two where Whisper's thresholds need them
    no_speech: float | None = None


class Speech(Record):
    """What lies between two timestamps. Whisper's libraries call it a segment."""

    start: float  # in seconds of the clip
    end: float
    text: str = ""


class SpeechTokens(Speech):
    tokens: list[int] = []


class Trace(Record):
    sequences: list[list[int]] = []  # best first; all that follows the prompt or prefix, EOS and padding included
    scores: list[float | None] | None = None
    prefix: list[int] | None = None
    baked_limit: int | None = None
    max_length_given: int | None = None  # the max_length that the surrounding loop passed to the runtime
    scores_asked: list[str] = []  # the scores requested from a library, by their names in its result
    token_scores: list[list[float | None]] | None = None  # what it returned for each token of each sequence
    unconfirmed_options: list[str] = []  # options that the target's own loop may have ignored
    steps: list[Step] = []  # empty where only tokens can be seen
    forced_steps: int = 0  # tokens of Whisper's prefix that were generated rather than fed
    scores_traceable: bool = True
    restarted: bool = False  # the library ran several decoding loops
    error: str | None = None
    timed_out: bool = False
    bad_output: bool = False  # the `error` is that an application gave neither text nor tokens
    warnings: list[str] = []
    origin: Origin | None = None
    pieces: dict[int, str] = {}  # every token named above, as its byte-level BPE piece
    replays: list[Replay] = []
    rival: tuple[str, float] | None = None  # its name and size, if the reference decoded or replayed as one
    mistake: str | None = None  # the same in words; no longer written
    calls: list["Trace"] = []  # many plain calls in one file, which then contains nothing else but their `pieces`
    text: str = ""  # of the best sequence
    streamed: bool = False  # these four are of a server's reply
    from_text: bool = False  # it had no ids, so `sequences` are the tokenisation of its text with the least regret
    prompt_ids: list[int] | None = None
    prompt_tokens: int | None = None
    token_times: list[float] | None = None  # in seconds, for each token of the best sequence
    # Of one window of a clip that is decoded with timestamps.
    seek: int | None = None  # its first frame
    temperature: float = 0.0
    width: int | None = None  # of its prefix, with a batch's padding
    limit: int | None = None  # the most new tokens that the loop allowed
    mean_log_probability: float | None = None
    no_speech: float | None = None
    kept_attempt: int | None = None  # on a window's last attempt: the one that the loop kept, if that is an earlier one
    # Of the whole of such a clip, whose `sequences` are the tokens that were kept.
    windows: list["Trace"] = []
    segments: list[SpeechTokens] | None = None
    unfollowed: str | None = None  # why `windows` are not all that its loop decoded

    @model_validator(mode="before")
    @classmethod
    def _migrate(cls, stored: Any) -> Any:
        """Derives `rival` from an older trace's `mistake`, such as "num_beams = 2" or "result 3 in first place"."""
        if not isinstance(stored, dict) or not stored.get("mistake"):
            return stored
        first, second, third, *_ = stored["mistake"].split()
        name = {"result": "runner-up", "repetition_penalty": "no-penalty"}.get(first, first)
        return stored | {"rival": (name, float(third if second == "=" else second))}

    def tokens_named(self) -> set[int]:
        tokens = {token for sequence in (*self.sequences, self.prefix or ()) for token in sequence}
        for step in self.steps:
            tokens.update(candidate.token for candidate in step.candidates)
            for row in step.rows:
                tokens.update([] if row.token is None else [row.token], dict(row.top), row.unmasked, row.unpenalised)
        for replay in self.replays:
            tokens.update(token for row in replay.rows for token, _ in row.top[:1])
        return tokens.union(*(call.tokens_named() for call in (*self.calls, *self.windows)))
