"""Names in a project's folder. This file imports nothing slow, since `--help` needs it."""

from pathlib import Path

DEFAULT_FILE = "decodebench.toml"
DEFAULT_STORE = Path(".decodebench")
HUNTED_CASES = 2000
