"""Every rival, with what it means if it fits."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Story:
    area: str  # of a decoding loop
    says: str  # follows "The tokens are those of", with the rival's size for {size}
    fix: str
    kind: str = "token-mismatch"  # of the finding


@dataclass(frozen=True)
class Rival:
    name: str  # in STORIES
    size: float = 0

    @property
    def story(self) -> Story:
        return STORIES[self.name]

    def __str__(self) -> str:
        return self.story.says.format(size=f"{self.size:g}")


_DEFAULTS = "Set every penalty yourself, since a runtime or server may have one on by default."
_PENALTY = (
    "Penalise each token of the prompt and the output once: divide a positive logit, and multiply a negative one."
)
_TEMPLATE = "Compare the ids that the loop feeds with those of the checkpoint's tokenizer and chat template."
_POSITIONS = "Give each new token the position after the last one in the cache."
_CACHE = "Check the cache's size, the attention window, and what happens when the cache is full."
_SEARCH = "Check that the option reaches the loop, that the beams start as one, and that the best result comes first."
_SAMPLER = (
    "Check that the temperature is applied once and before top-p, that no default cut or penalty stays on, "
    "and that every step draws a new random number."
)

STORIES = {
    # The same logits, under other rules.
    "no-penalty": Story("penalties", "no repetition penalty", "Check that repetition_penalty reaches the loop."),
    "penalty-misses-prompt": Story(
        "penalties",
        "a repetition penalty that misses the prompt",
        "Give the penalty the prompt's ids as well as the generated ones.",
        "penalty-context",
    ),
    "penalty-misses-output": Story("penalties", "a repetition penalty that sees only the prompt", _PENALTY),
    "penalty-window": Story("penalties", "a repetition penalty that sees only the last {size} tokens", _PENALTY),
    "penalty-compounds": Story("penalties", "a repetition penalty applied once for each occurrence", _PENALTY),
    "penalty-sign": Story("penalties", "a repetition penalty that divides negative logits too", _PENALTY),
    "penalty": Story("penalties", "a repetition penalty of about {size}", _DEFAULTS),
    "recent-penalty": Story("penalties", "a repetition penalty of about {size} on the last 64 tokens", _DEFAULTS),
    "output-penalty": Story("penalties", "a repetition penalty of about {size} on the output alone", _DEFAULTS),
    "presence-penalty": Story("penalties", "a presence penalty of about {size}", _DEFAULTS),
    "frequency-penalty": Story("penalties", "a frequency penalty of about {size}", _DEFAULTS),
    "ngram-ban": Story("penalties", "no_repeat_ngram_size = {size}", _DEFAULTS),
    "never-stops": Story("stops", "a loop that passes over its stop tokens", "Check ignore_eos and the least length."),
    # The model is fed something else.
    "no-system-prompt": Story("prompt", "the prompt without its system message", _TEMPLATE),
    "no-reply-header": Story("prompt", "the prompt without the header that opens the reply", _TEMPLATE),
    "no-template": Story("prompt", "the messages' text without the chat template", _TEMPLATE),
    "first-token-dropped": Story("prompt", "the prompt without its first token", _TEMPLATE),
    "token-before": Story("prompt", "the prompt with token {size} before it", _TEMPLATE),
    "token-after": Story("prompt", "the prompt with token {size} after it", _TEMPLATE),
    "last-token-dropped": Story("prompt", "the prompt without its last token", _TEMPLATE),
    "last-token-twice": Story("prompt", "the prompt with its last token fed twice", _TEMPLATE),
    "prompt-cut": Story("prompt", "the prompt cut to its last {size} tokens", "Check the limit on a prompt's length."),
    "other-task": Story("prompt", "Whisper's other task", "Check the task token in the prefix."),
    "english": Story("prompt", "a prefix that says English", "Check that the language reaches the prefix."),
    "positions-shifted": Story("positions", "new tokens whose positions are off by {size}", _POSITIONS),
    "positions-padded": Story("positions", "positions that all start {size} too late", "Count them from the mask."),
    "positions-restart": Story("positions", "new tokens whose positions start again at 0", _POSITIONS),
    "positions-stuck": Story("positions", "new tokens that all have one position", _POSITIONS),
    "positions-capped": Story("positions", "positions that stop counting at {size}", _POSITIONS),
    "rotary-base": Story("positions", "{size} times the rotary base", "Check that rope_theta reaches the runtime."),
    "window": Story("cache", "attention that sees only the last {size} tokens", _CACHE),
    "cache-full": Story("cache", "a cache that takes no more after {size} tokens", _CACHE),
    "cache-stuck": Story("cache", "a cache that holds the prompt and never grows", "Keep each step's keys and values."),
    "cache-lacks-prompt": Story("cache", "a cache that loses the prompt", "Pass the prefill's cache on to the steps."),
    "overflow": Story(
        "precision",
        "a norm whose squares overflow fp16",
        "Keep that norm in fp32, or scale its input down before it is squared.",
    ),
    # Another search.
    "num_beams": Story("search", "num_beams = {size}", _SEARCH),
    "length_penalty": Story("search", "length_penalty = {size}", _SEARCH),
    "early_stopping": Story("search", "a search that stops as soon as enough beams have ended", _SEARCH),
    "runner-up": Story("search", "result {size} in first place", _SEARCH),
    "sampled": Story(
        "sampling",
        "draws at a temperature of about {size}, or scores with that much noise",
        "Turn sampling off, as many runtimes have it on by default. If it is off, check the forward pass.",
    ),
    # Another sampler; backends/rivals.py weighs each draw under these.
    "temperature": Story("sampling", "{size} times the temperature that was asked for", _SAMPLER),
    "first-step": Story("sampling", "{size} times the temperature at the first step", _SAMPLER),
    "late-steps": Story("sampling", "{size} times the temperature at the last steps", _SAMPLER),
    "top-p": Story("sampling", "a sampler with a top_p of about {size}", _SAMPLER),
    "top-k": Story("sampling", "a sampler with a top_k of about {size}", _SAMPLER),
    "last-allowed": Story("sampling", "{size} times the odds for the last token inside the cut", _SAMPLER),
    "repeats": Story("sampling", "{size} times the odds for earlier tokens, as under another penalty", _SAMPLER),
    "eos": Story("sampling", "{size} times the odds for EOS", _SAMPLER),
    "low-ids": Story("sampling", "{size} times the odds for low token ids", _SAMPLER),
    "lowest-ids": Story("sampling", "a sampler that hardly ever draws the lowest token ids", _SAMPLER),
    "highest-ids": Story("sampling", "a sampler that hardly ever draws the highest token ids", _SAMPLER),
    "same-number": Story("sampling", "a sampler that uses one random number for several steps", _SAMPLER),
}
