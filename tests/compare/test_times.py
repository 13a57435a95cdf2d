"""What busy samples, reused times and a cell's own machine do to a verdict."""

import pytest

from decodebench.compare import compare
from decodebench.measure.latency import latency_of
from decodebench.schema import Machine, Samples
from tests.compare.test_compare import between, cell, evidence, run, timed
from tests.generated_release import Release, setting
from tests.generated_release import timed as taking


def marked(*processes):
    """Each process is a mapping from a sample's time to whether it was busy."""
    samples = [Samples(load_s=1, total_s=list(each), busy=list(each.values())) for each in processes]
    return cell(inputs_digest="in", latency=latency_of(samples))


def reused(origin):
    return origin.cells[0].model_copy(update={"reused_from": origin.id})


@pytest.fixture
def release(tmp_path):
    return Release(tmp_path)


@pytest.mark.parametrize(("busy", "verdicts"), [(False, ["slower", "faster"]), (True, ["inconclusive"] * 2)])
def test_busy_samples_give_no_verdict_on_either_side(busy, verdicts):
    slow = marked({3: busy}, {3.01: busy})
    changes = [between(timed(1, 1), slow).latency, between(slow, timed(1, 1)).latency]
    assert [change.verdict for change in changes] == verdicts
    assert all(("idle" in change.reason, change.interval is None) == (busy, busy) for change in changes)


def test_quiet_samples_decide_among_busy_ones():
    head = marked({3: False, 1: True, 1.1: True}, {3: False}, {9: True})
    change = between(timed(1, 1), head, marked({20: True})).latency
    assert (change.verdict, change.ratio, change.processes) == ("slower", pytest.approx(3), (2, 2))


def test_a_busy_mark_hides_no_gross_slowdown_and_remeasuring_settles_it():
    base, head = run("base", timed(1, 1)), run("head", marked({9: True}, {9: True}))
    assert (compare([base], [head]).regressed, compare([base], [head]).incomplete) == (False, True)
    assert compare([base], [head, evidence(base, head, 9)]).regressed
    assert not compare([base], [head, evidence(base, head, 1)]).incomplete


def test_copies_of_one_process_are_one_process():
    base, head = run("base", timed(1, 1)), run("head", timed(3))
    copies = [run("head", reused(head)) for _ in range(3)]
    for side in ([head, *copies], copies):
        change = compare([base], side).cells[0].latency
        assert (change.verdict, change.processes) == ("inconclusive", (2, 1))
    assert compare([base], [*copies, run("head", timed(3))]).regressed


def test_a_side_that_reused_the_others_time_has_not_been_timed():
    base = run("base", timed(1, 1.01))
    head, third = run("head", reused(base)), run("third", reused(base))
    for old, new in ((base, head), (head, base), (head, third)):
        change = compare([old], [new]).cells[0].latency
        assert (change.ratio, change.unsettled, "reused" in change.reason) == (None, True, True)
    change = compare([third], [head, run("head", timed(3, 3))]).cells[0].latency
    assert (change.verdict, change.processes) == ("slower", (2, 2))
    assert compare([base], [head, evidence(base, head, 1)]).cells[0].latency.verdict == "same"


@pytest.mark.parametrize(
    ("started_on", "timed_on", "verdict"), [("m", "node", "inconclusive"), ("laptop", "m", "slower")]
)
def test_times_are_compared_by_the_machine_that_took_them(started_on, timed_on, verdict):
    head = run("head", timed(3, 3).model_copy(update={"machine": Machine(id=timed_on)}), machine=started_on)
    assert compare([run("base", timed(1, 1))], [head]).cells[0].latency.verdict == verdict


@pytest.mark.parametrize(("seconds", "allowed", "settled"), [(1, "go", "go"), (3, "incomplete", "no-go")])
def test_a_written_limit_is_neither_met_nor_broken_by_busy_samples(release, seconds, allowed, settled):
    release.policy("limits = [{ max_latency_s = 2 }]")
    release.run("head", taking(seconds, seconds, busy=True))
    report = release.decide("head")
    assert (report.verdict, "idle" in report.reasons[0].fix) == ("incomplete", True)
    release.policy('allow = ["inconclusive-limit"]\nlimits = [{ max_latency_s = 2 }]')
    assert release.decide("head").verdict == allowed
    release.policy("limits = [{ max_latency_s = 2 }]")
    release.run("head", taking(seconds))
    assert release.decide("head").verdict == settled


@pytest.mark.parametrize(("seconds", "quiet_verdict"), [(1, "go"), (9, "no-go")])
@pytest.mark.parametrize("busy", [False, True])
def test_nor_is_a_written_ratio(release, seconds, quiet_verdict, busy):
    release.policy("limits = [{ max_latency_ratio = 3 }]")
    release.run("base", taking(1, 1))
    release.run("head", taking(seconds, seconds, busy=busy))
    assert release.decide("head", "base").verdict == ("incomplete" if busy else quiet_verdict)


def test_the_bases_own_times_meet_no_written_ratio_and_add_no_point_to_a_trend(release):
    base = release.run("base", taking(1, 1))
    release.run("head", taking(1, 1), setting(reused_from=base.id))
    report = release.decide("head", "base")
    assert (report.verdict, [point.median_s for point in report.trends[0].points]) == ("go", [1, None])
    release.policy("limits = [{ max_latency_ratio = 3 }]")
    assert release.decide("head", "base").verdict == "incomplete"


def test_reused_copies_do_not_outvote_a_slow_process(release):
    release.policy('allow = ["inconclusive-limit"]\nlimits = [{ max_latency_s = 2 }]')
    fast = release.run("head", taking(1))
    release.run("head", taking(3, 3))
    for _ in range(3):
        release.run("head", taking(1), setting(reused_from=fast.id))
    assert release.decide("head").verdict == "incomplete"


def test_a_limit_holds_on_each_machine_that_timed_a_cell(release):
    release.policy("limits = [{ max_latency_s = 2 }]")
    release.run("head", taking(1, 1))
    release.run("head", taking(3), setting(machine=Machine(id="node")))
    assert release.decide("head").verdict == "no-go"
