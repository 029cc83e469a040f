#!/bin/sh
# Usage: lint.sh BUILD_DIR JOBS
# Checks every C++ file with clang-format, every source with clang-tidy, and the Python with ruff and mypy.
# It reports all findings before it fails.
set -eu
cd "$(dirname "$0")/.."
build=$1
jobs=$2
libtorch=$(scripts/libtorch.sh path)
status=0

files() { git ls-files -z --cached --others --exclude-standard -- "$@"; }

echo 'ruff and mypy'
python=$(scripts/venv.sh lint)
(cd python && "$python" -m ruff check --quiet) || status=1
(cd python && "$python" -m ruff format --quiet --diff) || status=1
(cd python && "$python" -m mypy --no-error-summary) || status=1
(cd bench && "$python" -m ruff check --quiet --config ../python/pyproject.toml ./*worker.py torch_*.py) || status=1
(cd bench && "$python" -m ruff format --quiet --diff --config ../python/pyproject.toml ./*worker.py torch_*.py) || status=1
(cd bench && "$python" -m mypy --no-error-summary --config-file ../python/pyproject.toml ./*worker.py) || status=1
models='bench/image_pipeline.py bench/machine_code.py bench/onnx_models.py docs/site tests/models tests/images/make_samples.py tests/examples/make_tiny_llama.py'
# shellcheck disable=SC2086 # the list is meant to split
"$python" -m ruff check --quiet --config python/pyproject.toml $models &&
  "$python" -m ruff format --quiet --diff --config python/pyproject.toml $models || status=1
"$python" -m mypy --no-error-summary --config-file python/pyproject.toml bench/image_pipeline.py bench/machine_code.py bench/onnx_models.py docs/site || status=1

echo 'clang-format'
files '*.cpp' '*.hpp' '*.cl' | xargs -0 clang-format --dry-run --Werror || status=1

echo 'clang-tidy'
set -- '*.cpp' ':!bench/libtorch_side.cpp' ':!*_windows.cpp'
if ! grep -q /gpu/cuda/ "$build/compile_commands.json"; then
  echo 'The sources for CUDA were left out: they need its toolkit'
  set -- "$@" ':!*/gpu/cuda/*'
fi
all=$(files "$@" | tr '\0' '\n')
echo "$all" | sed 's|/[^/]*$||' | sort -u | while read -r folder; do
  echo "$all" | grep "^$folder/[^/]*$" | xargs -n 5
done | xargs -L 1 -P "$jobs" scripts/tidy.sh "$build" || status=1
mingw=$(dirname "$(x86_64-w64-mingw32-g++-posix -print-libgcc-file-name)")/include/c++
files '*_windows.cpp' | xargs -0 -I{} -P "$jobs" clang-tidy --quiet {} -- -w -std=c++20 --target=x86_64-w64-mingw32 \
  -I"$build/include" -isystem "$mingw" -isystem "$mingw/x86_64-w64-mingw32" || status=1
if [ -d "$libtorch/include/ATen" ]; then
  clang-tidy -p "$build" --quiet --extra-arg=-w --extra-arg="-isystem$libtorch/include" \
    --extra-arg="-isystem$libtorch/include/torch/csrc/api/include" bench/libtorch_side.cpp || status=1
else
  echo 'bench/libtorch_side.cpp was left out: it needs libtorch, which "make bench" installs'
fi
exit $status
