"""The README's own example, on the real whisper-tiny."""

import pytest

import decodebench

pytestmark = pytest.mark.runtimes


def forced_tokens(store, release):
    choice = {"targets": ["whole-graph"], "workloads": ["forced-tokens"], "pins": [f"transformers=={release}"]}
    (cell,) = decodebench.run("faults", store=store, **choice).cells
    assert cell.versions["transformers"] == release
    return cell


@pytest.mark.slow
def test_the_mask_overflows_at_mul_in_4_44_2(tmp_path):
    cell = forced_tokens(tmp_path, "4.44.2")
    assert (cell.findings[0].kind, cell.findings[0].op) == ("mask-overflow", "MUL")
    assert "!!!" in cell.items[0].text


@pytest.mark.slow
def test_it_does_not_in_4_45_0(tmp_path):
    cell = forced_tokens(tmp_path, "4.45.0")
    assert (cell.status, cell.findings, cell.token_accuracy) == ("pass", [], 1)
