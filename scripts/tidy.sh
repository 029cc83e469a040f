#!/bin/sh
# Usage: tidy.sh BUILD_DIR SOURCE...
# Runs clang-tidy on sources of one folder. Nearly all of its time goes into the headers, so it first reads the sources as
# one file. If that fails, be it for a finding or for two helpers of the same name, each half is judged in the same way.
set -eu
build=$1
shift

# A source that the build leaves out gets the flags of its nearest neighbour, which may lack our include paths. The
# flags may be GCC's, and compiler warnings are the build's job.
tidy() {
  clang-tidy -p "$build" --quiet --extra-arg=-w --extra-arg=-DONNX_ML=1 --extra-arg=-DONNX_NAMESPACE=onnx \
    --extra-arg="-I$PWD/include" --extra-arg="-I$PWD/$build/include" "$@"
}

together() {
  first=$1
  shift
  for source; do
    set -- "$@" "--extra-arg=-include$PWD/$source"
    shift
  done
  tidy --checks=-bugprone-suspicious-include "$@" "$first" >/dev/null 2>&1
}

if [ $# -eq 1 ]; then
  tidy "$1"
else
  together "$@" || echo "$@" | xargs -n $((($# + 1) / 2)) "$0" "$build"
fi
