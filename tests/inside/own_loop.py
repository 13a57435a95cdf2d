"""What an application makes with transformers, as records. It runs in the torch environment."""

import runpy
from pathlib import Path

import numpy as np
import tokenizers
import torch
import transformers
from tokenizers.pre_tokenizers import ByteLevel

causal = runpy.run_path(str(Path(__file__).with_name("causal_models.py")))


def save_ambiguous(out):
    """A chat model whose vocabulary spells most texts in several ways, and holds halves of characters."""
    letters = ["a", "b", "Ġ", "Ċ", "Ã", "©"]  # a space, a new line, and the two bytes of é
    merges = [(first, second) for first in letters for second in letters]
    pieces = ["<|endoftext|>", "<|mark|>", *letters, *map("".join, merges)]
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE({each: at for at, each in enumerate(pieces)}, merges))
    tokenizer.pre_tokenizer, tokenizer.decoder = ByteLevel(add_prefix_space=False), tokenizers.decoders.ByteLevel()
    tokenizer.add_special_tokens(pieces[:2])
    template = "{% for each in messages %}{{ each.content }}<|mark|>{% endfor %}"
    fast = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token=pieces[0], chat_template=template)
    fast.save_pretrained(out)
    sizes = causal["SIZES"] | causal["NO_BOS_OR_PAD"] | {"vocab_size": len(pieces), "num_key_value_heads": 2}
    causal["seeded"](transformers.Qwen2Config(**sizes)).save_pretrained(out)


def replies(folder, prompts, seed=0, **options):
    """Each with its tokens, its text as an application shows it, and that text's own tokens."""
    model = transformers.AutoModelForCausalLM.from_pretrained(folder).eval()
    tokenizer, made = transformers.PreTrainedTokenizerFast.from_pretrained(folder), []
    torch.manual_seed(seed)
    for prompt in prompts:
        ids = tokenizer(prompt).input_ids
        tokens = model.generate(torch.tensor([ids]), pad_token_id=0, **options)[0, len(ids) :].tolist()
        text = tokenizer.decode(tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        made.append({"prompt": prompt, "tokens": tokens, "text": text, "again": tokenizer(text).input_ids})
    return made


def transcript(folder, samples, options):
    model = transformers.WhisperForConditionalGeneration.from_pretrained(folder).eval()
    extractor = transformers.WhisperFeatureExtractor.from_pretrained(folder)
    whole = {"truncation": False, "padding": "longest"} if len(samples) > extractor.n_samples else {}
    inputs = extractor(
        np.array(samples), sampling_rate=16_000, return_tensors="pt", return_attention_mask=True, **whole
    )
    tokens = model.generate(**inputs, **options)[0].tolist()
    tokenizer = transformers.WhisperTokenizer.from_pretrained(folder)
    return {"tokens": tokens, "text": tokenizer.decode(tokens, skip_special_tokens=True)}
