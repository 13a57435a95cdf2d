"""verify on what transformers' Whisper gives: with and without timestamps, for one window and for several."""

import numpy as np
import pytest
import soundfile

import decodebench
from decodebench.measure.recorded.clips import Clip
from decodebench.measure.recorded.spelling import Search
from decodebench.suite.file import BUILT_IN

ENGLISH = {"language": "en", "max_new_tokens": 16}
FIRST_TIMESTAMP = 50364  # of whisper-tiny


@pytest.fixture(scope="module")
def heard(workers, timed, tmp_path_factory):
    """heard(seconds, **options) is the record of a clip, with both its tokens and its text."""
    folder = tmp_path_factory.mktemp("clips")

    def record(seconds, **options):
        random, length = np.random.default_rng(0), int(seconds * 16_000)
        pitch = np.repeat(random.uniform(0.05, 2, length // 800 + 1), 800)[:length]
        soundfile.write(path := folder / f"{seconds}.wav", 0.3 * np.sin(pitch.cumsum()), 16_000)
        samples = soundfile.read(path, dtype="float32")[0]
        return {"audio": path} | workers("torch")(
            "own_loop.py:transcript", folder=str(timed), samples=samples, options=options
        )

    return record


def status(model, record, key, **options):
    return decodebench.verify(model, {"audio": record["audio"], key: record[key]}, **options).status


@pytest.mark.parametrize("key", ["tokens", "text"])
@pytest.mark.parametrize(
    ("seconds", "unsaid", "said"),
    [
        (0.8, {}, ENGLISH | {"suppress_tokens": list(range(257, 316))}),
        (0.8, {"return_timestamps": True}, ENGLISH),
        (3.57, {"return_timestamps": True}, ENGLISH),
        (
            3.57,
            {},
            {"return_timestamps": True, "condition_on_prev_tokens": True, "task": "transcribe", "max_new_tokens": 16},
        ),
    ],
    ids=["plain", "timestamps", "long", "conditioned"],
)
def test_a_sound_transcript_passes_and_a_spoiled_one_fails(timed, heard, key, seconds, unsaid, said):
    record = heard(seconds, **said, **unsaid)
    whole = record[key]
    assert status(timed, record, key, **said) == "pass"
    middle, word = len(whole) // 2, "xyz" if key == "text" else [70, 71]
    spoiled = {"cut": whole[:middle], "added": whole + word, "changed": whole[:middle] + word + whole[middle + 2 :]}
    assert {how: status(timed, record | {key: each}, key, **said) for how, each in spoiled.items()} == dict.fromkeys(
        spoiled, "fail"
    )


def test_a_long_clip_is_refused_without_timestamps(timed, heard):
    with pytest.raises(decodebench.UsageError, match=r"records\[0\]"):
        status(timed, heard(3.57, return_timestamps=True), "text", return_timestamps=False)


@pytest.mark.slow
@pytest.mark.runtimes
def test_timestamps_and_windows_are_found_in_text_that_is_not_known_to_be_the_references(tmp_path, monkeypatch):
    parts = [soundfile.read(path) for path in sorted((BUILT_IN / "clips").glob("*.flac"))]
    rate, once = parts[0][1], np.concatenate([samples for samples, _ in parts])
    soundfile.write(tmp_path / "long.wav", np.resize(once, 40 * rate), rate)
    record = {"audio": tmp_path / "long.wav", "language": "en"}
    (expected,) = decodebench.verify("openai/whisper-tiny", record | {"tokens": []}).items
    monkeypatch.setattr(Clip, "_as_the_reference", lambda _: None)
    monkeypatch.setattr(Search, "start_from", lambda *_: None)
    cell = decodebench.verify("openai/whisper-tiny", record | {"text": expected.reference_text}, precision="int8")
    assert cell.status == "pass"
    # Text shows no times, so they are the int8 twin's, which may be a few ticks of 20 ms off.
    for found, token in zip(cell.items[0].tokens, expected.reference_tokens, strict=True):
        assert abs(found - token) <= (5 if token >= FIRST_TIMESTAMP else 0)
