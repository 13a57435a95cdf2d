"""The limit on instructions."""

import pytest

from decodebench.signoff.formats.html import as_html
from decodebench.signoff.formats.junit import as_junit
from decodebench.signoff.formats.markdown import as_markdown
from tests.counts import counted
from tests.generated_release import Release, on, setting, waiver


@pytest.fixture
def release(tmp_path):
    made = Release(tmp_path)
    made.run("base", phone())
    return made


def phone(*arguments, **fields):
    return on("story", "phone", setting(**counted(*arguments, **fields)))


def checks(report):
    return [check for check in report.limits if check.measure == "max_instruction_ratio"]


@pytest.mark.parametrize(("work", "verdict", "outcome"), [(1.001, "go", "met"), (1.02, "no-go", "broken")])
def test_the_default_is_one_percent_on_any_machine_and_in_every_format(release, work, verdict, outcome):
    release.run("head", phone(work), machine="another")
    report = release.decide("head", "base")
    assert (report.verdict, [check.outcome for check in checks(report)]) == (verdict, [outcome])
    for render in (as_html, as_junit, as_markdown):
        assert f"{work - 1:.2%} instructions (100,000,000 to" in render(report)


@pytest.mark.parametrize(("limit", "work", "verdict"), [(1.05, 1.02, "go"), (1.005, 1.008, "no-go")])
def test_a_written_limit_replaces_it_and_passes_over_cells_that_are_never_counted(release, limit, work, verdict):
    release.run("head", phone(work))
    release.policy(f"limits = [{{ max_instruction_ratio = {limit} }}]")
    assert release.decide("head", "base").verdict == verdict
    release.policy(f'limits = [{{ target = "server", max_instruction_ratio = {limit} }}]')
    assert any("no required cell falls under it" in each.text for each in release.decide("head", "base").reasons)


def test_a_waiver_covers_a_fresh_count_but_no_greater_or_further_rise(release):
    for label, work in {"head": 1.02, "again": 1.02001, "worse": 1.025, "next": 1.02**2}.items():
        release.run(label, phone(work))
    release.policy(waiver(checks(release.decide("head", "base"))[0].id))
    pairs = [("head", "base"), ("again", "base"), ("worse", "base"), ("next", "head")]
    assert [release.decide(*pair).verdict for pair in pairs] == ["go", "go", "no-go", "no-go"]


def test_a_lost_count_is_incomplete(release):
    release.run("head")
    report = release.decide("head", "base")
    assert report.verdict == "incomplete"
    assert "the base was counted and the head was not" in report.reasons[0].text


@pytest.mark.parametrize("head", [phone(2, core="cortex-a76"), phone(tokens=12)])
def test_unlike_work_is_listed_as_not_tested(release, head):
    release.run("head", head)
    report = release.decide("head", "base")
    assert report.verdict == "go"
    assert any(line.startswith("Instructions against the base") for line in report.not_tested)


def test_an_estimate_beyond_the_limit_needs_a_waiver(release):
    release.run("head", phone(1.05, tokens=12))
    release.policy('allow = ["inconclusive-limit", "unapplied-limit"]')
    report = release.decide("head", "base")
    assert (report.verdict, report.reasons[0].ids) == ("incomplete", [checks(report)[0].id])
