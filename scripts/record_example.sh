#!/usr/bin/env bash
# Records the example store again, over releases of transformers, ONNX Runtime and LiteRT. Keep the machine idle.
#
#   scripts/record_example.sh                 replaces decodebench/example
#   scripts/record_example.sh STORE PART...   adds the parts named to another store
#
# RELEASES="5.9.0 5.27.1" limits the part `transformers` to those releases.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
python=${PYTHON:-$root/.venv/bin/python}
every_part=(transformers onnxruntime litert passing_ids latest masks)
latest=5.27.1
# Each known fault has a release with it and a neighbour without.
all="4.31.0 4.32.0 4.36.2 4.40.2 4.41.0 4.44.2 4.45.0 4.48.3 4.51.3 4.52.1 4.52.4 5.8.1 5.9.0 $latest"
read -ra releases <<< "${RELEASES:-$all}"
# Of these, `quick` gives TensorFlow and ARM the last two.
usual=(quick -w whisper-greedy -w whisper-forced -w opt-greedy)

measure() {
  # Exit code 1 is a finding, which is what this store is for.
  PYTHONPATH=$root "$python" -m decodebench "$@" --store "$store" || [ $? = 1 ]
}

at_release() {
  measure run "${@:3}" --with "$1==$2" --label "$1 $2"
}

# Loading a model or converting one costs more than decoding, so some cells run only where they show a change.
transformers() {
  local opt=(multi-eos-beam multi-eos-sample embeds-penalty embeds-ngram double-scaling length-penalty)
  for release in "${releases[@]}"; do
    cells=(-t torch-cpu "${opt[@]/#/--workload=}")
    case $release in 4.41.0 | 4.44.2 | "$latest") cells+=(-w nbest-copies) ;; esac
    case $release in 4.48.3 | 4.51.3 | "$latest") cells+=(-t torch-fp16-eager -w fp16-padding) ;; esac
    case $release in 4.44.2 | 4.45.0) cells+=(-t whole-graph -w forced-tokens) ;; esac
    if [ "$release" = "$latest" ]; then cells+=(-t int8-old-runtime -w forced-tokens); fi
    at_release transformers "$release" faults "${cells[@]}"
    case $release in
      4.44.2 | 4.45.0 | 4.48.3 | 4.51.3 | 4.52.*) at_release transformers "$release" "${usual[@]}" -t torch-cpu -t tensorflow ;;
      "$latest") ;; # the part `latest` has it
      *) at_release transformers "$release" "${usual[@]}" -t torch-cpu ;;
    esac
  done
}

onnxruntime() {
  for release in 1.27.0 1.28.0 1.29.0 1.30.0 1.31.1 1.32.0; do
    at_release onnxruntime "$release" "${usual[@]}" -t onnxruntime
  done
}

litert() {
  for release in 2.1.4 2.1.5 2.1.6 2.2.0 2.3.0 2.4.1; do
    at_release ai-edge-litert "$release" "${usual[@]}" -t tflite-x86 -t tflite-arm
  done
}

# No release mends the missed prompt. The suite lies in the store, where sign-off can find it.
passing_ids() (
  mkdir -p "$store" && cd "$store"
  cp "$root/scripts/passing-ids.toml" .
  measure run passing-ids.toml --label "passing ids"
)

# Measured last, since the dashboard opens on the last run.
latest() {
  at_release transformers "$latest" "${usual[@]}" -t torch-cpu -t onnxruntime -t tflite-x86 -t tflite-arm
}

masks() {
  measure masks
}

# Outside any repository, so that no commit or uncommitted change becomes part of a revision.
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
store=$(realpath -m "${1:-$scratch/store}")
parts=("${@:2}")
if [ ${#parts[@]} = 0 ]; then parts=("${every_part[@]}"); fi
cd "$scratch"
for part in "${parts[@]}"; do
  [[ " ${every_part[*]} " == *" $part "* ]] || { echo "no part named $part; choose from ${every_part[*]}" >&2 && exit 2; }
  "$part"
done

if [ $# = 0 ]; then
  rm -rf "$root/decodebench/example"
  mv "$store" "$root/decodebench/example"
fi
