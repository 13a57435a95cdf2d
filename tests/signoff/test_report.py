"""The report's files, and the dashboard's page."""

import json
import os
import sys
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from streamlit.testing.v1 import AppTest

from dashboard.data.signoff_evidence import Question
from decodebench.schema import Finding
from decodebench.signoff import releases
from decodebench.signoff.formats import FILES
from decodebench.store import listing
from decodebench.support import processes
from tests.counts import counted
from tests.generated_release import SUITE, TODAY, Release, changed, failing, hearing, on, setting, timed, weights

A4_TEXT_WIDTH = 687  # 210 mm less the margins, in CSS pixels
HOSTILE = "<img src=x onerror=alert(1)></code> ]]> [link](x) **b** `c` | @team \x1b[31m\x00\u202e\n# heading"


def saying(text):
    def edit(cell):
        first = cell.items[0].model_copy(update={"text": text, "reference_tokens": [7]})
        return setting(items=[first, *cell.items[1:]])(cell)

    return edit


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    release = Release(tmp_path_factory.mktemp("release"))
    base = release.run("base", on("story", "server", failing(at=1)))
    head = release.run(
        HOSTILE,
        on("story", "phone", failing(message=HOSTILE)),
        on("story", None, weights("other")),
        on("calls", "phone", setting(status="error", reason=HOSTILE + "x" * 200)),
        on("calls", "server", hearing("en.wav", "the fairy")),
        changed(),
        on("story", "server", saying(HOSTILE)),
        version="2",
    )
    release.time(base, head, 3)
    return release


@pytest.fixture(scope="module")
def files(release):
    return {name: render(release.decide(base="base")) for name, render in FILES.items()}


def test_the_command_writes_the_same_bytes_in_another_process(release, files, tmp_path):
    options = ["--store", release.store.folder, "--base", "base", "--date", TODAY, "--out", tmp_path, "--json"]
    done = processes.run([sys.executable, "-m", "decodebench", "signoff", *map(str, options)], cwd=os.curdir)
    assert (done.returncode, json.loads(done.stdout)["verdict"]) == (1, "no-go")
    assert {path.name: path.read_bytes().decode() for path in tmp_path.iterdir()} == files
    assert "\x1b" not in done.stderr


def test_the_page_shows_text_as_text_and_the_reasons_on_its_first_screen(files, browser):
    page = browser.new_page(viewport={"width": 1280, "height": 720})
    page.set_content(files["report.html"])
    assert page.locator("img, script, link, a:not([href^='#cell']), [src]").count() == 0
    assert page.locator(".verdict").text_content() == "no-go"
    assert "<img src=x onerror=alert(1)>" in page.locator(".reason").first.inner_text()
    last = page.locator(".reason").last.bounding_box()
    assert last["y"] + last["height"] < 720
    assert "onerror=alert(1)>" in "".join(page.locator("ins").all_inner_texts())
    assert page.locator("#trends svg").count() > 0
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 680, "height": 960})
    assert page.evaluate("document.documentElement.scrollWidth") <= 680
    page.close()


def test_six_targets_print_on_a4_with_nothing_cut_off_or_overprinted(tmp_path, browser):
    names = ["torch-cpu", "torch-cuda", "tensorflow", "onnxruntime", "tflite-x86", "tflite-arm-int8-on-the-old-runtime"]
    release = Release(tmp_path)
    release.policy("", SUITE.partition("server.")[0] + "".join(f'{name}.backend = "torch-cpu"\n' for name in names))
    figures = {"wer": 0.125, "wer_interval": (0.051, 0.208), "checks": {"scores": "unobservable"}}
    edits = setting(**figures, instructions=counted()["instructions"]), timed(12.5, busy=True)
    release.run("base", *edits)
    release.run("head", *edits)
    page = browser.new_page(viewport={"width": A4_TEXT_WIDTH, "height": 960})
    page.emulate_media(media="print")
    page.set_content(FILES["report.html"](release.decide("head", "base")))
    assert page.locator(".matrix thead th").all_inner_texts() == ["Workload", *names]
    assert page.evaluate("document.documentElement.scrollWidth") <= A4_TEXT_WIDTH
    assert page.evaluate("[...document.querySelectorAll('td, th')].every(cell => cell.scrollWidth <= cell.clientWidth)")
    assert f"story on {names[-1]}" in page.locator("#latency th").all_inner_texts()
    page.close()


def test_markdown_shows_text_as_text(files):
    rendered = MarkdownIt("commonmark").enable("table").render(files["report.md"])
    assert "&lt;img src=x onerror=alert(1)&gt;&lt;/code&gt; ]]&gt; [link](x) **b** `c` | <code>@team</code>" in rendered
    assert not any(markup in rendered for markup in ("<img", "<a ", "<h1", "\x1b"))
    assert rendered.count("<tr>") == 3


def test_junit_has_a_failure_or_an_error_for_each_blocked_cell(files):
    root = ElementTree.fromstring(files["junit.xml"])
    problems = {
        (case.get("name"), case.get("classname")): [each.tag for each in case if each.tag != "system-out"]
        for case in root.iter("testcase")
    }
    assert problems == {
        ("verdict", "release"): ["failure"],
        ("story", "server"): ["failure"],
        ("story", "phone"): ["failure"],
        ("calls", "server"): ["failure"],
        ("calls", "phone"): ["error"],
    }
    assert (root.get("tests"), root.get("failures"), root.get("errors")) == ("5", "4", "1")


def test_markdown_fits_a_comment_however_much_fails(tmp_path):
    release = Release(tmp_path)
    findings = [Finding(kind="crash", item="0", step=step, message="渡<" * 900) for step in range(50)]
    release.run("head", setting(status="fail", findings=findings))
    markdown = FILES["report.md"](release.decide())
    assert len(markdown.encode()) < 65_536
    assert "188 more in report.html" in markdown


def test_the_dashboard_reads_few_runs_and_still_gives_the_whole_report(tmp_path, monkeypatch):
    release = Release(tmp_path)
    release.run("first", failing())
    release.run("released")
    releases.record(release.store, release.decide("released"))
    for number in range(16):
        release.run(f"between{number}")
    head = release.run("head", failing())
    question = Question(release.store, None, None)
    whole = release.decide(head.id, today=None)
    assert whole.base.name == "released"
    assert question.answer(with_trends=True).report == whole

    read, real = set(), listing.read_run
    monkeypatch.setattr(listing, "read_run", lambda path: read.add(real(path).label) or real(path))
    brief = question.answer().report
    assert brief.model_copy(update={"trends": whole.trends}) == whole
    assert read == {"head", "released"}


def test_the_dashboard_gives_the_same_verdict_and_signs_nothing_off(tmp_path):
    def page(folder):
        from dashboard.data.store_index import index_of
        from dashboard.views import signoff as signoff_page

        signoff_page.show(index_of(folder).timeline())

    release = Release(tmp_path)
    release.run("good")
    release.run("bad", failing())
    for name, verdict in (("good", "GO"), ("bad", "NO-GO")):
        app = AppTest.from_function(page, args=(release.store.folder,), default_timeout=120)
        app.query_params["run"] = name
        app.run()
        assert f"<strong>{verdict}: {name}</strong>" in "".join(each.proto.body for each in app.get("html"))
        assert len(app.get("download_button")) == len(FILES) + 1  # and the limits as CSV
    assert not (release.store.folder / "signoffs").exists()
