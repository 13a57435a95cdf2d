"""Instructions, busy samples and reused cells on the dashboard."""

import pytest
from playwright.sync_api import expect

from dashboard.data.series import INSTRUCTIONS, MEASURES, changes_in, points_of
from decodebench.schema import Latency, Machine, Samples
from decodebench.store import Store
from tests.counts import counted
from tests.dashboard.browsing import COMMAND, open_tab, serving, table, visiting
from tests.dashboard.test_data import add, cell, timeline_of


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("DECODEBENCH_CACHE", str(tmp_path / "cache"))
    return Store(tmp_path / ".decodebench")


def timed(seconds, busy=False, **fields):
    process = Samples(load_s=1, total_s=[seconds], busy=[busy])
    speeds = {"tokens": 8, "real_time_factor": 0.25, "tokens_per_s": 8 / seconds, "first_token_s": 0.04}
    return cell(latency=Latency(median_s=seconds, processes=[process], **speeds), workload_digest="w", **fields)


def changes(store, measure):
    rows = timeline_of(store).cells
    found = changes_in(points_of(rows, measure, rows["where"].iloc[0]), measure)
    return [(change.kind, start.revision, end.revision) for change, start, end in found]


@pytest.mark.parametrize(
    "mark", [{}, {"busy": True}, {"reused_from": "run-0"}, {"machine": Machine(id="worker")}], ids=str
)
def test_only_fresh_quiet_times_of_one_machine_make_a_change_point(store, mark):
    for at in range(10):
        add(store, f"r{at}", timed(1 + at / 1000) if at < 5 else timed(3 + at / 1000, **mark))
    assert changes(store, MEASURES[0]) == ([] if mark else [("step", 4, 5)])


def test_a_reused_or_busy_rerun_takes_no_samples_place(store):
    for each in (timed(1), timed(9, busy=True), timed(1, reused_from="run-0")):
        add(store, "one", each)
    rows = timeline_of(store).cells
    assert points_of(rows, MEASURES[0], rows["where"].iloc[0])["run"].tolist() == [0]


def test_instructions_change_across_hosts_and_weights_but_not_across_unlike_work(store):
    counts = [counted(work) for work in (1, 1.001, 1.021, 1.028, 1.035)]
    counts += [counted(2, core="cortex-a53"), counted(2, tokens=20), counted(1.035)]
    for at, count in enumerate(counts):
        add(store, f"r{at}", cell(workload_digest=f"weights {at}", **count), machine=f"host {at}")
    assert changes(store, INSTRUCTIONS) == [("step", 1, 2), ("drift", 2, 4)]


def test_the_pages_show_costs_for_what_they_are(browser, store, tmp_path):
    add(store, "old", cell(**counted()), timed(1, workload="clock"))
    add(store, "new", cell(**counted(1.02)), timed(2, True, workload="clock", reused_from="run-0", model_bytes=15e7))
    with serving(COMMAND, tmp_path) as (_, port), visiting(browser, port, "cell?workload=clock") as page:
        for text in ("Real-time factor0.25", "Tokens a second4.0", "first token40 ms", "150.0 MB", "busy machine"):
            expect(page.locator("dl").filter(has_text="Reusedfrom run run-0")).to_contain_text(text)
        open_tab(page, "Compare")
        expect(table(page, "Instructions")).to_contain_text("100,000,000102,000,000+2.00%✗ more")
        table(page, "Instructions").get_by_role("link").click()
        expect(page.get_by_text("102,000,000 for 9 tokens, on an emulated cortex-a72")).to_be_visible()
        page.get_by_role("link", name="Its trends").click()
        expect(table(page, "Change points")).to_contain_text("11,111,111 → 11,333,333 a token (+2.0%)")
