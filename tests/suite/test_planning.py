"""A plan is plain data, and is enough to make a run."""

import pytest
from pydantic import TypeAdapter

from decodebench.errors import UsageError
from decodebench.plan import Plan
from decodebench.runner import run_plan
from decodebench.suite import load_suite
from decodebench.suite.planning import choose_cells, make_plan
from tests.repositories import NUMPY_OPT

SUITE = """
[workloads.story]
model = "opt"
prompts = ["Once", [2, 9]]
generate = { max_length = 8 }

[targets.own]
backend = "plugin"
plugin = "backend.py"
requirements = "pins.txt"
"""


def test_a_plan_is_resolved_and_runs_from_json_with_its_suite_gone(project):
    (project.folder / "backend.py").write_text(NUMPY_OPT)
    (project.folder / "pins.txt").write_text("transformers==4.31.0")
    plan = make_plan(load_suite(project.write(SUITE)), pins=["transformers==5.27.1"])
    target = plan.targets["own"]
    assert (target.keys["plugin"], target.keys["threads"]) == (str(project.folder / "backend.py"), 1)
    assert target.pins == {"transformers": "transformers==5.27.1"}
    assert [start.options.max_new_tokens for start in plan.cases["story"].starts.values()] == [3, 6]

    sent = TypeAdapter(Plan).validate_json(TypeAdapter(Plan).dump_json(plan))
    assert sent == plan
    for name in ("decodebench.toml", "pins.txt"):
        (project.folder / name).unlink()
    assert [cell.status for cell in run_plan(sent, project.store).cells] == ["pass"]


def test_a_workload_runs_only_on_the_targets_that_it_names(project):
    text = """
        workloads.all = { model = "opt", prompts = ["a"] }
        workloads.some = { model = "opt", prompts = ["a"], targets = ["b"] }
        targets = { a.backend = "torch-cpu", b.backend = "torch-cpu" }
    """
    assert choose_cells(load_suite(project.write(text))) == [("all", "a"), ("all", "b"), ("some", "b")]
    with pytest.raises(UsageError, match=r"workloads\.some\.targets"):
        load_suite(project.write(text.replace('["b"]', '["c"]')))
