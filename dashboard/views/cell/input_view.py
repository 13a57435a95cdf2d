"""The Cell page's item: its texts, the prompt's tokens that a penalty missed, and the clip with its time line."""

import io

import numpy as np
import streamlit as st
from markupsafe import Markup
from scipy.io import wavfile

from decodebench.errors import UsageError
from decodebench.families.audio import pieces_of
from decodebench.schema import ItemResult, Speech
from decodebench.support.text import counted

from ...data.alignment import groups, mark_spaces, spell
from ...data.segments import SegmentTraces
from ...ui import markup
from ...ui.markup import tag, write

PLAYED_RATE = 16_000


def show(item: ItemResult, clip: bytes | None, segment: SegmentTraces | None, prompt: list[int | None]) -> None:
    title = "Messages" if item.messages else "Prompt"
    texts = {
        title: item.prompt_text,
        "Transcript": item.transcript,
        "Reference": item.reference_text,
        "Target": item.text,
    }
    spelled: dict[str, object] = {
        name: tag("span", text, css="verbatim") if text else tag("small", "no text")
        for name, text in texts.items()
        if text is not None
    }
    if segment and (missed := _missed_by_a_penalty(segment)):
        ids = [token for token in prompt if token is not None]
        if ids and segment.pieces.keys() >= set(ids):
            spelled[title] = tag("span", _marked(ids, missed, segment), css="verbatim")
        names = (tag("code", mark_spaces(spell([token], segment.pieces))) for token in missed)
        spelled["The penalty missed"] = markup.joined(" ", names)
    left, right = st.columns([2, 1]) if item.audio else (st.container(), st.container())
    with left:
        write(markup.facts(spelled))
    with right:
        seconds = _play(clip, item) if item.audio else None
    if item.segments:
        _time_line(item.segments, seconds)


def _missed_by_a_penalty(segment: SegmentTraces) -> list[int]:
    findings = (each for each in segment.findings if each.kind == "penalty-context")
    return [token for each in findings for token in each.evidence.get("tokens", ())]


def _marked(prompt: list[int], missed: list[int], segment: SegmentTraces) -> list[object]:
    """Token by token, since the text of a missed token may also stand inside another."""
    pieces = groups(prompt, segment.pieces)
    return [tag("mark", each.text, css="fail") if set(each.tokens) & set(missed) else each.text for each in pieces]


def _play(clip: bytes | None, item: ItemResult) -> float | None:
    """Returns its length, if it can be played."""
    if clip is None:
        markup.note(f"The clip {item.audio} is not beside the suite file, or has changed since this run.")
        return None
    try:
        # Browsers play fewer formats than a suite may hold.
        samples = np.concatenate(list(pieces_of(io.BytesIO(clip), item.id, PLAYED_RATE)))
    except UsageError:
        markup.note(f"The clip {item.audio} cannot be read as audio.")
        return None
    start, end = item.part_s or (0, None)
    played = samples[round(start * PLAYED_RATE) : end and round(end * PLAYED_RATE)]
    wave = io.BytesIO()  # given samples, Streamlit would raise them to full volume
    wavfile.write(wave, PLAYED_RATE, (played.clip(-1, 1) * np.iinfo(np.int16).max).astype(np.int16))
    st.audio(wave.getvalue(), format="audio/wav")
    return len(played) / PLAYED_RATE


def _time_line(segments: list[Speech], clip_s: float | None) -> None:
    length = max(clip_s or 0.0, *(each.end for each in segments), 0.01)

    def timed(each: Speech) -> str:
        return f"{each.start:.2f} to {each.end:.2f} s: {each.text}"

    def block(each: Speech) -> Markup:
        place = f"left: {each.start / length:.2%}; width: {max(each.end - each.start, 0) / length:.2%}"
        about = {"title": timed(each), "aria_label": timed(each), "data_plays_from": each.start}
        return tag("button", each.text, css="near-tie", style=place, disabled=clip_s is None or None, **about)

    hint = "Click a segment to play the clip from there" if clip_s else ""
    summary = tag("summary", f"{counted(len(segments), 'segment')} with their times")
    write(
        tag("div", map(block, segments), css="speech"),
        tag("p", (tag("span", each) for each in ("0 s", hint, f"{length:.1f} s")), css="note ends"),
        tag("details", summary, (tag("div", timed(each)) for each in segments)),
    )
