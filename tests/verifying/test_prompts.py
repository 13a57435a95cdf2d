"""verify and assert_decodes on what transformers gives for a tiny model, as it is and when spoiled."""

import json
import shutil
import threading

import numpy as np
import pytest

import decodebench
from decodebench.environments.workers import Worker
from decodebench.measure.replies import Replies
from decodebench.schema import Run
from decodebench.support import cache
from tests.conftest import INSIDE
from tests.judge.planting import PROMPT, roots, target, workload

PROMPTS = [f"{first}{second} {third}" for first in "ab" for second in "abé" for third in ("a", "bb")]
NEW = {"max_new_tokens": 12}
BEAMS = NEW | {"num_beams": 3}
DRAWN = NEW | {"do_sample": True, "top_k": 4}


@pytest.fixture(scope="module")
def model(workers):
    def build(out):
        workers("torch")("own_loop.py:save_ambiguous", out=str(out))

    return cache.folder("models", "ambiguous-" + cache.file_digest(INSIDE / "own_loop.py"), build)[0]


@pytest.fixture(scope="module")
def replies(workers, model):
    return lambda prompts=PROMPTS, **options: workers("torch")(
        "own_loop.py:replies", folder=str(model), prompts=prompts, **options
    )


def only(key, made):
    return [{"prompt": each["prompt"], key: each[key]} for each in made]


def places(cell):
    return {(each.item, each.step) for each in cell.findings if each.fails}


@pytest.mark.parametrize("key", ["tokens", "text"])
@pytest.mark.parametrize("options", [NEW, BEAMS, DRAWN, NEW | {"repetition_penalty": 1.5}, {}], ids=str)
def test_sound_outputs_pass(model, replies, key, options):
    cell = decodebench.verify(model, only(key, replies(**options)), **options)
    assert (cell.status, cell.findings, len(cell.items), cell.watched) == ("pass", [], len(PROMPTS), 0)
    assert "scores" in cell.unobserved
    assert max(len(item.tokens) for item in cell.items) < cell.context.reached <= cell.context.limit


def test_text_is_spelled_as_it_was_generated(model, replies):
    made = replies(**NEW)
    assert sum(each["again"] != each["tokens"] for each in made) > len(made) / 2
    stripped = [{"prompt": each["prompt"], "text": each["text"].strip()} for each in made]
    cell = decodebench.verify(model, stripped, **NEW)
    assert [item.tokens for item in cell.items] == [[token for token in each["tokens"] if token] for each in made]


@pytest.mark.parametrize("key", ["tokens", "text"])
@pytest.mark.parametrize(
    ("made_with", "said"),
    [
        (NEW | {"repetition_penalty": 1.5}, NEW),
        (NEW, BEAMS),
        (DRAWN, NEW),
        (DRAWN | {"top_k": 0, "temperature": 3.0}, DRAWN),
        ({"max_new_tokens": 6}, NEW),
        (NEW, {"max_new_tokens": 6}),
        (NEW, {}),
    ],
    ids=["penalty", "no beams", "drawn", "no cut", "cut short", "too long", "unnamed limit"],
)
def test_outputs_of_other_options_fail(model, replies, key, made_with, said):
    assert decodebench.verify(model, only(key, replies(**made_with)), **said).status == "fail"


def test_too_few_records_of_a_wrong_search_are_no_plain_pass(model, replies):
    greedy, sound = (only("tokens", replies(**options)) for options in (NEW, BEAMS))
    at = next(at for at, each in enumerate(greedy) if each != sound[at])
    for records, state in ((greedy, "unobservable"), (sound, "passed")):
        assert decodebench.verify(model, [records[at]], precision="int8", **BEAMS).checks["rivals"] == state


def test_a_finding_names_the_records_id_and_the_step(model, replies):
    records = [each | {"id": f"q{at}"} for at, each in enumerate(only("tokens", replies(**NEW, min_new_tokens=12)))]
    records[4]["tokens"][-1] = 2 + (records[4]["tokens"][-1] == 2)
    assert places(decodebench.verify(model, records, **NEW, min_new_tokens=12)) == {("q4", 11)}
    with pytest.raises(AssertionError, match="q4"):
        decodebench.assert_decodes(model, records, **NEW, min_new_tokens=12)


@pytest.mark.parametrize("key", ["tokens", "text"])
def test_an_eos_that_is_left_out_is_allowed_for_whichever_it_was(model, replies, key):
    ends = NEW | {"eos_token_id": [0, 1, replies(**NEW)[0]["tokens"][3]]}
    made = replies(**ends)
    assert any(len(each["tokens"]) < 12 for each in made)
    cell = decodebench.verify(model, only("tokens", made), **ends)
    bare = [item.model_dump(include={"prompt", key}) for item in cell.items]
    assert decodebench.verify(model, bare, **ends).status == cell.status == "pass"


def test_text_may_show_its_eos(model, replies):
    ended = [each for each in replies(**NEW) if each["tokens"][-1] == 0 and each["again"] != each["tokens"][:-1]]
    shown = [{"prompt": each["prompt"], "text": each["text"] + "<|endoftext|>"} for each in ended]
    cell = decodebench.verify(model, shown, **NEW)
    assert (cell.status, [item.tokens for item in cell.items]) == ("pass", [each["tokens"][:-1] for each in ended])


def test_records_of_tokens_test_a_samplers_odds(model, replies):
    said = {"max_new_tokens": 20, "min_new_tokens": 20, "do_sample": True, "top_k": 0}
    sound, cold = (only("tokens", replies(PROMPTS * 2, **said, temperature=each)) for each in (1.0, 0.4))
    cell = decodebench.verify(model, sound, **said)
    assert (cell.status, cell.checks["sampling"], cell.draws.tokens) == ("pass", "passed", 480)
    assert roots(decodebench.verify(model, cold, **said)) == {"sampling-mismatch"}


def test_messages_go_through_the_template(model, replies):
    turns = [{"role": "system", "content": "ba"}, {"role": "user", "content": "ab a"}]
    (made,) = replies(["ba<|mark|>ab a<|mark|>"], **NEW)
    assert (
        decodebench.assert_decodes(model, {"messages": turns, "text": made["text"]}, **NEW).items[0].messages == turns
    )
    assert decodebench.verify(model, {"messages": turns[1:], "text": made["text"]}, **NEW).status == "fail"


def test_arrays_are_taken_as_they_come(model, replies):
    (made,) = replies(PROMPTS[:1], **NEW)
    record = {"prompt": made["prompt"], "tokens": np.array([made["tokens"]]), "text": made["text"]}
    assert decodebench.verify(model, [record], max_new_tokens=np.int64(12), top_p=None).status == "pass"


def test_the_reference_stays_loaded_until_its_files_change(model, replies, tmp_path, monkeypatch):
    started, start = [], Worker.__init__
    monkeypatch.setattr(Worker, "__init__", lambda *given: started.append(1) or start(*given))
    monkeypatch.setattr(Replies, "get", lambda _, key, ask, lock: ask())
    folder = shutil.copytree(model, tmp_path / "model")
    first, second = ([each] for each in only("tokens", replies(PROMPTS[:2], **NEW)))
    thread = threading.Thread(target=decodebench.assert_decodes, args=[folder, first], kwargs=NEW)
    thread.start()
    thread.join()
    decodebench.assert_decodes(folder, second, **NEW)
    assert len(started) == 1
    (folder / "generation_config.json").write_text(json.dumps({"suppress_tokens": second[0]["tokens"][:1]}))
    assert decodebench.verify(folder, second, **NEW).status == "fail"


def test_without_a_reference_there_is_no_pass(model, replies, tmp_path):
    folder = shutil.copytree(model, tmp_path / "model")
    (folder / "model.safetensors").write_bytes(b"no weights")
    records = only("tokens", replies(PROMPTS[:1], **DRAWN))
    assert decodebench.verify(folder, records, **DRAWN).status == "error"
    with pytest.raises(AssertionError):
        decodebench.assert_decodes(folder, records, **DRAWN)


def test_the_command_stores_a_run_that_is_judged_again_alike(project, model, replies):
    def verify(made, *more):
        (project.folder / "log.jsonl").write_text("".join(json.dumps(each) + "\n" for each in only("text", made)))
        return project.command("verify", "log.jsonl", "--model", model, "--option", "max_new_tokens=12", *more)

    sound, penalised = verify(replies(**NEW), "--weights", "a.wav", "--json"), verify(replies(**BEAMS), "--json")
    assert (sound.returncode, penalised.returncode) == (0, 1)
    runs = [Run.model_validate_json(each.stdout) for each in (sound, penalised)]
    assert [decodebench.judge_again(run, store=project.store.folder) for run in runs] == [run.cells for run in runs]
    assert list(decodebench.read_store(project.store.folder).status) == ["pass", "fail"]
    assert list(runs[0].cells[0].artifacts) == ["a.wav"]
    again = runs[1].cells[0].findings[0].reproduce.split()[1:]
    assert project.command(*again).returncode == 1
    assert project.command("verify", "log.jsonl", "--model", model, "--option", "beams").returncode == 2


def test_a_verified_log_is_no_part_of_a_release(project, models):
    run = decodebench.run(project.write(workload("w") + target("none")), store=project.store.folder)
    (project.folder / "log.jsonl").write_text(json.dumps({"prompt": PROMPT, "tokens": run.cells[0].items[0].tokens}))
    done = project.command("verify", "log.jsonl", "--model", models / "opt", "--option", "max_new_tokens=6")
    assert (done.returncode, decodebench.sign_off(store=project.store.folder, record=False).verdict) == (0, "go")
