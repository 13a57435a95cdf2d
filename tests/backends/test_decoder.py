"""The NumPy decoder against the pinned transformers, on seeded random options and tiny random models."""

import random
from collections import Counter

import numpy as np
import pytest

from backends.decoder.options import Options
from backends.decoder.scores import draw, top_indices
from backends.decoder.search import Beams

WORDS = 24  # so few that EOS, bad words and repeats come up all the time


def random_case(seed, sampled=False):
    pick = random.Random(seed)
    whisper = seed % 3 == 0

    def sometimes(chance, value, otherwise):
        return value if pick.random() < chance else otherwise

    def words(most):
        return [pick.randrange(4, WORDS) for _ in range(pick.randint(1, most))]

    items, beams, most = pick.choice([1, 1, 2, 3]), pick.choice([1, 1, 2, 3, 5]), pick.randint(1, 9)
    if whisper:
        prompts, eos, pad = [[WORDS + 1, WORDS + 3, WORDS + 5, WORDS + 6]] * items, [WORDS], WORDS
    else:
        prompts, eos, pad = [[2, *words(6)][: pick.randint(1, 7)] for _ in range(items)], sorted(set(words(3))), 1
    options = {
        "max_new_tokens": most,
        "min_new_tokens": sometimes(0.3, pick.randint(0, most), 0),
        "eos_token_id": eos,
        "pad_token_id": pad,
        "num_beams": beams,
        "repetition_penalty": sometimes(0.4, pick.choice([0.8, 1.2, 2.0]), 1.0),
        "no_repeat_ngram_size": sometimes(0.4, pick.randint(1, 3), 0),
        "bad_words_ids": sometimes(0.4, [words(3) for _ in range(4)], []),
        # The tiny Whisper has lists of its own, so these are always given. OPT must not generate its padding.
        "suppress_tokens": [1, *sometimes(0.4, words(4), [])],
        "begin_suppress_tokens": words(4),
    }
    if pick.random() < 0.2 and eos[0] not in options["suppress_tokens"] + options["begin_suppress_tokens"]:
        options["forced_eos_token_id"] = eos[:1]
    if pick.random() < 0.3 and len(set(map(len, prompts))) == 1:
        options["forced_bos_token_id"] = 3
    if beams > 1:
        options["length_penalty"] = pick.choice([1.0, 1.0, 0.0, 0.6, 2.0, -1.0])
        options["early_stopping"] = pick.choice([False, True, "never"])
        options["num_return_sequences"] = pick.randint(1, beams)
        options["renormalize_logits"] = pick.random() < 0.2
    if sampled:
        options.update(do_sample=True, temperature=pick.choice([0.7, 1.0, 1.5]))
        options.update(top_k=pick.choice([0, 3, 10, 50]), top_p=pick.choice([1.0, 0.9, 0.5]))
    family = "whisper" if whisper else "opt"
    return {"family": family, "model_seed": seed % 8, "words": WORDS, "prompts": prompts, "options": options}


def through_eos(tokens, case):
    ends = [at for at, token in enumerate(tokens) if token in case["options"]["eos_token_id"]]
    return tokens[: ends[0] + 1] if ends else tokens


@pytest.mark.parametrize("first", range(0, 360, 40))
def test_tokens_equal_the_librarys(workers, first):
    for seed in range(first, first + 40):
        case = random_case(seed)
        # The library is wrong here: Whisper's generate() returns n copies of the best beam (see the next test).
        # Its generic beam search is sound, so that is what n-best is held to.
        generic = case["family"] == "whisper" and case["options"].get("num_return_sequences", 1) > 1
        result = workers("torch")("decoder_parity.py:both", case=case, generic=generic)
        theirs, scores = [through_eos(each, case) for each in result["theirs"]], result["their_scores"]
        if scores:
            # And here: where the rules allow fewer sequences than were asked for, it adds dummies scored near -1e9.
            theirs = [tokens for tokens, score in zip(theirs, scores, strict=True) if score > -1e6]
            scores = [score for score in scores if score > -1e6]
        assert result["ours"] == theirs, (seed, case)
        if scores:
            assert result["our_scores"] == pytest.approx(scores, rel=1e-3, abs=1e-4), (seed, case)


def test_whisper_n_best_differs_because_the_library_returns_copies(workers):
    case = random_case(0)
    case["prompts"] = case["prompts"][:1]
    case["options"].update(num_beams=3, num_return_sequences=3, max_new_tokens=6)
    result = workers("torch")("decoder_parity.py:both", case=case)
    assert len({tuple(each) for each in result["ours"]}) == 3
    assert [through_eos(each, case) for each in result["theirs"]] == result["ours"][:1] * 3


def test_sampling_draws_from_the_librarys_distributions(workers):
    compared = 0
    for seed in range(1000, 1060):
        case = random_case(seed, sampled=True)
        case["prompts"] = case["prompts"][:1]
        result = workers("torch")("decoder_parity.py:distributions", case=case)
        np.testing.assert_allclose(result["ours"], result["theirs"], atol=1e-4, err_msg=str((seed, case)))
        compared += len(result["ours"])
    assert compared > 200


def test_draws_follow_the_softmax_without_replacement():
    odds, generator = np.array([0.5, 0.3, 0.2, 0.0]), np.random.default_rng(0)
    with np.errstate(divide="ignore"):
        pairs = Counter(tuple(draw(np.log(odds), 2, generator)) for _ in range(6000))
    for (first, second), count in pairs.items():
        assert count / 6000 == pytest.approx(odds[first] * odds[second] / (1 - odds[first]), abs=0.02)
    assert len(pairs) == 6


@pytest.mark.parametrize("size", [1, 7, 500, 60_000])
def test_top_indices_equals_a_full_sort(size):
    scores = np.random.default_rng(size).normal(size=size).round(2).astype(np.float32)
    scores[::3] = -np.inf
    assert top_indices(scores, 9).tolist() == np.argsort(-scores, kind="stable")[:9].tolist()


def test_beams_stay_alive_when_every_eos_id_leads():
    beams = Beams(Options(max_new_tokens=5, eos_token_id=[0, 1, 2], num_beams=2), np.random.default_rng(0))
    beams.advance(np.log([[0.01, 0.01, 0.01, 0.5, 0.47]] * 2).astype(np.float32), 0)
    _, tokens = beams.advance(np.log([[0.3, 0.3, 0.3, 0.06, 0.04]] * 2).astype(np.float32), 1)
    assert tokens == [3, 3]
