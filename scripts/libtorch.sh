#!/bin/sh
# Usage: libtorch.sh path | install
# The libtorch that the benchmarks run beside: the folder in $LIBTORCH, else a conda environment in the user's cache.
set -eu

prefix=${LIBTORCH:-${XDG_CACHE_HOME:-$HOME/.cache}/subgrad/libtorch}
conda=$(command -v micromamba || command -v mamba || command -v conda || true)
installed() { [ -f "$prefix/include/ATen/ATen.h" ]; }

case ${1:-} in
  path) echo "$prefix" ;;
  install)
    installed && exit 0
    if [ -n "${LIBTORCH:-}" ]; then
      echo "LIBTORCH is $LIBTORCH, which has no include/ATen/ATen.h" >&2
      exit 1
    elif [ -z "$conda" ]; then
      echo 'The benchmarks need libtorch. Install micromamba, mamba or conda, or unpack a libtorch and run' >&2
      printf '\n  make bench LIBTORCH=FOLDER\n\n' >&2
      exit 1
    fi
    echo "Installing conda-forge's pytorch-cpu into $prefix"
    "$conda" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge pytorch-cpu
    ;;
  *) echo 'usage: libtorch.sh path | install' >&2 && exit 2 ;;
esac
