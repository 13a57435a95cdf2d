"""Too many items are refused, in every format, without being held in memory."""

import tracemalloc

import pytest

from decodebench.errors import UsageError
from decodebench.suite import item_limit, load_suite
from decodebench.suite.items import read_items
from decodebench.support import validation

SUITE = 'models.m.source = "m"\n[workloads.w]\nmodel = "m"\n'
MOST, FAR_TOO_MANY = 20, 300_000


@pytest.fixture
def read(tmp_path, monkeypatch):
    def items(keys, **files):
        for name, text in files.items():
            (tmp_path / name).write_text(text)
        (tmp_path / "suite.toml").write_text(SUITE + keys)
        tracemalloc.start()
        return read_items(load_suite(tmp_path / "suite.toml"), "w")

    load_suite("quick")  # so that its imports are not counted
    monkeypatch.setattr(item_limit, "MOST_ITEMS", MOST)
    yield items
    tracemalloc.stop()


@pytest.mark.parametrize(
    ("key", "name", "header", "line"),
    [
        ("prompts", "p.txt", "", "hello"),
        ("prompts", "p.jsonl", "", '{"prompt": "a"}'),
        ("prompts", "p.jsonl", "", "not JSON"),
        ("inputs", "m.jsonl", "", '{"audio": "a.wav"}'),
        ("inputs", "m.csv", "audio,text\n", "a.wav,x"),
        ("inputs", "m.tsv", "audio\ttext\n", "\tno audio"),
    ],
)
def test_a_file_is_read_no_further_than_the_limit(read, key, name, header, line):
    text = header + f"{line}\n" * FAR_TOO_MANY
    with pytest.raises(UsageError, match=f"^workloads.w.{key} has more than the limit of {MOST} items"):
        read(f'{key} = "{name}"', **{name: text})
    assert tracemalloc.get_traced_memory()[1] < len(text) / 4


def test_a_folder_is_refused_before_a_clip_is_opened(read):
    with pytest.raises(UsageError, match=r"^workloads.w.inputs has more than the limit"):
        read('inputs = "."', **{f"{number}.wav": "no audio" for number in range(MOST + 1)})


@pytest.mark.parametrize(
    ("start", "each", "end"),
    [
        ("prompts = [", '"a, \\"b\\" ]",', "]"),
        ('"prompts" = [ # one, two ]\n', "[1, 2, 3],\n", "]"),
        ("prompts = [", "'''it's, ]''', ", "]"),
        ("prompts = [", '"""prompts = [1, 2\n"""",', "]"),
        ("prompts = [", '{ messages = [{ role = "user", content = \'"\' }] },', "]"),
        ("", "[[workloads.w.prompts]]\nprompt = [1, 2]\n", ""),
    ],
)
def test_a_suites_own_prompts_are_counted_before_it_is_parsed(read, start, each, end):
    long_option = f"generate.suppress_tokens = {list(range(MOST * 2))}\n"
    assert len(read(long_option + start + each * MOST + end)) == MOST
    with pytest.raises(UsageError, match="has more than the limit"):
        read(start + each * (MOST + 1) + end + "\nthis would not parse")


def test_all_items_on_one_line_are_refused_unparsed(read, monkeypatch):
    monkeypatch.setattr(validation, "LONGEST_LINE_CHARACTERS", 1000)
    with pytest.raises(UsageError, match=r"^p.json, line 1: longer than the limit"):
        read('prompts = "p.json"', **{"p.json": str([[1]] * FAR_TOO_MANY)})
    assert tracemalloc.get_traced_memory()[1] < FAR_TOO_MANY
