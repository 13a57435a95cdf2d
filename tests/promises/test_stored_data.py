"""What d5d86ae stored opens whole, and means the same. These tests are never edited to fit a change."""

import gzip
import json

import pytest

from decodebench.store import Store
from tests.promises import surface
from tests.promises.surface import RELEASED, call

STORE = Store(RELEASED / "store")


def holds(opened, written):
    """Whether nothing that was written is lost or changed. Keys may have been added."""
    if isinstance(written, dict):
        return all(key in opened and holds(opened[key], value) for key, value in written.items())
    if isinstance(written, list):
        return len(opened) == len(written) and all(map(holds, opened, written))
    return opened == written


def test_runs_open_whole():
    runs, problems = STORE.runs()
    assert (len(runs), problems) == (4, [])
    for run in runs:
        assert holds(run.model_dump(mode="json"), json.loads((STORE.folder / f"runs/{run.id}.json").read_text()))


def test_traces_open_whole():
    paths = list(STORE.folder.glob("traces/*.json.gz"))
    assert len(paths) > 10
    for path in paths:
        opened = STORE.trace(path.name.removesuffix(".json.gz"))
        assert holds(opened.model_dump(mode="json"), json.loads(gzip.decompress(path.read_bytes())))


@pytest.mark.parametrize("name", ["1.0", "1.1"])
def test_verdicts_bases_and_waivers_stay(released, promised, name):
    assert promised["verdicts"][name]["waived"]
    assert surface.verdict(released, name) == promised["verdicts"][name]


@pytest.mark.runtimes
def test_a_new_run_is_held_to_the_accepted_file_and_covered_by_the_same_waivers(released, promised):
    accepted = json.loads((released / "decodebench.accepted.json").read_text())
    cells = json.loads(call(released, "run --store new --json").stdout)["cells"]
    for cell in (cell for cell in cells if cell["target"] == "server"):
        assert (cell["status"], cell["notes"]) == ("pass", [])
        wanted = [each["sequences"][0] for each in accepted["decodes"] if each["workload"] == cell["workload"]]
        assert [item["reference_tokens"] for item in cell["items"]] == wanted
    assert surface.verdict(released, "--store new") == promised["verdicts"]["1.0"]
