"""For each pair of the example's revisions, Compare and Sign-off show what the commands say.

A browser would take an hour over them all, so the pages are drawn here without one.
"""

import functools
import json
import shlex

import pytest
import streamlit as st
from typer.testing import CliRunner

from dashboard.data.store_index import StoreIndex
from dashboard.ui import markup
from dashboard.ui.controls import NothingToShow
from dashboard.views import compare, signoff
from decodebench import cli
from decodebench.errors import UsageError
from decodebench.store import Store
from decodebench.support import processes
from decodebench.support.bundled import EXAMPLE

RUNS = [run for run in Store(EXAMPLE).runs()[0] if run.cells]
LABELLED = {run.revision.id for run in RUNS if run.label}
# As a user would type them: a label, or else the commit.
NAMES = list(
    dict.fromkeys(run.label or run.revision.commit for run in RUNS if run.label or run.revision.id not in LABELLED)
)
SOME = ["passing ids", "transformers 5.27.1", "v1.0", "v1.1-rc"]


class Query(dict):
    def get_all(self, name):
        return [self[name]]


class Drawn(Exception):
    """Ends a page with what it was about to show."""


def stop(*shown):
    raise Drawn(*shown)


@functools.cache
def timeline():
    return StoreIndex(EXAMPLE).timeline()


@pytest.fixture
def page(monkeypatch):
    """page(view, **query) gives what the view got from the store, or None where it shows a refusal."""
    monkeypatch.chdir(EXAMPLE)
    real = processes.run  # git is asked the same few things, thousands of times
    once = functools.cache(lambda words, cwd: real(words, cwd=cwd))
    monkeypatch.setattr(processes, "run", lambda words, cwd: once(tuple(words), cwd))
    monkeypatch.setattr(compare, "summary_of", stop)
    monkeypatch.setattr(signoff, "_watch", lambda question, answer, _: stop(answer.report, question.command))
    monkeypatch.setattr(markup.st, "html", lambda body: None)

    def draw(view, **query):
        monkeypatch.setattr(st, "query_params", Query(query))
        with pytest.raises((Drawn, NothingToShow, UsageError)) as ended:
            view.show(timeline())
        return ended.value.args if ended.type is Drawn else (None,)

    return draw


def command(*words):
    """What it prints with --json, or None if it refuses."""
    done = CliRunner().invoke(cli.app, [*words, "--store", str(EXAMPLE), "--json"])
    assert done.stdout or isinstance(done.exception, UsageError), done.exception
    return json.loads(done.stdout) if done.stdout else None


PAIRS = [pytest.param(head, SOME, id=head) for head in SOME]
PAIRS += [pytest.param(head, NAMES, id=f"{head}, against all", marks=pytest.mark.slow) for head in NAMES]


@pytest.mark.parametrize(("head", "bases"), PAIRS)
def test_compare(page, head, bases):
    for base in bases:
        (shown,) = page(compare, run=head, base=base)
        assert shown.model_dump(mode="json") == command("compare", base, head), base


@pytest.mark.parametrize(("head", "bases"), PAIRS)
def test_sign_off(page, head, bases):
    """With the command that the page offers, which names the suite where the command has no default."""
    verdicts = []
    for base in (None, *bases):
        shown, offered = page(signoff, run=head, **({"base": base} if base else {}))
        words = shlex.split(offered)[1:]
        assert words[:4] == ["signoff", head, "--base", base] if base else words[:2] == ["signoff", head]
        said = command(*words, "--no-record")
        assert (shown and shown.model_dump(mode="json")) == (said and said | {"trends": []}), base
        verdicts.append(said and said["verdict"])
    assert any(verdicts)
