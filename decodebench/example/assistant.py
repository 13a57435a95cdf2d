"""A team's own decoding loop. record_example.sh edits it, commit by commit."""

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL = "distilbert/distilgpt2"
PENALTY = 1.3
NEW_TOKENS = 16

tokenizer = AutoTokenizer.from_pretrained(MODEL)
model = AutoModelForCausalLM.from_pretrained(MODEL)


@torch.inference_mode()
def reply(prompt: str) -> list[int]:
    ids, output, cache = tokenizer(prompt).input_ids, list[int](), None
    while len(output) < NEW_TOKENS and tokenizer.eos_token_id not in output:
        step = model(torch.tensor([ids + output if cache is None else output[-1:]]), past_key_values=cache)
        cache = step.past_key_values
        scores, seen = step.logits[0, -1], list(set(ids + output))
        scores[seen] = torch.where(scores[seen] > 0, scores[seen] / PENALTY, scores[seen] * PENALTY)
        output.append(int(scores.argmax()))
    return output
