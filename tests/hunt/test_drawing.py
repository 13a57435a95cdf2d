"""The cases that a hunt draws. No worker is needed."""

from dataclasses import replace
from itertools import combinations

import pytest

from decodebench.errors import UsageError
from decodebench.families import seeded
from decodebench.hunt import run_hunt
from decodebench.hunt.contradictions import contradiction
from decodebench.hunt.dealing import Dealer
from decodebench.hunt.grounds import grounds_of, plan_hunt, shares_of
from decodebench.hunt.refusals import refused_options
from decodebench.hunt.small_models import small_suite
from decodebench.hunt.strategies import draw_trials, option_names
from decodebench.hunt.trials import Trial
from decodebench.store import Store
from decodebench.suite import load_suite


@pytest.fixture(scope="module")
def grounds():
    suite = small_suite()
    plan, _ = plan_hunt(suite, [], [], small=True)
    return [replace(ground, likely=list(range(3, 15))) for ground in grounds_of(suite, plan)]


def keys(ground, seed, count=30):
    return [trial.key for trial in Dealer(ground, seed).deal(count, ())]


def test_a_seed_decides_the_cases(grounds):
    assert keys(grounds[0], 1) == keys(grounds[0], 1) != keys(grounds[0], 2)


@pytest.mark.parametrize("which", [0, 1], ids=["opt", "whisper"])
def test_cases_are_distinct_and_valid_and_reach_every_option(grounds, which):
    trials = Dealer(grounds[which], 0).deal(250, ())
    assert len({trial.key for trial in trials}) == 250
    assert not any(map(contradiction, trials))
    assert {name for trial in trials for name in trial.written} - {"seed"} == option_names(grounds[which])


def test_values_are_aimed_at_their_edges(grounds):
    aimed = {"no_repeat_ngram_size", "min_new_tokens"}
    trials = draw_trials(grounds[0], 300, 0, option_names(grounds[0]) - aimed)
    widths = [(max(map(len, trial.inputs)), trial.options) for trial in trials]
    assert any(options.get("no_repeat_ngram_size", 0) >= width > 3 for width, options in widths)
    assert any(options.get("min_new_tokens") == options.get("max_new_tokens", 0) > 3 for _, options in widths)


def test_dealing_covers_more_triples_than_drawing(grounds):
    def triples(trials):
        return {each for trial in trials for each in combinations(sorted(trial.traits - {"seed", "max_new_tokens"}), 3)}

    assert len(triples(Dealer(grounds[0], 0).deal(100, ()))) > 1.5 * len(triples(draw_trials(grounds[0], 100, 0)))


def test_only_an_option_that_is_never_taken_counts_as_refused(grounds):
    def is_taken(trial):
        return "typical_p" not in trial.options and not {"num_beams", "repetition_penalty"} <= trial.traits

    assert refused_options(grounds[0], is_taken) == {"typical_p"}


def test_prompts_go_down_to_one_token_and_options_can_be_left_out(grounds):
    trials = Dealer(grounds[0], 0).deal(40, {"feed", "num_beams"})
    assert any("padding" in trial.traits and min(map(len, trial.inputs)) == 1 for trial in trials)
    assert not any({"feed", "num_beams"} & trial.traits for trial in trials)


@pytest.mark.parametrize(
    ("options", "mended"),
    [
        ({"min_new_tokens": 5}, {"min_new_tokens": 4}),
        ({"min_new_tokens": 4, "forced_eos_token_id": 2}, {"min_new_tokens": 3}),
        ({"forced_bos_token_id": 7, "suppress_tokens": [7]}, {"suppress_tokens": [8]}),
        ({"forced_eos_token_id": 2, "eos_token_id": [5]}, {"eos_token_id": [5, 2]}),
        ({"num_beams": 2, "num_return_sequences": 3}, {"num_beams": 3}),
        ({"num_beams": 2, "num_return_sequences": 3, "do_sample": True}, {"num_beams": None}),
        ({"no_repeat_ngram_size": 1, "max_new_tokens": 31}, {"max_new_tokens": 10}),
        ({"suppress_tokens": [99]}, {"suppress_tokens": [9]}),
    ],
)
def test_options_that_cannot_all_hold_are_told_from_those_that_can(grounds, options, mended):
    trial = Trial(grounds[0], [[4]], {"max_new_tokens": 4} | options)
    assert contradiction(trial) and not contradiction(trial.with_options(**mended))


def test_every_case_is_given_to_a_model(grounds):
    assert (shares_of(grounds, 2000), shares_of(grounds, 1)) == ([1455, 1818, 1909, 2000], [1, 1, 1, 1])


@pytest.mark.parametrize(
    ("suite", "choices", "words"),
    [
        (None, {"cases": 0}, "--cases must be"),
        (None, {"targets": ["torch-gpu"]}, "no target 'torch-gpu'"),
        (None, {"pins": ["onnxruntime==1.20.1"]}, "none of torch-cpu uses onnxruntime"),
        ("whole", {}, "would need an export"),
    ],
)
def test_a_hunt_that_would_show_nothing_is_refused(tmp_path, suite, choices, words):
    if suite:
        small = small_suite().file.parent
        (tmp_path / "suite.toml").write_text(
            f'models.m.source = "{small}/whisper"\nworkloads.w = {{ model = "m", inputs = "{small}/clips" }}\n'
            'targets.whole = { backend = "tflite-x86", graph = "generate" }'
        )
    with pytest.raises(UsageError, match=words):
        run_hunt(suite and load_suite(tmp_path / "suite.toml"), Store(tmp_path / "store"), **choices)


def test_long_cases_cross_the_window_and_the_change_of_rotary_factors(grounds):
    assert [ground.is_long for ground in grounds] == [False, False, True, True]
    cases = (trial.case() for trial in Dealer(grounds[3], 0).deal(20, ()))
    reached = [len(start.prompt) + start.options.max_new_tokens for case in cases for start in case.starts.values()]
    assert min(reached) < seeded.WINDOW < seeded.ROTARY_CHANGE < max(reached)
