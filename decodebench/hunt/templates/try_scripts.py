"""Run in a target's environment: marks the first of each fault's scripts that fails in the way that it means to."""

import json
import runpy
import subprocess
import sys
from pathlib import Path


def fails(script: Path) -> bool:
    if script.stem == "dies":  # and would take this process with it
        return subprocess.run([sys.executable, script]).returncode < 0
    try:
        runpy.run_path(str(script))
    except AssertionError:
        return True
    except Exception:
        return script.stem == "raises"
    return False


for scripts in json.loads(Path("scripts.json").read_bytes()):
    for script in map(Path, scripts):
        # Any tokens differ from the expected ones, so that test counts only if the script gives the target's.
        if fails(script) and (script.stem != "expected" or fails(Path(scripts[-1]))):
            script.with_name("failed").touch()
            break
