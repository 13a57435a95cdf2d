"""What openai-whisper and the runtimes that follow it share."""

from collections.abc import Collection

from ..families.base import Family
from ..plan import LONG_FORM_OPTIONS, Case
from .dialects import Adapting

MAPPED = ("do_sample", "temperature", "top_k", "suppress_tokens", "begin_suppress_tokens", "prompt_ids")
# These runtimes have OpenAI's ids and sizes built in.
SMALLEST_VOCABULARY, SIZES = 51_864, {"max_source_positions": 1500, "max_target_positions": 448}
SPACE, TIMESTAMPS = 220, 1501
CONTROL_TOKENS = 5  # translate, transcribe, startoflm, startofprev and nospeech, which precede notimestamps


def for_a_whisper_loop(case: Case, family: Family, runtime: str, also_mapped: Collection[str]) -> Adapting:
    adapting, config = Adapting(case, runtime), family.checkpoint.config
    if family.vocabulary < SMALLEST_VOCABULARY or any(config.get(key) != size for key, size in SIZES.items()):
        adapting.refuse("this model", "it takes only OpenAI's vocabulary, window and context")
        return adapting
    adapting.take_only([*MAPPED, *also_mapped, *(LONG_FORM_OPTIONS if case.long_form else ())])
    end = start_token(family) - 1
    if case.options.eos_token_id != [end]:
        adapting.refuse("eos_token_id", "it ends on <|endoftext|> alone")
    if set(case.options.begin_suppress_tokens) not in (set(), {SPACE, end}):
        adapting.refuse("begin_suppress_tokens", "it bans a space and EOS at the start, or nothing")
    earlier = [family.prompt_options(each.prompt).get("prompt_ids") for each in case.starts.values()]
    opening, most = first_timestamp(family) - 3, family.context // 2
    if any(ids[0] != opening or not 1 < len(ids) <= most for ids in filter(None, earlier)):
        adapting.refuse("these prompt_ids", f"it takes up to {most - 1} tokens after <|startofprev|>")
    if adapting.samples:
        adapting.fix_option("top_k", 0, "draws from all tokens, without a top_k")
    adapting.state("has a front end of its own, which is not run: it is given the checkpoint's features")
    if case.batch_size > 1:
        adapting.state("takes a batch's clips one at a time")
    return adapting


def as_openai_does(adapting: Adapting, family: Family, loop: str) -> None:
    if adapting.options.suppress_tokens:
        first = first_timestamp(family)
        also_suppress(adapting, [start_token(family), *range(first - 1 - CONTROL_TOKENS, first - 1)], "control tokens")
    if adapting.options.num_beams > 1:
        adapting.fix_option("early_stopping", True, "stops once num_beams results have ended")
        adapting.search(
            "takes the softmax after its bans, and leaves EOS out of a beam's length",
            normalises_last=True,
            length_omits_eos=True,
        )
    if rules := adapting.case.long_form:
        adapting.loop(
            loop,
            "drops empty segments, compresses text for its ratio, and treats a prompt as earlier text",
        )
        if rules.no_speech_threshold is not None and rules.logprob_threshold is None and len(rules.temperatures) > 1:
            adapting.refuse("no_speech_threshold without logprob_threshold", "it falls back before it skips")


def also_suppress(adapting: Adapting, tokens: Collection[int], name: str) -> None:
    if not set(tokens) <= set(adapting.options.suppress_tokens):
        adapting.set_option("suppress_tokens", sorted({*adapting.options.suppress_tokens, *tokens}), f"bans {name}")


def start_token(family: Family) -> int:
    return int(family.checkpoint.config["decoder_start_token_id"])


def first_timestamp(family: Family) -> int:
    return family.vocabulary - TIMESTAMPS
