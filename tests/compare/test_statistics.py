"""Latency verdicts on a simulated machine, and changes in simulated series."""

from collections import Counter
from contextlib import contextmanager
from functools import partial

import numpy as np
import pytest

from decodebench.compare.alternation import Sample, further_pairs
from decodebench.compare.changes import find_changes
from decodebench.compare.statistics import LOOKS, paired
from decodebench.schema import Margins, TimedPair


class Machine:
    """Each process has a speed of its own, the first of two is 8% slower, and the load wanders."""

    def __init__(self, seed, spread=0.034):
        self.random, self.spread = np.random.default_rng(seed), spread
        self.time, self.load, self.alive, self.started = 0.0, 1.0, 0, 0

    @contextmanager
    def process(self, work):
        speed = work * np.exp(self.random.normal(0, self.spread)) * (1 if self.alive else 1.08)
        self.alive, self.started, self.time = self.alive + 1, self.started + 1, self.time + 1
        self.load = self.random.uniform(1, 3)

        def sample():
            self.load *= 1.005
            seconds = 0.1 * speed * self.load * np.exp(self.random.normal(0, 0.02))
            self.time += seconds
            return Sample(seconds, seconds / self.load)

        yield sample
        self.alive -= 1

    def pairs(self, ratio, earlier=(), cells=1, budget_s=1e6):
        sides = {"base": partial(self.process, 1), "head": partial(self.process, ratio)}
        return list(further_pairs(sides, earlier, cells, budget_s, lambda: self.time))

    def verdicts(self, ratio, trials):
        return Counter(paired(self.pairs(ratio), 1).verdict for _ in range(trials))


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


def test_a_verdict_stays_under_the_margins_that_it_was_reached_by():
    pairs = Machine(6, spread=0.001).pairs(1.04)
    assert (paired(pairs, 1).verdict, paired(pairs, 1, Margins()).verdict) == ("slower", "same")


def test_a_few_samples_that_waited_for_a_core_do_not_blur_the_rest():
    random = np.random.default_rng(7)

    def side(name, work):
        cpu_s = 0.004 * work * np.exp(random.normal(0, 0.005, 40))
        return {f"{name}_s": list(cpu_s + 0.02 * (random.random(40) < 0.1)), f"{name}_cpu_s": list(cpu_s)}

    pairs = [TimedPair(first=first, **side("base", 1), **side("head", 1.05)) for first in ("base", "head") * 3]
    assert paired(pairs, 1).verdict == "slower"
    blind = [pair.model_copy(update={"base_cpu_s": [], "head_cpu_s": []}) for pair in pairs]
    assert paired(blind, 1).verdict == "inconclusive"


def test_start_order_is_balanced_and_its_bias_cancels():
    machine = Machine(3, spread=0.001)
    pairs = machine.pairs(1)
    assert Counter(pair.first for pair in pairs) == {"base": len(pairs) / 2, "head": len(pairs) / 2}
    assert paired(pairs, 1).ratio == pytest.approx(1, abs=0.02)
    assert (machine.started, machine.alive) == (2 * len(pairs), 0)


def test_the_budget_ends_an_attempt_and_the_next_carries_on():
    machine = Machine(4)
    first = machine.pairs(1.1, budget_s=1)
    assert (len(first), paired(first, 1).verdict) == (1, "inconclusive")
    rest = machine.pairs(1.1, earlier=first)
    assert rest[0].first == "head"
    assert len(first + rest) in LOOKS
    assert paired(first + rest, 1).verdict == "slower"
    assert machine.pairs(1.1, earlier=first + rest) == []


def test_times_rounded_to_a_schedulers_tick_do_not_hide_a_slowdown():
    random = np.random.default_rng(5)

    def ticks(mean):
        return list(0.004 * np.floor(mean + random.random(40)))

    pairs = [TimedPair(first=first, base_s=ticks(2), head_s=ticks(2.2)) for first in ("base", "head") * 8]
    assert paired(pairs, 1).verdict == "slower"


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
