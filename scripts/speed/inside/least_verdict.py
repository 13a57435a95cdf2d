"""The least work that gives a verdict, in one process: least_verdict.py MODEL PROMPTS NEW_TOKENS

Each prompt is decoded once. Then the outputs are scored in batches, and only at the generated positions.
"""

import sys
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

BATCH = 8


@torch.no_grad()
def main(folder: str, prompts: str, count: int) -> None:
    tokenizer, model = AutoTokenizer.from_pretrained(folder), AutoModelForCausalLM.from_pretrained(folder)
    tokenizer.pad_token = tokenizer.eos_token
    outputs = []
    for line in Path(prompts).read_text().splitlines():
        ids = torch.tensor([tokenizer.encode(line)])
        outputs += model.generate(ids, min_new_tokens=count, max_new_tokens=count).tolist()
    for start in range(0, len(outputs), BATCH):
        batch = outputs[start : start + BATCH]
        hidden = model.base_model(**tokenizer.pad({"input_ids": batch}, return_tensors="pt"))[0]
        wanted = torch.cat([hidden[row, : len(ids) - 1][-count:] for row, ids in enumerate(batch)])
        scores = model.lm_head(wanted).index_fill_(1, torch.tensor([tokenizer.eos_token_id]), -torch.inf)
        if scores.argmax(1).tolist() != [token for ids in batch for token in ids[-count:]]:
            print(f"a token among prompts {start} to {start + len(batch) - 1} is not the best")


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]))
