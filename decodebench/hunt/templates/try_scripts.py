"""Run in a target's environment: marks the first of each fault's scripts that fails in the intended way."""

import json
import runpy
import subprocess
import sys
from pathlib import Path

GIVEN = json.loads(Path("scripts.json").read_bytes())
TRIES = 3  # a read out of bounds does not raise every time


def fails(script: Path) -> bool:
    if GIVEN["apart"] and script.stem == "raises":
        return any(subprocess.run([sys.executable, script]).returncode for _ in range(TRIES))
    if GIVEN["apart"]:
        return b"AssertionError" in subprocess.run([sys.executable, script], capture_output=True).stderr
    try:
        runpy.run_path(str(script))
    except AssertionError:
        return True
    except Exception:
        return script.stem == "raises"
    return False


for scripts in GIVEN["faults"]:
    for script in map(Path, scripts):
        # Any wrong tokens fail the "expected" test, so it counts only if the script also reproduces the target's.
        if fails(script) and (script.stem != "expected" or fails(Path(scripts[-1]))):
            script.with_name("failed").touch()
            break
