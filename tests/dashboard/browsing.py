"""Serving the dashboard by its own command, and visiting it in Chromium."""

import csv
import os
import re
import socket
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from playwright.sync_api import expect

from decodebench.support import processes

PATIENCE_S = 120
COMMAND = [sys.executable, "-m", "decodebench", "dashboard"]

expect.set_options(timeout=PATIENCE_S * 1000)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def listens(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


@contextmanager
def serving(command, folder, port_option="--port", **environment):
    port = free_port()
    environment = os.environ | {"DECODEBENCH_CACHE": str(folder / "cache")} | environment
    process = processes.start([*command, port_option, str(port)], cwd=folder, env=environment)
    try:
        wait_until(lambda: process.poll() is not None or listens(port))
        assert process.poll() is None
        yield process, port
    finally:
        processes.kill(process)


@contextmanager
def visiting(browser, port, path=""):
    """A page that may ask nothing of any other server."""
    page = browser.new_page(viewport={"width": 1280, "height": 900})
    page.set_default_timeout(PATIENCE_S * 1000)
    elsewhere = []

    def refuse(route):
        elsewhere.append(route.request.url)
        route.abort()

    page.route(re.compile(rf"^https?://(?!127\.0\.0\.1:{port}/)"), refuse)
    try:
        page.goto(f"http://127.0.0.1:{port}/{path}")
        yield page
        assert not elsewhere
    finally:
        page.close()


def open_tab(page, title):
    page.get_by_test_id("stTopNavLink").filter(has_text=title).click()
    expect(page).to_have_title(f"{title} · decodebench")


def table(page, name):
    return page.get_by_role("table", name=name, exact=True)


def pick(page, label, option):
    page.get_by_role("combobox", name=label, exact=True).select_option(label=option)


def downloaded(page, name):
    with page.expect_download() as download:
        page.get_by_role("button", name=f"{name} as CSV").click()
    with Path(download.value.path()).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@contextmanager
def touring(browser, folder, *options):
    """Serves the folder's store, and gives a function that opens a path of it."""
    with serving([*COMMAND, *options], folder) as (_, port), visiting(browser, port) as page:

        def go(path):
            page.goto(f"http://127.0.0.1:{port}/{path}")
            return page

        yield go


def query(page):
    return parse_qs(urlsplit(page.url).query)


def banner(page):
    return page.get_by_role("status").first


def marks(page, chart, kind="symbol"):
    """The drawn marks of one kind in a chart, without its legend's."""
    return page.locator(f'[aria-label="{chart}"] .mark-{kind}.role-mark > *')
