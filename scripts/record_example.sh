#!/usr/bin/env bash
# Records the example store again: `faults` and some of `quick` over releases of transformers, and the table of masks.
#
#   scripts/record_example.sh                 replaces decodebench/example
#   scripts/record_example.sh STORE PART...   adds the parts named (quick, faults, masks) to another store
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
python=${PYTHON:-$root/.venv/bin/python}
# Each known fault has a release with it and a neighbour without.
releases=(4.31.0 4.32.0 4.36.2 4.40.2 4.41.0 4.44.2 4.45.0 4.48.3 4.51.3 4.52.1 4.52.4 5.8.1 5.9.0 5.27.1)

measure() {
  # Exit code 1 is a finding, which is what this store is for.
  PYTHONPATH=$root "$python" -m decodebench "$@" --store "$store" || [ $? = 1 ]
}

at_release() {
  measure run "${@:2}" --with "transformers==$1" --label "transformers $1"
}

quick() {
  for release in "${releases[@]}"; do
    targets=(-t torch-cpu)
    if [ "$release" = "${releases[-1]}" ]; then targets+=(-t onnxruntime -t tflite-x86); fi
    at_release "$release" quick -w whisper-greedy -w opt-greedy "${targets[@]}"
  done
}

faults() {
  for release in "${releases[@]}"; do
    at_release "$release" faults -t torch-cpu -t torch-fp16-eager
    # A conversion takes minutes, so these targets run only where they show a change.
    case $release in
      4.44.2) at_release "$release" faults -t whole-graph -w forced-tokens ;;
      4.45.0) at_release "$release" faults -t whole-graph ;;
      "${releases[-1]}") at_release "$release" faults -t int8-old-runtime ;;
    esac
  done
}

masks() {
  measure masks
}

# Outside any repository, so that no commit or uncommitted change becomes part of a revision.
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
store=$(realpath -m "${1:-$scratch/store}")
parts=("${@:2}")
if [ ${#parts[@]} = 0 ]; then parts=(quick faults masks); fi
cd "$scratch"
for part in "${parts[@]}"; do
  case $part in
    quick | faults | masks) "$part" ;;
    *) echo "no part named $part; choose from quick, faults, masks" >&2 && exit 2 ;;
  esac
done

if [ $# = 0 ]; then
  rm -rf "$root/decodebench/example"
  mv "$store" "$root/decodebench/example"
fi
