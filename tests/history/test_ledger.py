"""Why asv measured nothing reaches the command that started it."""

import pytest

from decodebench.errors import CannotMeasure, UsageError
from decodebench.history import ledger


@pytest.mark.parametrize(("kind", "other"), [(UsageError, CannotMeasure), (CannotMeasure, UsageError)])
def test_a_failure_is_noted_by_its_kind_until_the_next_walk(tmp_path, kind, other):
    message = f"{other.__name__}: only words\nover two lines"
    with pytest.raises(kind), ledger.noting_failure(tmp_path):
        raise kind(message)
    assert (ledger.noted_failure(tmp_path, kind), ledger.noted_failure(tmp_path, other)) == (message, None)
    ledger.start_walk(tmp_path, [])
    assert ledger.noted_failure(tmp_path, kind) is None


def test_a_mistake_found_inside_asv_is_bad_usage(project):
    project.write('[workloads.calls]\nmodel = "whisper"\ninputs = "absent.csv"\n')
    done = project.command("history", "transformers", "4.52.1", "-t", "torch-cpu")
    assert done.returncode == 2
    assert "absent.csv" in done.stderr
    assert "absent.csv" in ledger.noted_failure(project.store.folder / "asv/transformers" / ledger.FOLDER, UsageError)
