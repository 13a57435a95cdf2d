"""The recorded example in Chromium, served by `dashboard --example`."""

import re
import zipfile
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from decodebench import environments
from decodebench.store import Store
from decodebench.store.hunts import read_hunts
from decodebench.support import processes
from decodebench.support.bundled import EXAMPLE
from tests.dashboard.browsing import banner, downloaded, marks, open_tab, pick, query, table, touring


@pytest.fixture(scope="module")
def visit(browser, tmp_path_factory):
    with touring(browser, tmp_path_factory.mktemp("example"), "--example") as go:
        yield go


def fact(page, name):
    return page.locator(f'dt:text-is("{name}") + dd').first


def test_one_click_from_the_failure_map_to_the_nan_of_forced_tokens(visit):
    page = visit("")
    expect(table(page, "Matrix")).to_contain_text("✗ fail")
    open_tab(page, "Failure map")
    page.get_by_role("link", name="forced-tokens on whole-graph in transformers 4.44.2: mask-overflow").click()
    expect(table(page, "NaN and inf").get_by_role("row").filter(has_text="MUL")).to_contain_text("NaN")
    expect(fact(page, "Op")).to_contain_text("MUL")
    expect(page.locator(".pair.first")).to_contain_text("<|transcribe|>")
    expect(page.locator("code.command")).to_contain_text("--with transformers==4.44.2")
    page.wait_for_function("() => document.querySelector('audio')?.duration > 1")
    page.go_back()
    expect(table(page, "Failure map of transformers")).to_be_visible()


def test_one_click_to_the_exhausted_beam_whose_url_can_be_pasted(visit):
    page = visit("failure-map")
    page.get_by_role("link", name="multi-eos-beam on torch-cpu in transformers 4.31.0: beam-exhausted").click()
    expect(page.get_by_label("Beam search tree", exact=True)).to_contain_text("EOS (")
    pick(page, "Item", "✗ 1")
    expect(page.locator("code.command")).to_contain_text("--item 1")
    address = urlsplit(page.url)
    visit(f"{address.path[1:]}?{address.query}")
    expect(page.locator("code.command")).to_contain_text("--item 1 --with transformers==4.31.0")
    expect(page.get_by_text(re.compile(r"Ran out at step \d"))).to_be_visible()


def test_the_command_that_reproduces_a_finding_can_be_copied(visit):
    page = visit("cell?run=transformers+4.52.1&workload=double-scaling")
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    fact(page, "Reproduce").get_by_role("button", name="Copy").click()
    expect(page.locator(".copy.done")).to_have_count(1)
    assert page.evaluate("navigator.clipboard.readText()") == page.locator("code.command").inner_text()


def test_the_failure_map_has_each_history_and_says_where_faults_ended(visit):
    page = visit("failure-map")
    histories = ["transformers", "this project", "llama-cpp", "onnxruntime", "ai-edge-litert"]
    expect(page.locator("th.group")).to_have_text(histories)
    ended = {(row["Cell"], row["Finding"][2:]): row["Gone in"] for row in downloaded(page, "Episodes")}
    assert ended["embeds-penalty on torch-cpu", "penalty-context"] == "passing ids"
    assert ended["chat on llama-q8", "prompt-mismatch"] == "llama-cpp 7327"
    pick(page, "Kind of finding", "beam-exhausted")
    expect(table(page, "Episodes")).not_to_contain_text("mask-overflow")
    assert query(page) == {"kind": ["beam-exhausted"]}
    ended = {row["Cell"]: row["Gone in"] for row in downloaded(page, "Episodes")}
    assert ended == {
        "multi-eos-beam on torch-cpu": "transformers 4.32.0",
        "multi-eos-sample on torch-cpu": "transformers 4.41.0",
    }


def test_overview_and_compare_say_what_changed(visit):
    page = visit("")
    pick(page, "Run", "transformers 4.32.0")
    fixed = table(page, "Changes").get_by_role("row").filter(has_text="✓ fixed")
    expect(fixed.filter(has_text="multi-eos-beam on torch-cpu")).to_contain_text("beam-exhausted")
    page.get_by_role("link", name="The full comparison").click()
    expect(table(page, "Differences")).to_contain_text(re.compile(r"version transformers\s*4.31.0\s*4.32.0"))


def test_a_suite_is_compared_with_a_release_of_two_others(visit):
    changes = downloaded(visit("compare?base=transformers+5.27.1&run=passing+ids"), "Changes")
    fixed = {row["Cell"] for row in changes if "fixed" in row["Change"]}
    assert fixed == {"embeds-penalty on torch-cpu", "embeds-ngram on torch-cpu"}
    assert "nbest-copies on torch-cpu" in {row["Cell"] for row in changes if "unverified" in row["Change"]}


def test_trends_mark_where_accuracy_came_back(visit):
    page = visit("trends")
    pick(page, "Workload", "multi-eos-beam")
    rise = table(page, "Change points").get_by_role("row").filter(has_text=re.compile("Token accuracy.*step up"))
    expect(rise.filter(has_text="transformers 4.32.0")).to_contain_text("0% → 100%")
    page.get_by_role("link", name="Token accuracy").click()
    expect(marks(page, "Token accuracy by revision", "rule").first).to_be_attached()


def test_a_prompt_mismatch_shows_both_prompts_and_rounding_stands_apart(visit):
    page = visit("cell?run=llama-cpp+7126")
    expect(fact(page, "Checkpoint's prompt")).to_contain_text("SmolLM")
    expect(fact(page, "Target's prompt")).to_have_text(re.compile(r"^<\|im_start\|>user"))
    for title in ("Is the runtime right?", "Cost of rounding", "Options in force"):
        expect(page.get_by_role("heading", name=title)).to_be_visible()


def test_the_teams_history_shows_changed_outputs_a_rival_and_a_slowdown(visit):
    page = visit("?run=v1.0")
    expect(page.get_by_label("Outputs that changed").locator("ins").first).to_be_visible()
    visit("failure-map").get_by_role("link", name=re.compile("^stories on assistant .*: token-mismatch")).first.click()
    expect(fact(page, "Best fit")).to_contain_text("no repetition penalty")
    changes = downloaded(visit("trends?workload=stories"), "Change points")
    assert [row["Change"] for row in changes if row["Figure"] == "Latency"][-2:] == ["step up", "step down"]
    expect(table(visit("compare?base=v1.0&run=v1.1-rc"), "Paired timing")).to_be_visible()
    expect(banner(page)).to_have_class(re.compile("fail"))


def test_a_built_in_suite_takes_no_base_from_the_teams_releases(visit):
    expect(banner(visit("sign-off")).locator("strong")).to_have_text("INCOMPLETE: transformers 5.27.1")


def test_a_hunted_faults_script_runs_as_downloaded(visit, tmp_path):
    page = visit("hunts")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download the folder").click()
    expect(fact(page, "The script")).to_contain_text("cd fault-1 && python reproduce.py")
    zipfile.ZipFile(download.value.path()).extractall(tmp_path)
    done = processes.run([environments.ensure("torch").command[0], "reproduce.py"], cwd=tmp_path / "fault-1")
    assert done.stderr.splitlines()[-1].startswith("AssertionError")


def test_a_hunt_shows_the_fix_the_other_cases_and_the_refusals(visit):
    ((hunt,), _), page = read_hunts(Store(EXAMPLE)), visit("hunts")
    fault = hunt.faults[0]
    expect(fact(page, "Fix")).to_have_text(fault.finding.fix)
    expect(fact(page, "Also seen as")).to_contain_text(f"max_new_tokens = {fault.signs[1].options['max_new_tokens']}")
    reasons = [row["Why"] for row in downloaded(page, "Cases with no verdict")]
    assert reasons and reasons == [each.reason for each in hunt.unjudged]
