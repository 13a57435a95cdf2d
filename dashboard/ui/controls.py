"""Widgets whose only state is the URL, so that any view can be pasted into a bug report."""

from collections.abc import Iterable, Mapping

import streamlit as st

from decodebench.errors import UsageError

from ..data.timeline import Selection, Timeline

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
    _select(label, parameter, names, chosen.key if chosen else None, resets)
    return chosen


def choose_head(timeline: Timeline, label: str = "Run", resets: Iterable[str] = ()) -> Selection:
    """The `run` of the URL, or else the revision measured last."""
    if timeline.newest is None:
        raise NothingToShow(NO_CELLS)
    return choose_run(timeline, label, "run", timeline.newest, resets) or timeline.newest


def choose_several(label: str, parameter: str, options: Iterable[str], placeholder: str) -> list[str]:
    key, chosen = f"choices-{parameter}", list(dict.fromkeys(st.query_params.get_all(parameter)))
    st.session_state[key] = chosen
    offered = list(dict.fromkeys([*options, *chosen]))
    return st.multiselect(
        label, offered, key=key, placeholder=placeholder, on_change=_to_url, args=(key, parameter, ())
    )


def _select(label: str, parameter: str, names: dict[str, str], value: str | None, resets: Iterable[str]) -> None:
    key = f"choice-{parameter}"
    st.session_state[key] = value
    st.selectbox(
        label,
        list(names),
        format_func=lambda option: names.get(option, option),
        key=key,
        on_change=_to_url,
        args=(key, parameter, tuple(resets)),
    )


def _to_url(key: str, parameter: str, resets: tuple[str, ...]) -> None:
    kept = {name: st.query_params.get_all(name) for name in st.query_params if name not in (parameter, *resets)}
    value = st.session_state[key]
    st.query_params.from_dict(kept | ({parameter: value} if value else {}))


def choose_stretch(timeline: Timeline, width: int) -> range:
    """Positions of at most `width` revisions. The URL names the last, so that new runs do not move the view."""
    if not timeline.revisions:
        raise NothingToShow(NO_CELLS)
    keys = [revision.key for revision in timeline.revisions]
    ends = set(range(len(keys) - 1, -1, -width))
    if (named := st.query_params.get("until")) in keys:
        ends.add(keys.index(named))
    stretches = {keys[end]: range(max(0, end + 1 - width), end + 1) for end in sorted(ends, reverse=True)}
    names = {}
    for key, stretch in stretches.items():
        first, last = timeline.revisions[stretch[0]].name, timeline.revisions[stretch[-1]].name
        names[key] = first if first == last else f"{first} … {last}"
    return stretches[choose("Revisions", "until", names)]
