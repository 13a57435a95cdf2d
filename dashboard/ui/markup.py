"""HTML in which every string is text. Stored strings reach the page this way, never as Streamlit's Markdown."""

import re
from collections.abc import Iterable, Mapping
from urllib.parse import urlencode

import pandas as pd
import streamlit as st
from markupsafe import Markup, escape

from decodebench.support import text as shared_text
from decodebench.support.spreadsheet import to_csv

MOST_ROWS = 100  # on the page; the CSV has them all
STATES = {
    "pass": "no check failed",
    "near-tie": "passed; rounding decided a token",
    "fail": "the code under test is at fault",
    "error": "could not be measured",
    "skipped": "was not run",
}
# Control characters would vanish, and direction overrides would reorder the text around them.
_INVISIBLE = re.compile("[\x00-\x08\x0b-\x1f\x7f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def tag(name: str, /, *children: object, css: str | None = None, **attributes: object) -> Markup:
    """Children are escaped unless they are Markup. They may be lists or generators, and None is left out."""
    named = {"class": css} | {key.replace("_", "-"): value for key, value in attributes.items()}
    written = "".join(f' {key}="{_text(value)}"' for key, value in named.items() if value is not None)
    return Markup(f"<{name}{written}>{_text(children)}</{name}>")


def _text(child: object) -> str:
    if child is None or isinstance(child, Markup):
        return child or ""
    if isinstance(child, Iterable) and not isinstance(child, str):
        return "".join(map(_text, child))
    spelled_out = _INVISIBLE.sub(lambda found: ascii(found[0])[1:-1], str(child))
    return str(escape(spelled_out)).replace("\n", "&#10;")


def joined(separator: str, children: Iterable[object]) -> Markup:
    return Markup(_text(separator).join(map(_text, children)))


def write(*children: object) -> None:
    st.html(str(tag("div", *children, css="db")))


def url(page: str, /, **parameters: object) -> str:
    given = {name: value for name, value in parameters.items() if value is not None}
    return f"./{page}?{urlencode(given, doseq=True)}".removesuffix("?")


def link(address: str, *children: object, css: str | None = None, **attributes: object) -> Markup:
    return tag("a", *children, css=css, href=address, data_page=True, **attributes)


def cell_url(run: str, workload: str, target: str, **place: object) -> str:
    return url("cell", run=run, workload=workload, target=target, **place)


def command(text: str) -> Markup:
    """Text to paste, with a button that copies it."""
    return tag("span", tag("code", text, css="command"), tag("button", css="copy", aria_label="Copy", data_copies=True))


def symbol(state: str) -> str:
    return shared_text.MARKS[state][0]


def badge(state: str, text: str | None = None) -> Markup:
    return tag("span", f"{symbol(state)} {text or state}", css=f"badge {state}")


def legend(entries: Iterable[tuple[object, str]]) -> Markup:
    return tag("p", (tag("span", mark, " ", meaning) for mark, meaning in entries), css="legend")


def note(*children: object) -> None:
    write(tag("p", *children, css="note"))


def notice(*children: object, state: str = "error") -> None:
    write(tag("div", *children, css=f"notice {state}", role="status"))


def facts(pairs: Mapping[str, object]) -> Markup:
    return tag("dl", ((tag("dt", name), tag("dd", value)) for name, value in pairs.items() if value))


def grid(head: Iterable[object], rows: Iterable[object], name: str, css: str = "", above: object = None) -> Markup:
    """A table of ready-made cells. `above` is a row over its head."""
    header = tag("thead", above, tag("tr", (tag("th", each, scope="col") for each in head)))
    table = tag("table", header, tag("tbody", (tag("tr", row) for row in rows)), css=css, aria_label=name)
    return tag("div", table, css="scroll")


def table(frame: pd.DataFrame, name: str) -> None:
    """With its download. Markup values, such as links, go into the CSV as their text."""
    rows = [map(_entry, row) for row in frame.head(MOST_ROWS).itertuples(index=False)]
    write(grid(frame.columns, rows, name, "plain"))
    if len(frame) > MOST_ROWS:
        note(f"The first {MOST_ROWS} of {len(frame):,} rows. The CSV holds them all.")
    download(frame, name)


def records(rows: Iterable[Mapping[str, object]]) -> pd.DataFrame:
    """A frame that keeps Markup as Markup and whole numbers whole."""
    return pd.DataFrame(list(rows), dtype=object)


def download(frame: pd.DataFrame, name: str) -> None:
    def content() -> bytes:
        return to_csv(frame.astype(object).map(lambda value: value.striptags() if isinstance(value, Markup) else value))

    file = name.lower().replace(" ", "-")
    st.download_button(
        f"{name} as CSV",
        content,
        f"{file}.csv",
        "text/csv",
        on_click="ignore",
        type="tertiary",
        icon=":material/download:",
    )


def _entry(value: object) -> Markup:
    if pd.isna(value):
        return tag("td", "–")
    return tag("td", f"{value:.4g}" if isinstance(value, float) else value)


def optional_percent(share: float | None) -> str | None:
    return None if share is None else shared_text.percent(share)
