"""Audio as teams record it."""

from pathlib import Path

import av
import numpy as np
import pytest
import soundfile
import soxr

from decodebench.errors import UsageError
from decodebench.families.audio import read_audio
from decodebench.families.sounds import digest_of, sound_of
from decodebench.suite import load_suite
from decodebench.suite.items import read_items

CODECS = {"m4a": "aac", "mp4": "aac", "webm": "libopus", "mp3": "libmp3lame", "flac": "flac", "wav": "pcm_s16le"}


def tone(rate, seconds=3):
    return (0.5 * np.sin(2 * np.pi * 220 * np.arange(rate * seconds) / rate)).astype(np.float32)


def encoded(path, **options):
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(CODECS[path.suffix[1:]], 48_000, layout="mono")
        frame = av.AudioFrame.from_ndarray(tone(48_000)[None], "flt", "mono")
        frame.sample_rate, frame.pts = 48_000, 0
        container.mux([*stream.encode(frame), *stream.encode()])
    return path


@pytest.mark.parametrize("suffix", CODECS)
def test_each_format_is_read_whole(tmp_path, suffix):
    samples = read_audio(encoded(tmp_path / f"x.{suffix}"), 16_000)
    assert len(samples) / 16_000 == pytest.approx(3, abs=0.05)
    np.testing.assert_allclose(samples[4000:40_000], tone(16_000)[4000:40_000], atol=0.06)


@pytest.mark.parametrize("suffix", CODECS)
def test_a_file_that_breaks_off_is_refused_by_name(tmp_path, suffix):
    path = encoded(tmp_path / f"cut.{suffix}", **{"movflags": "faststart"} if suffix == "m4a" else {})
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(UsageError, match=rf"cannot read cut\.{suffix}"):
        read_audio(path, 16_000)


def test_files_that_were_streamed_without_a_length_are_whole(tmp_path):
    assert len(read_audio(encoded(tmp_path / "x.mp3", write_xing="0"), 16_000)) >= 48_000
    wave = bytearray(encoded(tmp_path / "x.wav").read_bytes())
    data = wave.index(b"data") + 4
    wave[4:8] = wave[data : data + 4] = b"\xff" * 4
    (tmp_path / "x.wav").write_bytes(wave)
    assert len(read_audio(tmp_path / "x.wav", 16_000)) == 48_000


@pytest.mark.parametrize("between", [b"", b"TAG" + bytes(125)], ids=["ID3v2", "ID3v1"])
def test_mp3s_that_were_joined_are_read_whole(tmp_path, between):
    one = encoded(tmp_path / "one.mp3").read_bytes()
    (tmp_path / "two.mp3").write_bytes(one + between + one)
    assert len(read_audio(tmp_path / "two.mp3", 16_000)) / 16_000 == pytest.approx(6, abs=0.1)


def test_a_webm_with_a_pause_between_packets_is_read_whole(tmp_path):
    with av.open(str(encoded(tmp_path / "x.webm"))) as source, av.open(str(tmp_path / "paused.webm"), "w") as paused:
        stream = paused.add_stream("libopus", 48_000, layout="mono")
        for packet in (each for each in source.demux() if each.size):
            packet.pts = packet.dts = packet.pts + 1000 * (packet.pts > 1500)
            packet.stream = stream
            paused.mux(packet)
    assert len(read_audio(tmp_path / "paused.webm", 16_000)) / 16_000 == pytest.approx(3, abs=0.05)


def test_a_streamed_vbr_mp3_is_whole(speech):
    assert len(read_audio(speech.parent / "cases/streamed-vbr.mp3", 16_000)) / 16_000 == pytest.approx(8.8, abs=0.06)


def test_a_playlist_leads_to_no_other_file(tmp_path):
    encoded(tmp_path / "x.wav")
    (tmp_path / "list.wav").write_text("ffconcat version 1.0\nfile x.wav\n")
    with pytest.raises(UsageError, match=r"cannot read list\.wav"):
        read_audio(tmp_path / "list.wav", 16_000)


@pytest.mark.parametrize(("rate", "channels"), [(16_000, 1), (44_100, 2), (8000, 3)])
@pytest.mark.parametrize(
    "kind",
    [
        "wav PCM_16",
        "wav PCM_24",
        "wav PCM_32",
        "wav PCM_U8",
        "wav FLOAT",
        "wav DOUBLE",
        "wav ULAW",
        "flac PCM_16",
        "flac PCM_24",
        "aiff PCM_16",
        "au PCM_16",
        "caf PCM_16",
        "w64 PCM_16",
        "nist PCM_16",
        "rf64 PCM_16",
    ],
)
def test_lossless_files_give_the_very_samples_that_stored_runs_were_made_from(tmp_path, kind, rate, channels):
    suffix, subtype = kind.split()
    path = tmp_path / f"x.{suffix}"
    soundfile.write(path, np.random.default_rng(0).uniform(-0.9, 0.9, (20_001, channels)), rate, subtype)
    mono = soundfile.read(path, dtype="float32", always_2d=True)[0].mean(1)
    np.testing.assert_array_equal(
        read_audio(path, 16_000), mono if rate == 16_000 else soxr.resample(mono, rate, 16_000)
    )


def items_of(folder: Path, rows):
    soundfile.write(folder / "x.wav", tone(16_000), 16_000, "FLOAT")
    (folder / "m.csv").write_text(rows)
    (folder / "s.toml").write_text('models.m.source = "m"\nworkloads.w = { model = "m", inputs = "m.csv" }\n')
    return read_items(load_suite(folder / "s.toml"), "w")


def test_offset_and_duration_select_a_part(tmp_path):
    rows = "audio;Offset;Duration\nx.wav;1,5;0,5\nx.wav;2;\nx.wav;0;1\nx.wav;;1\nx.wav;0;2,99\nx.wav;;2,6\nx.wav;;n/a\n"
    items = items_of(tmp_path, rows)
    assert [item.part_s for item in items] == [(1.5, 2), (2, None), (0, 1), (0, 1), None, None, None]
    assert [item.id for item in items[:3]] == ["x.wav@1.5", "x.wav@2", "x.wav@0"]
    np.testing.assert_array_equal(sound_of(items[0], 16_000, tmp_path).read(), tone(16_000)[24_000:32_000])
    assert sound_of(items[1], 16_000, tmp_path).length == 16_000
    assert len(set(map(digest_of, items))) == 4


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ("soon,1", "`offset` should be a number"),
        ("1,-1", "`duration` should be"),
        ("1,4000", "over the limit"),
        ("2.5,1", "lead past its end"),
        ("9,", "lead past its end"),
    ],
)
def test_a_part_that_cannot_be_had_is_refused(tmp_path, row, words):
    with pytest.raises(UsageError, match=words):
        sound_of(items_of(tmp_path, f"audio,offset,duration\nx.wav,{row}\n")[0], 16_000, tmp_path)
