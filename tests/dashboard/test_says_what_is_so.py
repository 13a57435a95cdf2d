"""Pages that could be read as saying more than the store shows, and choices that could be lost."""

import re

import pytest
from playwright.sync_api import expect

from decodebench.schema import Cell, Finding, Latency
from decodebench.store import Store
from tests.dashboard.browsing import COMMAND, downloaded, pick, query, serving, table, visiting
from tests.dashboard.test_data import add

REFRESH_MS = 3500  # a little longer than from one timed refresh to the next


def cell(workload, target="a", kind=None, check="passed", **fields):
    findings = [Finding(kind=kind, message="")] if kind else []
    checks = {"finite-scores": "failed" if kind else check}
    status = "fail" if kind else "pass"
    return Cell(workload=workload, target=target, status=status, findings=findings, checks=checks, **fields)


def timed(seconds):
    latency = Latency(median_s=seconds, real_time_factor=seconds / 10)
    return cell("clock", latency=latency, model_bytes=2 * 10**6, wer=0.1, wer_interval=(0.05, 0.2), workload_digest="w")


@pytest.fixture(scope="module")
def port(tmp_path_factory):
    folder = tmp_path_factory.mktemp("history")
    store = Store(folder / ".decodebench")
    add(store, "r1", cell("nan", kind="non-finite"), timed(1), label="one")
    add(store, "r2", cell("nan", check="unobservable"), timed(1.01), label="nightly")
    add(store, "r3", cell("nan"), cell("added", kind="non-finite"), label="three")
    pair = [cell("shared", name, model_bytes=size) for name, size in (("a", 4 * 10**6), ("b", 10**6))]
    add(store, "r4", cell("nan"), timed(1.02), *pair, label="nightly", commit="another")
    with serving(COMMAND, folder) as (_, port):
        yield port


@pytest.fixture(scope="module")
def visit(browser, port):
    with visiting(browser, port) as page:

        def go(path):
            page.goto(f"http://127.0.0.1:{port}/{path}")
            return page

        yield go


def test_a_fault_ends_only_where_its_check_was_observed(visit):
    page = visit("failure-map")
    expect(page.get_by_role("link", name="nan on a in nightly: unverified")).to_be_visible()
    assert {row["Cell"]: row["Gone in"] for row in downloaded(page, "Episodes")}["nan on a"] == "three"


def test_a_targets_line_is_not_green_above_an_unverified_cell(visit):
    summary = visit("failure-map").locator("td.summary").get_by_role("link", name="a in nightly: 2 pass")
    expect(summary).to_have_text("⊘")


def test_a_finding_in_a_cell_that_the_base_never_ran_is_not_called_new(visit):
    page = visit("?run=three")
    expect(table(page, "Changes").get_by_role("row").filter(has_text="added on a")).to_contain_text("first measured")
    expect(table(page, "Changes")).not_to_contain_text("new")


def test_two_targets_have_their_table_and_name_what_only_one_ran(visit):
    page = visit("compare?mode=targets&base_target=a&target=b")
    expect(page.get_by_text("only one of them ran it: nan, clock")).to_be_visible()
    expect(table(page, "Targets")).to_contain_text("size4.0 MB1.0 MB0.25 times")


def test_trends_own_up_to_few_points_and_draw_no_line_over_a_gap(visit):
    page = visit("trends?workload=clock")
    expect(page.get_by_role("link", name=re.compile("^Latency"))).to_contain_text("too few points to tell")
    expect(page.get_by_role("link", name=re.compile("^Size"))).to_contain_text("no change found")
    lines = page.locator('[aria-label="Latency by revision"] .mark-line.role-mark path')
    expect(lines).to_have_count(2)
    assert sorted(line.get_attribute("d").count("L") for line in lines.all()) == [0, 1]


def test_a_point_of_trends_opens_its_cell(visit):
    page = visit("trends?workload=clock&figure=wer")
    chart = page.locator('[aria-label="Word error rate by revision"]')
    expect(chart.locator(".mark-rule.role-mark line")).to_have_count(3)  # the intervals
    chart.locator(".mark-symbol.role-mark path").first.click()
    expect(page.get_by_role("heading", name="clock on a")).to_be_visible()
    assert query(page)["run"] == ["run-0"]


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("failure-map?kind=non-finit", "There is no kind “non-finit” here; did you mean 'non-finite'"),
        ("trends?workload=clock&target=z", "There is no target “z” here"),
        ("cell?workload=nan&kind=nope", "There is no kind “nope”"),
    ],
)
def test_a_mistyped_name_is_called_one(visit, path, words):
    expect(visit(path).get_by_text(words)).to_be_visible()


def test_a_label_that_is_used_again_still_leads_to_its_first_revision(visit):
    page = visit("?run=nightly")
    expect(page.get_by_role("heading", name="nightly", exact=True)).to_be_visible()
    expect(page.get_by_role("combobox", name="Run")).to_have_value("r2")
    expect(page.get_by_role("combobox", name="Run")).to_contain_text("nightly (r4)")


def test_a_pass_says_what_it_could_not_observe(visit):
    page = visit("cell?run=r2&workload=nan")
    expect(page.get_by_role("status").filter(has_text="This pass says nothing")).to_contain_text("finite-scores")


def test_a_choice_that_crosses_a_timed_refresh_holds_and_back_undoes_it(browser, port):
    """The server's answers are held back, so that a refresh fires before the browser hears of the choice."""
    page, held, holding = browser.new_page(), [], []

    def connect(socket):
        socket.connect_to_server().on_message(
            lambda data: held.append((socket, data)) if holding else socket.send(data)
        )

    page.route_web_socket(re.compile("stream"), connect)
    page.goto(f"http://127.0.0.1:{port}/?run=r1")
    expect(page.get_by_role("heading", name="one", exact=True)).to_be_visible()
    holding.append(True)
    pick(page, "Run", "three")
    page.wait_for_timeout(REFRESH_MS)
    while held:
        socket, data = held.pop(0)
        socket.send(data)
    holding.clear()
    for name, key in (("three", "r3"), ("one", "r1")):
        page.wait_for_timeout(REFRESH_MS)
        expect(page.get_by_role("heading", name=name, exact=True)).to_be_visible()
        expect(page.get_by_role("combobox", name="Run")).to_have_value(key)
        assert query(page) == {"run": [key]}
        page.go_back()
    page.close()
