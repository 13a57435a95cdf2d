"""The dashboard in real Chromium, served by its own command."""

import re
import shutil
import socket
import subprocess
import sys
from datetime import UTC, datetime

import psutil
import pytest
from playwright.sync_api import expect

from decodebench.schema import Cell, Finding, ItemResult, Latency, Machine, MaskResult, Revision, Run, SuiteInfo, Trace
from decodebench.schema.cells import Regret
from decodebench.store import Store
from decodebench.support import bundled
from tests.dashboard.browsing import COMMAND, PATIENCE_S, downloaded, listens, open_tab, pick, serving, table, visiting

HOSTILE = '=1+1 <img src="x" onerror="window.injected=1"> **bold** [link](x) :red[red] $x$'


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
