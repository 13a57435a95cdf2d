"""Writes the stored data of d5d86ae/, and promised.json. It is run with that release installed, and by no later one.

python -m tests.promises.record
"""

import json
import shutil
import tempfile
from pathlib import Path

import decodebench
from tests.promises import surface
from tests.promises.surface import DAY, RELEASED, call

WAIVER = '\n[[signoff.waivers]]\nfindings = {}\nreason = "planted"\nowner = "tests"\nexpires = 2099-12-31\n'


def make_store(project):
    """1.0 is signed off with waivers. 1.1 has a fault more: its release of transformers scales OPT twice."""
    call(project, "init")
    call(project, "accept")
    call(project, "run --label 1.0")
    ids = [each for reason in json.loads(call(project, "signoff --json").stdout)["reasons"] for each in reason["ids"]]
    with (project / "decodebench.toml").open("a") as suite:
        suite.write(WAIVER.format(json.dumps(ids)))
    assert call(project, f"signoff 1.0 --date {DAY}").returncode == 0
    call(project, "run --label 1.1 --with transformers==4.52.1")
    call(project, "compare 1.0 1.1 -t model -w story --remeasure --budget 0.01")
    call(project, "masks -t torch-cpu -w select")
    for name in ("decodebench.toml", "decodebench.accepted.json", "asv.conf.json"):
        shutil.copy(project / name, RELEASED)
    shutil.copytree(project / ".decodebench", RELEASED / "store")


def observe(project):
    promised = {
        "flags": {command: surface.flags(command) for command in surface.COMMANDS},
        "columns": {table: surface.columns(project, table) for table in surface.TABLES},
        "verdicts": {name: surface.verdict(project, name) for name in ("1.0", "1.1")},
        "suite_digest": decodebench.load_suite(project / "every-key.toml").digest,
        "keys": {},
    }
    for words, code in (surface.STORE_CALLS | surface.MEASURING_CALLS).items():
        done = call(project, f"{words} --json")
        assert done.returncode == code, (words, done.stderr)
        promised["keys"][words] = " ".join(sorted(surface.key_paths(json.loads(done.stdout))))
    return promised | {"benchmarks": surface.asv_benchmarks(project)}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        if not (RELEASED / "store").exists():
            make_store(surface.project_in(Path(scratch, "making")))
        promised = observe(surface.project_in(Path(scratch, "observing")))
    lines = (f" {json.dumps(key)}: {json.dumps(value)}" for key, value in promised.items())
    (RELEASED / "promised.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
