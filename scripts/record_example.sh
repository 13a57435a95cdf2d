#!/usr/bin/env bash
# Records the example store again: `faults` and some of `quick` over releases of transformers, and the table of masks.
#
#   scripts/record_example.sh                 replaces decodebench/example
#   scripts/record_example.sh STORE PART...   adds the parts named (quick, faults, masks) to another store
#
# RELEASES="5.9.0 5.27.1" limits either to those releases.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
python=${PYTHON:-$root/.venv/bin/python}
# Each known fault has a release with it and a neighbour without.
all="4.31.0 4.32.0 4.36.2 4.40.2 4.41.0 4.44.2 4.45.0 4.48.3 4.51.3 4.52.1 4.52.4 5.8.1 5.9.0 5.27.1"
read -ra releases <<< "${RELEASES:-$all}"

measure() {
  # Exit code 1 is a finding, which is what this store is for.
  PYTHONPATH=$root "$python" -m decodebench "$@" --store "$store" || [ $? = 1 ]
}

at_release() {
  measure run "${@:2}" --with "transformers==$1" --label "transformers $1"
}

# Loading a model or converting one costs more than decoding, so most cells run only where they show a change.
faults() {
  local opt=(multi-eos-beam multi-eos-beam-no-mask multi-eos-sample embeds-penalty embeds-ngram double-scaling length-penalty)
  for release in "${releases[@]}"; do
    cells=(-t torch-cpu "${opt[@]/#/--workload=}")
    case $release in 4.31.0 | 4.32.0 | 4.41.0 | 4.44.2 | 5.27.1) cells+=(-w nbest-copies) ;; esac
    case $release in 4.31.0 | 4.32.0 | 4.48.3 | 4.51.3 | 5.27.1) cells+=(-t torch-fp16-eager -w fp16-padding) ;; esac
    case $release in
      4.44.2) cells+=(-t whole-graph -w forced-tokens) ;;
      4.45.0) cells+=(-t whole-graph -w forced-tokens -w chained-masks) ;;
      5.27.1) cells+=(-t int8-old-runtime -w forced-tokens) ;;
    esac
    at_release "$release" faults "${cells[@]}"
  done
}

quick() {
  for release in "${releases[@]}"; do
    targets=(-t torch-cpu)
    if [ "$release" = 5.27.1 ]; then targets+=(-t onnxruntime -t tflite-x86); fi
    at_release "$release" quick -w whisper-greedy -w opt-greedy "${targets[@]}"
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
if [ ${#parts[@]} = 0 ]; then parts=(faults quick masks); fi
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
