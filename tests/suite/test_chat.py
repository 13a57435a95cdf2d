"""Chats as prompts, and users' own ids."""

import json

import pytest

from decodebench.compare.sides import item_key
from decodebench.errors import UsageError
from decodebench.schema import ItemResult
from decodebench.store.tables import rows_of
from decodebench.suite import load_suite
from decodebench.suite.items import json_rows, prompt_item, read_items
from decodebench.suite.planning import make_plan
from decodebench.suite.shards import item_digests
from decodebench.support import cache
from tests.checkpoints import variant

TEMPLATE = """{{ bos_token }}{% for each in messages %}
{% if each.role == 'tool' %}{{ raise_exception('Tools are not\nsupported') }}{% endif %}
[{{ each.role[0] }}]{{ each.content }}{{ eos_token }}{% endfor %}
{% if add_generation_prompt %}[a]{% endif %}"""
BOS = 2  # and EOS


def said(*turns):
    return [{"role": role, "content": content} for role, content in zip(turns[::2], turns[1::2], strict=True)]


HELLO = said("user", "Hi")
TURNS = said("system", "Be brief", "user", "Hi", "assistant", "Yes?", "user", "Tea")


def suite_of(project, rows, template=TEMPLATE):
    (project.folder / "chat.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    table = variant(project, "opt", "chat")
    if template:
        (project.folder / "chat/chat_template.jinja").write_text(template)
    return f'{table}[workloads.w]\nmodel = "chat"\nprompts = "chat.jsonl"\ngenerate = {{ max_new_tokens = 3 }}\n'


def case_of(project, suite):
    return make_plan(load_suite(project.write(suite)), targets=["torch-cpu"]).cases["w"]


def test_the_template_is_applied_and_writes_the_only_bos(project):
    spelled = ["</s>[s]Be brief</s>[u]Hi</s>[a]Yes?</s>[u]Tea</s>[a]", "</s>[u]Hi</s>[a]Well"]
    rows = [{"messages": TURNS}, {"messages": [*HELLO, *said("assistant", "Well")]}]
    rows += [{"prompt": each.removeprefix("</s>")} for each in spelled]  # here the tokenizer adds the BOS
    prompts = [start.prompt for start in case_of(project, suite_of(project, rows)).starts.values()]
    assert prompts[:2] == prompts[2:]
    assert prompts[0][0] == BOS != prompts[0][1]


def test_a_chat_is_judged_and_stored_under_its_id(project):
    rows = [{"id": "tea", "messages": TURNS, "text": "a reply"}, {"id": 7, "prompt": "Hi"}, {"messages": HELLO}]
    cell = project.run(suite_of(project, rows), targets=["torch-cpu"])["w", "torch-cpu"]
    assert cell.status == "pass"
    assert [(item.id, item.messages) for item in cell.items] == [("tea", TURNS), ("7", None), ("2", HELLO)]
    (run,), _ = project.store.runs()
    assert [row["prompt"] for row in rows_of(run, "items")][1:] == ["Hi", "user: Hi"]


def test_a_suite_may_hold_chats_itself(project):
    suite = """[workloads.w]
    model = "opt"
    prompts = ["a", [2, 5], { id = "hi", messages = [{ role = "user", content = "Hi" }] }]"""
    items = read_items(load_suite(project.write(suite)), "w")
    assert [(item.id, item.messages or item.prompt) for item in items] == [("0", "a"), ("1", [2, 5]), ("hi", HELLO)]
    with pytest.raises(UsageError, match=r"prompts\[2\]: unknown key 'name'"):
        read_items(load_suite(project.write(suite.replace("id =", "name ="))), "w")


@pytest.mark.parametrize(
    "row",
    [
        {"messages": [{"content": "Hi", "role": "user", "name": None}], "prompt": None, "tools": []},
        {"messages": said("user", [{"type": "text", "text": "Hi"}])},
        {"prompt": HELLO},
    ],
)
def test_every_spelling_of_a_chat_reads_alike(row):
    assert prompt_item(row, "here", "0") == prompt_item({"messages": HELLO}, "here", "0")


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"messages": []}, "`messages`"),
        ({"messages": "Hi"}, "`messages`"),
        ({"messages": ["Hi"]}, r"messages\[0\]"),
        ({"messages": [*HELLO, *said("Assistant", "x")]}, r"messages\[1\].role.*'assistant'"),
        ({"messages": said(["user"], "x")}, r"messages\[0\].role"),
        ({"messages": said("user", None)}, r"messages\[0\].content"),
        ({"messages": said("user", [{"type": "image_url"}])}, r"messages\[0\].content"),
        ({"messages": said("user", "x" * 60_000) * 2}, "limit"),
        ({"messages": said("user", "\ud83d")}, "half of a character"),
        ({"messages": HELLO, "prompt": "Hi"}, "both"),
        ({"messages": HELLO, "tools": [{"type": "function"}]}, "`tools`"),
        ({"messages": HELLO, "id": ["a"]}, "`id`"),
        ({"prompt": [1, True]}, "token ids"),
        ({"text": "a reply"}, "`prompt`"),
    ],
)
def test_a_bad_row_is_refused_with_its_place(row, cause):
    with pytest.raises(UsageError, match=f"^log.jsonl, line 3: .*{cause}"):
        prompt_item(row, "log.jsonl, line 3", "2")


@pytest.mark.parametrize(
    ("second", "template", "cause"),
    [
        ({"messages": HELLO}, None, "no chat template"),
        ({"messages": said("tool", "4")}, TEMPLATE, "Tools are not supported"),
        ({"messages": HELLO}, "{{ 1 / 0 }}", "division by zero"),
        ({"messages": HELLO}, "{% for %}", "chat template"),
        ({"messages": HELLO}, "{# nothing #}", "no text"),
        ({"messages": HELLO, "id": "a"}, TEMPLATE, "also names chat.jsonl, line 1"),
    ],
)
def test_a_chat_that_cannot_be_decoded_is_refused_with_its_line(project, second, template, cause):
    with pytest.raises(UsageError, match=f"^chat.jsonl, line 2: .*{cause}"):
        case_of(project, suite_of(project, [{"id": "a", "prompt": "Hi"}, second], template))


def test_rows_come_one_at_a_time_until_a_bad_line(tmp_path):
    (tmp_path / "log").write_text('\ufeff{"Prompt": "a\u2028b"}\r\n\r\n{"prompt": \n')
    rows = json_rows(tmp_path / "log")
    assert next(rows) == ("log, line 1", {"prompt": "a\u2028b"})
    with pytest.raises(UsageError, match=r"^log, line 3: not JSON"):
        next(rows)


def test_an_edited_chat_is_another_item_and_a_prompt_keeps_its_digest():
    rows = [{"messages": HELLO}, {"messages": TURNS}, {"prompt": "user: Hi"}]
    digests = item_digests([prompt_item(row, "here", str(at)) for at, row in enumerate(rows)])
    assert len(set(digests.values())) == len({item_key(ItemResult(id="0", **row)) for row in rows}) == 3
    assert digests["2"] == cache.digest(None, None, None, "user: Hi")
