"""A name means the same runs to compare, sign-off, export and the dashboard."""

import pytest

import decodebench
from dashboard.data.store_index import StoreIndex
from decodebench.compare import compare, side_named
from decodebench.errors import UsageError
from decodebench.schema import Remeasurement
from decodebench.store.names import runs_named
from decodebench.suite import load_suite
from decodebench.support.git import git
from tests.generated_release import SUITE, Release

REMEASURED = {"keep": lambda cell: False, "remeasurements": [Remeasurement(workload="w", target="t", base="", head="")]}


@pytest.fixture
def release(tmp_path, monkeypatch):
    monkeypatch.setenv("DECODEBENCH_CACHE", str(tmp_path / "cache"))
    return Release(tmp_path)


def ids(runs):
    return {run.id for run in runs}


def readers(release):
    """For each, the ids of the runs that it takes a name to mean."""
    runs, _ = release.store.runs()
    timeline = StoreIndex(release.store.folder).timeline()
    return {
        "compare": lambda name: ids(side_named(runs, name)),
        "signoff": lambda name: ids(run for run in release.decide(name).head.runs if run.named),
        "export": lambda name: set(decodebench.read_store(release.store.folder, runs=[name])["run"]),
        "dashboard": lambda name: ids(timeline.find(name).heads),
    }


def commit_and_tag(release, tag):
    git(release.folder, "init")
    git(release.folder, "-c", "user.name=t", "-c", "user.email=t@example.com", "commit", "--allow-empty", "-m", tag)
    git(release.folder, "tag", tag)


def switch_suite(release):
    release.file = release.folder / "other.toml"
    release.policy("", SUITE.replace("Once", "Twice"))


def test_every_reader_finds_the_same_runs(release):
    commit_and_tag(release, "v1")
    old = release.run("old")
    commit_and_tag(release, "v2")
    new = [release.run("new"), release.run("new", machine="other")]
    meanings = {"old": [old], "new": new, "v2": new, new[0].revision.commit[:8]: new, new[0].id: new[:1]}
    for reader, find in readers(release).items():
        for name, runs in meanings.items():
            assert find(name) == ids(runs), (reader, name)


@pytest.mark.parametrize(("name", "message"), [("twice", "fits several revisions"), ("absent", "no run has")])
def test_every_reader_refuses_a_name_for_two_states_of_the_code_or_none(release, name, message):
    release.run("twice", version="1")
    release.run("twice", version="2")
    refusing = readers(release)
    if name == "twice":  # a link that was pasted in between must hold still
        first = release.store.runs()[0][0].id
        assert refusing.pop("dashboard")(name) == {first}
    for find in refusing.values():
        with pytest.raises(UsageError, match=message):
            find(name)


def test_a_name_covers_several_suites_and_a_reader_of_one_revision_must_be_told_which(release):
    first, first_suite = release.run("1.0"), load_suite(release.file)
    switch_suite(release)
    second = release.run("1.0")
    find = readers(release)
    assert find["export"]("1.0") == find["dashboard"]("1.0") == {first.id, second.id}
    with pytest.raises(UsageError, match="fits several revisions"):  # both have the same cells
        compare([first], side_named([first, second], "1.0"))
    renamed = [cell.model_copy(update={"workload": cell.workload.upper()}) for cell in second.cells]
    both = side_named([first, second.model_copy(update={"cells": renamed})], "1.0")
    assert len(compare(both, both).cells) == len(first.cells) + len(second.cells)
    assert ids(release.decide("1.0").head.runs) == {second.id}
    assert ids(release.decide("1.0", suite=first_suite).head.runs) == {first.id}


def test_a_name_brings_the_remeasurements_of_its_own_revisions(release):
    run, own, other = release.run("1.0"), release.run("1.0", **REMEASURED), release.run("2.0", **REMEASURED)
    named = runs_named([run, own, other], run.id)
    assert (named.runs, named.remeasurements) == ([run], [own])
    assert side_named([run, own, other], run.id) == side_named([run, own, other], "1.0") == [run, own]
