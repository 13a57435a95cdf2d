"""streamlit run dashboard/app.py [-- --store DIR]

Run by Python itself, as `decodebench dashboard` does, it loads the pages and the index and then starts Streamlit, so
that the first visitor waits for neither.
"""

import argparse
import importlib
import sys
from pathlib import Path

from streamlit import runtime

from decodebench.defaults import DEFAULT_STORE
from decodebench.support import bundled

parser = argparse.ArgumentParser()
parser.add_argument("--store", type=Path, default=DEFAULT_STORE)
arguments, streamlit_options = parser.parse_known_args()

in_wheel = bundled.DASHBOARD.parent == bundled.PACKAGE
shell = importlib.import_module("decodebench.dashboard.shell" if in_wheel else "dashboard.shell")

if runtime.exists():
    shell.show(arguments.store)
else:
    from streamlit.web import cli

    shell.prepare(arguments.store)
    sys.exit(cli.main(["run", __file__, *streamlit_options, "--", f"--store={arguments.store}"]))
