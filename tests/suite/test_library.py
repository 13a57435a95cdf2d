"""transformers in a process of its own, and tokenizers without it."""

import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
import transformers

from decodebench.errors import UsageError
from decodebench.families import library
from decodebench.families.checkpoints import Checkpoint
from decodebench.families.tokenizing import Tokenizer

TEXTS = ["", " a , b !\n\n", "é 雪</s><bos><|endoftext|>", "long " * 40]


def copy_of(folder, place, **files):
    """With keys added to its JSON files."""
    shutil.copytree(folder, place)
    for name, keys in files.items():
        path = place / f"{name}.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | keys))
    return place


def library_processes():
    return [each for each in psutil.Process().children() if str(library.PROGRAM) in each.cmdline()]


@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("opt", {}),
        ("opt", {"tokenizer_config": {"split_special_tokens": True, "clean_up_tokenization_spaces": True}}),
        ("whisper", {}),
        ("gemma", {}),
        ("qwen", {"tokenizer": {"truncation": {"max_length": 4, "strategy": "LongestFirst", "stride": 0}}}),
    ],
)
def test_ids_text_and_pieces_are_those_of_transformers(models, causal, tmp_path, name, files):
    folder = copy_of(models / name if (models / name).exists() else causal / name, tmp_path / "m", **files)
    kind = "PreTrainedTokenizerFast" if name == "qwen" else "AutoTokenizer"
    theirs = getattr(transformers, kind).from_pretrained(folder)
    ours, tokens = Tokenizer(Checkpoint("m", folder), kind), list(range(len(theirs)))
    for special in (True, False):
        assert [ours.encode(text, special) for text in TEXTS] == theirs(TEXTS, add_special_tokens=special).input_ids
    assert ours.decode(tokens) == theirs.decode(tokens, clean_up_tokenization_spaces=False)
    assert ours.pieces(tokens) == theirs.convert_ids_to_tokens(tokens)
    assert ours.is_byte_level == (name != "gemma")


def test_an_edited_tokenizer_is_read_again_and_a_damaged_one_is_named(models, tmp_path):
    def ids():
        return Tokenizer(Checkpoint("m", folder), "AutoTokenizer").encode("ab", add_special_tokens=False)

    folder = copy_of(models / "opt", tmp_path / "m")
    before, vocabulary = ids(), json.loads((folder / "vocab.json").read_text())
    (folder / "vocab.json").write_text(json.dumps(vocabulary | {"a": vocabulary["b"], "b": vocabulary["a"]}))
    assert ids() == before[::-1]
    (folder / "vocab.json").write_text("{")
    with pytest.raises(UsageError, match="m: cannot load its AutoTokenizer"):
        ids()


def test_one_process_serves_every_thread_but_no_fork_and_is_replaced_if_it_dies(models):
    tokenizer = Checkpoint("m", models / "opt").load("AutoTokenizer")
    with ThreadPoolExecutor(4) as threads:
        ids = list(threads.map(lambda text: tokenizer(text).input_ids, TEXTS * 20))
    assert list(map(tokenizer.decode, ids[:4])) == [tokenizer.decode(tokenizer(text).input_ids) for text in TEXTS]
    assert ids == ids[:4] * 20
    if not (fork := os.fork()):
        try:
            os._exit(int(tokenizer(TEXTS[1]).input_ids != ids[1] or not library_processes()))
        finally:
            os._exit(2)
    assert os.waitpid(fork, 0)[1] == 0
    (process,) = library_processes()
    process.kill()
    process.wait()
    assert tokenizer(TEXTS[1]).input_ids == ids[1]
