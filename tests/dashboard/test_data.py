"""What the dashboard's pages are made from, without a browser."""

import csv
import io
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dashboard.data import alignment
from dashboard.data.episodes import Episode, finding_histories
from dashboard.data.segments import find_clip, load_segment
from dashboard.data.store_index import StoreIndex
from dashboard.ui.markup import optional_percent, tag
from decodebench.compare import compare
from decodebench.errors import UsageError
from decodebench.measure.provenance import revision_at
from decodebench.schema import (
    Cell,
    Finding,
    Instructions,
    ItemResult,
    Latency,
    Machine,
    Revision,
    Run,
    Samples,
    SuiteInfo,
    Trace,
)
from decodebench.store import Store, summaries
from decodebench.support import bundled, cache
from decodebench.support.spreadsheet import to_csv
from tests.repositories import commit

# As Whisper's vocabulary spells them: 廣 is 17527 96, and 17527 95 is another character, 廢.
PIECES = {17527: "å»", 96: "£", 95: "¢", 46974: "å·ŀ", 27261: "å¸Ĥ", 1: "Ġthe"}


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("DECODEBENCH_CACHE", str(tmp_path / "cache"))
    return Store(tmp_path / "store")


def cell(outcome="pass", workload="w", **fields):
    """`outcome` is a status, or the kind of a failure."""
    if outcome in ("pass", "error", "skipped"):
        return Cell(workload=workload, target="t", status=outcome, **fields)
    return Cell(workload=workload, target="t", status="fail", findings=[Finding(kind=outcome, message="")], **fields)


def add(store, revision, *cells, label=None, pins=(), suite="suite", machine="one", **source):
    number = len(store.run_paths())
    run = Run(
        id=f"run-{number}",
        label=label,
        created=datetime(2026, 1, 1, tzinfo=UTC) + timedelta(minutes=number),
        revision=Revision(id=revision, pins=pins, **source),
        machine=Machine(id=machine),
        suite=SuiteInfo(name=suite),
        cells=cells,
    )
    store.add(run)
    return run


def timeline_of(store):
    return StoreIndex(store.folder).timeline()


def test_csv_defuses_formulas_and_keeps_numbers():
    texts = ["=1+1", " +1", "-1", "@SUM(A1)", "\tx", "＝1", 'a,"b"\r=2', "廣州"]
    content = to_csv(pd.DataFrame({"=name": texts, "number": -1.5}))
    header, *rows = csv.reader(io.StringIO(content.decode("utf-8-sig"), newline=""))
    assert header == ["'=name", "number"]
    assert rows == [[f"'{text}", "-1.5"] for text in texts[:6]] + [[text, "-1.5"] for text in texts[6:]]


def test_markup_escapes_children_and_attributes_and_shows_what_is_invisible():
    assert tag("p", ["<b>", tag("i", "\x00\u202e")], title='"><') == (
        '<p title="&#34;&gt;&lt;">&lt;b&gt;<i>\\x00\\u202e</i></p>'
    )


def test_a_loss_is_never_rounded_up_to_perfection():
    assert [optional_percent(1.0), optional_percent(0.99999), optional_percent(0.5)] == ["100%", "99.9%", "50%"]


def test_tokens_that_share_a_character_are_aligned_together():
    reference, target = (alignment.groups(each, PIECES) for each in ([17527, 96, 46974, 27261], [17527, 95, 27261]))
    assert [(group.step, group.text) for group in reference] == [(0, "廣"), (2, "州"), (3, "市")]
    pairs = alignment.align(reference, target)
    assert [alignment.differs(pair) for pair in pairs] == [True, True, False]
    assert [theirs.text for _, theirs in pairs if theirs] == ["廢", "市"]


def test_half_a_character_and_an_unknown_id_are_spelled_out():
    assert [group.text for group in alignment.groups([1, 2147483647, 17527], PIECES)] == [
        " the",
        "⟨2147483647⟩",
        "\\xe5\\xbb",
    ]


def test_each_window_of_a_long_clip_gets_its_own_tokens(store):
    traces = [store.add_trace(Trace(sequences=[tokens])) for tokens in ([5, 6, 0, 0], [0], [7, 0])]
    item = ItemResult(id="clip", tokens=[5, 6, 7], traces=traces)
    assert [load_segment(store, item, window, []).target.tokens for window in range(3)] == [[5, 6], [], [7]]


def test_a_clip_is_found_only_if_it_holds_the_bytes_that_were_decoded(store, tmp_path):
    clip = tmp_path / "a.wav"
    clip.write_bytes(b"sound")
    run = add(store, "r").model_copy(update={"suite": SuiteInfo(name="gone/s.toml", from_store="../s.toml")})
    item = ItemResult(id="a", audio="a.wav", audio_sha256=cache.file_digest(clip))
    assert find_clip(store, run, item) == b"sound"
    clip.write_bytes(b"other")
    assert find_clip(store, run, item) is None


def test_releases_are_ordered_by_version_and_suites_under_one_label_are_joined(store):
    for version in ("4.9.0", "4.52.1", "4.10.0"):
        for suite in ("quick", "faults"):
            add(store, suite + version, cell(workload=suite), label=version, pins=[f"lib=={version}"], suite=suite)
    timeline = timeline_of(store)
    assert [revision.name for revision in timeline.revisions] == ["4.9.0", "4.10.0", "4.52.1"]
    assert list(timeline.shown_cells(timeline.find("4.52.1"))) == [("quick", "t"), ("faults", "t")]
    assert timeline.base_of(timeline.find("4.52.1")).name == "4.10.0"
    with pytest.raises(UsageError):
        timeline.find("4.11.0")


def test_commits_of_one_second_are_told_apart(tmp_path):
    orders = [commit(tmp_path) and revision_at(tmp_path, "", {}).commit_order for _ in range(3)]
    assert orders == sorted(set(orders)) and len({time for time, _ in orders}) == 1


def test_commits_are_in_their_own_order_and_a_trial_of_pins_is_compared_with_its_commit(store):
    for name, order in (("c", (9, 3)), ("b", (9, 2)), ("a", (5, 7))):  # as asv measures them, newest first
        add(store, name, cell(), commit=name, commit_order=order)
    add(store, "trial", cell(), label="trial", pins=["lib==2"], commit="b", commit_order=(9, 2))
    timeline = timeline_of(store)
    assert [revision.name for revision in timeline.revisions] == ["a", "b", "c", "trial"]
    assert [getattr(timeline.base_of(each), "name", None) for each in timeline.revisions] == [None, "a", "b", "b"]


@given(st.lists(st.tuples(*(st.sampled_from(each) for each in ([None, "a", "b"], "xy", "st", "vw"))), max_size=6))
@settings(max_examples=20)
def test_each_revision_is_what_the_commands_take_its_key_to_mean(tmp_path_factory, runs):
    store = Store(tmp_path_factory.mktemp("store"))
    for label, code, suite, workload in runs:
        add(store, code + suite, cell(workload=workload), label=label, suite=suite, commit=code)
    timeline = timeline_of(store)
    assert sum(len(each.heads) for each in timeline.revisions) == len(runs)
    for revision in timeline.revisions:
        side = timeline.side(revision)
        assert [run.id for run in side] == [head.id for head in revision.heads]
        assert len(compare(side, side).cells) == len(timeline.shown_cells(revision))


def test_a_later_pass_does_not_hide_a_failure_of_the_same_revision(store):
    failed, passed = add(store, "r", cell("crash")), add(store, "r", cell())
    timeline = timeline_of(store)
    assert timeline.shown_cells(timeline.newest)["w", "t"][0].id == failed.id
    assert timeline.shown_cells(timeline.find(passed.id))["w", "t"][1].status == "pass"


def test_only_a_revision_that_could_have_shown_a_fault_ends_it(store):
    outcomes = ["pass", "non-finite", "error", "skipped", "crash", "non-finite", "pass", "non-finite", "error"]
    for number, outcome in enumerate(outcomes):
        add(store, f"r{number}", cell(outcome))
    (history,) = finding_histories(timeline_of(store), ["non-finite"], range(len(outcomes)))
    assert list(history.episodes()) == [Episode(0, 1, 5, 6), Episode(6, 7, 7, None)]


def test_emulated_times_and_other_machines_are_kept_apart(store):
    for machine, emulated in (("one", False), ("one", False), ("one", True), ("two", False)):
        add(store, "r", cell(latency=Latency(median_s=1, emulated=emulated)), machine=machine)
    assert pd.factorize(timeline_of(store).cells["where"])[0].tolist() == [0, 0, 1, 2]
    assert timeline_of(store).cells["emulated"].tolist() == [False, False, True, False]


def test_the_index_reads_each_file_once_and_follows_the_store(store, monkeypatch):
    first = add(store, "a", cell())
    timeline_of(store)
    read, parse_run = [], summaries.parse_run
    monkeypatch.setattr(summaries, "parse_run", lambda name, content: read.append(name) or parse_run(name, content))
    second, index = add(store, "b", cell("crash")), StoreIndex(store.folder)
    assert index.timeline().cells["state"].tolist() == ["pass", "fail"]
    assert read == [f"{second.id}.json"]
    assert index.timeline() is index.timeline()
    store.run_paths()[1].write_text("{")
    assert index.timeline().problems == [f"{second.id}.json is damaged"]
    assert [head.id for head in index.timeline().heads] == [first.id]
    store.run_paths()[0].unlink()
    assert index.timeline().cells.empty


def test_a_cell_has_its_costs_and_its_own_machine(store):
    samples = Samples(load_s=1, total_s=[2], busy=[True])
    latency = Latency(median_s=2, processes=[samples], real_time_factor=0.5, tokens_per_s=8, first_token_s=0.1)
    counted = Instructions(total=357_458_000_123, per_token=29_787_000, core="cortex-a76", system="007")
    costly = cell(workload='NA,"\n', latency=latency, instructions=counted, model_bytes=2_500_000, reused_from="x")
    add(store, "r", costly.model_copy(update={"machine": Machine(id="worker")}), cell())
    first, second = timeline_of(store).cells.to_dict("records")
    expected = {"workload": costly.workload, "instructions": counted.total, "instructions_per_token": counted.per_token}
    expected |= {"core": "cortex-a76", "system": "007", "real_time_factor": 0.5, "tokens_per_s": 8, "model_mb": 2.5}
    assert first.items() >= (expected | {"first_token_s": 0.1, "busy": True, "reused": True}).items()
    assert (second["core"], second["busy"], second["reused"], pd.isna(second["instructions"])) == (
        "",
        False,
        False,
        True,
    )
    assert "(worker)" in first["where"] and "(one)" in second["where"]


def test_indexing_writes_nothing_into_the_store(store):
    example = bundled.EXAMPLE
    before = {path: path.stat().st_mtime_ns for path in Path(example).rglob("*")}
    assert StoreIndex(example).timeline().revisions
    assert {path: path.stat().st_mtime_ns for path in Path(example).rglob("*")} == before
