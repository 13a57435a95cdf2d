"""From tokens alone, the rival that fits is the finding in reduced precision, and the cause in any."""

import numpy as np
import pytest

from decodebench.rivals.choices import Choices
from decodebench.rivals.contest import FALSE_ALARMS, GREEDY_RIVALS, LEANING, Standing, wins_at
from decodebench.rivals.feeding import Prompt, fed_otherwise
from decodebench.rivals.rescoring import rescored
from decodebench.rivals.searching import payout, searches
from decodebench.rivals.table import Rival
from decodebench.schema import Noise, Options, Row
from tests.judge.planting import roots, target, workload

PROMPTS = [[2, *np.random.default_rng(seed).integers(3, 250, 12).tolist()] for seed in range(8)]
SUITE = "".join(
    [
        workload("greedy", prompts=PROMPTS, tokens=14),
        workload("penalised", "repetition_penalty = 1.3", prompts=PROMPTS, tokens=14),
        "[timing]\nsamples = 0\n",
    ]
)


def run(project, name, fault, precision, more=""):
    text = SUITE + more + target(fault, precision=precision, settings={"tokens_only": True})
    return project.run(text, workloads=[name])[name, fault]


@pytest.mark.parametrize(
    ("fault", "name", "precision", "rival"),
    [
        ("stray-penalty", "greedy", "bf16", ("penalty", 1.2)),
        ("penalty-misses-prompt", "penalised", "int8", ("penalty-misses-prompt", 0)),
        ("position-off-by-one", "greedy", "fp32", ("positions-shifted", 1)),
        ("window", "greedy", "int8", ("window", 16)),
        ("samples", "greedy", "fp32", ("sampled", pytest.approx(0.7, abs=0.21))),
    ],
)
def test_a_fault_is_named(shared_project, fault, name, precision, rival):
    cell = run(shared_project, name, fault, precision)
    named = [each for each in cell.findings if each.fails and each.follows is None]
    assert named and all((each.evidence["rival"], each.evidence["size"]) == rival for each in named)
    assert roots(cell) == {"penalty-context" if fault == "penalty-misses-prompt" else "token-mismatch"}


def test_a_rival_fails_a_cell_whose_tokens_are_all_within_the_tolerance(shared_project):
    cell = run(shared_project, "greedy", "stray-penalty", "int8", "[tolerances]\nint8 = 500\n")
    assert (cell.checks["regret"], cell.checks["rivals"]) == ("passed", "failed")


@pytest.mark.parametrize("precision", ["bf16", "q4_k_m", "int4", "fp8"])
@pytest.mark.slow_after(2)
def test_a_sound_loop_passes_in_any_precision_that_it_declares(shared_project, precision):
    cell = run(shared_project, "penalised", "none", precision)
    assert cell.status == "pass" and cell.twin.noise.steps >= 60
    assert cell.regret.top1 == 1  # it does not round at all, which costs nothing against the checkpoint


def simulated(seed, penalty, noise=0.1, steps=300):
    """The winnings of each rival, where the target's logits have heavy-tailed noise."""
    random, tokens, rows = np.random.default_rng(seed), [], []
    for _ in range(steps):
        ids, scores = random.choice(600, 12, replace=False), 12 - np.sort(random.exponential(3, 12))
        rows.append(Row(top=list(zip(ids.tolist(), scores.tolist(), strict=True))))
        own = np.where(np.isin(ids, tokens), scores / penalty, scores) + noise / 2 * random.standard_t(4, 12)
        tokens.append(int(ids[own.argmax()]))
    choices, winnings = Choices.of(tokens, rows), {}
    for rival, its_choices in rescored(choices, [], Options()):
        (standing := Standing()).add_choices(choices, its_choices)
        winnings[rival] = standing.log_winnings(Noise(steps=300, gap=noise, worst=1, kl_divergence=0, regret=0))
    return winnings


@pytest.mark.parametrize("noise", [0.02, 0.2, 1.0])
def test_noise_alone_does_not_even_lean(noise):
    assert not any(wins_at(LEANING, simulated(seed, 1.0, noise).values(), GREEDY_RIVALS) for seed in range(8))


def test_a_small_penalty_wins():
    winnings = simulated(0, 1.05)
    assert wins_at(FALSE_ALARMS, winnings.values(), GREEDY_RIVALS) and max(winnings, key=winnings.get).size == 1.05


def test_a_choice_that_repeats_is_one_bet():
    declared = Choices.of([8] * 30, [Row(top=[(7, 5.0), (8, 3.0)])] * 30)
    (standing := Standing()).add_choices(declared, Choices.of([8] * 30, [Row(top=[(8, 5.0), (7, 3.0)])] * 30))
    assert (standing.wins, len(standing.disputes)) == (30, 1)


def test_the_risk_is_shared_among_no_fewer_rivals_than_there_are():
    options, choices = Options(repetition_penalty=1.07), Choices.of([8], [Row(top=[(8, 1.0)])])
    chat = Prompt([1, 5, 1, 6, 1, *range(10, 300)], True, [5, 6], [1, 2])
    count = len([*rescored(choices, [], options), *fed_otherwise(chat, 20), *searches(options)])
    assert count + 5 <= GREEDY_RIVALS  # with the overflow, and four rotary bases


def test_a_chat_without_its_system_message_keeps_bos_and_the_other_turns():
    fed = dict(fed_otherwise(Prompt([0, 1, 50, 2, 1, 60, 2, 1, 70], is_chat=True), 4))
    assert fed[Rival("no-system-prompt")] == {"fed": [0, 1, 60, 2, 1, 70]}


def noisy_results(random, count, likeliest):
    """Of a search whose choices go another way now and then."""
    return [[likeliest + int(random.random() < 0.15) for _ in range(8)] for _ in range(count)]


@pytest.mark.parametrize(("made_by", "least", "most"), [(0, 0, 1.2), (1, 5, 25)])
def test_a_bet_on_a_search_pays_only_if_the_results_are_its_own(made_by, least, most):
    random = np.random.default_rng(0)
    paid = [
        payout(*noisy_results(random, 1, made_by), noisy_results(random, 24, 0), noisy_results(random, 24, 1))
        for _ in range(200)
    ]
    assert least <= np.mean(paid) <= most


def test_the_twins_own_result_never_counts_for_a_rival():
    own = [1, 2, 3]
    assert payout(own, [own, *([4, at] for at in range(23))], [own] * 24) == 1
