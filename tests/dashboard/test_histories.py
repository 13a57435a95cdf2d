"""A store as it really grows: several packages' releases, a change of machine, skips, and a partial table of masks."""

import re

import pytest
from playwright.sync_api import expect

from decodebench.masks.cases import all_cases
from decodebench.masks.targets import FORCED_FP16, TARGETS
from decodebench.schema import Cell, Finding, Latency, MaskResult
from decodebench.store import Store
from tests.counts import counted
from tests.dashboard.browsing import banner, downloaded, marks, query, table, touring
from tests.dashboard.test_data import add

RELEASES = 30  # more than fit on an axis side by side


def cell(workload, target, seconds=None, kind=None, emulated=False, status="pass", **fields):
    if seconds:
        fields |= {"latency": Latency(median_s=seconds, emulated=emulated), "token_accuracy": 1}
    if kind:
        status, fields["findings"] = "fail", [Finding(kind=kind, message="")]
    return Cell(workload=workload, target=target, status=status, workload_digest=workload, **fields)


def arm(work):
    fields = {"workload_digest": "w", "latency": Latency(median_s=9, emulated=True)}
    return Cell(workload="w", target="arm", status="pass", **counted(work) | fields)


def masks():
    """The whole table, in which `min` overflows on an empty row in fp16, and a forced `select` stays in fp32."""
    for case in all_cases():
        for target in (each for each in TARGETS if each.has(case)):
            overflows = case.name.startswith("empty-row") and case.fill != "-1e4"
            outcome = "nan" if overflows and (case.precision == "fp16" or "inf" in case.fill) else "safe"
            yield MaskResult(
                way=case.name,
                fill=case.fill,
                precision=case.precision,
                target=target.name,
                outcome="crash" if case.precision == "int8" else outcome,
                stayed_in_fp32=(case.name, target.name) == ("select", FORCED_FP16),
            )


@pytest.fixture(scope="module")
def visit(browser, tmp_path_factory):
    folder = tmp_path_factory.mktemp("histories")
    store = Store(folder / ".decodebench")

    def release(package, version, *cells, **more):
        name = f"{package} {version}"
        return add(store, name, *cells, label=name, pins=[f"{package}=={version}"], **more)

    release("lib", RELEASES, arm(1.052), cell("w", "fast", 5), cell("w", "slow", 3))
    for version in range(1, RELEASES):
        cells = [cell("w", "slow", 3), cell("moved", "slow", 1), cell("breaks", "slow", 1)]
        if version == 2:
            cells[2:] = [
                cell("breaks", "slow", kind="crash"),
                cell("w", "fast", 5),
                cell("gpu", "fast", status="skipped"),
            ]
        release("lib", version, *cells, *([cell("nan", "slow", kind="non-finite")] if version == 3 else []))
    for version, work in enumerate((1, 1, 1.052), 1):
        release("runtime", version, arm(work), cell("w", "fast", 5))
    release("lib", RELEASES, cell("w", "fast", 1))
    run = release(
        "runtime",
        4,
        cell("moved", "slow", 2),
        cell("moved", "fast", 2),
        cell("own", "fast", kind="crash"),
        machine="new",
    )
    whole = list(masks())
    part = [each for each in whole if each.target == "tflite-x86:litert" and each.precision == "fp32"]
    for name, results in (("a-whole", whole), ("b-part", part)):
        store.add(run.model_copy(update={"id": name, "label": name[2:], "cells": [], "masks": results}))
    with touring(browser, folder) as go:
        yield go


def tab(page, name):
    return page.get_by_role("link", name=re.compile(f"^{name}"))


def test_a_change_point_lies_within_one_packages_releases(visit):
    page = visit("trends?workload=w&figure=instructions_per_token")
    changes = [row for row in downloaded(page, "Change points") if row["Figure"] == "Instructions"]
    assert [(row["From"], row["To"], row["Change"]) for row in changes] == [("runtime 2", "runtime 3", "step up")]


def test_the_default_base_is_of_the_same_package(visit):
    expect(visit("?run=runtime+2").get_by_role("combobox", name="Base")).to_have_value("runtime 1")
    expect(visit("?run=runtime+1").get_by_role("combobox", name="Base")).to_have_value("")


def test_speed_against_accuracy_takes_the_time_that_was_measured_last(visit):
    points = marks(visit("trends?workload=w"), "Speed against accuracy")
    expect(points).to_have_count(2)
    fast, slow = sorted(points.all(), key=lambda each: each.bounding_box()["x"])
    fast.click()
    expect(slow.page.get_by_role("heading", name="w on fast")).to_be_visible()


def test_an_emulated_target_alone_shows_its_times(visit):
    page = visit("trends?workload=w&target=arm&figure=median_s")
    expect(marks(page, "Latency by revision")).to_have_count(4)


def test_trends_open_on_the_machine_that_was_timed_last(visit):
    page = visit("trends?workload=moved")
    expect(page.get_by_role("combobox", name="Times and memory from")).to_have_value(re.compile(r"\(new\)"))
    expect(tab(page, "Latency")).to_contain_text("too few points to tell")


def test_a_failing_cell_without_a_figure_is_marked_and_every_release_has_its_label(visit):
    page = visit("trends?workload=breaks")
    expect(marks(page, "Latency by revision", "text")).to_have_count(1)
    labels = page.locator('[aria-label="Latency by revision"] .role-axis-label text[opacity="1"]')
    assert {str(version) for version in range(1, RELEASES)} <= set(labels.all_text_contents())


def test_a_target_that_passed_is_not_shown_as_skipped(visit):
    page = visit("failure-map?until=lib+3")
    expect(page.get_by_role("link", name="fast in lib 2: 1 pass, 1 skipped")).to_have_text("✓")
    assert {row["revision"] for row in downloaded(page, "Map")} == {"lib 1", "lib 2", "lib 3"}


def test_the_maps_csv_follows_its_filter(visit):
    rows = downloaded(visit("failure-map?kind=non-finite"), "Map")
    assert [(row["revision"], row["workload"], row["kinds"]) for row in rows] == [("lib 3", "nan", "non-finite")]


def test_arrow_keys_in_a_filter_add_nothing_until_enter(visit):
    page = visit("failure-map")
    page.get_by_role("combobox", name="Kind of finding").focus()
    for _ in range(3):
        page.keyboard.press("ArrowDown")
        page.wait_for_timeout(200)
    assert query(page) == {}
    page.keyboard.press("Enter")
    expect(page.locator(".chips a")).to_have_count(1)


def test_a_target_does_not_pass_beside_a_failing_cell_of_its_own(visit):
    page = visit("compare?mode=targets&run=runtime+4&base_target=slow&target=fast")
    expect(banner(page)).to_have_class(re.compile("fail"))


def test_masks_recommend_only_from_a_whole_table(visit):
    expect(banner(visit("masks"))).to_have_class(re.compile("error"))
    expect(banner(visit("masks?run=whole"))).to_contain_text("Use select with the fill -1e4")


def test_masks_say_which_op_stayed_in_fp32_and_measure_an_empty_row_for_select(visit):
    page = visit("masks?run=a-whole")
    first = table(page, "Safe masks").locator("tbody tr").first
    expect(first).to_contain_text(re.compile("^select.*=$"))
    expect(table(page, "Safe masks").locator("th.way").filter(has_text="empty-row-select")).to_have_count(1)


def test_masks_call_an_abort_one(visit):
    expect(visit("masks?run=a-whole").locator(".legend")).to_contain_text("aborts")


def test_masks_keep_their_header_in_view(visit):
    grid = table(visit("masks?run=a-whole"), "Safe masks")
    grid.locator("tbody tr").last.scroll_into_view_if_needed()
    expect(grid.locator("thead")).to_be_in_viewport()
