"""The checks of timestamps, language and speech, on traces that are made up."""

import pytest

from decodebench.judge.checks.language import Language
from decodebench.judge.checks.reference import SameAsReference
from decodebench.judge.checks.speech import WholeSpeech
from decodebench.judge.checks.timestamps import Timestamps
from decodebench.judge.evidence import Evidence
from decodebench.schema import Conditions, LongForm, Options, Replay, Row, Trace

EOS, START, EN, DE, T = 500, 501, 502, 503, 1000
SIZES = {"window_frames": 3000, "frame_s": 0.01, "context": 448, "vocabulary": 2501}
RULES = LongForm(first_timestamp=T, max_initial_timestamp_index=50, start_token=START, **SIZES)
OPTIONS = Options(max_new_tokens=200, eos_token_id=[EOS])
PIECES = {token: f"Ġw{token}" for token in range(EOS)}


def words(tokens):
    return "".join(f" w{token}" for token in tokens if token < EOS)


def trace(tokens, **fields):
    return Trace(sequences=[[*tokens, EOS]], pieces=PIECES, text=words(tokens), **fields)


def evidence(own, expected, rules=RULES, prompt=(START, EN), replay=None, **fields):
    conditions = Conditions(options=OPTIONS, vocabulary=2501, has_prefix=True, long_form=rules, language_ids=[EN, DE])
    decodes = {"reference": [expected], "replayed": [Trace(replays=[replay] if replay else [])]}
    place = {"start_s": 0.0, "clip_s": 30.0, "frames": 3000} | fields
    return Evidence(own, conditions, list(prompt), decodes, item="clip", **place)


SOUND = [T, 1, 2, T + 100, T + 100, 3, T + 400]


@pytest.mark.parametrize(
    ("tokens", "words"),
    [
        (SOUND, None),
        ([T + 50, 1, T + 100, T + 120], None),
        ([1, 2, T + 100], "step 0 text comes without a start time"),
        ([T, 1, T + 100, 3, T + 400], "step 3 text comes without a start time"),
        ([T, T + 5, 1], "followed by another time"),
        ([T, 1, T + 100, T + 50, 3], "time goes back from 2.00 s to 1.00 s"),
        ([T + 5, 1, T + 5], "speech ends when it starts"),
        ([T + 51, 1, T + 100], "past max_initial_timestamp_index"),
    ],
)
def test_timestamps_are_paired_and_in_order(tokens, words):
    findings = Timestamps().judge(evidence(trace(tokens), trace(tokens))).findings
    assert [words in each.message for each in findings] == ([True] if words else [])


def test_a_time_past_the_end_fails_unless_the_reference_shares_it():
    late = trace([T, 1, T + 1400])
    alone, shared = (Timestamps().judge(evidence(late, other, clip_s=8.0)) for other in (trace(SOUND), late))
    assert "20.00 s past the end" in alone.findings[0].message
    assert (shared.findings, len(shared.notes)) == ([], 1)


@pytest.mark.parametrize(("regret", "fires"), [(0.0005, False), (2.0, True)])
def test_another_time_fails_by_its_regret(regret, fires):
    own = trace([T, 1, T + 300])
    rows = [Row(top=[(token, 0.0)]) for token in (T, 1, T + 100, EOS)]
    replay = Replay(tokens=own.sequences[0], regrets=[0, 0, regret, 0], rows=rows)
    findings = Timestamps().judge(evidence(own, trace([T, 1, T + 100]), replay=replay)).findings
    assert ["gives 6.00 s where the reference gives 2.00 s" in each.message for each in findings] == [True] * fires


@pytest.mark.parametrize(("lead", "token"), [(0.01, 13), (-0.01, 3)])
def test_a_narrow_lead_of_timestamps_together_is_a_small_regret_either_way(workers, lead, token):
    regret = workers("torch")("replays.py:regret_at_a_narrow_lead", lead=lead, token=token)
    assert regret == pytest.approx(0.01, abs=1e-3)


@pytest.mark.parametrize(("regret", "kinds"), [(0.0005, ["near-tie"]), (3.0, ["token-mismatch", "language-mismatch"])])
def test_another_language_fails_unless_it_is_tied(regret, kinds):
    own, expected = (trace([1, 2], prefix=[START, language]) for language in (DE, EN))
    replay = Replay(tokens=own.sequences[0], prefix=own.prefix, regrets=[0, 0, 0], language_regret=regret)
    seen = evidence(own, expected, None, (START, None), replay)
    assert [each.kind for check in (SameAsReference, Language) for each in check().judge(seen).findings] == kinds


SAID = list(range(30))
LOOPING = [*SAID[:5], *[7, 8, 9] * 10]


def speech(own, expected, rules=None, transcript=None):
    seen = evidence(trace(own), trace(expected), rules, transcript=transcript and words(transcript))
    outcome = WholeSpeech().judge_together(seen.conditions, [seen])
    return [each.kind for each in outcome.findings], " ".join(outcome.notes)


@pytest.mark.parametrize(
    ("own", "expected", "transcript", "kinds", "remark"),
    [
        (SAID, SAID, SAID, [], ""),
        ([*SAID[:10], *range(100, 110), *SAID[20:]], SAID, None, [], ""),
        (SAID[:27], SAID, None, [], ""),
        (LOOPING, SAID, None, ["repetition-loop"], ""),
        (LOOPING, LOOPING, None, [], "loops"),
        (LOOPING, LOOPING, LOOPING, [], ""),
        (SAID[:12], SAID, None, ["dropped-speech"], ""),
        ([*SAID[:5], *SAID[15:]], SAID, SAID, ["dropped-speech"], ""),
        (SAID, SAID[:12], None, ["invented-speech"], ""),
        (SAID, SAID[:12], SAID, [], ""),
        (SAID[:12], SAID, SAID[:12], [], ""),
        (SAID[:12], SAID[:12], SAID, [], "drops 18 words"),
        (SAID, SAID, SAID[:12], [], "invents 18 words"),
    ],
)
def test_loops_and_runs_of_words(own, expected, transcript, kinds, remark):
    found, notes = speech(own, expected, transcript=transcript)
    assert found == kinds
    assert remark in notes and bool(notes) == bool(remark)


def test_speech_that_is_left_to_the_next_window_is_not_dropped():
    expected = [T, *SAID[:12], T + 500, T + 500, *SAID[12:], T + 1400]
    assert speech(expected[:15], expected, RULES)[0] == speech(expected, expected[:15], RULES)[0] == []
    assert speech(expected[:14], expected, RULES)[0] == ["dropped-speech"]
