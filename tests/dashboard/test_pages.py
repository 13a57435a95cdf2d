"""The dashboard in real Chromium, served by its own command."""

import csv
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest
from playwright.sync_api import expect

from decodebench.schema import Cell, Finding, ItemResult, Latency, Machine, MaskResult, Revision, Run, SuiteInfo, Trace
from decodebench.schema.cells import Regret
from decodebench.store import Store
from decodebench.support import bundled, processes

PATIENCE_S = 120
COMMAND = [sys.executable, "-m", "decodebench", "dashboard"]
HOSTILE = '=1+1 <img src="x" onerror="window.injected=1"> **bold** [link](x) :red[red] $x$'

expect.set_options(timeout=PATIENCE_S * 1000)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def listens(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


@contextmanager
def serving(command, folder, port_option="--port", **environment):
    port = free_port()
    environment = os.environ | {"DECODEBENCH_CACHE": str(folder / "cache")} | environment
    process = processes.start([*command, port_option, str(port)], cwd=folder, env=environment)
    try:
        wait_until(lambda: process.poll() is not None or listens(port))
        assert process.poll() is None
        yield process, port
    finally:
        processes.kill(process)


@contextmanager
def visiting(browser, port, path=""):
    """A page that may ask nothing of any other server."""
    page = browser.new_page(viewport={"width": 1280, "height": 900})
    page.set_default_timeout(PATIENCE_S * 1000)
    elsewhere = []

    def refuse(route):
        elsewhere.append(route.request.url)
        route.abort()

    page.route(re.compile(rf"^https?://(?!127\.0\.0\.1:{port}/)"), refuse)
    try:
        page.goto(f"http://127.0.0.1:{port}/{path}")
        yield page
        assert not elsewhere
    finally:
        page.close()


@pytest.fixture(scope="module")
def example_port(tmp_path_factory):
    with serving([*COMMAND, "--example"], tmp_path_factory.mktemp("example")) as (_, port):
        yield port


@pytest.fixture(scope="module")
def example_page(browser, example_port):
    with visiting(browser, example_port) as page:
        yield page


def open_tab(page, title):
    page.get_by_test_id("stTopNavLink").filter(has_text=title).click()
    expect(page).to_have_title(f"{title} · decodebench")


def table(page, name):
    return page.get_by_role("table", name=name, exact=True)


def pick(page, label, option):
    page.get_by_role("combobox", name=label, exact=True).select_option(label=option)


def downloaded(page, name):
    with page.expect_download() as download:
        page.get_by_role("button", name=f"{name} as CSV").click()
    with Path(download.value.path()).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_one_click_from_the_failure_map_to_the_nan_of_forced_tokens(example_page):
    page = example_page
    expect(table(page, "Matrix")).to_contain_text("✗ fail")
    open_tab(page, "Failure map")
    page.get_by_role("link", name="forced-tokens on whole-graph in transformers 4.44.2: mask-overflow").click()
    expect(table(page, "NaN and inf").get_by_role("row").filter(has_text="MUL")).to_contain_text("NaN")
    expect(page.locator(".pair.first")).to_contain_text("<|transcribe|>")
    expect(page.locator("code.command")).to_contain_text("--with transformers==4.44.2")
    page.wait_for_function("() => document.querySelector('audio')?.duration > 1")
    page.go_back()
    expect(table(page, "Failure map")).to_be_visible()


def test_one_click_to_the_exhausted_beam_whose_url_can_be_pasted(browser, example_port, example_page):
    page = example_page
    open_tab(page, "Failure map")
    page.get_by_role("link", name="multi-eos-beam on torch-cpu in transformers 4.31.0: beam-exhausted").click()
    expect(page.get_by_text(re.compile(r"Ran out at step \d"))).to_be_visible()
    expect(page.get_by_label("Beam search tree", exact=True)).to_contain_text("EOS (")
    pick(page, "Item", "✗ 1")
    expect(page.locator("code.command")).to_contain_text("--item 1")
    address = urlsplit(page.url)
    with visiting(browser, example_port, f"{address.path[1:]}?{address.query}") as pasted:
        expect(pasted.get_by_role("heading", name="multi-eos-beam on torch-cpu")).to_be_visible()
        expect(pasted.locator("code.command")).to_contain_text("--item 1 --with transformers==4.31.0")
        expect(pasted.get_by_text(re.compile(r"Ran out at step \d"))).to_be_visible()


def test_the_failure_map_filters_by_kind_and_says_where_faults_ended(example_page):
    page = example_page
    open_tab(page, "Failure map")
    expect(table(page, "Episodes")).to_contain_text("mask-overflow")
    pick(page, "Kind of finding", "beam-exhausted")
    expect(table(page, "Episodes")).not_to_contain_text("mask-overflow")
    assert "kind=beam-exhausted" in page.url
    ended = {row["Cell"]: row["Gone in"] for row in downloaded(page, "Episodes")}
    assert ended["multi-eos-beam on torch-cpu"] == "transformers 4.32.0"
    assert ended["multi-eos-sample on torch-cpu"] == "transformers 4.41.0"


def test_the_failure_map_heads_each_packages_releases_and_ends_the_missed_prompt(example_page):
    page = example_page
    open_tab(page, "Failure map")
    expect(table(page, "Failure map").locator("th.group")).to_have_text(
        ["transformers", "onnxruntime", "ai-edge-litert"]
    )
    expect(table(page, "Failure map").get_by_role("link", name="passing ids", exact=True)).to_be_visible()
    pick(page, "Kind of finding", "penalty-context")
    missed = table(page, "Episodes").get_by_role("row").filter(has_text="penalty-context")
    expect(missed).to_have_text([re.compile("passing ids$")] * 2)


def test_the_example_sends_a_hunt_to_the_users_own_store(example_page):
    open_tab(example_page, "Hunts")
    expect(example_page.get_by_text("The example holds no hunt")).to_be_visible()
    expect(example_page.get_by_test_id("stCode")).to_have_text("decodebench hunt\ndecodebench dashboard")


def test_overview_and_compare_say_what_changed(example_page):
    page = example_page
    open_tab(page, "Overview")
    pick(page, "Run", "transformers 4.32.0")
    fixed = table(page, "Changes").get_by_role("row").filter(has_text="✓ fixed")
    expect(fixed.filter(has_text="multi-eos-beam on torch-cpu")).to_contain_text("beam-exhausted")
    page.get_by_role("link", name="The full comparison").click()
    expect(table(page, "Differences")).to_contain_text(re.compile(r"version transformers\s*4.31.0\s*4.32.0"))


def test_trends_mark_where_accuracy_came_back(example_page):
    page = example_page
    open_tab(page, "Trends")
    pick(page, "Workload", "multi-eos-beam")
    rise = table(page, "Change points").get_by_role("row").filter(has_text=re.compile("Token accuracy.*step up"))
    expect(rise.filter(has_text="transformers 4.32.0")).to_contain_text("0% → 100%")
    page.get_by_role("link", name="Token accuracy").click()
    expect(page.locator('[aria-label="Token accuracy by revision"] .mark-rule.role-mark line').first).to_be_attached()


def hostile_run(store):
    pieces = {17527: "å»", 96: "£", 95: "¢", 1: "<b>"}
    names = [
        store.add_trace(Trace(sequences=[[1, 17527, last]], pieces=pieces, warnings=[HOSTILE])) for last in (95, 96)
    ]
    item = ItemResult(
        id=HOSTILE,
        prompt=HOSTILE,
        text=HOSTILE,
        tokens=[1, 17527, 95],
        reference_tokens=[1, 17527, 96],
        traces=names[:1],
        reference_traces=names[1:],
    )
    mismatch = Finding(kind="token-mismatch", item=item.id, step=2, message=HOSTILE, cause=HOSTILE, reproduce=HOSTILE)
    cells = [
        Cell(
            workload=HOSTILE, target="a", status="fail", items=[item], findings=[mismatch], latency=Latency(median_s=1)
        ),
        Cell(workload=HOSTILE, target="b", status="pass", findings=[Finding(kind="near-tie", message="")]),
        *(Cell(workload=HOSTILE, target=each, status=each, reason=HOSTILE) for each in ("pass", "error", "skipped")),
    ]
    about = {"revision": Revision(id="r"), "machine": Machine(id="m"), "suite": SuiteInfo(name=HOSTILE)}
    masks = [MaskResult(way="multiply", fill="-inf", precision="fp32", target="a", outcome="nan", detail=HOSTILE)]
    return Run(id="hostile", label=HOSTILE, created=datetime.now(UTC), cells=cells, masks=masks, **about)


@pytest.mark.slow
def test_a_store_that_fills_while_the_page_is_open(browser, tmp_path):
    """Under plain `streamlit run`, and laid out as in a wheel."""
    package = tmp_path / "site" / "decodebench"
    shutil.copytree(bundled.PACKAGE, package, ignore=shutil.ignore_patterns("example"))
    for folder in (bundled.WORKER_CODE, bundled.DASHBOARD):
        shutil.copytree(folder, package / folder.name)
    command = [sys.executable, "-m", "streamlit", "run", package / "dashboard" / "app.py"]
    store = Store(tmp_path / ".decodebench")
    with (
        serving(command, tmp_path, "--server.port", PYTHONPATH=str(package.parent)) as (server, port),
        visiting(browser, port) as page,
    ):
        sockets = psutil.Process(server.pid).net_connections()
        assert {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
        expect(page.get_by_test_id("stCode").first).to_have_text("decodebench run")

        store.add(hostile_run(store))
        (store.folder / "runs" / "cut.json").write_text('{"format": 1, "id"')
        expect(page.get_by_text("cut.json is damaged")).to_be_visible()
        expect(table(page, "Matrix").locator("b")).to_have_text(
            ["✗ fail", "≈ near-tie", "✓ pass", "! error", "– skipped"]
        )
        expect(page.get_by_role("heading", name=HOSTILE)).to_be_visible()
        assert downloaded(page, "Findings")[0]["What was seen"] == "'" + HOSTILE
        assert_nothing_was_rendered(page)

        page.get_by_role("link", name=f"{HOSTILE} on a: fail").click()
        expect(page.locator(".verbatim")).to_have_text([HOSTILE, HOSTILE])
        expect(page.locator(".pair.first")).to_have_text(re.compile("step 2廣17527 96廢17527 95"))
        (row,) = downloaded(page, "Items")
        assert row["Item"] == row["Prompt or transcript"] == row["Target"] == "'" + HOSTILE
        assert_nothing_was_rendered(page)

        for title, last_table in (("Failure map", "Episodes"), ("Trends", "Every figure")):
            open_tab(page, title)
            expect(page.get_by_role("button", name=f"{last_table} as CSV")).to_be_visible()
            assert_nothing_was_rendered(page)

        open_tab(page, "Masks")
        pick(page, "Way of masking", "multiply")
        expect(table(page, "Evidence")).to_contain_text(HOSTILE)
        expect(table(page, "Safe masks").locator("td .slot")).to_have_text("N")

        open_tab(page, "Compare")
        pick(page, "Compare", "Two targets of one run")
        expect(table(page, "Cells")).to_contain_text(f"{HOSTILE} on b✗ fail✓ pass")
        assert_nothing_was_rendered(page)

        page.goto(f"http://127.0.0.1:{port}/cell?run=elsewhere")
        expect(page.get_by_text("no run has the label, id, commit or tag 'elsewhere'")).to_be_visible()


def test_a_lost_check_and_a_cells_figures_are_shown(browser, tmp_path):
    regret = Regret(tokens=99, top1=0.97, top1_interval=(0.9, 0.99), mean=0.012, worst=0.74)
    figures = {"regret": regret, "wer": 0.1, "wer_interval": (0.05, 0.2)}
    for day, state in enumerate(("passed", "unobservable"), 1):
        cell = Cell(workload="w", target="t", status="pass", checks={"finite-scores": state}, **figures)
        about = {"revision": Revision(id=state), "machine": Machine(id="m"), "suite": SuiteInfo(name="s")}
        run = Run(id=state, label=state, created=datetime(2030, 1, day, tzinfo=UTC), cells=[cell], **about)
        Store(tmp_path / ".decodebench").add(run)
    with serving(COMMAND, tmp_path) as (_, port), visiting(browser, port) as page:
        expect(table(page, "Matrix")).to_contain_text("1 check unobserved")
        expect(table(page, "Changes")).to_contain_text("can no longer be observed: finite-scores")
        page.get_by_role("link", name="w on t: pass").click()
        for words in ("97% (90% to 99%)", "10% (5% to 20%)", "1 check unobserved"):
            expect(page.get_by_text(words)).to_be_visible()


def assert_nothing_was_rendered(page):
    expect(page.locator('img[src="x"], a[href="x"], .katex, [data-testid="stException"]')).to_have_count(0)
    expect(page.locator("strong", has_text=re.compile("^bold$"))).to_have_count(0)
    assert page.evaluate("window.injected") is None


def test_the_server_stays_on_loopback_and_stops_with_its_command(tmp_path):
    with serving(COMMAND, tmp_path, STREAMLIT_SERVER_ADDRESS="127.0.0.2") as (command, port):
        (server,) = psutil.Process(command.pid).children()
        assert {each.laddr.ip for each in server.net_connections() if each.status == psutil.CONN_LISTEN} == {
            "127.0.0.1"
        }
        command.terminate()
        assert command.wait(PATIENCE_S) == 0
        assert not server.is_running()
        assert not listens(port)


def test_a_port_in_use_and_two_stores_are_usage_errors():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        for options, advice in ((["--port", port], "choose another"), (["--example", "--store", "s"], "not both")):
            done = subprocess.run([*COMMAND, *options], capture_output=True, text=True, timeout=PATIENCE_S)
            assert (done.returncode, advice in done.stderr) == (2, True)
