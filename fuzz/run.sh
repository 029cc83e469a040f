#!/bin/sh
# Builds the fuzzers and runs them: fuzz/run.sh [SECONDS [READER...]]. 0 seconds only replays what was kept.
# The corpora and any finding stay in build/fuzz/work/READER/.
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
seconds=${1:-600}
[ $# -eq 0 ] || shift
[ $# -gt 0 ] || set -- npy safetensors idx cases grids graphs onnx
programs=$root/build/fuzz/fuzz
cd "$root"
[ -f build/fuzz/build.ninja ] || cmake --preset fuzz
cmake --build build/fuzz
mkdir -p build/fuzz/work
cd build/fuzz/work

# The strings in some sources, one word a line.
words() { grep -oh '"[A-Za-z_][A-Za-z0-9_ ]*"' "$@" | tr -d '"' | tr ' ' '\n' | grep . | sort -u; }

if [ ! -f seeded ]; then
  for reader in npy safetensors idx cases grids graphs onnx; do mkdir -p corpus/$reader; done
  words "$root"/onnx/import/*.cpp "$root"/onnx/counterparts.hpp | grep '^[A-Z]' >onnx_ops
  # Those that the importer reads from a node, or compares with.
  grep -hE '\bn\.|\(n, |== "' "$root"/onnx/import/*.cpp | words >onnx_words
  words "$root"/io/*_header.cpp "$root"/io/safetensors_json.cpp "$root"/check/read_case.cpp "$root"/check/grid.cpp \
    "$root"/graph/read_graph.cpp "$root"/graph/*_json.cpp | sed 's/.*/"&"/' >dictionary
  cp "$root"/tests/io/samples/*.npy corpus/npy
  cp "$root"/tests/io/samples/*.safetensors "$root"/tests/graph/files/*.safetensors corpus/safetensors
  cp "$root"/tests/graph/files/*.json corpus/graphs
  cp "$root"/tests/cli/cumsum_grid.json corpus/grids
  "$programs/fuzz_seeds" "$root"/tests/cases/*/*.json
  touch seeded
fi

length="-max_total_time=$seconds"
[ "$seconds" -gt 0 ] || length=-runs=0
for reader; do
  mkdir -p "$reader"
  cp onnx_ops onnx_words "$root"/tests/io/samples/float32.npy "$root"/tests/graph/files/version1.safetensors "$reader"
  (cd "$reader" && "$programs/fuzz_$reader" "../corpus/$reader" "$length" -dict=../dictionary -max_len=4096 \
    -len_control=0 -timeout=20 -malloc_limit_mb=512 -print_final_stats=1)
done
