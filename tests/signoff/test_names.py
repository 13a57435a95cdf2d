"""Which suite, runs and base a verdict is for, and whether they are still what is being released."""

import json
import shutil
from datetime import UTC, datetime

import pytest

from dashboard.data.signoff_evidence import Question
from dashboard.data.store_index import StoreIndex
from decodebench import UsageError, load_suite, sign_off
from decodebench.environments.sources import local_sources
from decodebench.schema import FileSet, Footprint
from decodebench.support.folders import Tree
from tests.generated_release import SUITE, TODAY, Release, codes, failing, on, setting, sha256, weights
from tests.repositories import commit, git

OWN_CODE = setting(own_code=True)
LARGER = setting(model_bytes=10**7)


@pytest.fixture
def release(tmp_path):
    release = Release(tmp_path)
    commit(tmp_path, {".gitignore": "store\nsecond\n", "code.py": "one"})
    return release


def ran_on(committed=True, **files):
    digests = {name: sha256(text.encode()) for name, text in files.items()}
    return setting(footprint=Footprint(target=FileSet(files=digests), committed=list(files) * committed), own_code=True)


def run_smoke(release, label, *edits):
    main, release.file = release.file, release.folder / "smoke.toml"
    release.policy("", SUITE.replace("Once", "Twice"))
    release.run(label, *edits, version="1")
    smoke, release.file = load_suite(release.file), main
    return smoke


def test_a_verdict_is_for_one_suite_and_decodebench_toml_is_the_default(release, monkeypatch):
    monkeypatch.chdir(release.folder)
    release.run("rc", failing(), version="1")
    smoke = run_smoke(release, "rc")
    assert (release.decide("rc").verdict, release.decide("rc", suite=smoke).verdict) == ("no-go", "go")
    assert any("suite.toml" in line for line in release.decide("rc", suite=smoke).not_tested)
    with pytest.raises(UsageError, match="--suite"):
        sign_off(store="store")
    release.file = release.file.rename("decodebench.toml").resolve()
    assert sign_off(store="store").verdict == "no-go"


def test_a_smoke_suite_alone_is_no_release_and_no_base(release):
    release.sign("1")
    smoke = run_smoke(release, "2")
    assert codes(release.decide("2")) == ["unmeasured"]
    assert release.decide("2", suite=smoke).base is None


def test_a_copy_with_another_policy_judges_the_originals_runs_against_their_base(release):
    release.sign("1")
    release.run("2", LARGER)
    (release.folder / "copy.toml").write_text(f'{SUITE}\n[signoff]\nrequire = ["server"]')
    (reason,) = release.decide(suite=load_suite(release.folder / "copy.toml")).reasons
    assert (reason.code, {target for _, target in reason.places}) == ("max_size_ratio", {"server"})


def test_a_renamed_suite_keeps_its_base(release):
    release.sign("1")
    release.file = release.file.rename(release.folder / "release.toml")
    release.policy("", SUITE.replace("calls =", "# calls ="))
    release.run("2")
    assert codes(release.decide()) == ["narrower-suite", "uncommitted"]


def test_a_suite_is_the_same_in_a_second_worktree_whose_files_then_count(release):
    release.run("1", ran_on(**{"code.py": "one"}))
    git(release.folder, "worktree", "add", "second")
    second = load_suite(release.folder / "second/suite.toml")
    assert release.decide(suite=second).verdict == "go"
    (release.folder / "second/code.py").write_text("two")
    assert (release.decide().verdict, codes(release.decide(suite=second))) == ("go", ["stale"])


@pytest.mark.parametrize(("edits", "after_a_change"), [([OWN_CODE], ["stale"]), ([], [])])
def test_the_teams_own_code_is_vouched_for_only_at_the_state_that_ran(release, edits, after_a_change):
    release.run("1", *edits)
    release.policy('require = ["server"]')
    commit(release.folder)
    assert release.decide().verdict == "go"
    commit(release.folder, {"new_module.py": ""})
    on_the_page = Question(release.store, None, None).answer().report
    assert codes(release.decide()) == codes(on_the_page) == after_a_change


def test_a_dirty_tree_needs_an_allowance_and_must_stay_as_it_was(release):
    code = release.folder / "code.py"
    code.write_text("draft")
    release.run("dirty", OWN_CODE)
    assert codes(release.decide()) == ["uncommitted"]
    release.policy('allow = ["uncommitted"]')
    assert release.decide().verdict == "go"
    for text in ("draft two", "one"):
        code.write_text(text)
        assert codes(release.decide()) == ["stale"]


@pytest.mark.parametrize("mark", ["--skip-worktree", "--assume-unchanged"])
def test_an_edit_that_git_was_told_not_to_see(release, mark):
    git(release.folder, "update-index", mark, "code.py")
    (release.folder / "code.py").write_text("two")
    release.run()
    assert codes(release.decide()) == ["uncommitted"]


def test_the_checkout_is_meant_though_another_commit_was_run_later(release):
    git(release.folder, "branch", "older")
    commit(release.folder, {"code.py": "two"})
    release.run(None, failing(), pins={})
    git(release.folder, "checkout", "older")
    release.run(None, pins={})
    git(release.folder, "checkout", "main")
    assert [release.decide(name).verdict for name in (None, "HEAD", "main", "older", "HEAD~1")] == ["no-go"] * 3 + [
        "go"
    ] * 2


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
    assert codes(release.decide("v1")) == ["stale"]
    assert release.decide(first.revision.commit).verdict == "go"
    second = release.run("v1" if kind == "branch" else None, version="1")
    report = release.decide("v1")
    assert (report.verdict, report.head.revision) == ("go", second.revision)


def test_a_label_stands_for_the_files_at_hand_and_a_commit_for_its_own(release):
    run = release.run("rc", ran_on(**{"code.py": "one"}))
    commit(release.folder, {"code.py": "two"})
    assert [codes(release.decide(name)) for name in ("rc", run.revision.commit)] == [["stale"], []]


def test_a_label_is_not_taken_for_the_start_of_a_hash(release):
    label = git(release.folder, "rev-parse", "HEAD")[:6]
    commit(release.folder, {"code.py": "two"})
    release.run(label, version="1")
    assert release.decide(label).verdict == "go"


@pytest.mark.parametrize(("ignored", "found"), [("store", ["uncommitted"]), ("store\nfix.py", [])])
def test_a_tag_that_lacks_a_module_which_ran(release, ignored, found):
    commit(release.folder, {".gitignore": ignored})
    git(release.folder, "tag", "v1")
    (release.folder / "fix.py").write_text("one")
    release.run(None, ran_on(False, **{"fix.py": "one"}), pins={})
    assert codes(release.decide("v1")) == found
    commit(release.folder)
    assert codes(release.decide("v1")) == found
    release.run("2")
    assert codes(release.decide("2", "v1")) == ["no-base"] * len(found)


@pytest.mark.parametrize(("variable", "value"), [("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1"), ("PATH", "")])
def test_without_git_the_checkout_cannot_be_told_but_a_labels_files_can(release, monkeypatch, variable, value):
    release.run("1", ran_on(**{"code.py": "one"}))
    monkeypatch.setenv(variable, value)
    assert (codes(release.decide()), codes(release.decide("1"))) == (["stale"], [])


def test_a_folder_that_was_given_to_with(release):
    library = release.folder / "second"
    library.mkdir()
    (library / "pyproject.toml").touch()
    release.run("1", sources=local_sources([str(library), "torch==2"], Tree(release.folder)))
    assert release.decide("1").verdict == "go"
    (library / "generation.py").touch()
    assert codes(release.decide("1")) == ["stale"]


def test_the_base_is_the_last_go_and_a_report_keeps_its_base(release):
    def sign(name, *edits):
        release.run(name, *edits)
        return sign_off(name, store=release.store.folder, date=TODAY)

    assert sign("1").base is None
    assert sign("2", failing()).base.name == "1"
    third = sign("3")
    assert (third.verdict, third.base.name) == ("go", "1")
    assert sign("4").base.name == "3"
    assert release.decide("3") == third
    with pytest.raises(UsageError, match="the release itself"):
        release.decide("4", "4")


def test_releases_are_ordered_as_they_were_recorded_whatever_the_clock_said(release):
    release.sign("1"), release.sign("2")
    first = release.store.signoff_paths()[0]
    first.write_text(
        json.dumps(json.loads(first.read_text()) | {"signed": datetime(2999, 1, 1, tzinfo=UTC).isoformat()})
    )
    release.run("3")
    assert release.decide().base.name == "2"


@pytest.mark.parametrize("lost", ["runs", "record"])
def test_a_lost_base_is_never_a_first_release(release, lost):
    release.sign("1")
    shutil.rmtree(release.store.folder / "runs") if lost == "runs" else release.store.signoff_paths()[0].write_text("{")
    commit(release.folder, {"code.py": "two"})
    release.run("2")
    assert codes(release.decide()) == ["no-base" if lost == "runs" else "damaged-store"]


def test_a_commit_from_before_the_suite_is_no_base(release):
    git(release.folder, "rm", "--cached", "suite.toml")
    git(release.folder, "commit", "--message=Without")
    commit(release.folder)
    release.run()
    assert (codes(release.decide(None, "HEAD~1")), codes(release.decide(None, "HEAD~2"))) == ([], ["no-base"])


@pytest.mark.parametrize("other", [setting(versions={"torch": "2.1"}), on("calls", None, weights("retrained"))])
def test_the_same_commit_on_other_packages_or_weights_is_a_new_release(release, other):
    release.sign("1", version="same")
    release.run("again", version="same")
    assert release.decide("again").base is None
    release.run("2", other, LARGER, version="same")
    assert (codes(release.decide("2")), release.decide("2").base.name) == (["max_size_ratio"], "1")


def test_a_base_that_was_measured_afterwards_is_not_taken_for_the_latest(release):
    commit(release.folder)
    head = release.run("head", pins={})
    git(release.folder, "checkout", "HEAD~1")
    release.run("base", failing(), from_git=True, pins={})
    git(release.folder, "checkout", "main")
    timeline = StoreIndex(release.store.folder).timeline()
    assert (timeline.newest.name, timeline.base_of(timeline.newest).name) == ("head", "base")
    assert release.decide().head.revision == head.revision


def test_a_second_try_at_one_commit_does_not_become_its_own_base(release):
    release.run(None, pins={})
    for _ in range(2):
        release.run(None, weights("overwritten"), setting(identity="other"), LARGER, pins={})
    assert "max_size_ratio" in codes(release.decide(None, "HEAD"))
