"""Select boxes whose only state is the URL, so that any view can be pasted into a bug report.

Only the browser writes the URL, in links.js. Streamlit's own boxes go through the server, where a choice can cross a
timed refresh that still carries the old URL.
"""

from collections.abc import Iterable, Mapping
from urllib.parse import urlencode

import streamlit as st
from markupsafe import Markup

from decodebench.errors import UsageError
from decodebench.support.validation import suggest

from ..data.timeline import Selection, Timeline
from .markup import link, tag, write

POLL_SECONDS = 3  # how often an open page looks for changes
NO_CELLS = "This store holds no measured cells yet. They appear here after “decodebench run”."


class NothingToShow(Exception):
    """Ends a page with its message."""


def choose(
    label: str, parameter: str, options: Iterable[str], default: str | None = None, resets: Iterable[str] = ()
) -> str:
    """`options` may map values to their names. `resets` lists the parameters that depend on this one."""
    names = dict(options) if isinstance(options, Mapping) else {option: option for option in options}
    value = st.query_params.get(parameter, next(iter(names)) if default is None else default)
    _select(label, parameter, names, value if value in names else None, resets)
    if value not in names:
        raise NothingToShow(f"There is no {parameter} “{value}” here. Choose another.")
    return value


def choose_run(
    timeline: Timeline, label: str, parameter: str, default: Selection | None, resets: Iterable[str] = ()
) -> Selection | None:
    """None only where there is no default and nothing is chosen. A name that fits no run ends the page."""
    names = {key: selection.name for key, selection in timeline.selections.items()}
    try:
        chosen = timeline.find(st.query_params[parameter]) if parameter in st.query_params else default
    except UsageError as error:
        _select(label, parameter, names, None, resets)
        raise NothingToShow(f"In this store, {error}. Choose another.") from None
    if chosen:
        names.setdefault(chosen.key, chosen.name)
    _select(label, parameter, names, chosen.key if chosen else None, resets)
    return chosen


def choose_name(
    label: str, parameter: str, names: dict[str, str], default: str, resets: Iterable[str] = ()
) -> str | None:
    """The name in the URL, whether or not it is among `names`. None if there is none, which `default` describes."""
    written = st.query_params.get(parameter, "")
    _select(label, parameter, {"": default, **names, written: names.get(written, written or default)}, written, resets)
    return written or None


def choose_head(timeline: Timeline, label: str = "Run", resets: Iterable[str] = ()) -> Selection:
    """The `run` of the URL, or else the revision measured last."""
    if timeline.newest is None:
        raise NothingToShow(NO_CELLS)
    return choose_run(timeline, label, "run", timeline.newest, resets) or timeline.newest


def choose_several(
    label: str, parameter: str, options: Iterable[str], placeholder: str, resets: Iterable[str] = ()
) -> list[str]:
    """None chosen stands for all. A name that is not among `options` ends the page."""
    known, view = list(options), current_view()
    chosen = list(dict.fromkeys(view.get(parameter, ())))

    def chip(name: str) -> Markup:
        kept = {key: values for key, values in view.items() if key not in resets}
        others = urlencode(kept | {parameter: [each for each in chosen if each != name]}, doseq=True)
        return link(f"?{others}", name, " ×", css="badge skipped", aria_label=f"Remove {name}")

    names = {name: name for name in known if name not in chosen}
    box = _box(label, parameter, names, None, resets, "Add another" if chosen else placeholder, adds=True)
    write(box, tag("p", map(chip, chosen), css="chips") if chosen else None)
    for name in (name for name in chosen if name not in known):
        raise NothingToShow(f"There is no {parameter} “{name}” here; {suggest(name, known)}")
    return chosen


def current_view() -> dict[str, list[str]]:
    return {name: st.query_params.get_all(name) for name in st.query_params}


def _select(label: str, parameter: str, names: dict[str, str], value: str | None, resets: Iterable[str]) -> None:
    write(_box(label, parameter, names, value, resets, "Choose one"))


def _box(
    label: str,
    parameter: str,
    names: dict[str, str],
    value: str | None,
    resets: Iterable[str],
    placeholder: str,
    adds: bool = False,
) -> Markup:
    options = [tag("option", name, value=key, selected=key == value or None) for key, name in names.items()]
    if value is None:
        options.insert(0, tag("option", placeholder, value="", selected=True, disabled=True))
    box = tag(
        "select",
        options,
        aria_label=label,
        data_parameter=parameter,
        data_resets=" ".join(resets),
        data_adds=adds or None,
    )
    return tag("label", tag("span", label), box, css="choice")


def choose_stretches(timeline: Timeline, width: int) -> list[range]:
    """The last `width` revisions of each history, or those of one history up to the revision that the URL names."""
    if not timeline.revisions:
        raise NothingToShow(NO_CELLS)

    def up_to(end: int) -> range:
        return range(max(timeline.history_at(end).positions.start, end + 1 - width), end + 1)

    ends = {end for history in timeline.histories for end in history.positions[::-width]}
    named, problem = None, None
    try:
        named = timeline.find(st.query_params["until"]).position if "until" in st.query_params else None
    except UsageError as error:
        problem = f"In this store, {error}. Choose another."
    names = {"": "The latest of each history" if len(timeline.histories) > 1 else "The latest"}
    for end in sorted(ends if named is None else {*ends, named}, reverse=True):
        first, last = (timeline.revisions[at] for at in (up_to(end).start, end))
        names[last.key] = last.name if first is last else f"{first.name} … {last.name}"
    _select("Revisions", "until", names, "" if named is None else timeline.revisions[named].key, ())
    if problem:
        raise NothingToShow(problem)
    return [up_to(history.positions[-1]) for history in timeline.histories] if named is None else [up_to(named)]
