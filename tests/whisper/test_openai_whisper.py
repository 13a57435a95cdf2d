"""The timestamp rules and the long-form loop, held to openai-whisper's."""

import random

import pytest

from decodebench import environments
from decodebench.environments.workers import Worker
from decodebench.schema.long_form import LongForm, Seeker
from tests.conftest import INSIDE

pytestmark = pytest.mark.runtimes
FIRST, EARLIER_TEXT = 50364, 50361
THRESHOLDS = {"logprob_threshold": -1.0, "no_speech_threshold": 0.6}


@pytest.fixture(scope="module")
def theirs():
    with Worker(environments.ensure("openai-whisper"), threads=1) as worker:
        yield lambda task, **arguments: worker.task(f"{INSIDE / 'openai_whisper.py'}:{task}", **arguments)


def attempt(draw):
    """Ends on one timestamp, on two, or in the middle of speech."""
    times = sorted(draw.sample(range(FIRST + 1, FIRST + 1500), draw.randint(1, 4)))
    tokens = [FIRST]
    for time in times:
        tokens += [*draw.sample(range(1000, 5000), draw.randint(2, 40)), time, time]
    ending = draw.choice([tokens[:-1], tokens, [*tokens, 1000]])
    return ending, draw.choice([-0.3, -0.3, -1.5]), draw.choice([0.1, 0.1, 0.9])


def test_the_rules_ban_the_same_tokens(theirs):
    assert theirs("steps_with_other_bans", walks=10) == [0, 300]


@pytest.mark.parametrize("seed", range(8))
def test_the_loop_asks_for_the_same_windows_and_gives_the_same_times(theirs, seed):
    draw, follows, temperatures = random.Random(seed), seed % 4 > 0, [0.0, 0.2, 0.4]
    attempts = [attempt(draw) for _ in range(200)]
    sizes = {"window_frames": 3000, "frame_s": 0.01, "context": 448, "vocabulary": 51865}
    tokens = {"first_timestamp": FIRST, "prev_sot_token_id": EARLIER_TEXT, "start_token": 50258}
    rules = LongForm(**sizes, **tokens, **THRESHOLDS, temperatures=temperatures, condition_on_prev_tokens=follows)
    seeker, asked = Seeker(rules, 20_000, []), []
    while not seeker.done:
        own, *figures = attempts[len(asked)]
        asked.append([seeker.temperature, seeker.earlier_text[1:]])
        seeker.advance(own, seeker.decide(own, *figures))
    options = THRESHOLDS | {"temperature": temperatures, "condition_on_previous_text": follows}
    expected, times = theirs("transcribe", seconds=200, attempts=attempts, options=options)
    assert asked == [[temperature, prompt[-223:]] for temperature, prompt in expected]
    assert [[each.start, each.end] for each in seeker.speech] == [pytest.approx(each) for each in times]
