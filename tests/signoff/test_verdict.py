"""Verdicts on generated runs: coverage, waivers, bases and the state of the checkout."""

import shlex
from datetime import timedelta

import pytest

from decodebench import UsageError, load_suite, sign_off
from decodebench.schema import Finding, ModelInfo, Placement
from decodebench.signoff.terms import read_policy
from decodebench.support.git import git
from tests.generated_release import SUITE, TODAY, Release, failing, hearing, on, setting, waiver, weights


@pytest.fixture
def release(tmp_path):
    return Release(tmp_path)


def why(report):
    return " | ".join(reason.headline for reason in report.reasons)


def first_item_only(cell):
    return cell.model_copy(update={"items": cell.items[:1]})


def commit(release):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    for words in (["init"], ["add", "--", ".", ":!store"], [*identity, "commit", "--no-verify", "-m", "Change"]):
        assert git(release.folder, *words) is not None


def test_a_clean_first_release_is_go_and_says_that_it_has_no_base(release):
    release.run()
    report = release.decide()
    assert (report.verdict, report.exit_code, report.base) == ("go", 0, None)
    assert "first release" in report.not_tested[0]
    assert any("export in place" in line and "phone" in line for line in report.not_tested)


def test_a_gap_comes_with_the_command_that_fills_it_and_a_failure_outranks_it(release):
    release.run("1.0", on("calls", "phone", setting(status="skipped", reason="no board", items=[])))
    report = release.decide()
    assert (report.exit_code, why(report)) == (3, "calls on phone: skipped: no board")
    options = ["--target", "phone", "--workload", "calls", "--with", "torch==1.0", "--store", str(release.store.folder)]
    assert shlex.split(report.reasons[0].command)[3:] == options
    release.run("1.0", failing(), keep=lambda cell: cell.target == "server")
    assert [reason.effect for reason in release.decide().reasons] == ["no-go", "incomplete"]


def test_machines_add_up_but_revisions_weights_and_inputs_do_not(release):
    def phone(cell):
        return cell.target == "phone"

    release.run("old", keep=phone)
    release.run("head", keep=lambda cell: not phone(cell))
    assert "measured only on another revision" in why(release.decide())
    release.run("board", weights("stale"), version="head", keep=phone)
    assert "measured only with other weights" in why(release.decide("head"))
    manifest = release.folder / "clips.csv"
    original = manifest.read_text()
    manifest.write_text(original.replace("noon", "night"))
    release.run("board", version="head", keep=phone)
    manifest.write_text(original)
    assert [reason.places for reason in release.decide("head").reasons] == [[("calls", "phone")]]
    release.run("board", version="head", keep=phone, machine="board")
    report = release.decide("head")
    assert (report.verdict, {machine.id for machine in report.machines}) == ("go", {"box", "board"})


def test_what_changed_after_the_run_is_not_vouched_for(release):
    release.run()
    release.policy("", SUITE.replace("Once", "Twice"))
    assert "is not the suite that was measured" in why(release.decide())
    release.policy("")
    (release.folder / "en.wav").write_bytes((release.folder / "zh.wav").read_bytes())
    assert why(release.decide()) == "calls on server, phone: measured with other inputs than the suite now points to"
    (release.folder / "clips.csv").unlink()  # a machine that only signs off need not hold the clips
    assert release.decide().verdict == "go"
    (release.folder / "some/opt").mkdir(parents=True)
    (release.folder / "some/opt/model.safetensors").write_bytes(b"retrained")
    assert "story on server, phone: measured with other weights" in why(release.decide())


def test_an_unnamed_release_is_the_checkout_but_the_policy_may_be_edited(release):
    (release.folder / "code.py").write_text("one")
    commit(release)
    release.run()
    release.policy('require = ["server"]')
    commit(release)
    assert release.decide().verdict == "go"
    (release.folder / "code.py").write_text("two")
    assert "code.py changed since" in why(release.decide())
    assert release.decide("head").verdict == "go"
    release.run("dirty")
    assert "uncommitted changes" in why(release.decide())
    release.policy('allow = ["uncommitted"]')
    assert release.decide().verdict == "go"


@pytest.mark.parametrize(
    ("allowance", "edit"),
    [
        ("host-encoder", setting(placement=Placement(arch="aarch64", parts={"encoder": "x86_64"}))),
        ("stand-in", setting(model=ModelInfo(name="standin:gpt2", digest="weights", replaces="some/opt"))),
    ],
)
def test_a_substitute_blocks_until_it_is_allowed_and_is_then_still_shown(release, allowance, edit):
    release.run("head", on(None, "phone", edit))
    (reason,) = release.decide().reasons
    assert (reason.effect, reason.allowance) == ("incomplete", allowance)
    release.policy(f'allow = ["{allowance}"]')
    report = release.decide()
    assert report.verdict == "go"
    assert f"Allowed by the policy: {reason.headline}" in report.not_tested


def test_only_the_policy_excludes(release):
    narrowed = SUITE.replace('"int8"', '"int8", workloads = ["story"]')
    release.policy("", narrowed)
    release.run("head", on("story", "phone", failing(at=1)))
    assert "calls on phone: not in the target's `workloads` list" in why(release.decide())
    exclusions = '{ target = "phone", workloads = ["calls"] }, { workloads = ["story"], items = ["1"] }'
    release.policy(f"exclude = [{exclusions}]", narrowed)
    report = release.decide()
    assert report.verdict == "go"
    assert "Excluded: calls on phone" in report.not_tested
    assert "1 finding outside what the policy requires: story on phone" in report.remarks
    for everything in ('workloads = ["story", "calls"]', 'workloads = ["story"], items = ["0", "1"]'):
        release.policy(f"exclude = [{{ {everything} }}]", narrowed)
        assert release.decide().verdict == "incomplete"


def test_a_later_pass_does_not_hide_a_failure(release):
    first = release.run("first", on("story", "phone", failing()), version="1")
    second = release.run("second", version="1", machine="other")
    report = release.decide("second")
    (conflict,) = report.conflicts
    assert (report.verdict, conflict.target) == ("no-go", "phone")
    assert [account.split()[1] for account in conflict.accounts] == [first.id, second.id]
    release.run("third", weights("retrained"), version="1")
    report = release.decide("third")
    assert report.verdict == "go"
    assert "This revision also failed with other weights: story on phone" in report.remarks


def test_reproducing_one_item_raises_no_alarm_over_the_floor_of_its_cell(release):
    floor = setting(status="fail", findings=[Finding(kind="token-mismatch", message="below int8's floor")])
    release.run("head", first_item_only, floor)
    assert release.decide().verdict == "incomplete"
    release.run("head")
    assert release.decide().verdict == "go"
    release.run("head", floor)
    assert release.decide().verdict == "no-go"


def test_a_waiver_holds_for_its_finding_until_its_date(release):
    release.run("1", on("story", "server", failing()))
    (fault,) = release.decide().faults
    release.policy(waiver(fault.id, "0" * 12))
    release.run("2", on("story", "server", failing()))
    report = release.decide()
    assert report.verdict == "go"
    assert "Unused waiver of team: nothing matches 000000000000" in report.remarks
    assert "expired" in why(release.decide(today=TODAY + timedelta(days=1)))
    others = [
        failing(tokens=(9, 8)),
        failing("non-finite"),
        failing(at=1),
        lambda cell: failing("crash")(failing()(cell)),
    ]
    for at, other in enumerate(others):
        release.run(f"tomorrow{at}", on("story", "server", other))
        assert release.decide().verdict == "no-go"
    release.run("elsewhere", on("story", "phone", failing()))
    assert release.decide().verdict == "no-go"
    release.run("fixed")
    assert release.decide(today=TODAY + timedelta(days=1)).verdict == "no-go"


def test_waiving_a_crash_does_not_vouch_for_the_items_that_it_left_undecoded(release):
    release.run("head", on("story", "server", lambda cell: first_item_only(failing("crash")(cell))))
    release.policy(waiver(release.decide().faults[0].id))
    assert why(release.decide()) == "story on server: 1 of 2 items not decoded (1)"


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
    release.run("5")
    (release.store.folder / "runs/run-004.json").unlink()
    assert "has lost runs of 4" in why(release.decide("5"))
    with pytest.raises(UsageError, match="the release itself"):
        release.decide("5", "5")


def test_findings_are_sorted_against_the_base(release):
    release.run("base", on("story", "server", failing()), on("story", "phone", failing()))
    release.run("head", on("story", "phone", failing()), on("calls", "phone", failing("crash")))
    report = release.decide("head", "base")
    assert {(fault.workload, fault.target): fault.change for fault in report.faults + report.fixed} == {
        ("story", "phone"): "persisting",
        ("calls", "phone"): "new",
        ("story", "server"): "fixed",
    }


@pytest.mark.parametrize("version", ["1", "2"], ids=["weights outside git", "another revision"])
def test_worse_weights_are_no_go_though_every_backend_agrees(release, version):
    release.run("base", version="1")
    sign_off(store=release.store.folder)
    release.run("head", on("calls", None, weights("worse")), hearing("en.wav", "the fairy", True), version=version)
    report = release.decide()
    assert (report.verdict, report.faults) == ("no-go", [])
    assert "WER went from the base's 0.00% to 80.00%" in why(report)
    assert report.remarks[0] == "Changed since the base: weights"


def test_the_file_that_ships_must_have_run_in_a_required_cell(release):
    release.run()
    file = release.folder / "model.tflite"
    file.write_bytes(b"phone")
    report = release.decide(ship=[file])
    assert report.verdict == "go"
    assert not any("export in place" in line for line in report.not_tested)
    release.policy('require = ["server"]')
    assert "no required cell measured model.tflite" in why(release.decide(ship=[file]))
    assert release.decide(ship=[release.folder]).verdict == "incomplete"
    with pytest.raises(UsageError, match="--ship"):
        release.decide(ship=[release.folder / "absent.tflite"])


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ('requires = ["server"]', "signoff.requires: unknown key; did you mean 'require'"),
        ('require = ["sever"]', "signoff.require: no target 'sever'; did you mean 'server'"),
        ("require = []", "signoff.require: List should have at least 1 item"),
        ('allow = ["anything"]', "signoff.allow.0: should be 'unapplied-limit'"),
        ("limits = [{ max_were = 0.1 }]", "signoff.limits.0.max_were: unknown key; did you mean 'max_wer'"),
        ('limits = [{ target = "phone" }]', "signoff.limits.0: this limits nothing"),
        ("limits = [{ min_token_accuracy = 99 }]", "min_token_accuracy: should be less than or equal to 1"),
        ('exclude = [{ workloads = ["call"] }]', "signoff.exclude.0.workloads: no workload 'call'"),
        ('exclude = [{ workloads = ["calls"], items = [] }]', "`items` is empty"),
        (waiver("token-mismatch"), "signoff.waivers.0.findings: 'token-mismatch' is not a finding's id"),
        (waiver("0" * 12, reason=" "), "signoff.waivers.0.reason: this is empty"),
        (waiver("0" * 12, expires='"soon"'), "signoff.waivers.0.expires: write a date"),
    ],
)
def test_a_mistake_in_the_policy_names_its_key(release, policy, message):
    release.policy(policy)
    with pytest.raises(UsageError) as raised:
        read_policy(load_suite(release.file))
    assert message in str(raised.value)


def test_of_a_suite_that_was_edited_and_run_again_the_version_at_hand_counts(release):
    release.run("1.0")
    release.policy("", SUITE.replace("Once", "Twice"))
    release.run("1.0", failing())
    assert [each.verdict for each in release.decide("1.0").suites] == ["no-go"]
    release.policy("")
    for report in (release.decide(), release.decide("1.0"), release.decide("1.0", suite=load_suite(release.file))):
        assert [each.verdict for each in report.suites] == ["go"]
        assert "Another version of suite.toml failed on this code, and does not count" in report.remarks


def test_a_release_that_shares_cells_with_its_base_is_never_its_own_base(release):
    release.run("first", version="1")
    sign_off(store=release.store.folder)
    release.run("second", on("calls", None, weights("retrained")), version="1")
    report = sign_off(store=release.store.folder, date=TODAY)
    assert (report.verdict, report.base.name) == ("go", "first")
    assert release.decide() == report
