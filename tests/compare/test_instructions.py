"""Verdicts on instructions, from generated records."""

import json

import pytest
from typer.testing import CliRunner

from decodebench.cli import app
from decodebench.compare import compare, compare_cells
from decodebench.store import Store
from tests.compare.test_compare import between, cell, run
from tests.counts import counted


def arm(*arguments, **fields):
    return cell(**counted(*arguments, **fields))


@pytest.mark.parametrize(
    ("work", "verdict"), [(1, "same"), (1.001, "same"), (1.0099, "same"), (1.0101, "more"), (0.98, "fewer")]
)
def test_more_than_one_percent_over_the_base_is_a_regression(work, verdict):
    result = between(arm(), arm(work))
    assert (result.instructions.verdict, result.doubts) == (verdict, [])
    assert bool(result.regressions) == (verdict == "more")


def test_counts_hold_across_machines_and_weights():
    base = run("base", cell(workload_digest="old", **counted()), machine="laptop")
    head = run("head", cell(workload_digest="new", **counted(1.02)), machine="server")
    assert compare([base], [head]).cells[0].regressions == ["more instructions than the base: +2.00%"]


def test_a_later_count_hides_no_rise():
    assert between(arm(), arm(1.02), arm(), arm(core="cortex-a53")).instructions.rose


@pytest.mark.parametrize(
    "head", [arm(2, core="cortex-a76"), arm(2, items=2), cell(inputs_digest="other", **counted(2))]
)
def test_unlike_work_gets_no_verdict(head):
    result = between(arm(), head)
    assert (result.instructions.verdict, result.instructions.ratio) == ("inconclusive", None)
    assert not result.regressions


@pytest.mark.parametrize("tokens", [5, 14])
def test_another_number_of_tokens_is_no_regression_and_hides_none(tokens):
    sound, heavier = between(arm(), arm(tokens=tokens)), between(arm(), arm(1.02, tokens=tokens))
    assert not (sound.regressions or sound.doubts or heavier.regressions)
    assert heavier.instructions.ratio == pytest.approx(1.02)
    assert heavier.doubts[0].startswith("instructions may have risen, by +2.00%")


def test_without_parts_another_number_of_tokens_is_cleared_only_by_both_figures():
    assert between(arm(steps=None), arm(1.02, tokens=14, steps=None)).doubts
    assert between(arm(steps=None), arm(1.02, tokens=5, steps=None)).doubts
    assert not between(arm(steps=None), arm(0.5, tokens=10, steps=None)).doubts


@pytest.mark.parametrize(("work", "verdict"), [(1.001, "same"), (1.009, None), (1.011, None), (1.02, "more")])
def test_another_system_leaves_only_a_close_call_in_doubt(work, verdict):
    result = between(arm(), arm(work, system="other"))
    assert (result.instructions.verdict, bool(result.doubts)) == (verdict or "inconclusive", verdict is None)


def test_an_encoder_that_moved_leaves_the_decoder_to_compare():
    on_arm, on_host = {"encoder": 10**9, "encoder_on": "aarch64"}, {"encoder_on": "x86_64"}
    gained = between(arm(**on_host), arm(**on_arm))
    assert (gained.instructions.verdict, gained.doubts) == ("same", [])
    assert between(arm(**on_host), arm(1.02, **on_arm)).regressions
    assert between(arm(**on_arm), arm(1.02, **on_host)).regressions
    assert "the encoder was counted on the base only" in between(arm(**on_arm), arm(**on_host)).doubts[0]


def test_a_lost_count_is_missing_evidence_and_a_first_one_is_not():
    assert between(arm(), cell()).doubts
    assert between(arm(items=2), arm(items=1)).doubts
    assert not between(cell(), arm()).doubts
    assert between(cell(), cell()).instructions is None


def test_another_target_need_not_be_counted():
    both = run("one", arm(), cell(target="server"))
    assert not compare_cells(both, both.cells[0], both, both.cells[1]).doubts


@pytest.mark.parametrize(
    ("head", "code", "verdict"), [(arm(1.0001), 0, "same"), (arm(1.02), 1, "more"), (cell(), 3, "inconclusive")]
)
def test_the_command_gives_the_verdict_even_without_latency(tmp_path, head, code, verdict):
    for name, own in (("base", arm()), ("head", head)):
        Store(tmp_path).add(run(name, own, label=name))
    done = CliRunner().invoke(app, ["compare", "base", "head", "--no-latency", "--json", "--store", str(tmp_path)])
    assert done.exit_code == code
    assert json.loads(done.stdout)["cells"][0]["instructions"]["verdict"] == verdict
    assert f"instructions 1 {verdict}" in done.stderr
