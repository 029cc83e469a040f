#!/bin/sh
# Usage: engines.sh PROGRAM 'ENGINE...' [FLAG...]
# Replays tests/cases on each engine, and fails if a case fails that is not in its list in tests/engines/.
set -eu
cd "$(dirname "$0")/.."
program=$1
engines=$2
shift 2
python=$(scripts/venv.sh engines)

failed=''
for engine in $engines; do
  echo "== $engine"
  "$program" replay tests/cases --engine "$engine" --python "$python" --any-subgradient \
    --known-failures "tests/engines/$engine.txt" "$@" || failed="$failed $engine"
done
if [ -n "$failed" ]; then echo "Failed:$failed" && exit 1; fi
echo "Passed: $engines"
