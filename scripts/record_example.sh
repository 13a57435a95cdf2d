#!/usr/bin/env bash
# Records the example store again, over releases of four packages and one team's commits. Keep the machine idle.
#
#   scripts/record_example.sh                 replaces decodebench/example
#   scripts/record_example.sh STORE PART...   adds the parts named to another store
#
# RELEASES="5.9.0 5.27.1" limits the part `transformers` to those releases.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
python=${PYTHON:-$root/.venv/bin/python}
every_part=(masks hunt litert onnxruntime llama team transformers passing_ids latest)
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

# A suite of our own lies in the store, where sign-off can find it.
enter_store() {
  mkdir -p "$store" && cd "$store"
  cp "${@/#/$root/scripts/example/}" .
}

llama() (
  enter_store chat.toml
  for build in 6191 6999 7126 7327 7423 9222; do
    at_release llama-cpp "$build" chat.toml
  done
)

# No release fixes the missed prompt.
passing_ids() (
  enter_store passing-ids.toml
  measure run passing-ids.toml --with "transformers==$latest" --label "passing ids"
)

# commit MESSAGE [SED_SCRIPT]
commit() {
  sed -i "${2:-}" assistant.py assistant.toml
  echo "$1" >> NOTES
  git add --all
  git -c user.name=example -c user.email=example@localhost commit --quiet --message "$1"
}

# The outputs change once, and then a fault and a slowdown come and go.
team() (
  enter_store assistant.py assistant.toml
  mkdir "$scratch/team" && cp assistant.* "$scratch/team" && cd "$scratch/team"
  git init --quiet --initial-branch main
  "$python" -m decodebench init > /dev/null
  rm -r decodebench.toml decodebench-samples .github
  commit "Add the assistant" 's/\(PENALTY\|penalty\) = 1.3/\1 = 1.1/'
  commit "Penalise more" 's/\(PENALTY\|penalty\) = 1.1/\1 = 1.3/' && git tag v1.0
  commit "Tidy the loop" 's/set(ids + output)/set()/'
  commit "Write more notes"
  commit "Bring the penalty back" 's/set()/set(ids + output)/'
  commit "Save memory" 's/cache = step.past_key_values/cache = None/' && git tag v1.1-rc
  commit "Write more notes"
  commit "Bring the cache back" 's/^        cache = None/        cache = step.past_key_values/'
  commit "Write more notes" && git tag v1.1
  DECODEBENCH_SUITE=assistant.toml DECODEBENCH_STORE=$store "$python" -m asv run ALL
  for tag in v1.0 v1.1-rc v1.1; do
    git checkout --quiet "$tag"
    measure gate --suite assistant.toml --label "$tag"
  done
  measure compare v1.0 v1.1-rc --remeasure
)

hunt() {
  measure hunt --cases 150 --seed 0
}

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
