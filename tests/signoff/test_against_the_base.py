"""Slips that would take a release out from under the limits that hold it to its base."""

import pytest

from decodebench.compare.sides import Sighting
from decodebench.judge.accuracy import scored_against
from decodebench.schema import Remeasurement, Samples, TimedPair
from decodebench.schema.cells import Draws, Regret
from decodebench.signoff.formats.html import as_html
from decodebench.signoff.formats.markdown import as_markdown
from decodebench.support import cache
from tests.generated_release import SUITE, Release, hearing, on, setting, timed, waiver

SEEING = setting(checks={"reference": "passed", "finite-scores": "passed"})
BLIND = setting(checks={"reference": "passed", "finite-scores": "unobservable"})


@pytest.fixture
def release(tmp_path):
    return Release(tmp_path)


def latency(**fields):
    return lambda cell: cell.model_copy(update={"latency": cell.latency.model_copy(update=fields)})


def lasting(*seconds):
    return latency(processes=[Samples(load_s=1, total_s=[each]) for each in seconds])


def items(edit):
    return lambda cell: cell.model_copy(update={"items": list(map(edit, cell.items))})


def against(release, base, head):
    release.run("base", *base)
    release.run("head", *head)
    return release.decide("head", "base")


def test_a_check_that_goes_blind_blocks_until_it_is_allowed(release):
    report = against(release, [SEEING], [BLIND])
    assert (report.verdict, [each.allowance for each in report.reasons]) == ("incomplete", ["lost-check"])
    assert "pass (1 check unobserved)" in as_markdown(report)
    assert "1 check unobserved" in as_html(report)
    release.policy('allow = ["lost-check"]')
    assert release.decide("head", "base").verdict == "go"


@pytest.mark.parametrize("base", [BLIND, setting()])
def test_a_check_that_the_base_did_not_make_is_no_loss(release, base):
    assert against(release, [base], [BLIND]).verdict == "go"


ONE_SLOW_SPELL = latency(processes=[Samples(load_s=1, total_s=[1.2, 3, 3])])
OTHER_INPUTS = setting(inputs_digest="other")


@pytest.mark.parametrize(
    ("head", "verdict"),
    [
        ([lasting(1.6)], "go"),
        ([ONE_SLOW_SPELL], "go"),
        ([lasting(1.7)], "incomplete"),
        ([lasting(30)], "incomplete"),
        ([lasting(1, 30, 900)], "go"),
        ([lasting(3, 30, 900)], "incomplete"),
        ([latency(forward_calls=21)], "go"),
        ([latency(forward_calls=40)], "incomplete"),
        ([setting(latency=None)], "incomplete"),
        ([latency(items=1)], "incomplete"),
        ([OTHER_INPUTS, lasting(9), latency(tokens=180)], "go"),
        ([OTHER_INPUTS, lasting(9)], "incomplete"),
    ],
)
def test_one_process_a_side(release, head, verdict):
    counts = latency(items=2, tokens=20, forward_calls=20)
    assert against(release, [lasting(1), counts], [lasting(1), counts, *head]).verdict == verdict


@pytest.mark.parametrize("edits", [[], [OTHER_INPUTS]])
@pytest.mark.parametrize(("seconds", "verdict"), [(0.03, "go"), (0.06, "incomplete")])
def test_a_few_milliseconds_raise_no_suspicion(release, edits, seconds, verdict):
    assert against(release, [timed(0.005)], [timed(seconds), *edits]).verdict == verdict


@pytest.mark.parametrize("seconds", [1, 1.5])
def test_a_slowdown_that_drift_could_explain_is_remarked_on(release, seconds):
    report = against(release, [timed(1)], [timed(seconds)])
    assert any("Looks slower" in line for line in report.remarks) == (seconds > 1)


def test_what_was_never_timed_is_merely_not_tested(release):
    assert against(release, [setting(latency=None)], [setting(latency=None)]).verdict == "go"


@pytest.mark.parametrize(
    ("ratio", "pairs", "wrong_output", "verdict"),
    [(1, 4, False, "go"), (5, 4, False, "no-go"), (1, 1, False, "incomplete"), (1, 4, True, "incomplete")],
)
def test_remeasuring_settles_a_suspected_slowdown(release, ratio, pairs, wrong_output, verdict):
    release.policy('allow = ["inconclusive-limit"]')
    base, head = release.run("base", timed(1)), release.run("head", timed(1), on("story", "server", timed(5)))
    (reason,) = release.decide("head", "base").reasons
    assert "--remeasure" in reason.command
    at = [(cell.workload, cell.target) for cell in head.cells].index(("story", "server"))
    attempt = Remeasurement(
        workload="story",
        target="server",
        base=Sighting(base, base.cells[at]).fingerprint,
        head=Sighting(head, head.cells[at]).fingerprint,
        pairs=[TimedPair(first=("base", "head")[n % 2], base_s=[1], head_s=[ratio + n / 1e4]) for n in range(pairs)],
        wrong_output=wrong_output,
    )
    release.run("head", keep=lambda cell: False, remeasurements=[attempt])
    assert release.decide("head", "base").verdict == verdict


@pytest.mark.parametrize(("old", "new"), [("server.", "cloud."), ("story =", "tale =")])
@pytest.mark.parametrize(("seconds", "verdict"), [(1, "go"), (9, "no-go")])
def test_a_renamed_cell_is_held_to_its_former_self(release, old, new, seconds, verdict):
    options = setting(options={"num_beams": 1}, inputs_digest="same")
    only_stories = [on(name, None, options) for name in ("story", "tale")]
    release.run("base", *only_stories)
    release.policy("", SUITE.replace(old, new))
    slow = timed(seconds, seconds * 1.01, seconds * 0.99)
    release.run("head", *only_stories, on("tale", None, slow), on(None, "cloud", slow))
    report = release.decide("head", "base")
    assert (report.verdict, len(report.latency)) == (verdict, 4)


@pytest.mark.parametrize(
    ("change", "verdict"),
    [
        ({"transcript": None, "text_errors": None, "reference_text_errors": None}, "incomplete"),
        ({"audio_sha256": "encoded again"}, "incomplete"),
        ({"language": None}, "go"),
    ],
)
def test_clips_that_can_no_longer_be_compared(release, change, verdict):
    edit = on("calls", None, items(lambda item: item.model_copy(update=change)))
    assert against(release, [], [edit]).verdict == verdict


def test_a_loss_in_doubt_says_how_many_clips_would_tell_and_can_only_be_waived(release):
    release.policy('allow = ["inconclusive-limit"]')
    report = against(release, [], [on("calls", "phone", hearing("en.wav", "the fairy leaves at noon", True))])
    (reason,) = report.reasons
    assert (report.verdict, reason.fix) == ("incomplete", "Add clips: about 6 like these would tell, and there are 1.")
    release.policy(waiver(*reason.ids))
    assert release.decide("head", "base").verdict == "go"


def saying(text, normaliser):
    def edit(item):
        spoken = item.model_copy(update={"transcript": "EIGHT OLD BOATS SAIL", "text": text, "reference_text": text})
        return scored_against(spoken, spoken.transcript, "en", normaliser) if item.id == "en.wav" else item

    return on("calls", "phone", items(edit))


@pytest.mark.parametrize(("text", "verdict"), [("8 old boats sail", "go"), ("8 old goats sail", "incomplete")])
def test_an_old_base_is_scored_again(release, text, verdict):
    report = against(release, [saying("8 old boats sail", "plain")], [saying(text, "whisper")])
    assert report.verdict == verdict
    (trend,) = (each for each in report.trends if (each.workload, each.target) == ("calls", "phone"))
    assert trend.points[0].error_rate == 0


@pytest.mark.parametrize(("text", "verdict"), [("8 old goats sail", "go"), ("8 cold goats sail", "no-go")])
def test_a_waiver_given_under_the_plain_normaliser_keeps_covering_its_text(release, text, verdict):
    released = cache.digest("calls", "phone", "max_wer", 0.1, "", "WER is 50.00%; the limit is 10%")[:12]
    release.policy('limits = [{ workload = "calls", max_wer = 0.1 }]\n' + waiver(released))
    release.run("head", saying(text, "whisper"))
    assert release.decide().verdict == verdict


def test_the_report_gives_the_figures_of_reduced_precision_and_sampled_cells(release):
    regret = Regret(tokens=99, top1=0.97, top1_interval=(0.9, 0.99), mean=0.012, mean_interval=(0, 0.03), worst=0.74)
    release.run("head", setting(regret=regret), on("story", "server", setting(draws=Draws(tokens=576))))
    report = release.decide()
    for page in (as_html(report), as_markdown(report).replace("\\", "")):
        assert page.count("top-1 agreement 97% (90% to 99%); mean regret 0.012 (0 to 0.03); worst regret 0.74") == 3
        assert "draws 576 tokens" in page
