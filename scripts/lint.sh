#!/bin/sh
# Usage: lint.sh BUILD_DIR JOBS
# Checks every C++ file with clang-format, and every source with clang-tidy, and reports all findings before it fails.
set -eu
cd "$(dirname "$0")/.."
build=$1
jobs=$2
libtorch=$(scripts/libtorch.sh path)
status=0

files() { git ls-files -z --cached --others --exclude-standard -- "$@"; }

echo 'clang-format'
files '*.cpp' '*.hpp' | xargs -0 clang-format --dry-run --Werror || status=1

# A source that the build leaves out gets the flags of its nearest neighbour, which may lack our include paths. The
# flags may be GCC's, and compiler warnings are the build's job.
echo 'clang-tidy'
set -- clang-tidy -p "$build" --quiet --extra-arg=-w --extra-arg=-DJAX_WORKER=\"\" \
  --extra-arg=-DONNX_ML=1 --extra-arg=-DONNX_NAMESPACE=onnx \
  --extra-arg="-I$PWD/include" --extra-arg="-I$PWD/$build/include"
files '*.cpp' ':!bench/libtorch_side.cpp' | xargs -0 -n 1 -P "$jobs" "$@" || status=1
if [ -d "$libtorch/include/ATen" ]; then
  "$@" --extra-arg="-isystem$libtorch/include" --extra-arg="-isystem$libtorch/include/torch/csrc/api/include" \
    bench/libtorch_side.cpp || status=1
else
  echo 'bench/libtorch_side.cpp was left out: it needs libtorch, which "make bench" installs'
fi
exit $status
