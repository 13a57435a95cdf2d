"""The Sign-off page over a repository with tags, while its policy and its checkout change."""

import json
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from decodebench.signoff import releases
from tests.dashboard.browsing import banner, pick, query, table, touring
from tests.generated_release import Release, changed
from tests.repositories import commit, git


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """v1.1 is a little slower than v1.0, and the checkout has moved on from it."""
    release, runs = Release(tmp_path_factory.mktemp("team")), []
    for tag, edits in (("v1.0", []), ("v1.1", [changed()])):
        commit(release.folder, {".gitignore": "store\ncache\n", "code.txt": tag})
        git(release.folder, "tag", tag)
        runs.append(release.run(None, *edits, lambda cell: cell.model_copy(update={"own_code": True}), pins={}))
    release.time(*runs, ratio=1.05)
    commit(release.folder, {"code.txt": "more"})
    return release


@pytest.fixture(scope="module")
def visit(browser, release):
    with touring(browser, release.folder, "--store", "store") as go:
        yield go


def test_the_newest_release_keeps_its_name(visit, release):
    page = visit("sign-off")
    expect(banner(page)).to_contain_text(re.compile("^INCOMPLETE"))
    pick(page, "Release", "v1.1")
    assert release.decide("v1.1").verdict == "go"
    expect(banner(page)).to_contain_text(re.compile("^GO: v1.1"))


def test_a_base_can_be_cleared(visit):
    page = visit("sign-off?run=v1.1&base=v1.0")
    expect(banner(page)).to_contain_text("against v1.0")
    page.get_by_role("combobox", name=re.compile("^Base")).select_option("")
    expect(banner(page)).not_to_contain_text("against")
    assert query(page) == {"run": ["v1.1"]}


def test_the_limits_and_the_paired_times_are_on_the_page(visit):
    page = visit("sign-off?run=v1.1&base=v1.0")
    expect(table(page, "Limits").get_by_role("row").filter(has_text="max_latency_ratio").first).to_contain_text("met")
    expect(table(page, "Paired timing")).to_contain_text("1.05, 1.05, 1.05, 1.05")


def test_the_verdict_and_its_download_follow_an_edit_of_the_policy(visit, release):
    page = visit("sign-off?run=v1.1&base=v1.0")
    expect(banner(page)).to_contain_text(re.compile("^GO"))
    try:
        release.policy("limits = [{ max_latency_ratio = 1.01 }]")
        expect(banner(page)).to_contain_text(re.compile("^NO-GO"))
        with page.expect_download() as download:
            page.get_by_role("button", name="JSON").click()
        assert json.loads(Path(download.value.path()).read_bytes())["verdict"] == "no-go"
    finally:
        release.policy("")


def test_a_go_says_whether_it_is_recorded(visit, release):
    page = visit("sign-off?run=v1.0")
    expect(banner(page)).to_contain_text("It is not recorded")
    releases.record(release.store, release.decide("v1.0"))
    expect(banner(page)).to_contain_text("It is recorded")
