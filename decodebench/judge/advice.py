"""For each kind of finding, its usual cause in one sentence, and what to try."""

from ..schema import Finding, Kind

ADVICE: dict[Kind, tuple[str, str]] = {
    "mask-overflow": (
        "A mask value went through arithmetic that cannot hold it, and left no usable score.",
        "Use a finite mask well inside the type's range (such as −1e4 in fp16), and apply it by selection.",
    ),
    "non-finite": (
        "A value overflowed or was NaN already, and no mask is shown to be the cause.",
        "Check the weights and inputs at that place for NaN, or compute it in a wider type.",
    ),
    "beam-exhausted": (
        "Too few candidates are kept for this many EOS ids, so too few live beams are left.",
        "Keep (1 + EOS ids) × beams candidates at each step, or decode with one EOS id.",
    ),
    "beam-duplicates": (
        "The n-best list repeats one beam instead of holding the runners-up.",
        "Take the n best from a single search; for Whisper, call GenerationMixin.generate with the forced prefix.",
    ),
    "beam-score": (
        "The score is not the sum of the beam's log-probabilities over its generated length, so beams rank wrongly.",
        "Divide by the number of generated tokens alone, raised to length_penalty.",
    ),
    "penalty-context": (
        "The penalty saw only the generated tokens, so the model is free to repeat its prompt.",
        "Give the logits processors the prompt's ids: pass input_ids beside inputs_embeds.",
    ),
    "constraint-violated": (
        "A forced, banned or length rule was not applied, or was undone by a later stage.",
        "Check that the option reaches the decoding loop; for a converted file, that it was built with these options.",
    ),
    "padding-sensitive": (
        "Padding leaks into the result, through the attention mask or the positions.",
        "Pass the attention mask, and count positions from it rather than from the start of the row.",
    ),
    "invalid-token": (
        "An argmax over NaN or an index error produced an id that is no token.",
        "Run `decodebench scan` on the file, and check that model and tokenizer belong together.",
    ),
    "token-mismatch": (
        "The target ranks tokens differently from the reference, by more than rounding explains.",
        "Compare with the last good release (`decodebench bisect`), or try a higher precision.",
    ),
    "crash": (
        "The code under test raised or died, and no other finding explains it.",
        "Read the message; if a runtime refuses the file, check that it is whole and built for that runtime's version.",
    ),
    "timeout": (
        "The code under test did not answer in time.",
        "Raise the target's `timeout` if the model is merely slow.",
    ),
    "near-tie": (
        "Two choices score within the precision's tolerance, so rounding decides between them.",
        "Nothing to fix.",
    ),
}


def advised(finding: Finding) -> Finding:
    cause, fix = ADVICE[finding.kind]
    return finding.model_copy(update={"cause": cause, "fix": fix})
