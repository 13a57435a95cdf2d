"""Latency verdicts on a simulated machine, and changes in simulated series."""

from collections import Counter

import numpy as np
import pytest

from decodebench.compare.alternation import Contest, Sample, run_contests
from decodebench.compare.changes import find_changes
from decodebench.compare.statistics import LOOKS, against_limit, memory_of, paired, time_of
from decodebench.errors import Fault
from decodebench.schema import Margins, TimedPair

WIDE = Margins(smallest_change=1.05, same_within=1.08)


class Process:
    batches = 1

    def __init__(self, machine, work):
        self.machine, self.work, self.speed = machine, work, None

    def start(self):
        machine = self.machine
        if self.speed is None:
            self.speed = self.work * np.exp(machine.random.normal(0, machine.spread)) * (1 if machine.alive else 1.08)
            machine.alive, machine.started, machine.time = machine.alive + 1, machine.started + 1, machine.time + 1
            machine.load = machine.random.uniform(1, 3)
        return Sample(1, 0, 1000)

    def decode(self, batch):
        machine = self.machine
        machine.load *= 1.005
        seconds = 0.1 * self.speed * machine.load * np.exp(machine.random.normal(0, 0.02))
        machine.time += seconds
        return Sample(seconds, seconds / machine.load, 500)

    def stop(self):
        self.machine.alive -= self.speed is not None
        self.speed = None


class Machine:
    """Each process has a speed of its own, the first of two is 8% slower, and the load wanders."""

    def __init__(self, seed, spread=0.034):
        self.random, self.spread = np.random.default_rng(seed), spread
        self.time, self.load, self.alive, self.started = 0.0, 1.0, 0, 0

    def pairs(self, ratio, earlier=(), cells=1, budget_s=1e6, limit=None):
        def is_settled(pairs):
            if limit:
                return against_limit(pairs, time_of, limit).keeps(limit) is not None
            return paired(pairs, cells).verdict() != "inconclusive"

        contest = Contest({"base": Process(self, 1), "head": Process(self, ratio)}, is_settled, list(earlier))
        run_contests([contest], budget_s, lambda: self.time)
        return contest.pairs[len(earlier) :]

    def verdicts(self, ratio, trials):
        return Counter(paired(self.pairs(ratio), 1).verdict() for _ in range(trials))


@pytest.mark.slow
def test_identical_code_is_rarely_called_slower_over_all_looks():
    verdicts = Machine(0).verdicts(1, 400)
    assert verdicts["slower"] <= 2
    assert verdicts["same"] >= 396


def test_a_noisy_machine_takes_longer_and_raises_no_more_alarms():
    assert Machine(1, spread=0.12).verdicts(1, 40)["slower"] == 0


@pytest.mark.parametrize(("ratio", "verdict"), [(1.05, "slower"), (1 / 1.05, "faster")])
def test_five_percent_is_caught(ratio, verdict):
    assert Machine(2).verdicts(ratio, 100)[verdict] >= 98


@pytest.mark.parametrize(("ratio", "keeps"), [(1, True), (1.2, False)])
def test_a_limit_is_settled_rightly_and_in_few_pairs(ratio, keeps):
    machine = Machine(8)
    trials = [machine.pairs(ratio, limit=1.1) for _ in range(100)]
    assert [against_limit(pairs, time_of, 1.1).keeps(1.1) for pairs in trials] == [keeps] * 100
    assert np.median(list(map(len, trials))) <= 8


def test_cells_that_share_workers_share_their_starts_and_one_that_fails_stops_no_other():
    machine = Machine(9)
    sides = {"base": Process(machine, 1), "head": Process(machine, 1)}

    class Failing(Process):
        def start(self):
            raise Fault("it does not load")

    broken = Contest(sides | {"head": Failing(machine, 1)}, lambda pairs: False)
    contests = [broken, *(Contest(sides, lambda pairs, count=count: len(pairs) == count) for count in (4, 6))]
    run_contests(contests, 1e6, lambda: machine.time)
    assert ([len(each.pairs) for each in contests], machine.started, machine.alive) == ([0, 4, 6], 12, 0)
    assert isinstance(broken.error, Fault)


def test_every_batch_is_timed_and_loading_counts_for_the_peak():
    machine = Machine(10, spread=0)

    class LateSlow(Process):
        batches = 20

        def start(self):
            return super().start()._replace(memory=1000 * self.work)

        def decode(self, batch):
            return Sample(self.work if batch >= 10 else 1, 0, 500)

    contest = Contest({"base": LateSlow(machine, 1), "head": LateSlow(machine, 3)}, bool)
    run_contests([contest], 1, lambda: machine.time)
    assert [np.exp(figure(contest.pairs[0])) for figure in (time_of, memory_of)] == pytest.approx([2, 3])


def test_a_verdict_stays_under_the_margins_that_it_was_reached_by():
    pairs = Machine(6, spread=0.001).pairs(1.04)
    assert (paired(pairs, 1).verdict(), paired(pairs, 1, WIDE).verdict(WIDE)) == ("slower", "same")


def test_a_few_samples_that_waited_for_a_core_do_not_blur_the_rest():
    random = np.random.default_rng(7)

    def side(name, work):
        cpu_s = 0.004 * work * np.exp(random.normal(0, 0.005, 40))
        return {f"{name}_s": list(cpu_s + 0.02 * (random.random(40) < 0.1)), f"{name}_cpu_s": list(cpu_s)}

    pairs = [TimedPair(first=first, **side("base", 1), **side("head", 1.05)) for first in ("base", "head") * 3]
    assert paired(pairs, 1).verdict() == "slower"
    blind = [pair.model_copy(update={"base_cpu_s": [], "head_cpu_s": []}) for pair in pairs]
    assert paired(blind, 1).verdict() == "inconclusive"


def test_start_order_is_balanced_and_its_bias_cancels():
    machine = Machine(3, spread=0.001)
    pairs = machine.pairs(1)
    assert Counter(pair.first for pair in pairs) == {"base": len(pairs) / 2, "head": len(pairs) / 2}
    assert paired(pairs, 1).ratio == pytest.approx(1, abs=0.02)
    assert (machine.started, machine.alive) == (2 * len(pairs), 0)


def test_the_budget_ends_an_attempt_and_the_next_carries_on():
    machine = Machine(4)
    first = machine.pairs(1.1, budget_s=1)
    assert (len(first), paired(first, 1).verdict()) == (1, "inconclusive")
    rest = machine.pairs(1.1, earlier=first)
    assert rest[0].first == "head"
    assert len(first + rest) in LOOKS
    assert paired(first + rest, 1).verdict() == "slower"
    assert machine.pairs(1.1, earlier=first + rest) == []


def test_times_rounded_to_a_schedulers_tick_do_not_hide_a_slowdown():
    random = np.random.default_rng(5)

    def ticks(mean):
        return list(0.004 * np.floor(mean + random.random(40)))

    pairs = [TimedPair(first=first, base_s=ticks(2), head_s=ticks(2.2)) for first in ("base", "head") * 8]
    assert paired(pairs, 1).verdict() == "slower"


def test_more_cells_need_more_evidence():
    needed = [sum(len(Machine(seed).pairs(1.1, cells=cells)) for seed in range(10)) for cells in (1, 60)]
    assert needed[0] < needed[1]


def noisy(levels, seed):
    return list(np.asarray(levels) * np.exp(np.random.default_rng(seed).normal(0, 0.02, len(levels))))


@pytest.mark.parametrize("seed", range(5))
class TestChanges:
    def test_noise_and_a_lone_outlier_are_no_change(self, seed):
        assert find_changes(noisy([1] * 50 + [2] + [1] * 50, seed)) == []

    def test_steps_are_placed_across_gaps(self, seed):
        values = noisy([1] * 30 + [1.3] * 30 + [1] * 30, seed)
        values[29], values[30] = None, float("nan")
        up, down = find_changes(values)
        assert [(each.kind, each.start, each.end) for each in (up, down)] == [("step", 28, 31), ("step", 59, 60)]
        assert (up.ratio, down.rose) == (pytest.approx(1.3, abs=0.04), False)

    def test_a_slope_too_slow_for_any_one_comparison_is_drift(self, seed):
        (drift,) = find_changes(noisy(np.linspace(1, 1.3, 150), seed))
        assert (drift.kind, drift.ratio) == ("drift", pytest.approx(1.3, abs=0.05))

    def test_a_step_within_a_drift_stays_a_step(self, seed):
        changes = find_changes(noisy(np.linspace(1, 1.3, 160) * np.repeat([1, 1.4], 80), seed))
        assert [each.kind for each in changes] == ["drift", "step", "drift"]
        assert changes[1].end == 80


def test_every_move_of_an_exact_figure_is_a_step():
    changes = find_changes([0, 0, None, 0.5, 0], noisy=False)
    assert [(each.start, each.end, each.ratio) for each in changes] == [(1, 3, None), (3, 4, 0)]


@pytest.mark.parametrize("values", [[], [None], [1, 2], [0] * 20, [3] * 20])
def test_short_and_constant_series_have_no_change(values):
    assert find_changes(values) == []


@pytest.mark.parametrize(("slow", "ends"), [([2.9, 3.1], [4, 6]), ([1.2, 3.1], []), ([1.5, 1.4], [])])
def test_a_gross_rise_that_ends_again_shows_in_a_short_series(slow, ends):
    assert [each.end for each in find_changes([1.1, 1.5, 1.1, 1.2, *slow, 1.5, 1.3])] == ends
