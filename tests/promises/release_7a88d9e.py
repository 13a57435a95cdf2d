"""What 7a88d9e offered, and how its store was made. Where it repeats a call of d5d86ae's, it prints more keys."""

import subprocess

from tests.promises import release_d5d86ae as earlier
from tests.promises.release_d5d86ae import ONE_CELL
from tests.promises.surface import DAY, Release, call, commit_all, waive_all

HUNT = "hunt hunt.toml --cases 25 --seed 0"

STORE_CALLS = {
    "compare 1.0 1.1": 1,
    "compare 1.0 1.1 -w story -t model --no-latency": 0,
    "compare devices v2 -t phone": 0,
    "compare devices --targets full small": 0,
    "compare 1.0 --targets model shifted": 1,
    f"signoff 1.1 --base 1.0 --date {DAY} --no-record": 1,
    f"signoff 1.0 --date {DAY} --no-record --ship opt": 0,
    f"signoff devices --suite devices.toml --date {DAY} --no-record": 3,
    "merge store --store merged": 0,
}
SLOW_CALLS = {
    f"{HUNT} --only-new": 0,  # the stored hunt has found its faults
    f"{HUNT} --store new --out faults": 1,
    f"run {ONE_CELL} --reuse --jobs 1": 0,
    f"run {ONE_CELL} --fresh": 0,
    "run devices.toml -t phone": 0,
    "run devices.toml -t broken": 3,
    "artifacts devices.toml -t small -w story --item 0 --out ship": 0,
    "compare 1.0 1.1 -t model -w story --remeasure --budget 0.01": 3,
    "accept": 0,
    "doctor": 0,
    f"history transformers 4.51.3 4.52.1 {ONE_CELL}": 1,
    f"bisect transformers 4.51.3 4.52.1 {ONE_CELL}": 1,
    "masks -t torch-cpu -w select": 0,
}
SIGNATURES = {
    "decodebench:run": "suite * store targets workloads pins label shard reuse fresh jobs cluster",
    "decodebench:judge_again": "run * store",
    "decodebench.compare.changes:find_count_changes": "values most",
}
BAD_USAGE = [
    *("hunt absent.toml", "hunt --cases 1000001", "artifacts -t absent --out ship", "run --jobs 0"),
    "compare 1.0 --targets server absent",
]


def make_store(project):
    """1.0 is signed off with waivers, and 1.1 scales OPT twice. The tag v2 reuses the cells of `devices`."""
    call(project, "init")
    call(project, "accept")
    call(project, "run --label 1.0")
    waive_all(project)
    assert call(project, f"signoff 1.0 --date {DAY}").returncode == 0
    call(project, "run --label 1.1 --with transformers==4.52.1 -t server -t model -t shifted")
    call(project, "compare 1.0 1.1 -t model -w story --remeasure --budget 0.01")
    call(project, "masks -t torch-cpu -w select")
    call(project, HUNT)
    call(project, "run devices.toml --label devices")
    (project / ".gitignore").write_text(".decodebench\n")
    commit_all(project)
    subprocess.run(["git", "tag", "v2"], cwd=project, check=True)
    (project / "hunt.toml").write_text("# An uncommitted change.\n")
    call(project, "run devices.toml --reuse -t small -t phone --shard 1/1")


RELEASE = Release(
    name="7a88d9e",
    commands=[*earlier.COMMANDS, "hunt", "artifacts"],
    store_calls=STORE_CALLS,
    measuring_calls={},
    slow_calls=SLOW_CALLS,
    bad_usage=BAD_USAGE,
    signatures=SIGNATURES,
    make_store=make_store,
    borrowed=("d5d86ae/opt", "d5d86ae/backend.py", "d5d86ae/numpy_opt.py"),
)
