"""Manifests, folders, prompts and audio, as users really have them."""

import json
import shutil

import numpy as np
import pytest
import soundfile

from decodebench.errors import UsageError
from decodebench.families.audio import read_audio
from decodebench.families.languages import falls_under
from decodebench.judge.accuracy import text_errors
from decodebench.suite import load_suite
from decodebench.suite.items import read_items

EXPECTED = [("a.wav", "Well, hello", "en"), ("录音 1.wav", "你好", "zh")]
CLEAN = 'audio,text,language\na.wav,"Well, hello",en\n录音 1.wav,你好,zh\n'


def items_of(project, name, content=None, key="inputs"):
    shutil.copy(project.folder / "b.wav", project.folder / "录音 1.wav")
    if content is not None:
        (project.folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_items(load_suite(project.write(f'[workloads.w]\nmodel = "whisper"\n{key} = "{name}"\n')), "w")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("clean.csv", CLEAN),
        ("EXCEL.CSV", "\ufeff" + CLEAN.replace("\n", "\r\n")),
        ("semicolons.csv", "Audio;Text;LANGUAGE\na.wav;Well, hello;en\n录音 1.wav;你好;zh\n"),
        ("title.csv", "Audio, March,\n\n" + CLEAN.replace("en\n", "en\n,,\n\n")),
        ("spaces.csv", 'audio, text, language\na.wav, "Well, hello", en\n录音 1.wav , 你好, zh'),
        ("voice.tsv", "client_id\tpath\tsentence\tlocale\n1\ta.wav\tWell, hello\ten\n2\t录音 1.wav\t你好\tzh\n"),
        ("metadata.csv", CLEAN.replace("audio,text", "file_name,transcription")),
        ("nemo.jsonl", "\n\n".join(json.dumps({"audio_filepath": a, "text": t, "lang": c}) for a, t, c in EXPECTED)),
    ],
)
def test_every_spelling_of_a_manifest_reads_alike(project, name, content):
    assert [(item.audio.name, item.transcript, item.language) for item in items_of(project, name, content)] == EXPECTED


def test_a_lone_quotation_mark_swallows_no_row_of_a_data_sets_tsv(project):
    items = items_of(project, "v.tsv", 'path\tsentence\na.wav\t"Stop, he said\nb.wav\tand left"\n')
    assert [item.transcript for item in items] == ['"Stop, he said', 'and left"']


def test_every_bad_row_is_reported_with_its_line(project):
    (project.folder / "text.wav").write_text("not sound")
    with pytest.raises(UsageError) as refusal:
        items_of(project, "m.csv", "audio,text\ngone.wav,x\na.wav,fine\n\n,y\ntext.wav,z\nb.wav,one, two\n")
    assert sorted(line.split(":")[0] for line in str(refusal.value).splitlines()) == [
        f"m.csv, line {n}" for n in (2, 5, 6, 7)
    ]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (CLEAN.encode("gbk"), "not UTF-8"),
        ("a.wav,hello\n", "no header row with an audio column"),
        ("audio,text\n", "found no clips"),
        ('audio,text\na.wav,"open\nb.wav,x\n', "line 2: unexpected end of data"),
        ("audio,text,text\na.wav,x,y\n", "two columns are named 'text'"),
    ],
)
def test_an_ambiguous_manifest_names_its_cause(project, content, words):
    with pytest.raises(UsageError, match=words):
        items_of(project, "m.csv", content)


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("m.tsv", 'path\tsentence\tlocale\na.wav\t"one\ntwo"\ten\n', "line 2: a quoted cell holds a tab or a line"),
        ("m.tsv", 'path\tsentence\tlocale\na.wav\t"one\ttwo"\t\n', "line 2: a quoted cell holds a tab or a line"),
        ("m.jsonl", '{"audio": "a.wav", "offset": 0.0}\n{"audio": "a.wav", "offset": -1}', "^m.jsonl, line 2: `offset"),
    ],
)
def test_a_row_that_would_be_misread_is_refused(project, name, content, words):
    with pytest.raises(UsageError, match=words):
        items_of(project, name, content)


@pytest.mark.parametrize(
    ("written", "wanted", "expected"),
    [
        ("zh-CN", "zh", True),
        ("Chinese", "ZH", True),
        ("zh_cn", "zh-CN", True),
        ("zh", "zh-CN", False),
        (None, "zh", False),
    ],
)
def test_a_language_is_known_by_any_of_its_names(written, wanted, expected):
    assert falls_under(written, wanted) == expected


def test_every_clip_that_cannot_be_decoded_is_named_with_its_line(project):
    for name in ("x.wav", "y.wav"):
        soundfile.write(project.folder / name, np.full(800, np.nan), 16_000, "FLOAT")
    (project.folder / "m.csv").write_text("audio\nx.wav\na.wav\ny.wav\n")
    with pytest.raises(UsageError, match=r"line 2: x.wav holds .*\nm.csv, line 4: y.wav holds"):
        project.run('[workloads.w]\nmodel = "whisper"\ninputs = "m.csv"')


def test_a_librispeech_folder_brings_its_transcripts(project):
    chapter = project.folder / "dev/19/198"
    chapter.mkdir(parents=True)
    soundfile.write(chapter / "19-198-0000.flac", np.zeros(800), 16_000)
    (chapter / "._19-198-0000.flac").write_text("left by macOS")
    (chapter / "19-198.trans.txt").write_text("19-198-0000 NORTH WIND\n")
    assert [(item.id, item.transcript) for item in items_of(project, "dev")] == [
        ("19/198/19-198-0000.flac", "NORTH WIND")
    ]


def test_prompts_come_from_text_or_json_lines(project):
    assert [item.prompt for item in items_of(project, "p.txt", "\ufeffOne\r\n\r\n Two\r\n", "prompts")] == [
        "One",
        " Two",
    ]
    lines = '{"Prompt": "a\\nb"}\n[2, 5]\n{"text": ""}\n'
    assert [item.prompt for item in items_of(project, "p.jsonl", lines, "prompts")] == ["a\nb", [2, 5], ""]


def test_a_clip_past_the_limit_is_refused_from_its_header(project):
    soundfile.write(project.folder / "long.wav", np.zeros(4000), 1)
    with pytest.raises(UsageError, match="over the limit of 3600 s"):
        items_of(project, "long.wav")


@pytest.mark.parametrize(
    ("name", "rate", "channels"), [("x.flac", 44_100, 2), ("x.wav", 8000, 1), ("x.ogg", 48_000, 3)]
)
def test_audio_of_any_rate_and_channel_count_becomes_the_same_signal(tmp_path, name, rate, channels):
    def tone(rate):
        return 0.5 * np.sin(2 * np.pi * 220 * np.arange(rate) / rate)

    soundfile.write(tmp_path / name, np.tile(tone(rate)[:, None], channels), rate)
    np.testing.assert_allclose(read_audio(tmp_path / name, 16_000)[500:-500], tone(16_000)[500:-500], atol=0.03)


def test_rows_keep_their_language_and_long_clips_are_decoded_in_windows(project):
    first, second = (soundfile.read(project.folder / name)[0] for name in ("a.wav", "b.wav"))
    soundfile.write(project.folder / "long.wav", np.concatenate([first, np.zeros(4000), second]), 16_000)
    soundfile.write(project.folder / "silence.wav", np.zeros(8000), 16_000)
    (project.folder / "m.csv").write_text(
        "audio,language\na.wav,\nb.wav,\nlong.wav,\na.wav,Chinese\nsilence.wav,en-US\n"
    )
    suite = '[workloads.w]\nmodel = "whisper"\ninputs = "m.csv"\ngenerate = { language = "en", max_new_tokens = 4 }\n'
    cell = project.run(suite, targets=["torch-cpu"])["w", "torch-cpu"]
    a, b, long, chinese, _ = cell.items
    assert cell.status == "pass"
    assert (long.tokens, len(long.traces)) == (a.tokens + b.tokens, 2)
    traces = [project.store.trace(item.traces[0]) for item in (a, chinese)]
    assert [trace.pieces[trace.prefix[1]] for trace in traces] == ["<|en|>", "<|zh|>"]


@pytest.mark.parametrize(
    ("transcript", "text", "expected"),
    [
        ("DON'T STOP THE FERRY", " Don’t stop, the fairy.", ("word", 1, 5)),
        ("甚至  出现  交易", "甚至出现交意。", ("character", 1, 6)),
        ("two words", "", ("word", 2, 2)),
    ],
)
def test_transcripts_are_scored_by_word_or_by_character(transcript, text, expected):
    counts = text_errors(transcript, text)
    assert (counts.unit, counts.errors, counts.length) == expected
