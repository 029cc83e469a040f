#!/bin/sh
# Usage: venv.sh lint | docs | test | engines | models | macos | cuda
# Prints the Python of that environment in the user's cache, which it makes or brings up to date if need be.
# $SUBGRAD_PYTHON takes its place: a Python that already has the package and what the job needs.
set -eu
cd "$(dirname "$0")/.."

case ${1:-} in
  lint) extras='' tools='ruff mypy' ;;
  docs) extras='' tools='sphinx myst-parser breathe furo' ;;
  test) extras='[pytorch,jax,onnxruntime]' tools=pytest ;;
  engines) extras='[pytorch,jax,tensorflow,tflite,paddle,onnxruntime,openvino]' tools=pytest ;;
  models) extras='[pytorch,onnxruntime]' tools='pytest onnx peft scikit-learn tensorboard timm transformers' ;;
  macos) extras='' tools=ziglang ;;
  cuda) extras='' tools='nvidia-cuda-cuobjdump nvidia-cuda-nvdisasm' ;;
  *) echo 'usage: venv.sh lint | docs | test | engines | models | macos | cuda' >&2 && exit 2 ;;
esac

prefix=${XDG_CACHE_HOME:-$HOME/.cache}/subgrad/python-$1
recipe="$PWD $(cat scripts/venv.sh python/pyproject.toml python/constraints.txt | cksum)"
if [ -z "${SUBGRAD_PYTHON:-}" ] && [ "$(cat "$prefix/recipe" 2>/dev/null)" != "$recipe" ]; then
  echo "Installing python/$extras and $tools into $prefix" >&2
  python3 -m venv "$prefix" >&2
  # shellcheck disable=SC2086 # the list is meant to split
  "$prefix/bin/pip" install --quiet --disable-pip-version-check --no-compile --constraint python/constraints.txt \
    --editable "./python$extras" $tools >&2
  echo "$recipe" >"$prefix/recipe"
fi
echo "${SUBGRAD_PYTHON:-$prefix/bin/python}"
