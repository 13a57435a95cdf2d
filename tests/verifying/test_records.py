"""A bad record is refused with its place, before any model is looked for."""

import json

import pytest

import decodebench
from decodebench import UsageError

GOOD = {"prompt": "Once", "text": " upon"}


@pytest.mark.parametrize(
    "bad",
    [
        {"prompt": "Once"},
        {"text": "upon"},
        {"prompt": "Once", "tokens": [1.5]},
        {"prompt": "Once", "tokens": [True]},
        {"prompt": "Once", "tokens": "1 2"},
        {"prompt": "Once", "tokens": [[1], [2]]},
        {"prompt": "Once", "text": ["upon"]},
        {"prompt": "Once", "text": "\ud800"},
        {"prompt": "Once", "text": "a" * 100_001},
        {"messages": [{"role": "me", "content": "Once"}], "text": "upon"},
        {"audio": "absent.wav", "text": "upon"},
        {"audio": "log.jsonl", "text": "upon"},
        {"id": "0", **GOOD},
        "Once upon",
    ],
    ids=lambda bad: ascii(bad)[:50],
)
def test_a_bad_line_is_named(tmp_path, bad):
    (tmp_path / "log.jsonl").write_text(f"{json.dumps(GOOD)}\n\n{json.dumps(bad)}\n")
    with pytest.raises(UsageError, match=r"log\.jsonl, line 3"):
        decodebench.verify("no such model", tmp_path / "log.jsonl")


@pytest.mark.parametrize(
    ("records", "given", "named"),
    [
        ([], {}, "records"),
        ([GOOD, 5], {}, r"records\[1\]"),
        ([GOOD], {"precision": "fp12"}, "precision"),
        ([GOOD], {"weights": "absent.gguf"}, "absent.gguf"),
        ([GOOD], {"num_beams": 0}, "num_beams"),
        ([GOOD], {"num_beams": 2, "num_return_sequences": 2}, "num_return_sequences"),
        ([GOOD], {}, "no such model"),
    ],
)
def test_bad_arguments_are_named(records, given, named):
    with pytest.raises(UsageError, match=named):
        decodebench.verify("no such model", records, **given)


@pytest.mark.parametrize(
    ("model", "bad"),
    [
        ("opt", {"prompt": [2, 9999], "tokens": [5]}),
        ("opt", {"prompt": "Once", "tokens": [40, 41], "text": "something else"}),
        ("whisper", GOOD),
    ],
)
def test_a_record_that_the_model_cannot_take_is_named(models, model, bad):
    with pytest.raises(UsageError, match=r"records\[0\]"):
        decodebench.verify(models / model, [bad])
