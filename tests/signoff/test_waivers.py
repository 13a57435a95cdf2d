"""A waiver covers what was seen and nothing worse."""

import pytest

from dashboard.data.signoff_evidence import report_on
from dashboard.data.store_index import StoreIndex
from decodebench.schema import Finding
from tests.generated_release import Release, on, setting, waiver


@pytest.fixture
def release(tmp_path, monkeypatch):
    monkeypatch.setenv("DECODEBENCH_CACHE", str(tmp_path / "cache"))
    return Release(tmp_path)


def found(kind="beam-score", **fields):
    return Finding(**{"kind": kind, "item": "0", "step": 1, "message": "wrong"} | fields)


def scored(score, **fields):
    return found(evidence={"score": score, "totals": [-4.0], "length": 2}, **fields)


def report(release, *findings, label=None):
    label = label or str(len(release.store.run_paths()))
    release.run(label, on("story", "server", setting(status="fail", findings=list(findings))))
    return release.decide()


def waive(release, *findings):
    (fault,) = report(release, *findings).faults
    release.policy(waiver(fault.id, expires="2999-01-01"))
    return fault


@pytest.mark.parametrize("seen", [0.01, 0.5, 30.0])
def test_an_id_covers_a_milder_extent_and_rounding_noise(release, seen):
    waive(release, found(extent=seen))
    for share, verdict in ((1, "go"), (1.02, "go"), (0.1, "go"), (1.15, "no-go"), (100, "no-go")):
        assert report(release, found(extent=seen * share)).verdict == verdict, share
    assert "Worse than what" in release.decide().remarks[0]
    assert report(release, found()).verdict == "no-go"


def test_an_id_covers_one_output_and_ignores_the_text_of_tokens(release):
    waive(release, found("constraint-violated", output=[[1, 2]], message="token 1 'a'", wording="token 1"))
    for output, verdict in (([[1, 2]], "go"), ([[1, 3]], "no-go"), (None, "no-go")):
        finding = found("constraint-violated", output=output, message="token 1 'b'", wording="token 1")
        assert report(release, finding).verdict == verdict


def test_what_stands_under_a_finding_may_not_grow_either(release):
    def under(extent):
        return found("token-mismatch", extent=1.0), found("score-mismatch", follows=0, extent=extent)

    waive(release, *under(0.2))
    assert report(release, *under(0.1)).verdict == report(release, under(0)[0]).verdict == "go"
    assert report(release, *under(0.4)).verdict == "no-go"


def test_runs_of_one_release_give_one_id_that_covers_the_worst(release):
    for extent in (0.2, 0.4, 0.3):
        (fault,) = report(release, found(extent=extent), label="same").faults
    assert (fault.finding.extent, len(fault.runs)) == (0.4, 3)
    release.policy(waiver(fault.id))
    assert release.decide().verdict == "go"


def test_a_short_id_covers_what_its_run_saw_or_else_asks_to_be_replaced(release):
    old = waive(release, scored(-1.5))
    same = scored(-1.5, extent=0.5), found("score-mismatch", follows=0, extent=0.1)
    assert report(release, *same).verdict == report(release, scored(-1.8, extent=0.2)).verdict == "go"
    assert not any("Replace" in line for line in release.decide().remarks)
    assert report(release, scored(-0.5, extent=1.5)).verdict == "no-go"
    assert report_on(StoreIndex(release.store.folder).timeline(), None, None, with_trends=False).verdict == "no-go"
    release.store.run_paths()[0].unlink()
    unbounded = report(release, *same)
    assert unbounded.verdict == "go"
    assert any(f"Replace {old.id} with {unbounded.faults[0].id}" in line for line in unbounded.remarks)


def test_a_short_id_does_not_cover_another_unwatched_token(release):
    waive(release, found("token-mismatch", evidence={"found": 5}))
    for token, verdict in ((5, "go"), (6, "no-go")):
        finding = found("token-mismatch", evidence={"found": token}, output=[[1, token]])
        assert report(release, finding).verdict == verdict
