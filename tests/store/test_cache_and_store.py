import json
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from decodebench.errors import CannotMeasure, UsageError
from decodebench.measure import provenance
from decodebench.schema import Revision, SuiteInfo, Trace
from decodebench.store import Damaged, Store
from decodebench.store.names import runs_named
from decodebench.support import cache, housekeeping


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("DECODEBENCH_CACHE", str(tmp_path))
    return tmp_path


class Builder:
    builds = 0

    def __call__(self, folder):
        self.builds += 1
        (folder / "model").write_text("weights")
        return {"build": self.builds}


def test_an_entry_is_built_once_however_many_ask(empty_cache):
    build = Builder()
    with ThreadPoolExecutor(4) as pool:
        facts = list(pool.map(lambda _: cache.folder("artifacts", "key", build)[1], range(4)))
    assert facts == [{"build": 1}] * 4


@pytest.mark.parametrize(
    "damage", [lambda file: file.write_text("we"), os.remove, lambda file: file.write_text("WEIGHTS")]
)
def test_a_damaged_entry_is_built_again(empty_cache, damage):
    build = Builder()
    damage(cache.folder("artifacts", "key", build)[0] / "model")
    folder, facts = cache.folder("artifacts", "key", build)
    assert (facts, (folder / "model").read_text()) == ({"build": 2}, "weights")


def test_a_full_disk_leaves_no_entry_and_says_what_to_do(empty_cache):
    def fill(folder):
        with open("/dev/full", "w") as file:  # noqa: PTH123
            file.write("weights")

    with pytest.raises(CannotMeasure, match=r"No space left.*cache prune"):
        cache.folder("artifacts", "key", fill)
    assert housekeeping.sizes() == {}


def test_a_damaged_memo_is_computed_again(empty_cache):
    cache.memo("replies", "key", lambda: np.arange(4))
    assert cache.memo("replies", "key", lambda: None).tolist() == [0, 1, 2, 3]
    path = empty_cache / "replies/key"
    path.write_bytes(path.read_bytes()[:-1] + b"\1")
    assert cache.memo("replies", "key", lambda: "again") == "again"


def test_pruning_goes_by_last_use_and_spares_foreign_files(empty_cache):
    old, new = (cache.folder("artifacts", key, Builder())[0] for key in ("old", "new"))
    os.utime(old / cache.MANIFEST, (0, 0))
    (empty_cache / "photos").mkdir()
    (empty_cache / "photos/cat.png").touch()
    assert housekeeping.prune(30)[0] == 1
    assert (old.exists(), new.exists()) == (False, True)
    assert housekeeping.prune(0)[0] == 1
    assert (empty_cache / "photos/cat.png").exists()


def stored(store, label, revision, **fields):
    run = provenance.new_run(SuiteInfo(name="s"), Revision(id=revision, **fields), label)
    store.add(run)
    return run


def test_a_damaged_or_newer_run_is_named_and_the_rest_still_open(tmp_path):
    store = Store(tmp_path)
    run = stored(store, "good", "r")
    (tmp_path / "runs/cut.json").write_text(run.model_dump_json()[:50])
    (tmp_path / "runs/new.json").write_text(json.dumps({"format": 99}))
    runs, problems = store.runs()
    assert runs == [run]
    assert problems == ["cut.json is damaged", "new.json has format 99; upgrade decodebench to read it"]


def test_a_trace_is_checked_against_its_name_and_mended_when_stored_again(tmp_path):
    store, trace = Store(tmp_path), Trace(sequences=[[1, 2]])
    name, other = store.add_trace(trace), store.add_trace(Trace())
    store.trace_path(name).write_bytes(store.trace_path(other).read_bytes())
    with pytest.raises(Damaged):
        store.trace(name)
    assert store.trace(store.add_trace(trace)) == trace


def test_runs_are_named_by_label_id_commit_or_tag(tmp_path):
    store = Store(tmp_path)
    plain = stored(store, "plain", "r1", commit="abcdef12", tags=["v1"])
    pinned = stored(store, "pinned", "r2", commit="abcdef12")
    other = stored(store, None, "r3", commit="99887766")
    runs = store.runs()[0]
    assert [runs_named(runs, name).runs for name in ("pinned", plain.id, "v1", "9988")] == [
        [pinned],
        [plain],
        [plain],
        [other],
    ]
    with pytest.raises(UsageError, match="fits several revisions"):
        runs_named([*runs, stored(store, None, "r4", commit="abcdef34")], "abcdef")
