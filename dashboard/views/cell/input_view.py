"""The Cell page's item: its texts, the prompt's tokens that a penalty missed, and the clip with its time line."""

import io
import re

import numpy as np
import streamlit as st
from markupsafe import Markup

from decodebench.errors import UsageError
from decodebench.families.audio import pieces_of
from decodebench.schema import ItemResult, Speech
from decodebench.support.text import counted

from ...data.alignment import mark_spaces, spell
from ...data.segments import SegmentTraces
from ...ui import markup
from ...ui.markup import tag, write

PLAYED_RATE = 16_000


def show(item: ItemResult, clip: bytes | None, segment: SegmentTraces | None) -> None:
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
    if missed := _missed_by_a_penalty(segment):
        if item.prompt_text:
            spelled[title] = tag("span", _marked(item.prompt_text, missed), css="verbatim")
        spelled["The penalty missed"] = markup.joined(" ", (tag("code", mark_spaces(each)) for each in missed))
    left, right = st.columns([2, 1]) if item.audio else (st.container(), st.container())
    with left:
        write(markup.facts(spelled))
    with right:
        seconds = _play(clip, item) if item.audio else None
    if item.segments:
        _time_line(item.segments, seconds)


def _missed_by_a_penalty(segment: SegmentTraces | None) -> list[str]:
    if segment is None:
        return []
    findings = (each for each in segment.findings if each.kind == "penalty-context")
    return [spell([token], segment.pieces) for each in findings for token in each.evidence.get("tokens", ())]


def _marked(text: str, pieces: list[str]) -> list[object]:
    longest_first = sorted(filter(None, pieces), key=len, reverse=True)
    parts = re.split(f"({'|'.join(map(re.escape, longest_first))})", text)  # every second part is a match
    return [tag("mark", part, css="fail") if at % 2 else part for at, part in enumerate(parts)]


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
    st.audio(played, sample_rate=PLAYED_RATE)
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
