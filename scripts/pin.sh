#!/bin/sh
# Resolve constraints.txt and decodebench/environments/pins/*.txt again, from pyproject.toml and the .in files.
# Existing pins stay unless you pass uv's --upgrade or --upgrade-package NAME.
set -eu
cd "$(dirname "$0")/.."
compile() { .venv/bin/uv pip compile --quiet --python-version 3.11 --no-annotate --no-header "$@"; }
compile pyproject.toml --extra dev --output-file constraints.txt "$@"
for wanted in decodebench/environments/pins/*.in; do
  pins="${wanted%.in}.txt"
  compile "$wanted" --output-file "$pins" "$@"
  # Which torch build to take, and so whether CUDA comes with it, is decided on the user's machine.
  sed -i -E '/^(nvidia-|cuda-|triton|openvino-telemetry)/d' "$pins"
done
