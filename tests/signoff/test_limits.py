"""Limits on accuracy and latency, on generated runs."""

import pytest

from tests.generated_release import Release, failing, hearing, on, setting, timed, waiver

ONE_WORD_WRONG = on("calls", "phone", hearing("en.wav", "the fairy leaves at noon"))
ONE_CHARACTER_WRONG = on("calls", "phone", hearing("zh.wav", "渡轮中午出去"))
ALL_WRONG = on("calls", "phone", hearing("en.wav", "thank you for watching"))
LOOSE = "min_word_accuracy_ratio = 0.5, max_wer_increase = 1"


@pytest.fixture
def release(tmp_path):
    return Release(tmp_path)


@pytest.mark.parametrize(
    ("limits", "edit", "verdict"),
    [
        ("", ALL_WRONG, "no-go"),
        ("{ max_wer_increase = 1 }", ALL_WRONG, "no-go"),
        ("{ min_word_accuracy_ratio = 0 }", ALL_WRONG, "no-go"),
        ("", ONE_WORD_WRONG, "incomplete"),
        ("", ONE_CHARACTER_WRONG, "incomplete"),
        ("{ max_wer_increase = 1 }", ONE_WORD_WRONG, "incomplete"),
        ("{ min_word_accuracy_ratio = 0.5 }", ONE_WORD_WRONG, "incomplete"),
        ("{ min_word_accuracy_ratio = 0.8, max_wer_increase = 0.2 }", ONE_WORD_WRONG, "go"),
        (f'{{ precision = "int8", {LOOSE} }}', ONE_WORD_WRONG, "go"),
        (f'{{ precision = "fp32", {LOOSE} }}', ONE_WORD_WRONG, "incomplete"),
        (f'{{ language = "zh", {LOOSE} }}', ONE_CHARACTER_WRONG, "go"),
        (f'{{ language = "Chinese", {LOOSE} }}', ONE_CHARACTER_WRONG, "go"),
        (f'{{ language = "zh", {LOOSE} }}', ONE_WORD_WRONG, "incomplete"),
        (f"{{ max_wer = 0.1, {LOOSE} }}", ONE_WORD_WRONG, "no-go"),
        (f'{{ max_wer = 0.1, {LOOSE} }}, {{ target = "phone", max_wer = 0.2 }}', ONE_WORD_WRONG, "go"),
        (
            f'{{ workload = "calls", max_wer = 0.1, {LOOSE} }}, {{ target = "phone", max_wer = 1 }}',
            ONE_WORD_WRONG,
            "no-go",
        ),
        ('{ language = "fr", max_wer = 0.1 }', setting(), "incomplete"),
        ('{ workload = "story", max_wer = 0.1 }', setting(), "incomplete"),
        ("{ max_latency_s = 2 }", setting(), "go"),
        ("{ max_latency_s = 0.5 }", setting(), "no-go"),
        ("{ max_latency_s = 1 }", setting(), "incomplete"),
        ("{ max_latency_s = 2 }", setting(latency=None), "incomplete"),
        ("{ max_latency_s = 2 }", timed(300, emulated=True), "incomplete"),
        ("", timed(300, 301, 302, emulated=True), "incomplete"),
        ("", timed(3, 3.01, 2.99), "no-go"),
        ("", timed(1.3, 1.31, 1.29), "go"),
        ("{ max_latency_ratio = 1.1 }", timed(1.3, 1.31, 1.29), "incomplete"),
        ("{ max_latency_ratio = 2 }", setting(), "go"),
    ],
)
def test_limits(release, limits, edit, verdict):
    release.policy(f"limits = [{limits}]")
    release.run("base")
    release.run("head", edit)
    assert release.decide("head", "base").verdict == verdict


def test_token_accuracy_is_a_limit_apart_from_the_findings(release):
    release.run("head", on("story", "phone", failing("near-tie")), setting(status="pass"))
    for floor, verdict in ((0.5, "go"), (0.51, "no-go")):
        release.policy(f"limits = [{{ min_token_accuracy = {floor} }}]")
        assert release.decide().verdict == verdict


def test_times_from_unlike_machines_are_never_compared(release):
    release.run("base")
    release.run("head", timed(2, 2.1, 1.9), machine="slower")
    report = release.decide("head", "base")
    assert (report.verdict, {each.change.ratio for each in report.latency}) == ("go", {None})
    assert any("unlike machines" in line for line in report.not_tested)
    release.policy("limits = [{ max_latency_ratio = 20 }]")
    assert release.decide("head", "base").verdict == "incomplete"
    release.policy('allow = ["unapplied-limit"]\nlimits = [{ max_latency_ratio = 20 }]')
    assert release.decide("head", "base").verdict == "go"


def test_a_far_slower_time_from_another_machine_asks_to_be_remeasured(release):
    release.run("base")
    release.run("head", timed(9), machine="other")
    report = release.decide("head", "base")
    assert (report.verdict, report.reasons[0].command.count("--remeasure")) == ("incomplete", 1)


def test_emulated_times_are_held_to_nothing(release):
    release.run("base", timed(1, 1.01, 0.99, emulated=True))
    release.run("head", timed(300, 301, 302, emulated=True))
    assert release.decide("head", "base").verdict == "go"


def test_a_written_limit_against_the_base_needs_a_base(release):
    release.policy("limits = [{ max_wer_increase = 0.1 }]")
    release.run()
    assert [reason.text for reason in release.decide().reasons] == [
        "max_wer_increase could not be applied: there is no base"
    ]


def test_a_broken_limit_outlasts_a_second_try_and_its_waiver_covers_no_worse_figure(release):
    release.run("1", ONE_WORD_WRONG)
    release.run("1")
    (reason,) = release.decide().reasons
    release.policy(waiver(*reason.ids))
    assert release.decide().verdict == "go"
    release.run("2", on("calls", "phone", hearing("en.wav", "the fairy lives at noon")))
    assert release.decide().verdict == "incomplete"
