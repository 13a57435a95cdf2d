"""The pages over a project that was really measured, signed off and hunted on."""

import re
import tomllib

import pytest
from playwright.sync_api import expect

import decodebench
from decodebench.hunt import run_hunt
from decodebench.schema import FeatureFit, Speech
from decodebench.signoff.formats import FILES
from decodebench.suite import load_suite
from decodebench.support import cache
from tests.dashboard.browsing import COMMAND, serving, table, visiting
from tests.judge.planting import target, workload
from tests.repositories import commit

SOUND = workload("greedy") + workload("sampled", "do_sample = true") + target("none", "sound")
SOUND += "[tolerances]\nsampled_tokens = 512\n[timing]\nsamples = 0\n"
FAULTY = workload("penalty", "repetition_penalty = 1.3", ["to and fro"]) + target("penalty-misses-prompt", "faulty")
FAULTY += target("runner-up") + "[timing]\nsamples = 0\n"


@pytest.fixture(scope="module")
def visit(browser, shared_project, tmp_path_factory):
    project = shared_project
    project.write(SOUND)
    commit(project.folder, {".gitignore": ".decodebench"})
    project.run(SOUND)
    elsewhere = {"DECODEBENCH_CACHE": str(tmp_path_factory.mktemp("cache"))}
    with serving(COMMAND, project.folder, **elsewhere) as (_, port), visiting(browser, port) as page:

        def go(path):
            page.goto(f"http://127.0.0.1:{port}/{path}")
            return page

        yield go


@pytest.fixture(scope="module")
def faulty(shared_project, visit):
    """After the tests that sign off the sound suite."""
    shared_project.run(FAULTY, label="faulty")
    return shared_project.store.runs()[0][-1]


def test_a_sampled_cell_shows_its_check(visit):
    page = visit("cell?workload=sampled")
    expect(page.get_by_text("The draws fit the reference's distribution.")).to_be_visible()
    expect(page.locator("dl").filter(has_text="Sampler")).to_contain_text(re.compile(r"\d+ tokens over all items"))


def test_a_cell_lists_its_options_with_their_sources(visit):
    page = visit("cell?workload=sampled")
    expect(page.get_by_role("row").filter(has_text="do_sample")).to_contain_text("workload")
    expect(page.get_by_role("row").filter(has_text="eos_token_id")).to_contain_text("checkpoint")


def test_sign_off_gives_the_commands_verdict_after_a_further_commit(visit, shared_project):
    measured = shared_project.store.runs()[0][-1].revision
    expect(visit("sign-off").get_by_role("status").first).to_contain_text(re.compile("^GO: "))
    commit(shared_project.folder, {"notes.txt": "a change"})
    assert shared_project.command("signoff").returncode == 3
    assert shared_project.command("signoff", measured.commit, "--no-record").returncode == 0
    for path, verdict in (("sign-off", "INCOMPLETE"), (f"sign-off?run={measured.commit}", "GO")):
        shown = visit(path).get_by_role("status").first
        expect(shown).to_contain_text(re.compile(f"^{verdict}: .*commit {measured.commit[:10]}"))


def test_each_reason_has_its_cells_a_command_and_a_waiver_that_works(visit, shared_project, faulty):
    page = visit("sign-off?run=faulty")
    reason = page.locator(".reasons > li").filter(has_text="penalty-context")
    expect(reason.locator("code.command").first).to_contain_text("decodebench.toml --workload penalty")
    waiver = reason.locator("pre code").inner_text().replace('""', '"ours"')
    assert tomllib.loads(waiver)["signoff"]["waivers"]
    expect(page.locator(".reasons > li").filter(has_not=page.locator("code.command"))).to_have_count(0)
    reason.get_by_role("link", name="penalty on faulty").click()
    expect(page.get_by_role("heading", name="penalty on faulty")).to_be_visible()

    report = decodebench.sign_off("faulty", store=shared_project.store.folder, record=False)
    page.set_content(FILES["report.html"](report))
    place = (
        page.locator(".reason").get_by_role("link", name="penalty on runner-up", exact=True).first.get_attribute("href")
    )
    expect(page.locator(f"table.matrix td:nth-of-type(2){place}")).to_contain_text("fail")
    assert "[[signoff.waivers]]" in FILES["report.md"](report)
    shared_project.write(FAULTY + waiver)
    waived = decodebench.sign_off("faulty", store=shared_project.store.folder, record=False)
    assert {each.finding.kind for each in waived.faults if each.waiver} == {"penalty-context"}


def test_the_prompt_shows_the_tokens_that_a_penalty_missed(visit, faulty):
    page = visit("cell?run=faulty&target=faulty")
    expect(page.locator(".verbatim mark").filter(has_text="t").first).to_have_text("t")


def test_regret_is_shown_for_each_token(visit, faulty):
    regrets = visit("cell?run=faulty&target=runner-up").get_by_label("Regret for each token")
    expect(regrets.locator(".pair")).to_have_count(6)
    expect(regrets.locator(".pair.fail > small")).to_have_text(["2"])


def test_a_segment_plays_the_clip_from_its_start_and_the_front_ends_difference_is_shown(visit, shared_project, faulty):
    store, cell = shared_project.store, faulty.cells[0]
    evidence = store.evidence(cell.evidence)
    fit = FeatureFit(error=0.25, far_share=0.5, left_over={"shift": 0.9, "gain": 0.01})
    evidence = evidence.model_copy(update={"segments": [evidence.segments[0].model_copy(update={"front_end": fit})]})
    clip = {"audio": "a.wav", "audio_sha256": cache.file_digest(shared_project.folder / "a.wav")}
    segments = [Speech(start=0, end=0.3, text="first"), Speech(start=0.5, end=0.7, text="second")]
    item = cell.items[0].model_copy(update=clip | {"segments": segments})
    cell = cell.model_copy(update={"workload": "heard", "items": [item], "evidence": store.add_evidence(evidence)})
    store.add(faulty.model_copy(update={"id": "heard", "cells": [cell]}))
    page = visit("cell?run=heard")
    expect(table(page, "Slips").locator("tbody tr").first).to_contain_text("gain")
    page.wait_for_function("() => document.querySelector('audio')?.duration > 0.7")
    page.evaluate("() => document.querySelector('audio').onplay = (event) => window.began = event.target.currentTime")
    page.get_by_role("button", name="0.50 to 0.70 s: second").click()
    page.wait_for_function("() => window.began >= 0.5")


@pytest.mark.slow
def test_hunted_faults_have_their_case_and_files(visit, shared_project, faulty):
    expect(visit("hunts").get_by_text("This store holds no hunt")).to_be_visible()
    run_hunt(load_suite(shared_project.write(workload("w") + target("too-long"))), shared_project.store, cases=5)
    page = visit("hunts")
    expect(table(page, "Hunted faults")).to_contain_text("1: constraint-violated")
    expect(table(page, "Decodes")).to_contain_text("over max_new_tokens")
    page.get_by_text("Suite", exact=True).click()
    expect(page.get_by_test_id("stCode").first).to_contain_text("[workloads.fault]")


@pytest.mark.slow
def test_an_applications_transcript_is_shown_by_its_words(visit, shared_project):
    (shared_project.folder / "app.py").write_text("def transcribe(path):\n    return 'Some <b>words</b>'\n")
    clips = '[workloads.clips]\nmodel = "whisper"\ninputs = "a.wav"\ngenerate = { max_new_tokens = 4 }\n'
    shared_project.run(f'{clips}[targets.own]\nbackend = "app"\ncall = "app.py:transcribe"\n', label="own")
    page = visit(f"cell?run={shared_project.store.runs()[0][-1].id}")
    expect(page.locator("dl").filter(has_text="Target's words").locator("mark").last).to_have_text("b")
    expect(page.locator("dl").filter(has_text="Some <b>words</b>")).to_be_visible()
