"""A team's own greedy loop with its test, as it would stand in their repository."""

import sys

import pytest
import torch
import transformers

import decodebench

MODEL, NEW_TOKENS = "distilbert/distilgpt2", 16


@torch.no_grad()
def reply(model, ids):
    tokens, cache, position = [], None, 0
    while len(tokens) < NEW_TOKENS:
        positions = torch.arange(position, position + len(ids))[None]
        result = model(torch.tensor([ids]), position_ids=positions, past_key_values=cache, use_cache=True)
        cache, position = result.past_key_values, position + len(ids)
        ids = [int(result.logits[0, -1].argmax())]
        tokens += ids
    return tokens


@pytest.mark.parametrize("python", [None, sys.executable], ids=["pinned", "own"])
def test_the_loop_decodes(python):
    assert transformers.__version__.startswith("4.57.")
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL)
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    prompt = "The ferry left the harbour at"
    text = tokenizer.decode(reply(model, tokenizer(prompt).input_ids))
    record = {"id": "ferry", "prompt": prompt, "text": text}
    decodebench.assert_decodes(MODEL, [record], max_new_tokens=NEW_TOKENS, python=python)
