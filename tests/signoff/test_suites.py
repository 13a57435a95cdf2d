"""Every suite that was run under a release's name counts, and a name means what git says it does."""

import json
from xml.etree import ElementTree

import pytest

from dashboard.data.signoff_evidence import report_on
from dashboard.data.store_index import StoreIndex
from decodebench import load_suite, sign_off
from decodebench.signoff.formats import FILES
from tests.generated_release import SUITE, Release, failing, waiver
from tests.repositories import commit, git

SMOKE = SUITE.replace("Once", "Twice")


@pytest.fixture
def release(tmp_path, monkeypatch):
    monkeypatch.setenv("DECODEBENCH_CACHE", str(tmp_path / "cache"))
    release = Release(tmp_path)
    (tmp_path / "smoke.toml").write_text(SMOKE)
    commit(tmp_path, {".gitignore": "store\ncache\n", "code.py": "one"})
    return release


def run_smoke(release, label, *edits):
    main, release.file = release.file, release.folder / "smoke.toml"
    run = release.run(label, *edits, version="1")
    release.file = main
    return run


def verdicts(report):
    return {each.suite: each.verdict for each in report.suites}


def why(report):
    return " | ".join(reason.headline for reason in report.reasons)


def test_the_worst_suite_rules_under_every_name_and_in_every_format(release):
    release.run("rc", failing(), version="1")
    git(release.folder, "tag", "v1")
    smoke = run_smoke(release, "rc")
    timeline = StoreIndex(release.store.folder).timeline()
    for name in (None, "rc", "v1", smoke.id, smoke.revision.commit[:8]):
        asked_for_smoke = release.decide(name, suite=load_suite(release.folder / "smoke.toml"))
        for report in (release.decide(name), asked_for_smoke, report_on(timeline, name, None, with_trends=False)):
            assert (report.verdict, verdicts(report)) == ("no-go", {"suite.toml": "no-go", "smoke.toml": "go"}), name
    assert all("smoke.toml" in render(report) and "suite.toml" in render(report) for render in FILES.values())
    assert json.loads(FILES["report.json"](report))["faults"]
    junit = ElementTree.fromstring(FILES["junit.xml"](report))
    assert [each.get("failures") for each in (junit, *junit)] == ["5", "5", "0"]


def test_each_suite_has_its_own_policy_and_its_own_base(release):
    release.run("1", failing(), version="1")
    run_smoke(release, "1")
    ids = [fault.id for fault in release.decide().faults]
    (release.folder / "smoke.toml").write_text(f"{SMOKE}\n{waiver(*ids)}")
    assert release.decide().verdict == "no-go"
    release.policy(waiver(*ids, expires="2999-01-01"))
    (release.folder / "smoke.toml").write_text(SMOKE)
    for _ in range(2):
        report = sign_off(store=release.store.folder)
        assert [(each.verdict, each.base) for each in report.suites] == [("go", None)] * 2
    commit(release.folder, {"code.py": "two"})
    release.run("2", version="1")
    run_smoke(release, "2")
    for each in release.decide().suites + release.decide("2", "1").suites:
        assert each.base.revision.suite_digest == each.head.revision.suite_digest


def test_a_copy_with_a_laxer_policy_hides_nothing(release):
    (release.folder / "smoke.toml").write_text(SUITE + '[signoff]\nrequire = ["server"]')
    commit(release.folder)
    release.run("1", version="1", keep=lambda cell: cell.target == "server")
    release.file = release.folder / "smoke.toml"
    release.run("1", version="1", keep=lambda cell: cell.target == "server")
    assert verdicts(release.decide()) == {"suite.toml": "incomplete", "smoke.toml": "go"}


def test_a_suite_under_another_label_does_not_count_for_this_one(release):
    run_smoke(release, "trial", failing())
    release.run("1", version="1")
    assert verdicts(release.decide("1")) == {"suite.toml": "go"}


def test_a_commit_of_suite_files_alone_sheds_no_suite_but_one_of_code_does(release):
    release.run("1", failing(), version="1")
    commit(release.folder, {"smoke.toml": SMOKE + "[signoff]"})
    run_smoke(release, "2")
    assert release.decide().verdict == "no-go"
    commit(release.folder, {"code.py": "mended"})
    run_smoke(release, "3")
    report = release.decide()
    assert verdicts(report) == {"smoke.toml": "go"}
    assert "suite.toml failed when it was last run" in report.remarks[0]


def test_a_deleted_suite_is_missed_but_a_renamed_one_is_not(release):
    run_smoke(release, "1", failing())
    release.run("1", version="1")
    (release.folder / "smoke.toml").unlink()
    assert "another suite was run too" in why(release.decide("1"))
    git(release.folder, "checkout", "smoke.toml")
    (release.folder / "draft.toml").write_text(SUITE)
    main, release.file = release.file, release.folder / "draft.toml"
    release.run("2", version="2")
    release.file.unlink()
    release.file = main
    release.run("2", version="2")
    assert verdicts(release.decide("2")) == {"suite.toml": "go"}


@pytest.mark.parametrize("kind", ["tag", "branch"])
def test_a_name_that_moved_needs_a_new_run_unless_only_the_policy_changed(release, kind):
    git(release.folder, kind, "v1")
    first = release.run("v1" if kind == "branch" else None, version="1")
    release.policy('require = ["server"]')
    commit(release.folder)
    git(release.folder, kind, "--force", "v1")
    assert release.decide("v1").verdict == "go"
    commit(release.folder, {"code.py": "two"})
    assert release.decide("v1").verdict == "go"
    git(release.folder, kind, "--force", "v1")
    assert "v1 now points to commit" in why(release.decide("v1"))
    assert release.decide(first.id).verdict == release.decide(first.revision.commit).verdict == "go"
    second = release.run("v1" if kind == "branch" else None, version="1")
    report = release.decide("v1")
    assert (report.verdict, report.head.revision) == ("go", second.revision)


def test_the_dashboard_holds_an_unnamed_release_to_the_checkout(release):
    release.run("1")
    timeline = StoreIndex(release.store.folder).timeline()
    assert report_on(timeline, None, None, with_trends=False).verdict == "go"
    commit(release.folder, {"code.py": "two"})
    assert report_on(timeline, None, None, with_trends=False).verdict == "incomplete"
    assert report_on(timeline, "1", None, with_trends=False).verdict == "go"


def test_a_dirty_tree_must_stay_as_it_was_and_nothing_else_may_be_staged(release):
    code = release.folder / "code.py"
    release.run("clean")
    code.write_text("staged")
    git(release.folder, "add", "code.py")
    code.write_text("one")
    assert "code.py changed since" in why(release.decide())
    code.write_text("draft")
    release.run("dirty")
    release.policy('allow = ["uncommitted"]')
    assert release.decide().verdict == "go"
    for text in ("draft two", "one"):
        code.write_text(text)
        assert "code.py changed since" in why(release.decide())


def test_a_submodule_counts_with_its_own_changes(release, tmp_path_factory):
    library = tmp_path_factory.mktemp("library")
    commit(library, {"kernel.py": "one"})
    git(release.folder, "-c", "protocol.file.allow=always", "submodule", "add", str(library), "library")
    git(release.folder, "config", "--file", ".gitmodules", "submodule.library.ignore", "dirty")
    release.policy('allow = ["uncommitted"]')
    commit(release.folder)
    for text in ("two", "three"):
        release.run()
        (release.folder / "library/notes.txt").write_text(text)
        assert release.decide().verdict == "go"
        (release.folder / "library/kernel.py").write_text(text)
        assert "library changed since" in why(release.decide())


@pytest.mark.parametrize(("variable", "value"), [("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1"), ("PATH", "")])
def test_without_git_nothing_is_vouched_for_unless_that_is_allowed(release, monkeypatch, variable, value):
    sound = release.run("sound")
    with monkeypatch.context() as patch:
        patch.setenv(variable, value)
        assert "git cannot say" in why(release.decide())
        assert release.decide(sound.id).verdict == "go"
        release.run("blind")
    assert "during the run" in why(release.decide())
    release.policy('allow = ["no-git"]')
    assert release.decide().verdict == "go"
