"""The store as tables, and the package's API."""

import csv
import sys

import pytest

import decodebench
from decodebench.support import processes
from tests.generated_release import Release, failing, on, setting


@pytest.fixture
def release(tmp_path):
    release = Release(tmp_path)
    release.run("1", on("calls", "phone", setting(status="skipped", items=[], latency=None, versions={})))
    release.run("2", on("story", "phone", failing(message='=HYPERLINK("x")\n渡')))
    return release


@pytest.mark.parametrize(
    ("table", "keys", "rows"),
    [
        ("cells", [], 8),
        ("items", ["item"], 14),
        ("findings", ["kind"], 1),
        ("samples", ["process", "phase", "sample"], 42),
        ("versions", ["package"], 7),
    ],
)
def test_each_table_has_one_row_an_observation(release, table, keys, rows):
    frame = decodebench.read_store(release.store.folder, table)
    assert len(frame) == len(frame.drop_duplicates(["run", "workload", "target", *keys])) == rows


def test_an_empty_table_keeps_its_columns_and_damage_is_not_passed_over(release):
    frame = decodebench.read_store(release.store.folder, "findings", runs=["1"])
    assert frame.empty and "kind" in frame
    with pytest.raises(decodebench.UsageError, match="did you mean 'cells'"):
        decodebench.read_store(release.store.folder, "cell")
    release.store.run_paths()[0].write_text("{")
    with pytest.warns(UserWarning, match="run-001.json is damaged"):
        assert set(decodebench.read_store(release.store.folder)["label"]) == {"2"}


def test_exported_text_is_no_formula(release):
    words = ["export", "2", "--table", "findings", "--store", "store", "--out", "out.csv"]
    assert processes.run([sys.executable, "-m", "decodebench", *words], cwd=release.folder).returncode == 0
    with (release.folder / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        (row,) = csv.DictReader(file)
    assert (row["label"], row["step"], row["message"]) == ("2", "0", '\'=HYPERLINK("x")\n渡')


def test_importing_the_package_loads_none_of_the_api():
    script = "import sys, decodebench; print(sorted({'pydantic', 'pandas', 'decodebench.api'} & set(sys.modules)))"
    assert processes.run([sys.executable, "-c", script]).stdout.strip() == "[]"
