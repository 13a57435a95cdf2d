"""What a release offers, seen only from outside: through its command, its documented functions and asv."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import onnx
import onnx.parser

RELEASED = Path(__file__).parent / "d5d86ae"
DAY = "2027-01-01"
COMMANDS = [
    *("run", "init", "accept", "history", "bisect", "rebuild", "compare", "signoff", "merge", "export", "scan"),
    *("masks", "dashboard", "doctor", "cache", "cache list", "cache prune"),
]
TABLES = ["cells", "items", "findings", "samples", "versions"]
# Objects whose keys are data, such as the names of packages.
OPEN_OBJECTS = {"versions", "exporter_versions", "artifacts"}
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


def project_in(folder):
    """A copy of the released project, with its store in the default place too."""
    project = shutil.copytree(RELEASED, folder / "project")
    if (project / "store").exists():
        shutil.copytree(project / "store", project / ".decodebench")
    for name, fill in (("hazard", "-inf"), ("sound", "2")):
        header = f'<ir_version: 10, opset_import: ["" : 21]> g (float[4] x) => (float[4] y) <float fill = {{{fill}}}>'
        onnx.save(onnx.parser.parse_model(header + "{ y = Mul(x, fill) }"), project / f"{name}.onnx")
    return project


def call(folder, words, module="decodebench", **variables):
    command = [sys.executable, "-m", module, *words.split()]
    return subprocess.run(command, cwd=folder, env=os.environ | variables, capture_output=True, text=True)


def flags(command):
    return sorted(set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", call(RELEASED, f"{command} --help").stdout)))


def key_paths(value, path=""):
    if isinstance(value, list):
        return {each for element in value for each in key_paths(element, path)}
    if isinstance(value, dict) and path.rpartition(".")[2] not in OPEN_OBJECTS:
        return {each for key in value for each in (f"{path}.{key}", *key_paths(value[key], f"{path}.{key}"))}
    return set()


def columns(project, table):
    return call(project, f"export --table {table}").stdout.splitlines()[0].split(",")


def verdict(project, name):
    report = json.loads(call(project, f"signoff {name} --date {DAY} --no-record --json").stdout)
    judged = [*report["faults"], *(each for each in report["limits"] if each["outcome"] == "broken")]
    return {
        "verdict": report["verdict"],
        "base": report["base"] and report["base"]["name"],
        "waived": sorted([each["workload"], each["target"]] for each in judged if each["waiver"]),
        "open": sorted([each["workload"], each["target"]] for each in judged if not each["waiver"]),
    }


def asv_benchmarks(project):
    """As asv discovers them under the asv.conf.json that the release's `init` wrote."""
    identity = ["-c", "user.name=Test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false"]
    for words in (["init"], ["add", "--all"], [*identity, "commit", "--message=Start"]):
        subprocess.run(["git", *words], cwd=project, check=True, capture_output=True)
    done = call(project, "run --bench just-discover HEAD^!", module="asv")
    assert done.returncode == 0, done.stdout + done.stderr
    listed = json.loads((project / ".asv/results/benchmarks.json").read_text())
    return {
        name: {key: each[key] for key in ("version", "unit", "params")}
        for name, each in listed.items()
        if name != "version"
    }
