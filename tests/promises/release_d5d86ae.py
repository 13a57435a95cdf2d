"""What d5d86ae offered, and how its store was made."""

from tests.promises.surface import DAY, Release, call, waive_all

COMMANDS = [
    *("run", "init", "accept", "history", "bisect", "rebuild", "compare", "signoff", "merge", "export", "scan"),
    *("masks", "dashboard", "doctor", "cache", "cache list", "cache prune"),
]
ONE_CELL = "-t server -w story"

# Each call with --json, and the exit code that it gives in the released project.
STORE_CALLS = {
    "compare 1.0 1.1 -w story -t model": 0,
    "compare 1.0 1.1": 1,
    f"signoff 1.1 --date {DAY} --no-record": 1,
    f"signoff 1.0 --date {DAY} --no-record --ship opt": 0,
    f"signoff 1.0 --date {DAY} --no-record --ship clip.wav": 3,
    "merge store --store merged": 0,
    "scan hazard.onnx": 1,
    "scan sound.onnx": 0,
    "cache prune --days 36500": 0,
}
MEASURING_CALLS = {
    "run": 1,
    f"run {ONE_CELL} --item 0 --label x --shard 1/1": 0,
    "run -t loop -w beams": 3,
    "accept": 0,
    "doctor": 0,
    f"history transformers 4.51.3 4.52.1 {ONE_CELL}": 1,
    f"bisect transformers 4.51.3 4.52.1 {ONE_CELL}": 1,
    "masks -t torch-cpu -w select": 0,
}
SIGNATURES = {
    "decodebench:load_suite": "name",
    "decodebench:run": "suite * store targets workloads pins label shard",
    "decodebench:read_store": "store table * runs",
    "decodebench:sign_off": "head * base store suite out ship date record",
    "decodebench.compare:side_named": "runs name",
    "decodebench.compare:compare": "base head * targets workloads",
    "decodebench.compare:compare_cells": "base_run base head_run head",
    "decodebench.compare.remeasure:remeasure": "base head store * targets workloads budget_s suite",
    "decodebench.compare.changes:find_changes": "values * smallest noisy",
}
BAD_USAGE = [
    *("run absent.toml", "accept quick", "history transformers main", "bisect transformers 2 1", "rebuild absent"),
    *("compare 1.0 absent", "signoff absent", "merge absent", "export absent", "scan clip.wav", "masks -w absent"),
    *("dashboard --example --store store", "doctor -t absent", "init clip.wav", "cache prune --days -1"),
]


def make_store(project):
    """1.0 is signed off with waivers. 1.1 has a fault more: its release of transformers scales OPT twice."""
    call(project, "init")
    call(project, "accept")
    call(project, "run --label 1.0")
    waive_all(project)
    assert call(project, f"signoff 1.0 --date {DAY}").returncode == 0
    call(project, "run --label 1.1 --with transformers==4.52.1")
    call(project, "compare 1.0 1.1 -t model -w story --remeasure --budget 0.01")
    call(project, "masks -t torch-cpu -w select")


RELEASE = Release("d5d86ae", COMMANDS, STORE_CALLS, MEASURING_CALLS, BAD_USAGE, SIGNATURES, make_store)
