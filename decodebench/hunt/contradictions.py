"""Detects contradictory options. No library's response to them is a fault, so they are never tried."""

from ..cases.options import check_generate
from ..errors import UsageError
from ..plan import Case
from ..schema import Options
from .trials import Trial


def contradiction(trial: Trial) -> str | None:
    if problems := check_generate(trial.generate, "generate"):
        return problems[0]
    try:
        case = trial.case()
    except UsageError as error:
        return str(error)
    if "condition_on_prev_tokens" in trial.options and not case.long_form:
        return "earlier text is told to windows only in the loop with timestamps"
    if case.options.num_return_sequences > case.options.num_beams > 1:
        return "more results are asked for than there are beams"
    found = (_of_one_item(trial, case, start.options, len(start.prompt)) for start in case.starts.values())
    return case.obstacle or next(filter(None, found), None)


def _of_one_item(trial: Trial, case: Case, options: Options, prompt_length: int) -> str | None:
    first = [] if options.forced_bos_token_id is None else [options.forced_bos_token_id]
    last, steps = options.forced_eos_token_id, options.max_new_tokens
    banned = {*options.suppress_tokens, *options.begin_suppress_tokens, *(each[-1] for each in options.bad_words_ids)}
    bans_repeats = options.no_repeat_ngram_size or "encoder_no_repeat_ngram_size" in trial.options
    if options.min_new_tokens > steps - bool(last) or {"min_length", "min_new_tokens"} <= trial.options.keys():
        return "the limits on length disagree"
    if banned.intersection(first + last) or (first and bans_repeats):
        return "a forced token is banned"
    if not set(last) <= set(options.eos_token_id) or set(first) & set(options.eos_token_id):
        return "a forced token ends the output where it should not, or does not where it should"
    if steps - len(first) - bool(last) < (options.num_return_sequences > 1):
        return "the forced tokens leave no choice"
    if "exponential_decay_length_penalty" in trial.options and banned.intersection(options.eos_token_id):
        return "EOS is both banned and favoured"
    repeats = prompt_length + steps if bans_repeats else 0
    if len(banned) + len(options.eos_token_id) + repeats + options.num_beams > trial.ground.family.vocabulary:
        return "the bans may leave too few tokens"
    return None
