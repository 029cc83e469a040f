#!/bin/sh
# Builds the fuzzers and runs them: fuzz/run.sh [SECONDS [READER...]]. 0 seconds only replays what was kept.
# The corpora stay in build/fuzz/work/corpus/READER/, and any finding in build/fuzz/work/READER/. JOBS limits the build.
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
seconds=${1:-600}
[ $# -eq 0 ] || shift
programs=$root/build/fuzz/fuzz
llama=$root/tests/examples/tiny_llama
cd "$root"
cmake --preset fuzz >/dev/null
[ $# -gt 0 ] || set -- $(cat "$programs/readers")
cmake --build build/fuzz ${JOBS:+-j "$JOBS"} --target fuzz_seeds $(printf 'fuzz_%s ' "$@")
mkdir -p build/fuzz/work
cd build/fuzz/work

# The strings in its input, one word a line.
words() { grep -o '"[A-Za-z_][A-Za-z0-9_ ]*"' | tr -d '"' | tr ' ' '\n' | grep . | sort -u; }

# Seeds are copied again whenever they may have changed. The sources go through `cat`, so one that has moved is an error.
if [ ! -f seeded ] || [ -n "$(find "$root/fuzz" -newer seeded)" ]; then
  mkdir -p corpus/onnx corpus/images corpus/model_configs $(sed 's|^|corpus/|' "$programs/readers")
  cat "$root"/onnx/import/*.cpp "$root"/onnx/counterparts.hpp >sources
  words <sources | grep '^[A-Z]' >onnx_ops
  # Those that the importer reads from a node, or compares with.
  grep -E '\bn\.|\(n, |== "' sources | words >onnx_words
  cat "$root"/io/*.cpp "$root"/graph/*.cpp "$root"/check/cases/*.cpp "$root"/check/engines/*.cpp \
    "$root"/examples/language/*.cpp >sources
  grep -o '"[A-Za-z_][A-Za-z0-9_]*"' sources | words | sed 's/.*/"&"/' >dictionary
  cp -R "$root"/fuzz/seeds/* corpus
  cp "$root"/tests/io/samples/*.npy corpus/npy
  cp "$root"/tests/io/samples/*.safetensors "$root"/tests/graph/files/*.safetensors corpus/safetensors
  cp "$root"/tests/graph/files/*.json corpus/graphs
  cp "$root"/tests/cli/cumsum_grid.json corpus/grids
  cp "$root"/tests/cli/known_failures.txt corpus/known_failures
  cp "$root"/tests/images/samples/*.jpg "$root"/tests/images/samples/*.png corpus/images
  cp "$llama"/model.safetensors.index.json corpus/shards
  cp "$llama"/config.json "$llama"/adapter/adapter_config.json corpus/model_configs
  "$programs/fuzz_seeds" "$root"/tests/cases/*/*.json
  touch seeded
fi

length="-max_total_time=$seconds"
[ "$seconds" -gt 0 ] || length=-runs=0
for reader; do
  # The files that an input may refer to. The model is there twice, since a fuzzer may write over a file of the first.
  mkdir -p "$reader/model"
  cp onnx_ops onnx_words "$root"/tests/io/samples/float32.npy "$root"/tests/graph/files/version1.safetensors "$reader"
  cp -R "$llama"/* "$reader"
  cp -R "$llama"/* "$reader/model"
  (cd "$reader" && "$programs/fuzz_$reader" "../corpus/$reader" "$length" -dict=../dictionary -max_len=4096 \
    -len_control=0 -timeout=20 -malloc_limit_mb=512 -close_fd_mask=1 -print_final_stats=1)
done
