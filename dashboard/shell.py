"""What every page shares: the navigation, the style, and watching the store."""

import functools
import gc
import importlib
import itertools
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import streamlit as st
from rich.console import Console
from rich.progress import track

from decodebench.errors import UsageError
from decodebench.store import Damaged
from decodebench.support.text import command, counted

from .data.store_index import StoreIndex, index_of
from .data.timeline import Timeline
from .ui import charts
from .ui.controls import POLL_SECONDS, NothingToShow
from .ui.markup import notice, tag
from .views import cell, compare, failure_map, hunts, masks, overview, signoff, trends

Page = Callable[[Timeline], None]

# Title, path in the URL, and the function that draws it. The first is the home page.
PAGES: list[tuple[str, str, Page]] = [
    ("Overview", "", overview.show),
    ("Failure map", "failure-map", failure_map.show),
    ("Trends", "trends", trends.show),
    ("Cell", "cell", cell.show),
    ("Hunts", "hunts", hunts.show),
    ("Masks", "masks", masks.show),
    ("Compare", "compare", compare.show),
    ("Sign-off", "sign-off", signoff.show),
]
HERE = Path(__file__).parent
PRELOAD_SECONDS = 1.5
MANY_FILES = 50  # reading more than these gets a progress bar
MOST_NAMED = 10
SLOW_IMPORTS = ("scipy.stats", "asv.step_detect")  # which `decodebench.compare` puts off until it needs them


def prepare(store: Path) -> None:
    """Does the slow work of a first visit before the server starts."""

    def in_terminal(files: list[bytes]) -> Iterator[bytes]:
        yield from track(files, "Indexing runs", console=Console(stderr=True), disable=len(files) < MANY_FILES)

    timeline = index_of(store).timeline(in_terminal)
    if newest := timeline.newest:
        with suppress(Damaged):  # the page will say so
            timeline.shown_cells(newest)
            timeline.shown_cells(timeline.base_of(newest) or newest)
    for module in SLOW_IMPORTS:
        importlib.import_module(module)
    gc.freeze()  # the libraries stay for good, so the collector need not walk them during a request


def show(store: Path) -> None:
    st.set_page_config(layout="wide")
    pages = [
        st.Page(functools.partial(_frame, store, title, page), title=title, url_path=path, default=at == 0)
        for at, (title, path, page) in enumerate(PAGES)
    ]
    st.navigation(pages, position="top").run()


def _frame(store: Path, title: str, page: Page) -> None:
    st.set_page_config(page_title=f"{title} · decodebench")
    st.html(HERE / "style.css")
    index = index_of(store)
    with st.container(key="unseen"):
        st.html(f"<script>{(HERE / 'links.js').read_text()}</script>", unsafe_allow_javascript=True)
    first_visit = "timeline" not in st.session_state
    timeline = st.session_state["timeline"] = index.timeline(_on_page)
    with st.container(key="unseen-watch"):
        _watch(index)
    if timeline.problems:
        named = "; ".join(timeline.problems[:MOST_NAMED])
        if len(timeline.problems) > MOST_NAMED:
            named += f"; and {len(timeline.problems) - MOST_NAMED} more"
        notice(f"! {counted(len(timeline.problems), 'run file')} left out: {named}.")
    with st.container(key=f"page-{title}"):
        try:
            if timeline.heads or page is hunts.show:
                page(timeline)
            else:
                _empty(store)
        except (NothingToShow, Damaged, UsageError) as reason:
            notice(str(reason))
    if first_visit:
        with st.container(key="unseen-chart"):
            _preload_charts(itertools.count())


@st.fragment(run_every=POLL_SECONDS)
def _watch(index: StoreIndex) -> None:
    if index.timeline() is not st.session_state["timeline"]:
        st.rerun()


@st.fragment(run_every=PRELOAD_SECONDS)
def _preload_charts(ticks: Iterator[int]) -> None:
    """Not with the page itself: the browser would show nothing of it until Vega had loaded."""
    if next(ticks):
        charts.preload()


def _on_page(files: list[bytes]) -> Iterator[bytes]:
    if len(files) < MANY_FILES:
        yield from files
        return
    bar = st.progress(0.0)
    for done, file in enumerate(files):
        if done % MANY_FILES == 0:
            bar.progress(done / len(files), f"Indexing {len(files):,} runs, which is needed only once")
        yield file
    bar.empty()


def _empty(store: Path) -> None:
    st.header("No runs yet", anchor=False)
    notice("The store ", tag("code", store), " holds no run. Measure one, and it will appear here:", state="skipped")
    st.code(command("run", store=store), language=None, wrap_lines=True)
    st.text("Or look at a recorded history of real faults:")
    st.code("decodebench dashboard --example", language=None)
